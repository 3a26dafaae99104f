package openaichat_test

import (
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestUnknownFieldsGoBackOnlyToTheirOrigin(t *testing.T) {
	server := canned(t, whole(`{"role":"assistant","content":null,"annotations":[],"refusal":null,"name":"","reasoning":null,"vendor_state":{"n":12345678901234567890},
		"tool_calls":[{"id":"own-id","index":0,"type":"function","function":{"name":"f","arguments":"{}"},"vendor_mark":["x"]}]}`))
	request := agent.ModelRequest{Contents: afterReply(t, ask(t, server.model(), agent.ModelRequest{}).Content)}

	ask(t, server.model(), request)
	apitest.Contains(t, "the request", server.last(),
		`{"role":"assistant","tool_calls":[{"function":{"arguments":"{}","name":"f"},"id":"own-id","type":"function","vendor_mark":["x"]}],"vendor_state":{"n":12345678901234567890}}`)

	ask(t, server.named("another"), request)
	lacks(t, "the request to another model", server.last(), "vendor_", "own-id")
	elsewhere := canned(t, plainReply)
	ask(t, elsewhere.model(), request)
	lacks(t, "the request to another server", elsewhere.last(), "vendor_", "own-id")
}

func TestStreamedDetailsGoBackAsWholeBlocks(t *testing.T) {
	first, second := strings.Repeat("a", 40), strings.Repeat("b", 40)
	detail := func(fields string) string { return `{"channel":"x","reasoning_details":[{"index":0,` + fields + `}]}` }
	server := canned(t, stream(
		detail(`"type":"reasoning.text","signature":"","text":"`+first[:20]+`"`),
		detail(`"type":"reasoning.text","text":"`+first[20:]+`"`),
		detail(`"type":"reasoning.text","signature":"one"`),
		detail(`"type":"reasoning.text","signature":"two","text":"`+second+`"`),
		detail(`"type":"reasoning.encrypted","data":"p"`),
		detail(`"type":"reasoning.encrypted","data":"q"`),
		piece("", "a", "f", "{}"),
		`{"tool_calls":[{"extra_content":{"google":{"thought_signature":"late"}}}]}`,
	))
	reply := ask(t, server.model(), agent.ModelRequest{Stream: true}).Content
	apitest.Equal(t, "the thought", reply.Parts[0].Text, first+second)
	lacks(t, "the note", toJSON(reply.Parts[0].PartMetadata), first, second)

	ask(t, server.model(), agent.ModelRequest{Contents: afterReply(t, reply)})
	apitest.Contains(t, "the request", server.last(), `"channel":"x"`, `"extra_content":{"google":{"thought_signature":"late"}}`,
		`[{"index":0,"signature":"one","text":"`+first+`","type":"reasoning.text"},{"index":0,"signature":"two","text":"`+second+`","type":"reasoning.text"},`+
			`{"data":"p","index":0,"type":"reasoning.encrypted"},{"data":"q","index":0,"type":"reasoning.encrypted"}]`)
}

func TestAThoughtThatWasEditedDoesNotGoBackSigned(t *testing.T) {
	server, _ := standIn(t, scripted.OpenRouter, &scripted.Reply{Thought: longThought, Text: "yes"})
	reply := ask(t, server.model(), agent.ModelRequest{}).Content
	reply.Parts[0].Text = "[removed]"
	ask(t, server.model(), agent.ModelRequest{Contents: afterReply(t, reply)})
	lacks(t, "the request", server.last(), "reasoning")
}

func TestAFieldThatItsOwnServerRefusesIsLeftOut(t *testing.T) {
	for field, c := range map[string][2]string{
		"reasoning":         {`{"content":"a","reasoning":"hm"}`, "'messages.1' : for 'role:assistant' property 'reasoning' is unsupported"},
		"reasoning_content": {`{"content":"a","reasoning_content":"hm"}`, "The reasoning_content is an intermediate result for display purposes only"},
		"thinking":          {`{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"a"}]}`, "Reasoning input is not enabled for this model"},
	} {
		server := canned(t, whole(c[0]), refusing(c[1]), plainReply)
		ask(t, server.model(), agent.ModelRequest{Contents: afterReply(t, ask(t, server.model(), agent.ModelRequest{}).Content)})
		apitest.Contains(t, "the first try", server.bodies[1], field)
		apitest.Contains(t, "the second", server.last(), `{"content":"a","role":"assistant"}`)
	}
}
