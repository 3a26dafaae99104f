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
	"github.com/hearth/hearth/sessionstore"
)

// This file records and serves the calls of tools. A replay runs a Local tool, and compares its outcome. It runs no other.

// Call either calls run, or returns an outcome to use in its place and says that it is served.
func (s *Stage) Call(ctx context.Context, function *agent.Function, call *agent.Call,
	run func(context.Context) tap.Outcome,
) (outcome tap.Outcome, served bool) {
	if result, ok := s.Results[call.Name]; ok {
		s.noteOffer([]agent.ToolSpec{function.ToolSpec}) // After an approval, no model may be asked in the turn.
		return tap.Outcome{Result: asResult(result)}, true
	}
	asked := request{Agent: call.Agent, Tool: call.Name, Endpoint: function.Endpoint, Args: encodedObject(call.Args)}
	made := s.newExchange(tap.Here(ctx), asked)
	switch {
	case function.Local:
		call.Key = s.tape.steadyKey(call.Key, made)
		own := run(ctx)
		s.learnSecrets(own)
		if err := s.tape.checkLocal(made, own); err != nil {
			return tap.Failure(err), true
		}
	case s.tape.isReplay:
		return s.tape.serveOutcome(made), true
	default:
		// Leave out the calls that the tool makes in turn, since a replay will not make them.
		own := run(tap.Without(ctx))
		s.learnSecrets(own)
		made.Response = encoded(own)
		s.tape.note(made)
	}
	return tap.Outcome{}, false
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

// checkLocal records the outcome of a Local tool, or compares it with the recorded one.
func (t *Tape) checkLocal(made *exchange, outcome tap.Outcome) error {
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
	_, err := t.serve(made)
	return err
}

func (t *Tape) serveOutcome(made *exchange) tap.Outcome {
	answer, err := t.serve(made)
	if err != nil {
		return tap.Failure(err)
	}
	var outcome tap.Outcome
	if err := jsonx.Unmarshal(answer, &outcome); err != nil {
		return tap.Failure(t.markDamaged(made))
	}
	return outcome
}

func (s *Stage) learnSecrets(outcome tap.Outcome) {
	s.tape.secrets.Learn("", encoded(outcome.Result))
	s.SeeChanges(outcome.Delta)
}

// SeeChanges learns the credentials among some changes to state.
func (s *Stage) SeeChanges(delta sessionstore.Delta) {
	for _, op := range delta {
		s.tape.secrets.Learn(op.Key, op.Value)
	}
}
