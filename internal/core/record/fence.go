package record

import (
	"context"
	"slices"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A fence stops a worker from writing after another worker has taken over its job.
type fence struct {
	backend backend.Backend
	// key names the record that says who has the job.
	key backend.Key
	// holds returns an error if that record shows that this worker has lost the job.
	holds func(backend.Record) error
}

type fenceKey struct{}

// Fence returns a context in which FencedUpdate, on the same backend, commits only if holds accepts
// the record with the key. A store passes such a context to a memory bank, so that a save or an erase
// that stalled and was taken over cannot write when it wakes.
func (db DB) Fence(ctx context.Context, key backend.Key, holds func(backend.Record) error) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence{backend: db.Backend, key: key, holds: holds})
}

// FencedUpdate is Update, within the context's fence if it has one.
func (db DB) FencedUpdate(ctx context.Context, query backend.Query, decide func(backend.Result) ([]backend.Write, error)) error {
	f, fenced := ctx.Value(fenceKey{}).(fence)
	if !fenced || !sameBackend(f.backend, db.Backend) {
		return db.Update(ctx, query, decide)
	}

	// Load the fence's record after the caller's keys, and hide it from decide.
	callerKeys := len(query.Keys)
	query.Keys = append(slices.Clone(query.Keys), f.key)
	return db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		guard := result.Records[callerKeys]
		if err := f.holds(guard); err != nil {
			return nil, err
		}
		result.Records = result.Records[:callerKeys]
		writes, err := decide(result)
		if err != nil {
			return nil, err
		}
		if len(writes) == 0 {
			return nil, nil
		}
		// The commit fails if the fence's record has changed since holds accepted it.
		return append(writes, backend.Write{Op: backend.Check, Key: f.key, If: guard.Version}), nil
	})
}
