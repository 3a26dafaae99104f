package plugins

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the hooks of Redact, and says which fields of a message, an event and a request they cover.

// Redact returns a plugin that puts "[REDACTED]" in place of whatever the patterns find, before it is stored,
// sent to a client or sent to a model. With no patterns it redacts CardNumbers.
//
// It holds back partial events, since a match may be split between two. Put it first, so that other plugins see only what it leaves.
func Redact(patterns ...Pattern) agent.Plugin {
	r := redactor{patterns: slices.Clone(patterns)}
	if len(patterns) == 0 {
		r.patterns = []Pattern{CardNumbers()}
	}
	return agent.Plugin{
		Name:        "redact",
		OnMessage:   r.onMessage,
		OnEvent:     r.onEvent,
		WholeTexts:  true,
		BeforeModel: r.beforeModel,
	}
}

// A redactor's methods never edit a content, a part or a JSON value. They return a copy, or the same one if nothing matched.
type redactor struct {
	patterns []Pattern
	// keepsShape leaves keys and numbers alone, for JSON that must still fit a struct.
	keepsShape bool
}

func (r redactor) onMessage(_ context.Context, message *agent.Message) error {
	message.Content = r.content(message.Content)
	for i, op := range message.Delta {
		// A message's temp: keys are neither stored nor echoed, so they can bring a secret to a tool.
		if sessionstore.ScopeOf(op.Key) != sessionstore.TempScope {
			message.Delta[i] = r.op(op)
		}
	}
	return nil
}

func (r redactor) onEvent(_ context.Context, _ sessionstore.Key, event *sessionstore.Event) error {
	event.Content = r.content(event.Content)
	event.ErrorMessage = r.text(event.ErrorMessage)
	event.Metadata = r.metadata(event.Metadata)
	for i, op := range event.Delta {
		event.Delta[i] = r.op(op)
	}
	for id, question := range event.Confirmations {
		question.Hint = r.text(question.Hint)
		question.Payload = r.json(question.Payload)
		event.Confirmations[id] = question
	}
	for i := range event.Artifacts {
		artifact := &event.Artifacts[i]
		artifact.Name = r.scopedName(artifact.Name)
		artifact.Part = r.artifactPart(artifact.Part)
		artifact.Metadata = r.metadata(artifact.Metadata)
	}
	if event.Summary != nil {
		event.Summary.Content = r.content(event.Summary.Content)
	}
	var err error
	event.Grounding, err = r.grounding(event.Grounding)
	return err
}

// beforeModel covers what the other hooks have not seen: the instruction, recalled memories, and history from before the plugin was on.
func (r redactor) beforeModel(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
	request.Instruction = r.text(request.Instruction)
	if request.Agent == agent.FactExtractor && r.extractRequest(request) {
		return nil, nil
	}
	request.Contents = slices.Clone(request.Contents)
	for i, content := range request.Contents {
		request.Contents[i] = r.content(content)
	}
	return nil, nil
}

// extractRequest redacts the texts within a request for facts, and reports whether the request had that form.
// In its JSON a match could hide behind an escape, and a pattern could take out the ids.
func (r redactor) extractRequest(request *agent.ModelRequest) (done bool) {
	if len(request.Contents) != 1 || len(request.Contents[0].Parts) != 1 {
		return false
	}
	var input memorybank.ExtractRequest
	if err := json.Unmarshal([]byte(request.Contents[0].Parts[0].Text), &input); err != nil {
		return false
	}
	for i, fact := range input.Known {
		input.Known[i].Text = r.text(fact.Text)
	}
	for i, message := range input.Messages {
		input.Messages[i].Text = r.text(message.Text)
	}
	redacted, _ := jsonx.Marshal(input) // Strings always encode.
	request.Contents = []*genai.Content{agent.Text(string(redacted))}
	return true
}

func (r redactor) op(op sessionstore.Op) sessionstore.Op {
	op.Key = r.scopedName(op.Key)
	if op.Kind != sessionstore.OpAdd {
		op.Value = r.json(op.Value)
		return op
	}
	// Add nothing in place of a match. A placeholder would make every later add to the counter fail.
	if r.matches(string(op.Value)) {
		op.Value = json.RawMessage("0")
	}
	return op
}

// scopedName redacts a state key or an artifact's name, but not the prefix that says who shares it.
func (r redactor) scopedName(name string) string {
	scope := string(sessionstore.ScopeOf(name))
	return scope + r.text(strings.TrimPrefix(name, scope))
}

func (r redactor) metadata(metadata map[string]json.RawMessage) map[string]json.RawMessage {
	if len(metadata) == 0 {
		return metadata
	}
	redacted := map[string]json.RawMessage{}
	for key, value := range metadata {
		if isHearths(key) {
			redacted[key] = value
		} else {
			redacted[r.text(key)] = r.json(value)
		}
	}
	return redacted
}

// isHearths reports whether a key of metadata is one under which Hearth keeps ids and counts that it must read again.
func isHearths(key string) bool { return strings.HasPrefix(key, modelrules.MetadataPrefix) }

func (r redactor) matches(text string) bool { return len(r.find(text)) > 0 }
