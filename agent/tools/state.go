// Package tools holds the ready-made tools and callbacks that a YAML agent can
// name. Agents written in Go use the same constructors.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// The tools in this file touch only state, and are all idempotent: a change to state
// commits with the call's result or not at all, so running a call again does no harm.

// GetSessionState returns the tool get_session_state(key?), which shows the model
// one key or all. It never shows a temp: key, since those may hold credentials,
// nor an app: key when the result goes to an end user.
func GetSessionState() *agent.Function {
	type args struct {
		Key string `json:"key,omitempty" jsonschema:"The key to read, with its user: or app: prefix if it has one. Leave it out to read every key."`
	}
	return agent.NewTool(enduser.StateTool, "Read what is stored about this session, its user and the app.",
		func(_ context.Context, call *agent.Call, in args) (map[string]any, error) {
			state := call.State.Stored()
			delete(state, "__session_metadata__") // That is where a UI keeps the session's title.
			if call.EndUser {
				state = state.In(enduser.Scopes()...)
			}
			if in.Key == "" {
				return map[string]any{"state": state}, nil
			}
			if value, ok := state[in.Key]; ok {
				return map[string]any{"key": in.Key, "value": value}, nil
			}
			return map[string]any{
				"error":      fmt.Sprintf("there is no key %q", in.Key),
				"known_keys": append([]string{}, slices.Sorted(maps.Keys(state))...),
			}, nil
		}, agent.Idempotent(), agent.Local())
}

// Remember returns the tool remember(key, value), which sets user:<key>, unless that is protected.
func Remember() *agent.Function {
	type fact struct {
		Key   string          `json:"key" jsonschema:"A short snake_case name, such as preferred_language."`
		Value json.RawMessage `json:"value" jsonschema:"What to keep. It replaces the key's earlier value."`
	}
	return agent.NewTool("remember", "Keep a fact about the user for all of their conversations.",
		func(_ context.Context, call *agent.Call, in fact) (fact, error) {
			// Models copy the prefix from what get_session_state showed them.
			name := strings.TrimPrefix(strings.TrimSpace(in.Key), "user:")
			if name == "" {
				return fact{}, errors.New("the key is empty")
			}
			in.Key = "user:" + name
			if call.Protects(in.Key) {
				return fact{}, protectedKey(in.Key)
			}
			if err := call.State.Set(in.Key, in.Value); err != nil {
				return fact{}, err
			}
			return in, nil
		}, agent.Idempotent(), agent.Local())
}

// protectedKey refuses a change in any turn, even a trusted caller's: the model may be acting on the user's words all the same.
func protectedKey(key string) error {
	return fmt.Errorf("the key %q is protected, and this tool cannot change it", key)
}

// NotesKey is the session key that holds the list of notes.
const NotesKey = "research_notes"

// A Note is an item of the list under NotesKey.
type Note struct {
	Title   string `json:"title" jsonschema:"A few words that name the note."`
	Content string `json:"content" jsonschema:"The finding itself."`
	Source  string `json:"source,omitempty" jsonschema:"Where it came from."`
}

// SaveNote returns the tool save_note(title, content, source?), which appends a Note to NotesKey.
func SaveNote() *agent.Function {
	return agent.NewTool("save_note", "Save a note in this session.",
		func(_ context.Context, call *agent.Call, note Note) (map[string]any, error) {
			if call.Protects(NotesKey) {
				return nil, protectedKey(NotesKey)
			}
			if err := call.State.Append(NotesKey, note); err != nil {
				return nil, err
			}
			return map[string]any{"saved": note.Title}, nil
		}, agent.Idempotent(), agent.Local())
}

// GetNotes returns the tool get_notes(), which lists the items under NotesKey.
func GetNotes() *agent.Function {
	return agent.NewTool("get_notes", "List the notes saved in this session, oldest first.",
		func(_ context.Context, call *agent.Call, _ struct{}) (map[string]any, error) {
			// A client may have put items of another shape there.
			var notes []json.RawMessage
			if _, err := call.State.Get(NotesKey, &notes); err != nil {
				return nil, fmt.Errorf("%s is not a list: %w", NotesKey, err)
			}
			return map[string]any{"count": len(notes), "notes": append([]json.RawMessage{}, notes...)}, nil
		}, agent.Idempotent(), agent.Local())
}

// CountTurns returns the agent callback count_turns, which adds 1 to key.
func CountTurns(key string) (agent.Callback, error) {
	// Apply the change to an empty state, to report a bad key before the first turn.
	var probe sessionstore.Delta
	probe.Add(key, 1)
	if _, err := (sessionstore.State{}).With(probe); err != nil {
		return nil, err
	}
	return func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
		return nil, turn.State.Add(key, 1)
	}, nil
}
