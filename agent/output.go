package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// ErrBadOutput means that the model's answer did not fit the agent's OutputSchema, even when it was asked again.
var ErrBadOutput = errors.New("the answer does not fit the output schema")

// SchemaFor returns the JSON Schema of a type, by the rules of NewTool, for LLM.OutputSchema.
// It panics if the type has none, as a channel does not.
func SchemaFor[T any]() json.RawMessage {
	schema, err := schemaOf[T]()
	if err != nil {
		panic(err)
	}
	return schema
}

// askForOutput has the provider enforce the schema, unless that would keep the model from its tools.
func (a *LLM) askForOutput(request *ModelRequest) {
	request.Config = cmp.Or(request.Config, &genai.GenerateContentConfig{})
	if len(request.Tools)+len(request.Config.Tools) > 0 {
		request.Instruction += "\n\nGive your final answer as JSON alone, to this schema: " + string(a.OutputSchema)
		return
	}
	request.Config.ResponseMIMEType, request.Config.ResponseJsonSchema = "application/json", a.OutputSchema
}

var codeFence = regexp.MustCompile("(?s)^```(?:json)?(.*)```$")

func (a *LLM) parseOutput(text string) (json.RawMessage, error) {
	schema, err := resolveSchema(a.OutputSchema)
	if err != nil {
		return nil, err
	}
	var value json.RawMessage
	if err := json.Unmarshal([]byte(codeFence.ReplaceAllString(strings.TrimSpace(text), "$1")), &value); err != nil {
		return nil, errors.New("it is not JSON")
	}
	return value, checkValue(schema, value)
}

// mendOutput asks once more, with no tools and the schema enforced, if an answer does not fit.
func (a *LLM) enforceSchema(ctx context.Context, p prompt, response *ModelResponse) (*ModelResponse, error) {
	answer := textOf(response.Content)
	value, misfit := a.parseOutput(answer)
	if misfit != nil {
		p.amend = func(request *ModelRequest) { askAgainForOutput(request, answer, misfit) }
		second, err := p.reply(ctx)
		if err != nil {
			return nil, err
		}
		grounding := withSources(second.Grounding, response.Grounding)
		response = new(*second)
		response.Grounding = grounding
		if value, err = a.parseOutput(textOf(response.Content)); err != nil {
			// The validator quotes the answer, which must stay out of logs.
			cause := cmp.Or(response.ErrorCode, "twice")
			return nil, &ModelError{Model: a.Model.Name(), Err: fmt.Errorf("agent %s: %w (%s)", a.Name, ErrBadOutput, cause)}
		}
	}
	if textOf(response.Content) != string(value) {
		response = new(*response)
		response.Content = genai.NewContentFromText(string(value), genai.RoleModel)
	}
	return response, nil
}

func askAgainForOutput(request *ModelRequest, answer string, misfit error) {
	request.Tools = nil
	if request.Config != nil {
		request.Config.Tools, request.Config.ToolConfig = nil, nil
	}
	request.Contents = append(slices.Clip(request.Contents),
		genai.NewContentFromText(cmp.Or(answer, "(no text)"), genai.RoleModel),
		Text(fmt.Sprintf("That does not fit the schema (%v). Give the answer again, as JSON alone.", misfit)))
}

const (
	// codeOutputMismatch is the ErrorCode of an agent whose last word, a tool's result, does not fit its OutputSchema.
	codeOutputMismatch = "OUTPUT_MISMATCH"
	unsetKeyMessage    = "An answer that later steps may need is missing, so the turn ends here."
)

// setOutput puts an answer under the OutputKey, if there is one.
func (a *LLM) setOutput(inv *Invocation, text string) error {
	if a.OutputKey == "" {
		return nil
	}
	var value any = text
	if a.OutputSchema != nil {
		parsed, err := a.parseOutput(text)
		if err != nil {
			return fmt.Errorf("a callback of %s: %w", a.Name, ErrBadOutput)
		}
		value = parsed
	}
	if err := inv.State.Set(a.OutputKey, value); err != nil {
		return fmt.Errorf("the output key of %s: %w", a.Name, err)
	}
	return nil
}

// keepReply puts a reply's text under the OutputKey. An answer with none, such as a
// picture, empties the key, lest a later step take the old value for new.
func (a *LLM) setOutputFromReply(inv *Invocation, reply *sessionstore.Event) error {
	isAnswer := reply.Content != nil && reply.ErrorCode == ""
	if !isAnswer && !isCutText(reply) {
		return nil
	}
	return a.setOutput(inv, reply.Text())
}

