package gemini_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

const stopChunk = `{"candidates":[{"finishReason":"STOP"}]}`

func chunkOf(part string) string { return `{"candidates":[{"content":{"parts":[` + part + `]}}]}` }

func eventOf(part string) string { return "data: " + chunkOf(part) + "\n\n" }

type roundTripper func(*http.Request) *http.Response

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return f(request), nil
}

// offlineModel is on Vertex AI, and has its requests answered with no connection.
func offlineModel(t *testing.T, answer roundTripper) *gemini.Model {
	t.Helper()
	model, err := gemini.New(t.Context(), "", gemini.Config{Project: "p", BaseURL: "http://127.0.0.1", HTTPClient: &http.Client{Transport: answer}})
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func responseOf(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body)}
}

// askForStream is answered with the stream, a byte at a time.
func askForStream(t *testing.T, stream string) outcome {
	t.Helper()
	model := offlineModel(t, func(*http.Request) *http.Response {
		return responseOf(http.StatusOK, iotest.OneByteReader(strings.NewReader(stream)))
	})
	return rig{model: model, stream: true}.ask(t, hi())
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestEveryFormOfEventIsRead(t *testing.T) {
	a, b := chunkOf(`{"text":"a"}`), chunkOf(`{"text":"b"}`)
	for name, stream := range map[string]string{
		"comments":        "data: A\n\n: still here\n\n:\ndata: B\n: inside\n\ndata: STOP\n\n",
		"other fields":    "retry: 3000\n\nevent: message\nid: 1\ndata: A\n\nid\nnovel: x\ndata: B\nid: 2\n\ndata: STOP\n\n",
		"keep-alives":     "\n\n\ndata: A\n\ndata:\n\nevent: ping\ndata: alive\n\nevent: ping\ndata: {}\n\ndata: B\n\ndata: STOP\n\ndata: [DONE]\n\n",
		"several lines":   "data: A\n\ndata:B\n\ndata: {\"candidates\":\ndata:\ndata: [{\"finishReason\":\"STOP\"}]}\n\n",
		"byte order mark": "\uFEFFdata: A\n\ndata: B\n\ndata: STOP\n\n",
		"no last break":   "data: A\n\ndata: B\n\ndata: STOP",
	} {
		for _, lineBreak := range []string{"\n", "\r\n", "\r"} {
			t.Run(fmt.Sprintf("%s %q", name, lineBreak), func(t *testing.T) {
				got := askForStream(t, strings.NewReplacer("\n", lineBreak, " A", " "+a, "B\n", b+lineBreak, " STOP", " "+stopChunk).Replace(stream))
				equal(t, got.partials, []string{"a", "b"})
				equal(t, got.must(t).Content.Parts, []*genai.Part{{Text: "ab"}})
			})
		}
	}
}

func TestKeepAlivesOfTheStandInAreSkipped(t *testing.T) {
	everyWay(t, func(t *testing.T, r rig) {
		r.say(scripted.Reply{Text: "abcdef"})
		r.Inject(scripted.Fault{KeepAlives: true})
		equal(t, r.ask(t, hi()).must(t).Content.Parts[0].Text, "abcdef")
		equal(t, r.Count(), 1)
	})
}

func TestErrorAsPlainJSONEndsAStream(t *testing.T) {
	got := askForStream(t, eventOf(`{"text":"a"}`)+"{\n  \"error\": {\n    \"code\": 400,\n    \"message\": \"no good\"\n  }\n}\n")
	got.wantFailure(t, 400)
	wantText(t, got.err, "no good")
}

func wantText(t *testing.T, err error, words string) {
	t.Helper()
	if !strings.Contains(err.Error(), words) {
		t.Errorf("error %q lacks %q", err, words)
	}
}

// askForCalls is answered with a chunk for each call or piece of one.
func askForCalls(t *testing.T, pieces ...string) *agent.ModelResponse {
	t.Helper()
	var stream strings.Builder
	for _, piece := range pieces {
		stream.WriteString(eventOf(`{"functionCall":` + piece + `}`))
	}
	return askForStream(t, stream.String()+"data: "+stopChunk).must(t)
}

const opening = `{"name":"f","willContinue":true}`

func more(args string) string { return `{"partialArgs":[` + args + `],"willContinue":true}` }

func TestCallInPiecesIsOneCall(t *testing.T) {
	for want, pieces := range map[string][]string{
		`[{"args":{"city":"New Delhi","days":2},"name":"f"}]`: {
			opening,
			more(`{"jsonPath":"$.city","stringValue":"New ","willContinue":true}`),
			more(`{"jsonPath":"$.city","stringValue":"Delhi","willContinue":true},{"jsonPath":"$.city","stringValue":""}`),
			more(`{"jsonPath":"$.days","numberValue":2}`),
			`{}`,
		},
		`[{"args":{"a":[{"n":0,"no":false},[null,null]],"empty":""},"name":"f"}]`: {
			opening,
			more(`{"jsonPath":"$.a[0].n","numberValue":0},{"jsonPath":"$.a[0].no","boolValue":false},{"jsonPath":"$.empty","stringValue":""}`),
			`{"partialArgs":[{"jsonPath":"$.a[1][0]","nullValue":null},{"jsonPath":"$.a[1][1]","nullValue":"NULL_VALUE"}]}`,
		},
		`[{"args":{"a.b":{"it's \"x\"":{"é-1":1}}},"name":"f"}]`: {
			opening, more(`{"jsonPath":"$[\"a.b\"]['it\\'s \"x\"'].é-1","numberValue":1}`),
		},
		`[{"args":{"n":1},"name":"f"},{"name":"g"},{"args":{"n":2},"name":"f"},{"args":{"n":3},"name":"h"}]`: {
			opening, more(`{"jsonPath":"$.n","numberValue":1}`), `{}`,
			`{"name":"g"}`, `{}`,
			opening, more(`{"jsonPath":"$.n","numberValue":2}`),
			`{"name":"h","args":{"n":3}}`,
		},
		`[{"id":"1","args":{"s":"ab"},"name":"f"},{"id":"2","args":{"s":"c"},"name":"f"}]`: {
			`{"id":"1","name":"f","partialArgs":[{"jsonPath":"$.s","stringValue":"a","willContinue":true}],"willContinue":true}`,
			`{"id":"2","name":"f","willContinue":true}`,
			`{"id":"1","name":"f","partialArgs":[{"jsonPath":"$.s","stringValue":"b"}]}`,
			`{"id":"2","partialArgs":[{"jsonPath":"$.s","stringValue":"c"}]}`,
		},
	} {
		var calls []*genai.FunctionCall
		for _, part := range askForCalls(t, pieces...).Content.Parts {
			calls = append(calls, part.FunctionCall)
		}
		equal(t, toJSON(t, calls), want)
	}
}

func TestSignatureOnALaterPieceGoesToTheCall(t *testing.T) {
	got := askForCalls(t, opening, `{},"thoughtSignature":"MQ=="`)
	equal(t, toJSON(t, got.Content.Parts), `[{"functionCall":{"name":"f"},"thoughtSignature":"MQ==","partMetadata":{"hearth/gemini":"vertex"}}]`)
}

func TestPiecesThatMakeNoCallAreMalformed(t *testing.T) {
	at := func(path string) string { return more(`{"jsonPath":"` + path + `","numberValue":1}`) }
	for _, pieces := range [][]string{
		{at("$.a")},
		{opening, more(`{"jsonPath":"$.a","stringValue":"hal","willContinue":true}`)},
		{opening, at("$.a"), at("$.a.b"), `{}`},
		{opening, at("$[0]"), `{}`},
		{opening, at("$"), `{}`},
		{opening, at("$.a[*]"), `{}`},
		{opening, at("$.a[2000000000]"), `{}`},
		{opening, at("$" + strings.Repeat(".a", 101)), `{}`},
	} {
		got := askForCalls(t, append([]string{`{"name":"sound"}`}, pieces...)...)
		if got.ErrorCode != "MALFORMED_FUNCTION_CALL" || got.Content != nil {
			t.Errorf("%s: got %s", pieces, toJSON(t, got))
		}
	}
}

func TestStreamedArgumentsWorkEveryWay(t *testing.T) {
	args := map[string]any{"note": "Hyvää päivää", "stops": []any{map[string]any{"post code": 7.5, "last": true}, nil}}
	config := &genai.GenerateContentConfig{ToolConfig: &genai.ToolConfig{
		FunctionCallingConfig: &genai.FunctionCallingConfig{StreamFunctionCallArguments: new(true)},
	}}
	everyWay(t, func(t *testing.T, r rig) {
		r.say(scripted.Reply{Calls: []scripted.Call{{Name: "a", Args: args}, {Name: "a", Args: args}}})
		calls := generate(t, r.model, &agent.ModelRequest{Contents: genai.Text("hi"), Config: config, Stream: r.stream}).must(t).Content
		equal(t, len(calls.Parts), 2)
		for _, part := range calls.Parts {
			equal(t, part.FunctionCall.Args, args)
		}
		r.ask(t, hi(), calls, resultsFor(calls)).must(t)
	})
}

// An endless reader repeats a text.
type endless struct {
	text string
	read int
}

func (e *endless) Read(into []byte) (int, error) {
	n := copy(into, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func wantTooLarge(t *testing.T, got outcome) {
	t.Helper()
	if _, wrapped := errors.AsType[*agent.ModelError](got.err); wrapped || !errors.Is(got.err, modelrules.ErrReplyTooLarge) {
		t.Errorf("error = %.200v, want the bare ErrReplyTooLarge", got.err)
	}
}

func TestEndlessRepliesEndAtTheLimit(t *testing.T) {
	long := strings.Repeat("x", 1<<16)
	checkpoint := `data: {"candidates":[{"continuationToken":"MQ=="}]}` + "\n\n"
	for name, test := range map[string]struct{ start, repeated string }{
		"thoughts":                {"", eventOf(`{"thought":true,"text":"` + long + `"}`)},
		"signatures":              {"", eventOf(`{"thoughtSignature":"` + long + `"}`)},
		"calls":                   {"", eventOf(`{"functionCall":{"name":"f","args":{"a":"` + long + `"}}}`)},
		"tiny parts":              {"", eventOf(strings.Repeat(`{"text":"a"},{"text":"b","thought":true},`, 500) + `{}`)},
		"one argument":            {eventOf(`{"functionCall":` + opening + `}`), eventOf(`{"functionCall":` + more(`{"jsonPath":"$.a","stringValue":"`+long+`"}`) + `}`)},
		"empty chunks":            {"", "data: {}\n\n"},
		"comments":                {"", ": " + long + "\n\n"},
		"one event":               {"", "data: " + long + "\n"},
		"line after a checkpoint": {checkpoint + "data: ", long},
	} {
		t.Run(name, func(t *testing.T) {
			requests, body := 0, &endless{text: test.repeated}
			model := offlineModel(t, func(*http.Request) *http.Response {
				requests++
				return responseOf(http.StatusOK, io.MultiReader(strings.NewReader(test.start), body))
			})
			wantTooLarge(t, rig{model: model, stream: true}.ask(t, hi()))
			if requests != 1 || body.read > 2*modelrules.MaxReplyBytes+len(long) {
				t.Errorf("made %d requests and read %d bytes", requests, body.read)
			}
		})
	}
}

func TestEndlessTextIsNotRetried(t *testing.T) {
	for _, stream := range []bool{false, true} {
		r := rig{Server: scripted.New(), stream: stream}
		r.model = newModel(t, r.Server, false)
		r.Inject(scripted.Fault{Endless: true})
		wantTooLarge(t, r.ask(t, hi()))
		equal(t, r.Count(), 1)
	}
}

func TestReplyJustUnderTheLimitIsWhole(t *testing.T) {
	piece := strings.Repeat("x", 1<<16)
	const pieces = modelrules.MaxReplyBytes>>16 - 1
	model := offlineModel(t, func(*http.Request) *http.Response {
		return responseOf(http.StatusOK, strings.NewReader(strings.Repeat(eventOf(`{"text":"`+piece+`"}`), pieces)+"data: "+stopChunk))
	})
	equal(t, len(rig{model: model, stream: true}.ask(t, hi()).must(t).Content.Parts[0].Text), pieces*len(piece))
}

func TestAReplyMayFillItsLimitAndNotAByteMore(t *testing.T) {
	const mostText = 16<<20 - 256 // A part counts as that much more than its text.
	withText := func(size int) rig {
		return rig{model: offlineModel(t, func(*http.Request) *http.Response {
			body := `{"candidates":[{"content":{"parts":[{"text":"` + strings.Repeat("x", size) + `"}]},"finishReason":"STOP"}]}`
			return responseOf(http.StatusOK, strings.NewReader(body))
		})}
	}
	equal(t, len(withText(mostText).ask(t, hi()).must(t).Content.Parts[0].Text), mostText)
	wantTooLarge(t, withText(mostText+1).ask(t, hi()))
}

func TestContinuationsAreFollowedButNotForEver(t *testing.T) {
	for _, stream := range []bool{false, true} {
		var requests, last atomic.Int32
		r := rig{stream: stream, model: offlineModel(t, func(*http.Request) *http.Response {
			number := requests.Add(1)
			ending := fmt.Sprintf(`"finishReason":"CONTINUATION","continuationToken":"%04d"`, number)
			if number == last.Load() {
				ending = `"finishReason":"STOP"`
			}
			body := `{"candidates":[{"content":{"parts":[{"text":"a"}]},` + ending + `}]}`
			if stream {
				body = "data: " + body
			}
			return responseOf(http.StatusOK, strings.NewReader(body))
		})}
		last.Store(3)
		equal(t, r.ask(t, hi()).must(t).Content.Parts, []*genai.Part{{Text: "aaa"}})
		wantTooLarge(t, r.ask(t, hi()))
		equal(t, requests.Load(), 3+257)
	}
}

func TestEndlessErrorIsCutShort(t *testing.T) {
	model := offlineModel(t, func(*http.Request) *http.Response { return responseOf(http.StatusBadRequest, &endless{text: "no "}) })
	rig{model: model}.ask(t, hi()).wantFailure(t, 400)
}

func TestAPathAndAnIndexAtTheirLimits(t *testing.T) {
	for at, past := range map[string]string{"$" + strings.Repeat(".a", 100): "$" + strings.Repeat(".a", 101), "$.a[1000]": "$.a[1001]"} {
		equal(t, askForCalls(t, opening, more(`{"jsonPath":"`+at+`","numberValue":1}`), `{}`).ErrorCode, "")
		equal(t, askForCalls(t, opening, more(`{"jsonPath":"`+past+`","numberValue":1}`), `{}`).ErrorCode, "MALFORMED_FUNCTION_CALL")
	}
}
