package history

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

func TestDiagnose(t *testing.T) {
	overflow := func(tokens int) Refusal { return Refusal{Cause: Overflow, Tokens: tokens} }
	content, elsewhere := Refusal{Cause: BadContent}, Refusal{Cause: NotHistory}
	for _, test := range []struct {
		status  int
		message string
		want    Refusal
	}{
		{400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", overflow(1048575)},
		{400, "Unable to submit request because the input token count is 40000 but model only supports up to 32768.", overflow(32768)},
		{400, "Request payload size exceeds the limit: 20971520 bytes.", overflow(0)},
		{400, "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.", overflow(128000)},
		{400, "request (14210 tokens) exceeds the available context size (2048 tokens), try increasing it", overflow(2048)},
		{400, "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length", overflow(32768)},
		{400, "prompt is too long: 210000 tokens > 200000 maximum", overflow(200000)},
		{500, "Context size has been exceeded.", Refusal{Cause: Overflow, Busy: true}},
		{413, "<html>nginx</html>", overflow(0)},
		{429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.", overflow(30000)},

		{400, "Request contains an invalid argument.", content},
		{403, "You do not have permission to access the File abc or it may not exist.", content},
		{404, "No endpoints found that support image input", content},
		{422, "", content},
		{500, "image input is not supported", content},
		{500, "Jinja Exception: roles must alternate", content},
		{400, "Bad value in: " + strings.Repeat("x", wordingBytes) + " my API key not valid, context length", content},

		{400, "API key not valid. Please pass a valid API key.", elsewhere},
		{401, "the context length of your token is wrong", elsewhere},
		{402, "pay up", elsewhere},
		{403, "The caller does not have permission", elsewhere},
		{404, "models/gemini-9 is not found for API version v1beta", elsewhere},
		{404, "The model `gpt-9` does not exist or you do not have access to it.", elsewhere},
		{404, `model "llama9" not found, try pulling it first`, elsewhere},
		{429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000.", elsewhere},
		{500, "An internal error has occurred.", elsewhere},
		{503, "The model is overloaded.", elsewhere},
		{0, "connection refused", elsewhere},
	} {
		got := View{}.Diagnose(test.status, test.message)
		if got != test.want {
			t.Errorf("%d %.100q is %+v, want %+v", test.status, test.message, got, test.want)
		}
	}
}

func TestOnlyARoundTotalThatNoOutputLimitExplainsIsAFullContext(t *testing.T) {
	for _, test := range []struct {
		prompt, written, limit int32
		want                   int
	}{
		{2034, 14, 0, 2048}, {4000, 95, 300, 4096},
		{2034, 20, 0, 0}, {1181, 99, 100, 0}, {40_960, 8192, 0, 0}, {500, 12, 0, 0},
	} {
		reply := Reply{
			Finish: genai.FinishReasonMaxTokens, MaxOutputTokens: test.limit,
			Usage: &genai.GenerateContentResponseUsageMetadata{PromptTokenCount: test.prompt, CandidatesTokenCount: test.written},
		}
		if got := reply.fullContext(); got != test.want {
			t.Errorf("%+v gives %d", test, got)
		}
	}
}

func TestASpanWhoseStartHasLeftTheWindowHidesNothingBeforeIt(t *testing.T) {
	events := []*sessionstore.Event{{Seq: 7, ID: "a"}, {Seq: 8, ID: "b"}, {Seq: 9, ID: "c"}, {Seq: 10, ID: "reply"}}
	repair := Repair{}.with(hidden, events[:2])
	events[3].Metadata = map[string]json.RawMessage{NoteKey: Note(events, "m", Repair{}, repair)}

	recalled := StoredRepair(events[1:], "m", "")
	for seq, want := range map[int64]reduction{1: whole, 8: hidden, 9: whole} {
		if got := recalled.reductionOf(seq); got != want {
			t.Errorf("event %d has the reduction %d, want %d", seq, got, want)
		}
	}
}
