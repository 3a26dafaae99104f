package openaichat_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// piece is a delta with part of a call. What is empty is left out.
func piece(index, id, name, arguments string) string {
	call := map[string]any{"function": map[string]any{"name": name, "arguments": arguments}}
	if index != "" {
		call["index"] = int(index[0] - '0')
	}
	if id != "" {
		call["id"] = id
	}
	return `{"tool_calls":[` + toJSON(call) + `]}`
}

func TestStreamedCallsArePutTogether(t *testing.T) {
	const one, two = `{"n":1}`, `{"n":2}`
	for name, c := range map[string]struct {
		deltas []string
		want   string
	}{
		"two ids at index 0": {[]string{piece("0", "a", "save_note", one), piece("0", "b", "save_note", two)}, `save_note#a{"n":1} save_note#b{"n":2}`},
		"two ids at index 0, in pieces": {
			[]string{piece("0", "a", "f", ""), piece("0", "", "", one), piece("0", "b", "f", `{"n"`), piece("0", "", "", ":2}")}, `f#a{"n":1} f#b{"n":2}`,
		},
		"interleaved by index": {
			[]string{piece("0", "a", "f", `{"n"`), piece("1", "b", "g", `{"n"`), piece("0", "", "", ":1}"), piece("1", "", "", ":2}")}, `f#a{"n":1} g#b{"n":2}`,
		},
		"interleaved by id": {
			[]string{piece("", "a", "f", `{"n"`), piece("", "b", "g", `{"n"`), piece("", "a", "", ":1}"), piece("", "b", "", ":2}")}, `f#a{"n":1} g#b{"n":2}`,
		},
		"no index and no id":         {[]string{piece("", "", "f", one), piece("", "", "f", one), piece("", "", "g", "")}, `f#{"n":1} f#{"n":1} g#{}`},
		"no ids and no arguments":    {[]string{piece("0", "", "f", ""), piece("0", "", "g", "")}, `f#{} g#{}`},
		"one id for two calls":       {[]string{piece("0", "a", "f", one), piece("1", "a", "f", two)}, `f#a{"n":1} f#a{"n":2}`},
		"the name in every piece":    {[]string{piece("0", "a", "f", `{"n":`), piece("0", "a", "f", `{"}":1}`), piece("0", "a", "f", "}"), piece("0", "a", "f", "")}, `f#a{"n":{"}":1}}`},
		"a line break at the end":    {[]string{piece("0", "a", "f", one), piece("0", "a", "f", "\n")}, `f#a{"n":1}`},
		"a new id for every piece":   {[]string{piece("0", "a", "f", `{"n"`), piece("0", "b", "", ":1"), piece("0", "c", "f", "}")}, `f#a{"n":1}`},
		"the name in pieces":         {[]string{piece("0", "a", "save_", ""), piece("0", "", "note", one)}, `save_note#a{"n":1}`},
		"the whole call again":       {[]string{piece("0", "a", "f", `{"n"`), piece("0", "", "", ":1}"), piece("0", "a", "f", one)}, `f#a{"n":1}`},
		"empty arguments first":      {[]string{piece("0", "a", "f", "{}"), piece("0", "", "", one)}, `f#a{"n":1}`},
		"empty arguments and a name": {[]string{piece("0", "a", "f", "{}"), piece("0", "a", "f", one)}, `f#a{"n":1}`},
		"arguments as an object":     {[]string{`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"n":12345678901234567890}}}]}`}, `f#a{"n":12345678901234567890}`},
		"arguments quoted twice":     {[]string{piece("0", "a", "f", toJSON(one))}, `f#a{"n":1}`},
		"arguments of no known call": {[]string{piece("0", "a", "f", one), piece("0", "", "", two)}, `!MALFORMED_FUNCTION_CALL`},
	} {
		request := agent.ModelRequest{Stream: true, Tools: []agent.ToolSpec{{Name: "f"}, {Name: "g"}, {Name: "save_note"}}}
		apitest.Equal(t, name, ask(t, canned(t, stream(c.deltas...)).model(), request).outline(), c.want)
	}
}

