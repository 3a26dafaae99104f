package vertexpb

import (
	"testing"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

func TestAnAnyHasGooglesNameForItsMessage(t *testing.T) {
	googles, err := anypb.New(&aiplatformpb.Memory{Fact: "I like tea."})
	if err != nil {
		t.Fatal(err)
	}
	var memory Memory
	if err := Unpack(googles, &memory); err != nil {
		t.Fatal(err)
	}
	ours, err := Pack(&memory)
	if err != nil || !proto.Equal(ours, googles) {
		t.Errorf("packed %v and %v, want %v", ours, err, googles)
	}
	if err := Unpack(googles, &Session{}); err == nil {
		t.Error("a memory was unpacked as a session")
	}
	if err := Unpack(nil, &memory); err == nil {
		t.Error("a missing result was unpacked as a memory")
	}
}
