package sessionstore

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/genai"
)

func TestASplitBodyGivesWhatTheWholeWould(t *testing.T) {
	long := strings.Repeat("é<\x00\u2028", inlineBodyBytes)
	file := bytes.Repeat([]byte{1}, inlineBodyBytes)
	d, err := newDraft(&Event{Author: "a", Content: &genai.Content{Role: genai.RoleModel, Parts: []*genai.Part{
		{Text: "short"}, {Text: long, Thought: true}, {Text: long + "\xff"},
		{InlineData: &genai.Blob{Data: file}}, {Text: long, InlineData: &genai.Blob{MIMEType: "a/b", Data: file}},
		genai.NewPartFromFunctionCall("f", map[string]any{"n": 1}),
	}}})
	if err != nil {
		t.Fatal(err)
	}
	if len(d.split.bulk) != 3 {
		t.Errorf("%d parts are set aside, want 3", len(d.split.bulk))
	}
	copies, err := eventsOf([]placedEvent{d.placedAt(entry{}), {body: d.body}})
	if err != nil {
		t.Fatal(err)
	}
	clear(file) // The caller may use its buffer again.
	if !reflect.DeepEqual(copies[0], copies[1]) {
		t.Error("the two copies differ")
	}
}