func TestThoughtsAreToldFromTheAnswer(t *testing.T) {
	for message, want := range map[string]string{
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"yes"}]}`:  "(hm) yes",
		`{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"y"},{"type":"text","text":"es"}]}`: "(hm) yes",
		`{"content":"\n\nyes","reasoning_content":"hm","reasoning":"hm"}`:                                          "(hm) yes",
		`{"content":"yes","reasoning_details":[{"type":"reasoning.summary","summary":"hm"}]}`:                      "(hm) yes",
		`{"content":"yes","reasoning_content":null,"reasoning":"hm"}`:                                              "(hm) yes",
		`{"content":"<think>\n\n</think>\n\nyes"}`:                                                                 "yes",
		`{"content":"hm\n</think>\n\nyes"}`:                                                                        "(hm) yes",
		`{"content":"<think>hm"}`:                                                                                  "!EMPTY_RESPONSE",
		`{"content":null,"refusal":"no"}`:                                                                          "no",
	} {
		apitest.Equal(t, message, ask(t, canned(t, whole(message)).model(), agent.ModelRequest{}).outline(), want)
	}
}

func TestTagsAreFoundHoweverTheTextIsCut(t *testing.T) {
	for text, want := range map[string][2]string{
		"\n<think>a < b </thin</think>\n\n yes": {"a < b </thin", "yes"},
		"[THINK]hm[/THINK]yes":                  {"hm", "yes"},
		"use <think>x</think> tags":             {"", "use <think>x</think> tags"},
		" <thing>":                              {"", " <thing>"},
		"<thi":                                  {"", "<thi"},
		"[1]":                                   {"", "[1]"},
	} {
		for size := 1; size <= len(text); size++ {
			var deltas []string
			for from := 0; from < len(text); from += size {
				deltas = append(deltas, `{"content":`+toJSON(text[from:min(from+size, len(text))])+`}`)
			}
			got := ask(t, canned(t, stream(deltas...)).model(), agent.ModelRequest{Stream: true})
			what := fmt.Sprintf("%q in pieces of %d", text, size)
			apitest.Equal(t, what+", as shown", [2]string{got.shownThought, got.shownAnswer}, want)
			apitest.Equal(t, what, got.outline(), strings.TrimPrefix("("+want[0]+") "+want[1], "() "))
		}
	}
}

func TestEachDialectStreamsThoughtsAsThoughts(t *testing.T) {
	for _, dialect := range scripted.Dialects() {
		server, script := standIn(t, dialect, &scripted.Reply{Thought: longThought, Text: "It is eight."})
		script.Inject(scripted.Fault{KeepAlives: true})
		got := ask(t, server.model(), agent.ModelRequest{Stream: true})
		want := longThought
		if hidesThoughts(dialect) {
			want = ""
		}
		apitest.Equal(t, dialect.Name+"'s thought", strings.TrimSpace(got.shownThought), want)
		apitest.Equal(t, dialect.Name+"'s answer", got.shownAnswer, "It is eight.")
		apitest.Equal(t, dialect.Name+"'s usage", [2]int32{got.Usage.ThoughtsTokenCount, got.Usage.CandidatesTokenCount}, [2]int32{16, 3})
	}
}

func TestOddRepliesHaveTheirCodeAndNoCalls(t *testing.T) {
	const call = `"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]`
	ending := func(finish, message string) string {
		return `{"choices":[{"message":{` + message + `},"finish_reason":"` + finish + `"}]}`
	}
	for _, c := range [][2]string{
		{ending("length", `"content":"cut",`+call), "cut !MAX_TOKENS"},
		{ending("model_length", call), "!MAX_TOKENS"},
		{ending("length", `"reasoning":"hm"`), "!MAX_TOKENS"},
		{ending("content_filter: PROHIBITED_CONTENT", ""), "!SAFETY"},
		{ending("insufficient_system_resource", call), "!OTHER"},
		{ending("function_call_filter: MALFORMED_FUNCTION_CALL", ""), "!MALFORMED_FUNCTION_CALL"},
		{ending("tool_calls", strings.Replace(call, "{}", "{", 1)), "!MALFORMED_FUNCTION_CALL"},
		{ending("tool_calls", strings.Replace(call, "{}", "[]", 1)), "!MALFORMED_FUNCTION_CALL"},
		{`500 {"error":{"message":"error parsing tool call: raw='{'"}}`, "!MALFORMED_FUNCTION_CALL"},
		{ending("stop", `"content":"\n"`), "!EMPTY_RESPONSE"},
		{`{"choices":[]}`, "!EMPTY_RESPONSE"},
		{ending("eos", call), "f#a{}"},
		{event(`{"delta":{`+call+`},"finish_reason":"length"}`) + stream(), "!MAX_TOKENS"},
		{strings.TrimSpace(event(`{"delta":{"content":"no last line"},"finish_reason":"stop"}`)), "no last line"},
		{"\n \n" + plainReply, "ok"},
	} {
		apitest.Equal(t, c[0], ask(t, canned(t, c[0]).model(), agent.ModelRequest{Stream: true}).outline(), c[1])
	}
}

func TestUsageCountsThinkingAndTheCache(t *testing.T) {
	want := genai.GenerateContentResponseUsageMetadata{
		PromptTokenCount: 100, CachedContentTokenCount: 80, CandidatesTokenCount: 10, ThoughtsTokenCount: 30, TotalTokenCount: 140,
	}
	for _, usage := range []string{
		`"completion_tokens":40,"total_tokens":140,"prompt_tokens_details":{"cached_tokens":80},"completion_tokens_details":{"reasoning_tokens":30}`,
		`"completion_tokens":40,"prompt_cache_hit_tokens":80,"completion_tokens_details":{"reasoning_tokens":30}`,
		`"completion_tokens":10,"total_tokens":140,"prompt_tokens_details":{"cached_tokens":80},"completion_tokens_details":null`,
	} {
		server := canned(t, `{"choices":[{"message":{"content":"ok"}}],"usage":{"prompt_tokens":100,`+usage+`}}`)
		apitest.Equal(t, usage, toJSON(ask(t, server.model(), agent.ModelRequest{}).Usage), toJSON(want))
	}
}
