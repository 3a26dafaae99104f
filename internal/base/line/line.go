// Package line queues the goroutines of one process by key, first come first served.
package line

import (
	"context"
	"slices"
	"sync"
)

// Lines holds one line for each key in use. The zero value is ready.
type Lines[K comparable] struct {
	mu     sync.Mutex
	places map[K][]*Place
}

// A Place is a position in a line.
type Place struct {
	// front is closed when the place becomes the first in its line.
	front chan struct{}
	leave func()
}

// Join takes the last place in key's line. The caller must Leave it.
func (l *Lines[K]) Join(key K) *Place {
	place := &Place{front: make(chan struct{})}
	place.leave = sync.OnceFunc(func() { l.remove(key, place) })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places == nil {
		l.places = map[K][]*Place{}
	}
	if len(l.places[key]) == 0 {
		close(place.front)
	}
	l.places[key] = append(l.places[key], place)
	return place
}

// remove takes a place out of its line. If the place was first, remove wakes the next.
func (l *Lines[K]) remove(key K, place *Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.places[key], place)
	rest := slices.Delete(l.places[key], i, i+1)
	if len(rest) == 0 {
		delete(l.places, key)
		return
	}
	l.places[key] = rest
	if i == 0 {
		close(rest[0].front)
	}
}

// AtFront reports whether everyone ahead has left.
func (p *Place) AtFront() bool {
	select {
	case <-p.front:
		return true
	default:
		return false
	}
}

// Wait returns once everyone ahead has left, or with the cause of ctx's end.
func (p *Place) Wait(ctx context.Context) error {
	select {
	case <-p.front:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Leave gives up the place. It may be called more than once.
func (p *Place) Leave() { p.leave() }
