// Package vertexpb holds the messages of Vertex AI's v1beta1 API that Hearth and its stand-in use.
//
// Google's own package, aiplatformpb, has every message of every service of Vertex AI. It is slow to compile,
// and a process registers all of it at each start. So messages.pb.go is generated from the few that Hearth needs.
// They are the same on the wire and in JSON. generate_test.go lists them, and fails if Google's have changed.
//
// Their protobuf package is not Google's, because a program that linked two messages of one name would panic.
// A message's package is sent only inside an Any, so this file translates it there.
package vertexpb

//go:generate go test -run Generated -generate

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

const (
	googlePackage = "google.cloud.aiplatform.v1beta1"
	ownPackage    = "hearth.vertex"
)

// The full names of the gRPC services.
const (
	SessionService       = googlePackage + ".SessionService"
	MemoryBankService    = googlePackage + ".MemoryBankService"
	VertexRagService     = googlePackage + ".VertexRagService"
	VertexRagDataService = googlePackage + ".VertexRagDataService"
)

// Pack puts a message in an Any, under Google's name for it.
func Pack(message proto.Message) (*anypb.Any, error) {
	packed, err := anypb.New(message)
	if err != nil {
		return nil, err
	}
	packed.TypeUrl = strings.Replace(packed.GetTypeUrl(), ownPackage, googlePackage, 1)
	return packed, nil
}

// Unpack reads a message from an Any that has Google's name for it.
func Unpack(packed *anypb.Any, into proto.Message) error {
	renamed := &anypb.Any{TypeUrl: withOwnPackage(packed.GetTypeUrl()), Value: packed.GetValue()}
	if err := renamed.UnmarshalTo(into); err != nil {
		return fmt.Errorf("unpack %q: %w", packed.GetTypeUrl(), err)
	}
	return nil
}

// Resolver lets protojson find the message in an Any that has Google's name for it.
var Resolver = resolver{protoregistry.GlobalTypes}

type resolver struct{ *protoregistry.Types }

func (r resolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	return r.Types.FindMessageByURL(withOwnPackage(url))
}

func withOwnPackage(name string) string { return strings.Replace(name, googlePackage, ownPackage, 1) }
