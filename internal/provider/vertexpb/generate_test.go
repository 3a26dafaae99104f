package vertexpb

// This file generates messages.pb.go from the descriptors in Google's package, with protoc-gen-go as a library.

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	_ "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb" // It registers Google's descriptors.
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

var generate = flag.Bool("generate", false, "Write messages.pb.go again.")

// wanted lists the messages to generate. Each brings the types of its fields with it.
var wanted = []string{
	"CreateSessionRequest", "GetSessionRequest", "UpdateSessionRequest", "DeleteSessionRequest",
	"ListSessionsRequest", "ListSessionsResponse",
	"AppendEventRequest", "AppendEventResponse", "ListEventsRequest", "ListEventsResponse",

	"CreateMemoryRequest", "GetMemoryRequest", "UpdateMemoryRequest", "DeleteMemoryRequest", "ListMemoriesResponse",
	"GenerateMemoriesRequest", "GenerateMemoriesResponse", "RetrieveMemoriesRequest", "RetrieveMemoriesResponse",

	"UploadRagFileRequest", "GetRagFileRequest", "DeleteRagFileRequest", "ListRagFilesRequest", "ListRagFilesResponse",
	"RetrieveContextsRequest", "RetrieveContextsResponse",
}

const credit = `// These messages are derived from those of cloud.google.com/go/aiplatform,
// which are copyright Google LLC, under the Apache License, Version 2.0.

`

func TestGeneratedMessagesAreGoogles(t *testing.T) {
	const path = "messages.pb.go"
	want := credit + goCodeOf(t, wantedFile(t))
	if *generate {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Errorf("%s is out of date; run go generate ./internal/provider/vertexpb", path)
	}
}

// A selection holds some of Google's top-level messages and enums, with all that they refer to.
type selection struct {
	types map[protoreflect.FullName]protoreflect.Descriptor
	// imports has the paths of the files that define the types of other packages, such as Timestamp.
	imports map[string]bool
}

// add selects a type. A nested type is selected by way of the message that it lies in.
func (s selection) add(descriptor protoreflect.Descriptor) {
	file := descriptor.ParentFile()
	if file.Package() != googlePackage {
		s.imports[file.Path()] = true
		return
	}
	if outer, isNested := descriptor.Parent().(protoreflect.MessageDescriptor); isNested {
		s.add(outer)
		return
	}
	if s.types[descriptor.FullName()] != nil {
		return
	}
	s.types[descriptor.FullName()] = descriptor
	if message, isMessage := descriptor.(protoreflect.MessageDescriptor); isMessage {
		s.addFieldTypes(message)
	}
}

func (s selection) addFieldTypes(message protoreflect.MessageDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.Message() != nil {
			s.add(field.Message())
		}
		if field.Enum() != nil {
			s.add(field.Enum())
		}
	}
	for i := range message.Messages().Len() {
		s.addFieldTypes(message.Messages().Get(i))
	}
}

// wantedFile returns one protobuf file, in Hearth's own package, that has the wanted messages.
func wantedFile(t *testing.T) *descriptorpb.FileDescriptorProto {
	selected := selection{types: map[protoreflect.FullName]protoreflect.Descriptor{}, imports: map[string]bool{}}
	for _, name := range wanted {
		descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(googlePackage + "." + name))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		selected.add(descriptor)
	}

	file := &descriptorpb.FileDescriptorProto{
		Name:       new("hearth/vertex/messages.proto"),
		Package:    new(ownPackage),
		Syntax:     new("proto3"),
		Dependency: slices.Sorted(maps.Keys(selected.imports)),
		Options:    &descriptorpb.FileOptions{GoPackage: new("github.com/hearth/hearth/internal/provider/vertexpb")},
	}
	for _, name := range slices.Sorted(maps.Keys(selected.types)) {
		switch descriptor := selected.types[name].(type) {
		case protoreflect.MessageDescriptor:
			message := protodesc.ToDescriptorProto(descriptor)
			adopt(message)
			file.MessageType = append(file.MessageType, message)
		case protoreflect.EnumDescriptor:
			file.EnumType = append(file.EnumType, protodesc.ToEnumDescriptorProto(descriptor))
		}
	}
	return file
}

// adopt points a message's fields at Hearth's own package. It drops Google's annotations,
// such as which fields are required: they are defined in other files, and do not change the encoding.
func adopt(message *descriptorpb.DescriptorProto) {
	if !message.GetOptions().GetMapEntry() {
		message.Options = nil
	}
	for _, field := range message.GetField() {
		if field.Options != nil {
			field.Options = &descriptorpb.FieldOptions{Packed: field.Options.Packed, Deprecated: field.Options.Deprecated}
		}
		if field.TypeName != nil {
			field.TypeName = new(withOwnPackage(field.GetTypeName()))
		}
	}
	for _, nested := range message.GetNestedType() {
		adopt(nested)
	}
}

// goCodeOf returns what protoc-gen-go makes of a file.
func goCodeOf(t *testing.T, file *descriptorpb.FileDescriptorProto) string {
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{file.GetName()}}
	for _, path := range file.GetDependency() {
		imported, err := protoregistry.GlobalFiles.FindFileByPath(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(imported))
	}
	request.ProtoFile = append(request.ProtoFile, file)

	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		t.Fatal(err)
	}
	code, err := gengo.GenerateFile(plugin, plugin.FilesByPath[file.GetName()]).Content()
	if err != nil {
		t.Fatal(err)
	}
	return string(code)
}
