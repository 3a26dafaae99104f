package tape

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/tap"
)

// This file records and serves the calls of tools. A replay runs a Local tool, and compares its outcome. It runs no other.

// Call returns the outcome to use for a call, or nil if it has called run and that outcome stands.
func (s *Stage) Call(ctx context.Context, function *agent.Function, call *agent.Call, run func(context.Context) tap.Outcome) *tap.Outcome {
	if result, ok := s.Results[call.Name]; ok {
		return &tap.Outcome{Result: asResult(result)}
	}
	asked := request{Agent: call.Agent, Tool: call.Name, Endpoint: function.Endpoint, Args: encodedObject(call.Args)}
	made := s.newExchange(tap.Here(ctx), asked)
	switch {
	case function.Local:
		call.Key = s.tape.steadyKey(call.Key, made)
		return s.tape.checkLocal(made, run(ctx))
	case s.tape.isReplay:
		return s.tape.serveOutcome(made)
	}
	// Leave out the calls that the tool makes in turn, since a replay will not make them.
	outcome := run(tap.Without(ctx))
	s.tape.learnSecrets(outcome)
	made.Response = encoded(outcome)
	s.tape.note(made)
	return nil
}

// asResult returns an object as it is, and wraps any other value as agent.NewTool does.
func asResult(written json.RawMessage) map[string]any {
	var value any
	_ = jsonx.Unmarshal(written, &value) // It came from a file that was valid JSON.
	if object, ok := value.(map[string]any); ok {
		return conversation.FillEmptyResult(object)
	}
	return map[string]any{"result": value}
}

// steadyKey returns a key that a call has in every run, so that a Local tool can make ids of it.
// Other tools keep the random one, or a real service would take one run's call for a repeat of another's.
func (t *Tape) steadyKey(key string, made *exchange) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keys[key] == "" {
		t.keys[key] = uuid.NewSHA1(uuid.Nil, []byte(made.Stage+" "+made.Step)).String() + "-0"
	}
	return t.keys[key]
}

func (t *Tape) checkLocal(made *exchange, outcome tap.Outcome) *tap.Outcome {
	t.learnSecrets(outcome)
	outcome.Artifacts = slices.Clone(outcome.Artifacts)
	for i, artifact := range outcome.Artifacts {
		if file := artifact.Part.InlineData; file != nil {
			outcome.Artifacts[i].Part = genai.NewPartFromText(describeFile(file))
		}
	}
	made.Request.Outcome = encoded(outcome)
	if !t.isReplay {
		t.note(made)
		return nil
	}
	if _, err := t.serve(made); err != nil {
		return &tap.Outcome{Error: err.Error()}
	}
	return nil
}

func (t *Tape) serveOutcome(made *exchange) *tap.Outcome {
	answer, err := t.serve(made)
	if err != nil {
		return &tap.Outcome{Error: err.Error()}
	}
	var outcome tap.Outcome
	if err := jsonx.Unmarshal(answer, &outcome); err != nil {
		return &tap.Outcome{Error: t.markDamaged(made).Error()}
	}
	return &outcome
}

func (t *Tape) learnSecrets(outcome tap.Outcome) {
	t.secrets.Learn("", encoded(outcome.Result))
	for _, op := range outcome.Delta {
		t.secrets.Learn(op.Key, op.Value)
	}
}
