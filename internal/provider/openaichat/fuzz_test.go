package openaichat

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hearth/hearth/agent"
)

// A stream is either an error, or a response that can be stored, and that has content or says why it has none.
func FuzzStreams(f *testing.F) {
	f.Add(`{"content":"<think>a</think>b","reasoning_details":[{"index":0,"text":"a"}]}`, `{"content":[{"type":"thinking","thinking":"c"}]}`, `{"total_tokens":9}`)
	f.Add(`{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{\"a\""}}]}`, `{"tool_calls":[{"function":{"arguments":":1}"},"x":{}}]}`, `null`)
	f.Fuzz(func(t *testing.T, first, second, usage string) {
		stream := `data: {"choices":[{"delta":` + first + "}]}\n\n" +
			`data: {"choices":[{"delta":` + second + `,"finish_reason":"stop"}],"usage":` + usage + "}"
		r := newReply("origin", &agent.ModelRequest{}, func(*agent.ModelResponse) error { return nil })
		body := &limitedReader{reader: strings.NewReader(stream)}
		if err := readStream(body, body, r); err != nil {
			return
		}
		response, err := r.response()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := json.Marshal(response.Content); err != nil {
			t.Fatal(err)
		}
		if response.Content == nil && response.ErrorCode == "" {
			t.Fatal("the response has neither content nor a code")
		}
		if used := response.Usage; min(used.PromptTokenCount, used.CandidatesTokenCount, used.ThoughtsTokenCount, used.TotalTokenCount) < 0 {
			t.Fatalf("the usage is %+v", used)
		}
	})
}

// Where a text is cut into chunks changes neither its thought nor its answer.
func FuzzThinkingTags(f *testing.F) {
	f.Add(" <think>a</thi</think>\n b<think>", uint8(5))
	f.Add("\n<thin", uint8(1))
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		read := func(pieces ...string) (thought, answer string) {
			var splitter tagSplitter
			for _, piece := range pieces {
				moreThought, moreAnswer := splitter.split(piece)
				thought += moreThought
				answer += moreAnswer
			}
			heldThought, heldAnswer := splitter.end()
			return thought + heldThought, answer + heldAnswer
		}
		at := int(cut) % (len(text) + 1)
		if !utf8.ValidString(text[:at]) {
			return // Each chunk is JSON, and so has whole characters.
		}
		thought, answer := read(text)
		if cutThought, cutAnswer := read(text[:at], text[at:]); cutThought != thought || cutAnswer != answer {
			t.Fatalf("whole it is %q and %q, and cut it is %q and %q", thought, answer, cutThought, cutAnswer)
		}
	})
}

// A refusal of any shape is shown briefly and without the key, and asks for no negative wait.
func FuzzRefusals(f *testing.F) {
	const key = "sk-secret-key"
	f.Add(`{"error":{"message":"{\"detail\":[{\"loc\":[\"a\",0],\"msg\":\"bad sk-secret-key\"}]}","code":"x"}}`, "1e99")
	f.Add(`[{"error":{"details":[{"retryDelay":"-Infs"}],"metadata":{"raw":"sk-secret-key"}}}]`, "Mon, 02 Jan 2006 15:04:05 GMT")
	f.Fuzz(func(t *testing.T, body, retryAfter string) {
		refused := refusalOf(&http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{"Retry-After": {retryAfter}}}, []byte(body))
		shown := refused.withoutKey(key).Error()
		if strings.Contains(shown, key) || len(shown) > maxShownLength+100 || refused.retryAfter < 0 {
			t.Fatalf("it is shown as %q, with a wait of %v", shown, refused.retryAfter)
		}
	})
}
