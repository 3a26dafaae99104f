package observe

import (
	"context"
	"time"
)

// A Watcher is shown all of a request's work, conversation text included. Only the development console has one.
type Watcher interface {
	Worked(Span)
	// Saw is given a Began, each request to a model, and each event. It must not keep them.
	Saw(any)
}

// A Span is work that has ended.
type Span struct {
	Kind, Name, Outcome string
	Start               time.Time
	Took                time.Duration
}

// Began says that a request now runs a turn.
type Began struct{ Invocation string }

type watcherKey struct{}

// Watch has the work under ctx shown to a Watcher.
func Watch(ctx context.Context, watcher Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, watcher)
}

func watcherOf(ctx context.Context) Watcher {
	watcher, _ := ctx.Value(watcherKey{}).(Watcher)
	return watcher
}

// Show passes a value to the Watcher, if there is one.
func Show(ctx context.Context, value any) {
	if watcher := watcherOf(ctx); watcher != nil {
		watcher.Saw(value)
	}
}
