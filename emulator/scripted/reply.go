package scripted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// ModelVersion labels every reply.
const ModelVersion = "scripted"

// textChunks is how many pieces a streamed text comes in, if it has that many characters.
const textChunks = 3

// A Reply is what the model says. The server adds call ids, signatures and usage.
type Reply struct {
	// Thought comes first, in a part marked as a thought.
	Thought string
	Text    string
	Calls   []Call
	// NoCallIDs leaves the calls without ids, as older models do.
	NoCallIDs bool
	// FinishReason is STOP if it is empty.
	FinishReason genai.FinishReason
	Grounding    *genai.GroundingMetadata
}

// A Call is a function call in a Reply.
type Call struct {
	Name string
	Args map[string]any
}

func defaultReply(request *Request) *Reply {
	if builtIn := request.builtInTool(); builtIn != nil {
		return builtIn.placeholder(request)
	}
	if request.Agent == simulatedUser {
		return &Reply{Text: "</finished>"} // To quote the conversation would double it in each turn.
	}
	if call, ok := dictatedCall(request); ok {
		return &Reply{Calls: []Call{call}}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "I am a scripted model, and I have no rule for “%s”.", request.User)
	for _, result := range request.Results {
		fmt.Fprintf(&text, " The tool %s returned %s.", result.Name, toJSON(result.Response))
	}
	text.WriteString(" Set GOOGLE_API_KEY to talk to Gemini.")
	return &Reply{Text: text.String()}
}

// simulatedUser is the name under which an evaluation asks for a user's next message.
const simulatedUser = "simulated user"

var dictation = regexp.MustCompile(`(?s)^Call (\S+) with (\{.*\})$`)

// dictatedCall returns the call that the user's message spells out, if the tool is declared and has not been called yet.
func dictatedCall(request *Request) (Call, bool) {
	match := dictation.FindStringSubmatch(request.User)
	if match == nil || request.Function(match[1]) == nil || len(request.Results) > 0 {
		return Call{}, false
	}
	call := Call{Name: match[1]}
	err := jsonx.Unmarshal([]byte(match[2]), &call.Args)
	return call, err == nil
}

// summarizer is the name under which a Runner asks for a summary.
const summarizer = "history summarizer"

// summaryReply stands in for a summary by quoting the end of the text to summarise.
func summaryReply(request *Request) *Reply {
	const quotedBytes = 600
	text := strings.ToValidUTF8(request.User[max(0, len(request.User)-quotedBytes):], "")
	return &Reply{Text: "A scripted summary, which is only how the conversation ended: …" + text}
}

// A chunk is a whole response, or one event of a stream. The SDK's own types
// cannot write the empty text that Gemini sends.
type chunk struct {
	Candidates     []candidate                                  `json:"candidates,omitempty"`
	PromptFeedback *genai.GenerateContentResponsePromptFeedback `json:"promptFeedback,omitempty"`
	Usage          *genai.GenerateContentResponseUsageMetadata  `json:"usageMetadata,omitempty"`
	ModelVersion   string                                       `json:"modelVersion"`
}

type candidate struct {
	Content struct {
		Role  string     `json:"role"`
		Parts []wirePart `json:"parts,omitempty"`
	} `json:"content"`
	FinishReason genai.FinishReason       `json:"finishReason,omitempty"`
	Grounding    *genai.GroundingMetadata `json:"groundingMetadata,omitempty"`
}

type wirePart struct {
	Text      *string   `json:"text,omitempty"`
	Thought   bool      `json:"thought,omitempty"`
	Call      *wireCall `json:"functionCall,omitempty"`
	Signature []byte    `json:"thoughtSignature,omitempty"`
}

type wireCall struct {
	ID           string         `json:"id,omitempty"`
	Args         map[string]any `json:"args,omitempty"`
	Name         string         `json:"name,omitempty"`
	PartialArgs  []partialArg   `json:"partialArgs,omitempty"`
	WillContinue bool           `json:"willContinue,omitempty"`
}

func newChunk(parts ...wirePart) chunk {
	var only candidate
	only.Content.Role = genai.RoleModel
	only.Content.Parts = parts
	return chunk{Candidates: []candidate{only}, ModelVersion: ModelVersion}
}

func blockedChunk(request *Request) chunk {
	return chunk{
		PromptFeedback: &genai.GenerateContentResponsePromptFeedback{BlockReason: genai.BlockedReasonSafety},
		Usage:          usage(request, 0),
		ModelVersion:   ModelVersion,
	}
}

// chunks lays the reply out for the wire: one chunk, or several if the request streams.
func (r *Reply) chunks(request *Request) []chunk {
	parts := r.parts(request)
	chunks := []chunk{newChunk(parts...)}
	if request.Stream && len(parts) > 0 {
		chunks = nil
		for _, part := range parts {
			chunks = append(chunks, newChunk(part))
		}
	}
	size := len(r.Thought) + len(r.Text)
	for _, call := range r.Calls {
		size += len(call.Name) + len(toJSON(call.Args))
	}
	last := &chunks[len(chunks)-1]
	last.Candidates[0].FinishReason = cmp.Or(r.FinishReason, genai.FinishReasonStop)
	last.Candidates[0].Grounding = r.Grounding
	last.Usage = usage(request, countTokens(size))
	return chunks
}

// parts returns the reply's parts, signed as Gemini signs them. The signature is on the first call,
// or else on the end of the text, which in a stream is an empty part of its own.
func (r *Reply) parts(request *Request) []wirePart {
	var parts []wirePart
	if r.Thought != "" {
		parts = append(parts, wirePart{Text: &r.Thought, Thought: true})
	}
	if r.Text != "" {
		pieces := []string{r.Text}
		if request.Stream {
			pieces = append(splitText(r.Text), "")
		}
		for _, piece := range pieces {
			parts = append(parts, wirePart{Text: &piece})
		}
		if len(r.Calls) == 0 {
			parts[len(parts)-1].Signature = request.sign(textSignature)
		}
	}
	for i, call := range r.Calls {
		part := wirePart{Call: &wireCall{Name: call.Name, Args: call.Args}}
		if !r.NoCallIDs {
			part.Call.ID = "scripted-" + rand.Text()[:12]
		}
		if i == 0 {
			part.Signature = request.sign(callSignature)
		}
		if request.streamsArguments {
			parts = append(parts, callInPieces(part)...)
		} else {
			parts = append(parts, part)
		}
	}
	return parts
}

// splitText cuts a text into at most textChunks pieces of about equal length.
func splitText(text string) []string {
	runes := []rune(text)
	pieces := make([]string, textChunks)
	for i := range pieces {
		pieces[i] = string(runes[i*len(runes)/textChunks : (i+1)*len(runes)/textChunks])
	}
	return slices.DeleteFunc(pieces, func(piece string) bool { return piece == "" })
}

func usage(request *Request, replyTokens int32) *genai.GenerateContentResponseUsageMetadata {
	return &genai.GenerateContentResponseUsageMetadata{
		PromptTokenCount:     request.tokens,
		CandidatesTokenCount: replyTokens,
		TotalTokenCount:      request.tokens + replyTokens,
	}
}

func encodeChunks(chunks []chunk) ([][]byte, error) {
	encoded := make([][]byte, len(chunks))
	for i, chunk := range chunks {
		data, err := json.Marshal(chunk)
		if err != nil {
			return nil, fmt.Errorf("the reply is not JSON: %w", err)
		}
		encoded[i] = data
	}
	return encoded, nil
}
