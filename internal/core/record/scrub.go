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

// scrubPatience is how long a delete waits for the database's other readers.
const scrubPatience = time.Second

// TryScrub is for a delete, which has succeeded whatever comes of the scrub.
// If this one fails, the next delete or sweep does its work.
func (db DB) TryScrub(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, scrubPatience)
	defer cancel()
	_ = db.Scrub(ctx)
}

// Rewrite calls [backend.Scrubber.Rewrite], if the backend has it and no caller has promised to.
func (db DB) Rewrite(ctx context.Context) error {
	scrubber, ok := db.Backend.(backend.Scrubber)
	if !ok {
		return nil
	}
	if promised, ok := ctx.Value(rewritePromise{}).(backend.Backend); ok && sameBackend(promised, db.Backend) {
		return nil
	}
	return scrubber.Rewrite(ctx)
}

type rewritePromise struct{}

// PromiseRewrite returns a context for work that the caller follows with a Rewrite.
// A store and a bank that share a backend then rewrite it once for an erase, and not twice.
func (db DB) PromiseRewrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, rewritePromise{}, db.Backend)
}

// sameBackend is ==, without its panic for a struct that holds a slice or a map.
func sameBackend(a, b backend.Backend) bool { return reflect.ValueOf(a).Comparable() && a == b }
