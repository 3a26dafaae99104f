package sessionstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/budget"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func memoryNotebook(t *testing.T, state sessionstore.State) *notebook {
	b := &notebook{T: t, db: memstore.New()}
	b.store = sessionstore.New(b.db, sessionstore.Options{})
	b.key = b.create(sessionstore.Seed{State: state})
	return b
}

func TestWhateverDecodesAStateIsChargedForItsKeys(t *testing.T) {
	const keys = 5000
	state := sessionstore.State{}
	for i := range keys {
		state[fmt.Sprint("k", i)], state[fmt.Sprint("user:k", i)] = []byte("1"), []byte("1")
	}
	uses := map[string]func(context.Context, *notebook) error{
		"Get": func(ctx context.Context, b *notebook) error {
			_, err := b.store.Get(ctx, b.key)
			return err
		},
		"List": func(ctx context.Context, b *notebook) error {
			_, _, err := b.store.List(ctx, b.key.Owner(), sessionstore.Page{})
			return err
		},
		"UserState": func(ctx context.Context, b *notebook) error {
			_, err := b.store.UserState(ctx, b.key.Owner())
			return err
		},
		"Append": func(ctx context.Context, b *notebook) error {
			_, err := b.store.Append(ctx, b.key, &sessionstore.Event{Author: "user"})
			return err
		},
		"Delete": func(ctx context.Context, b *notebook) error { return b.store.Delete(ctx, b.key) },
		"Erase":  func(ctx context.Context, b *notebook) error { return b.store.Erase(ctx, b.key.Owner(), nil) },
	}
	for name, use := range uses {
		t.Run(name, func(t *testing.T) {
			b := memoryNotebook(t, state)
			ctx, release := budget.NewPool().Open(t.Context())
			defer release()
			b.ok(use(ctx, b))
			if charged := budget.Charged(ctx); charged < keys*200 {
				t.Errorf("it is charged %d bytes for %d keys", charged, keys)
			}
		})
	}
}

func TestATurnDoesNotHoldAWholeListForEachAppend(t *testing.T) {
	const listBytes = 100_000
	b := memoryNotebook(t, sessionstore.State{"notes": []byte(`["` + strings.Repeat("x", listBytes) + `"]`)})
	turn, err := b.store.Begin(t.Context(), sessionstore.TurnRequest{Session: b.key, Message: genai.NewContentFromText("hi", genai.RoleUser)})
	b.ok(err)
	event := &sessionstore.Event{Author: "clerk"}
	b.ok(event.Delta.Append("notes", "short"))
	sent, err := turn.End(sessionstore.Completed, sessionstore.Step{Events: []*sessionstore.Event{event}})
	b.ok(err)
	if size := len(b.encode(sent[0])); size < listBytes {
		t.Errorf("the event for the client has %d bytes, and so lacks the list", size)
	}
	if size := len(b.encode(turn.Events()[1])); size > listBytes {
		t.Errorf("the turn's own copy has %d bytes", size)
	}
}
