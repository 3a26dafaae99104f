package sessionstore

import (
	"iter"
	"slices"
)

// A feed gives the items of a stream by their place in it, and holds only those that a commit may have to try again.
type feed[T any] struct {
	// source yields the same items each time that it is iterated.
	source iter.Seq2[T, error]

	next func() (T, error, bool)
	stop func()
	// held are the items from the place first on.
	held  []T
	first int
}

// startAt lets go of the items before a place. If those from there on are gone already, it goes back to the start of the source.
func (f *feed[T]) startAt(place int) {
	if place < f.first {
		f.close()
		*f = feed[T]{source: f.source}
	}
	done := min(place-f.first, len(f.held))
	f.held = slices.Delete(f.held, 0, done)
	f.first += done
}

// at returns the item at a place that startAt has not passed. ok is false at the end of the source.
// After an error the feed is of no more use.
func (f *feed[T]) at(place int) (item T, ok bool, err error) {
	if f.next == nil {
		f.next, f.stop = iter.Pull2(f.source)
	}
	for place >= f.first+len(f.held) {
		item, err, ok = f.next()
		if err != nil || !ok {
			return item, false, err
		}
		f.held = append(f.held, item)
	}
	return f.held[place-f.first], true, nil
}

func (f *feed[T]) close() {
	if f.stop != nil {
		f.stop()
	}
}

// feedOf is the feed of what is already at hand.
func feedOf[T any](items []T) feed[T] {
	return feed[T]{source: streamOf(func(yield func(T) bool) error {
		slices.Values(items)(yield)
		return nil
	})}
}
