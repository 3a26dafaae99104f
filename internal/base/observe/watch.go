package observe

import (
	"context"
	"sync/atomic"
	"time"
)

// This file lets the development console see the work of each turn.

// A Watcher is shown all of one attempt at a turn, conversation text included.
type Watcher interface {
	// Worked is given each piece of work when it ends.
	Worked(Span)
	// Saw is given a Began, each request to a model, each event, and any Spent or HasTemp. It must not keep them.
	Saw(any)
}

// A Span is work that has ended.
type Span struct {
	Kind, Name, Outcome string
	Start               time.Time
	Took                time.Duration
}

// Began says that the attempt has its session, and will run.
type Began struct{ App, User, Session, Invocation string }

// Spent is the tokens of one model call, as usage counts them.
type Spent struct {
	Agent     string `json:"agent"`
	Input     int64  `json:"input"`
	Output    int64  `json:"output"`
	Estimated int64  `json:"estimated"`
}

// HasTemp says that the turn has a temp: value, which may be in any later request to a model.
type HasTemp struct{}

// newWatcher is for the whole process, as OpenTelemetry's providers are: a timer starts a run outside any request.
var newWatcher atomic.Pointer[func() Watcher]

// WatchTurns has create make a Watcher for each attempt at a turn, until stop is called.
func WatchTurns(create func() Watcher) (stop func()) {
	newWatcher.Store(&create)
	return func() { newWatcher.CompareAndSwap(&create, nil) }
}

type watcherKey struct{}

// Watched returns the context for an attempt at a turn. It has a new Watcher if turns are being watched.
// A turn that another turn's code starts is part of that one's work, and may have been given its temp: values.
func Watched(ctx context.Context) context.Context {
	create := newWatcher.Load()
	if create == nil || watcherOf(ctx) != nil {
		return ctx
	}
	return context.WithValue(ctx, watcherKey{}, (*create)())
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
