package sessionstore

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file keeps a large session state apart from its head, which every commit rewrites.
//
// The state then has a record of its own, which only a commit to the head writes. The head has that record's digest,
// and the few keys that have changed since. An earlier release would take such a head for one with no state,
// so it is stored as format 2, which that release refuses.

const (
	// apartStateBytes is the size from which a state is kept apart. A smaller one leaves its head in format 1.
	apartStateBytes = 32 << 10
	// maxChangedBytes bounds the changes that wait in the head. More than that rewrites the state's record.
	maxChangedBytes = 2 << 10

	// A process keeps the states that it used last, so that a follower or a next turn reads only the head.
	// The digest in the head says whether a kept one still holds.
	keptStatesBytes = 16 << 20
)

// A stateApart is what a head knows of a state that is kept apart. It is replaced whole, and never edited.
type stateApart struct {
	// Digest and Size are those of the record's data.
	Digest string `json:"digest"`
	Size   int    `json:"size"`
	// Changed holds the keys that have been set since the record was written.
	Changed State `json:"changed,omitempty"`

	// stored is the state in the record. It is nil until head.attach has been called.
	stored State
}

// A stateRecord is the record of a state that is kept apart.
type stateRecord struct {
	State State `json:"state"`
}

// isIn reports whether a record is the one that the head points to.
func (a *stateApart) isIn(r backend.Record) bool {
	return len(r.Data) == a.Size && record.Digest(r.Data) == a.Digest
}

// attach makes the head's State whole, given the state in its record.
func (h *head) attach(stored State) {
	apart := *h.Apart
	apart.stored = stored
	h.Apart = &apart
	h.State = stored
	if len(apart.Changed) > 0 {
		h.State = maps.Clone(stored)
		maps.Copy(h.State, apart.Changed)
	}
}

// attachRecord is attach for a record that was read at the same instant as the head, or that has its digest.
func (h *head) attachRecord(ctx context.Context, r backend.Record) error {
	if !h.Apart.isIn(r) {
		return record.Damaged(r.Key, errors.New("it is missing, or is not the state that its head names"))
	}
	if err := reserveForState(ctx, r); err != nil {
		return err
	}
	stored := stateRecord{State: State{}}
	if err := record.Decode(r, &stored); err != nil {
		return err
	}
	h.attach(stored.State)
	return nil
}

// errStateNotRead says that a head's state is kept apart, and that the query must be repeated with loadOptions.stateApart.
var errStateNotRead = errors.New("the session's state is not in its head")

// attachState completes the head of a snapshot, from what this process keeps or else from the snapshot's own result.
func (s *Store) attachState(ctx context.Context, snap *snapshot, result backend.Result) error {
	kept := s.keptStates.Get(snap.key)
	if kept != nil && kept.Digest == snap.head.Apart.Digest {
		snap.head.attach(kept.stored)
		return membudget.ClaimStateKeys(ctx, len(snap.head.State))
	}
	for _, r := range result.Records {
		if r.Key != snap.key.stateRecord() {
			continue
		}
		if err := snap.head.attachRecord(ctx, r); err != nil {
			return err
		}
		s.keepState(snap.key, snap.head.Apart)
		return nil
	}
	return errStateNotRead
}

func (s *Store) keepState(key Key, apart *stateApart) {
	s.keptStates.Put(key, apart, apart.stored.memory())
}

// placeState decides where a change leaves the session's state, and adds any write of its record.
func (c *change) placeState() error {
	apart := c.head.Apart
	if apart != nil && apart.stored == nil {
		return errors.New("a head that was read without its state cannot be changed")
	}
	if c.head.State.size(SessionScope) < apartStateBytes {
		c.head.Apart = nil
		c.otherWrites = append(c.otherWrites, deleteWrite(c.key.stateRecord()))
		return nil
	}
	if apart != nil {
		changed, fits := c.head.State.smallChangesFrom(apart.stored)
		if fits {
			c.head.Apart = &stateApart{Digest: apart.Digest, Size: apart.Size, Changed: changed, stored: apart.stored}
			return nil
		}
	}
	w, err := putWrite(c.key.stateRecord(), backend.Any, stateRecord{State: c.head.State})
	if err != nil {
		return err
	}
	c.otherWrites = append(c.otherWrites, w)
	c.head.Apart = &stateApart{Digest: record.Digest(w.Data), Size: len(w.Data), stored: c.head.State}
	return nil
}

// smallChangesFrom returns the keys that s sets differently from an earlier state.
// fits is false if they are too large for a head, or if a key has been deleted.
func (s State) smallChangesFrom(earlier State) (changed State, fits bool) {
	changed = State{}
	keysInBoth := 0
	for key, value := range s {
		before, inBoth := earlier[key]
		if inBoth {
			keysInBoth++
		}
		if !bytes.Equal(before, value) {
			changed[key] = value
		}
	}
	noneDeleted := keysInBoth == len(earlier)
	return changed, noneDeleted && changed.size(SessionScope) <= maxChangedBytes
}