// isCutText reports whether a reply is the start of an answer, which ran out of tokens.
func isCutText(reply *sessionstore.Event) bool {
	return reply.ErrorCode == string(genai.FinishReasonMaxTokens) && reply.Text() != ""
}

// keepLastWord puts the result that ends an agent's work under the OutputKey, unless a tool has just set that itself.
func (a *LLM) setOutputFromResult(inv *Invocation, word finalResult) error {
	setByTool := word.keyIsSet || inv.State.changed(a.OutputKey)
	if a.OutputKey == "" || word.answer == nil || setByTool {
		return nil
	}
	value := unwrapResult(word.answer)
	if a.OutputSchema == nil {
		return inv.State.Set(a.OutputKey, value)
	}
	text, isText := value.(string)
	if !isText {
		data, err := jsonx.Marshal(value)
		if err != nil {
			return err
		}
		text = string(data)
	}
	if _, err := a.parseOutput(text); err != nil {
		inv.progress.NoAnswerCode = codeOutputMismatch
		return nil
	}
	return a.setOutput(inv, text)
}

// unwrapResult undoes the wrapping that asObject gives a result which is not an object.
func unwrapResult(result map[string]any) any {
	if value, wrapped := result["result"]; wrapped && len(result) == 1 {
		return value
	}
	return result
}

// answerKey is where an event's metadata says which of its results is the agent's answer.
// The event's actions cannot, since all of its results share them. A later event's note replaces it.
const answerKey = "hearth/answer"

// An answerNote is what is kept under answerKey.
type answerNote struct {
	CallID string `json:"callId"`
	callPlace
}

// A lastWord is what a group of calls has come to, if a result ends the agent's work.
// Results are stored in any order, and by several attempts, yet the last call that gives an answer decides.
type finalResult struct {
	// given says that a result ends the agent's work.
	exists bool
	// answer is that result, unless it only ends a loop. place is its call's.
	answer map[string]any
	place  callPlace
	// keyIsSet says that a tool's own change to the output key is stored already.
	keyIsSet bool
}

// add takes in a call's result, which is about to be stored in the event.
func (w *finalResult) add(call *Call, event *sessionstore.Event) {
	if !call.Actions.SkipSummarization || call.logPlace().before(w.place) {
		return
	}
	w.exists = true
	event.Actions.SkipSummarization = true
	if call.Actions.Escalate {
		return
	}
	w.answer = call.result
	w.place = call.logPlace()
	noteAnswer(event, answerNote{call.ID, w.place})
}

// recallLastWord returns what the results that an earlier attempt stored have come to.
func (a *LLM) restoreFinalResult(stored []*sessionstore.Event) finalResult {
	var w finalResult
	isOutput := func(op sessionstore.Op) bool { return op.Key == a.OutputKey }
	for _, event := range stored {
		w.exists = w.exists || event.Actions.SkipSummarization
		w.keyIsSet = w.keyIsSet || slices.ContainsFunc(event.Delta, isOutput)
		answer, place := notedAnswer(event)
		if answer != nil {
			w.answer = answer
			w.place = place
		}
	}
	return w
}

// withAnswerNoted returns a custom agent's event, or a copy that notes its last result if that is the agent's answer.
func withAnswerNoted(event *sessionstore.Event) *sessionstore.Event {
	results := event.Results()
	if len(results) == 0 || !event.Actions.SkipSummarization || event.Actions.Escalate {
		return event
	}
	noted := *event
	noteAnswer(&noted, answerNote{CallID: results[len(results)-1].ID})
	return &noted
}

func noteAnswer(event *sessionstore.Event, note answerNote) {
	metadata := map[string]json.RawMessage{}
	maps.Copy(metadata, event.Metadata)
	metadata[answerKey], _ = json.Marshal(note) // It has only a string and integers.
	event.Metadata = metadata
}

// notedAnswer returns the result that an event notes as an agent's answer, or nil.
func notedAnswer(event *sessionstore.Event) (map[string]any, callPlace) {
	data := event.Metadata[answerKey]
	if data == nil {
		return nil, callPlace{}
	}
	var note answerNote
	err := json.Unmarshal(data, &note)
	if err != nil {
		return nil, callPlace{}
	}
	for _, result := range slices.Backward(event.Results()) {
		if result.ID == note.CallID {
			return result.Response, note.callPlace
		}
	}
	return nil, callPlace{}
}
