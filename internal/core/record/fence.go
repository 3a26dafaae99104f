package record

import (
	"context"
	"slices"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A fence is a record that says whether some work is still its doer's to do.
type fence struct {
	backend backend.Backend
	key     backend.Key
	holds   func(backend.Record) error
}

type fenceKey struct{}

// Fence returns a context in which FencedUpdate, on the same backend, commits only while holds
// accepts the record with the key. A store uses it on a memory bank, so that a save or an erase
// that stalled and was taken over cannot write when it wakes.
func (db DB) Fence(ctx context.Context, key backend.Key, holds func(backend.Record) error) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence{db.Backend, key, holds})
}

// FencedUpdate is Update, within the context's fence if it has one.
func (db DB) FencedUpdate(ctx context.Context, query backend.Query, decide func(backend.Result) ([]backend.Write, error)) error {
	f, fenced := ctx.Value(fenceKey{}).(fence)
	if !fenced || !sameBackend(f.backend, db.Backend) {
		return db.Update(ctx, query, decide)
	}
	own := len(query.Keys)
	query.Keys = append(slices.Clone(query.Keys), f.key)
	return db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		guard := result.Records[own]
		if err := f.holds(guard); err != nil {
			return nil, err
		}
		result.Records = result.Records[:own]
		writes, err := decide(result)
		if err != nil || len(writes) == 0 {
			return nil, err
		}
		return append(writes, backend.Write{Op: backend.Check, Key: f.key, If: guard.Version}), nil
	})
}
