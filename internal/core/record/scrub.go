package record

import (
	"context"
	"reflect"
	"time"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Scrub calls [backend.Scrubber.Scrub], if the backend has it.
func (db DB) Scrub(ctx context.Context) error {
	scrubber, ok := db.Backend.(backend.Scrubber)
	if !ok {
		return nil
	}
	return scrubber.Scrub(ctx)
}

// tryScrubTimeout is how long a delete waits for the database's other readers.
const tryScrubTimeout = time.Second

// TryScrub scrubs after a delete, and ignores a failure: the delete has succeeded anyway,
// and the next delete or sweep scrubs again.
func (db DB) TryScrub(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tryScrubTimeout)
	defer cancel()
	_ = db.Scrub(ctx)
}

// Rewrite calls [backend.Scrubber.Rewrite], if the backend has it. It does nothing in a context
// from PromiseRewrite on the same backend.
func (db DB) Rewrite(ctx context.Context) error {
	scrubber, ok := db.Backend.(backend.Scrubber)
	if !ok {
		return nil
	}
	promised, ok := ctx.Value(rewritePromise{}).(backend.Backend)
	if ok && sameBackend(promised, db.Backend) {
		return nil
	}
	return scrubber.Rewrite(ctx)
}

type rewritePromise struct{}

// PromiseRewrite returns a context in which Rewrite does nothing, because the caller will call Rewrite afterwards.
// An erase uses it so that a backend which the store and the bank share is rewritten once, and not twice.
func (db DB) PromiseRewrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, rewritePromise{}, db.Backend)
}

// sameBackend reports whether a == b. It returns false where == would panic, for a struct that holds a slice or a map.
func sameBackend(a, b backend.Backend) bool { return reflect.ValueOf(a).Comparable() && a == b }
