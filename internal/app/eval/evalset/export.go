package evalset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file turns a real conversation into a case.

// FromSession returns the JSON of a set whose one case expects what a session's agent did. session has the events that no
// rewind has undone, and initial is the state that it began with. The notes say what a case could not hold.
func FromSession(session *sessionstore.Session, initial sessionstore.State) (set json.RawMessage, notes []string, err error) {
	e := exporter{state: startingState(session, initial), changedByAgent: map[string]bool{}, answered: answeredIDs(session.Events)}
	for _, events := range splitAtMessages(session.Events) {
		e.add(events)
	}
	if len(e.turns) == 0 {
		return nil, nil, errors.New("the session has no finished turn")
	}
	e.dropCredentials()
	key := session.Key
	c := Case{ID: key.ID, Turns: e.turns, Start: &Start{App: key.App, User: key.User, State: e.state}}
	whole, err := jsonx.Marshal(Set{ID: key.App, Cases: []Case{c}})
	if err != nil {
		return nil, nil, err
	}
	set = secretsOf(session, initial).Hide(whole)
	if !bytes.Equal(set, whole) {
		e.note("%s stands for what may be a credential", secret.Hidden)
	}
	return set, e.notes, nil
}

// secretsOf returns the credentials in a session's states, calls and results.
func secretsOf(session *sessionstore.Session, initial sessionstore.State) *secret.Set {
	secrets := secret.NewSet(nil)
	changes := slices.Concat(initial.Delta(), session.State.Delta())
	for _, event := range session.Events {
		changes = append(changes, event.Delta...)
		content, _ := jsonx.Marshal(event.Content) // It came from JSON.
		secrets.Learn("", content)
	}
	for _, op := range changes {
		secrets.Learn(op.Key, op.Value)
	}
	return secrets
}

// answeredIDs returns the ids of the calls that the client has answered.
func answeredIDs(events []*sessionstore.Event) map[string]bool {
	ids := map[string]bool{}
	for _, event := range events {
		if !isMessage(event) {
			continue
		}
		for _, result := range event.Results() {
			ids[result.ID] = true
		}
	}
	return ids
}

// startingState adds to a session's first state the shared keys that the session never changed. They may have changed since.
func startingState(session *sessionstore.Session, initial sessionstore.State) sessionstore.State {
	state := sessionstore.State{}
	maps.Copy(state, session.State.In(sessionstore.UserScope, sessionstore.AppScope))
	for _, event := range session.Events {
		for _, op := range event.Delta {
			delete(state, op.Key)
		}
	}
	maps.Copy(state, initial)
	return state
}

// splitAtMessages cuts a log before each of the user's messages.
func splitAtMessages(events []*sessionstore.Event) [][]*sessionstore.Event {
	var pieces [][]*sessionstore.Event
	for _, event := range events {
		if isMessage(event) || len(pieces) == 0 {
			pieces = append(pieces, nil)
		}
		last := len(pieces) - 1
		pieces[last] = append(pieces[last], event)
	}
	return pieces
}

func isMessage(event *sessionstore.Event) bool {
	return conversation.OpensTurn(event.Author, event.Content)
}

type exporter struct {
	turns []Turn
	state sessionstore.State
	// changedByAgent holds the keys whose later values depend on the turns.
	changedByAgent map[string]bool
	// answered holds the ids of the calls that a later turn answers.
	answered map[string]bool
	notes    []string
}

func (e *exporter) note(format string, args ...any) {
	e.notes = append(e.notes, fmt.Sprintf(format, args...))
}

// add takes a message and the events that followed it.
func (e *exporter) add(events []*sessionstore.Event) {
	e.takeState(events)
	message := events[0]
	if !isMessage(message) {
		return
	}
	actual := TurnOf(message.Content, events[1:])
	if endsInError(events) || len(actual.Steps.Events) == 0 {
		e.note("the turn %s is left out, since it failed or has not finished", message.InvocationID)
		return
	}
	if trigger := message.Trigger(); trigger != "" {
		e.note("turn %d came from %q, and the case sends it as the user's", len(e.turns)+1, trigger)
	}
	e.turns = append(e.turns, e.expectationOf(actual))
}

// endsInError reports whether a turn failed, and was not resumed.
func endsInError(events []*sessionstore.Event) bool {
	for _, event := range slices.Backward(events) {
		if event.Author == sessionstore.SystemAuthor && event.ErrorCode != "" {
			return true
		}
		if event.Content != nil {
			return false
		}
	}
	return false
}

// takeState moves the client's changes to the start of the case, since a turn has no place for them.
func (e *exporter) takeState(events []*sessionstore.Event) {
	for _, event := range events {
		for _, op := range event.Delta {
			if event.Author != sessionstore.UserAuthor {
				e.changedByAgent[op.Key] = true
				continue
			}
			e.takeClientChange(op)
		}
	}
}

func (e *exporter) takeClientChange(op sessionstore.Op) {
	if op.Key == metadataKey {
		return
	}
	state, err := e.state.With(sessionstore.Delta{op})
	if err != nil || e.changedByAgent[op.Key] {
		e.note("the client's change to %q after turn %d is left out", op.Key, len(e.turns))
		return
	}
	e.state = state
	if len(e.turns) > 0 {
		e.note("the client changed %q after turn %d, and the case starts with that value", op.Key, len(e.turns))
	}
}

// metadataKey is where a UI keeps a session's title.
const metadataKey = "__session_metadata__"

func (e *exporter) dropCredentials() {
	delete(e.state, metadataKey)
	for _, key := range slices.Sorted(maps.Keys(e.state)) {
		if secret.IsName(key) {
			delete(e.state, key)
			e.note("the key %q is left out, since it may hold a credential", key)
		}
	}
}

// expectationOf keeps of a turn what another run should repeat, in the form that is easiest to edit.
func (e *exporter) expectationOf(actual Turn) Turn {
	turn := Turn{Message: actual.Message, Steps: &Steps{}}
	for _, call := range actual.AllCalls() {
		expected := &genai.FunctionCall{Name: call.Name, Args: call.Args}
		if e.answered[call.ID] {
			expected.ID = call.ID
		}
		turn.Steps.Calls = append(turn.Steps.Calls, expected)
	}
	if text := actual.Answer.Text(); text != "" {
		turn.Answer = TextFrom(genai.RoleModel, text)
	}
	return turn
}
