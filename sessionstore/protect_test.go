package sessionstore_test

import (
	"errors"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestAnEndUserCannotForkFromBeforeAChangeToAProtectedKey(t *testing.T) {
	store := sessionstore.New(memstore.New(), sessionstore.Options{ProtectedKeys: []string{"plan"}})
	key := sessionstore.Key{App: "shop", User: "ada", ID: "monday"}
	_, err := store.Create(t.Context(), key, sessionstore.Seed{Events: []*sessionstore.Event{
		{InvocationID: "downgrade", Author: sessionstore.UserAuthor, Delta: sessionstore.State{"plan": []byte(`"free"`)}.Delta()},
		{InvocationID: "later", Author: sessionstore.UserAuthor},
	}})
	apitest.Equal(t, "the create's error", err, nil)

	_, err = store.ForkAsEndUser(t.Context(), key, "downgrade", "")
	apitest.Equal(t, "a fork from before it is forbidden", errors.Is(err, sessionstore.ErrForbidden), true)
	fork, err := store.ForkAsEndUser(t.Context(), key, "later", "")
	if err != nil {
		t.Fatal(err)
	}
	apitest.Equal(t, "the events of a fork from after it", len(fork.Events), 1)
}
