package sessionstore_test

import (
	"encoding/json"
	"testing"

	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A notebook is one session, in a store of its own, whose list "notes" starts with one item.
type notebook struct {
	*testing.T
	db    backend.Backend
	store *sessionstore.Store
	key   sessionstore.Key
}

func onEveryStore(t *testing.T, test func(*notebook)) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		t.Parallel()
		b := &notebook{T: t, db: kind.Open(t)}
		b.store = sessionstore.New(b.db, sessionstore.Options{})
		b.key = b.create(sessionstore.Seed{State: sessionstore.State{"notes": []byte(`["initial"]`)}})
		test(b)
	})
}

func (b *notebook) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *notebook) create(seed sessionstore.Seed) sessionstore.Key {
	b.Helper()
	session, err := b.store.Create(b.Context(), sessionstore.Key{App: "notes", User: "ada"}, seed)
	b.ok(err)
	return session.Key
}

func (b *notebook) fork(before string) sessionstore.Key {
	b.Helper()
	session, err := b.store.Fork(b.Context(), b.key, before, "")
	b.ok(err)
	return session.Key
}

func (b *notebook) get(key sessionstore.Key, filters ...sessionstore.Filter) *sessionstore.Session {
	b.Helper()
	session, err := b.store.Get(b.Context(), key, filters...)
	b.ok(err)
	return session
}

func (b *notebook) encode(value any) []byte {
	b.Helper()
	data, err := json.Marshal(value)
	b.ok(err)
	return data
}
