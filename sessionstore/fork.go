package sessionstore

import (
	"cmp"
	"context"
)

// Fork makes a new session of the same user from what came before an invocation,
// or from everything if that is empty. An empty id asks for a random one. The copy
// is independent: its open calls are closed, and it has no idempotency keys. What it
// inherits reaches memory once, through whichever is saved first. While a turn runs it is ErrBusy.
func (s *Store) Fork(ctx context.Context, source Key, beforeInvocation, id string) (*Session, error) {
	snap, err := s.loadVisible(ctx, source)
	if err != nil {
		return nil, err
	} else if err := snap.checkIdle(s.now()); err != nil {
		return nil, err
	}
	seed, err := s.seedOf(ctx, snap, beforeInvocation)
	if err != nil {
		return nil, err
	}
	seed.inheritance = &inheritance{source: source, incarnation: snap.head.Incarnation, through: int64(len(seed.Events))}
	source.ID = id
	return s.Create(ctx, source, seed)
}

func (s *Store) seedOf(ctx context.Context, snap *snapshot, beforeInvocation string) (seed Seed, err error) {
	if seed.State, err = s.InitialState(ctx, snap.key); err != nil {
		return Seed{}, err
	}
	cut, _, err := s.readUpTo(ctx, snap, beforeInvocation, func(event *Event) error {
		seed.Events = append(seed.Events, event)
		return nil
	})
	if err != nil {
		return Seed{}, err
	}
	for stored, err := range s.artifactRecords(ctx, artifactScan(snap.key.record(""), "", artifactBatch)) {
		if err != nil {
			return Seed{}, err
		} else if stored.Seq >= cut {
			continue
		}
		artifact, err := s.readArtifact(ctx, snap, stored)
		if err != nil {
			return Seed{}, err
		}
		seed.Artifacts = append(seed.Artifacts, *artifact)
	}
	// A delete meanwhile would have left the scans short.
	if now, err := s.loadVisible(ctx, snap.key); err != nil || now.head.Incarnation != snap.head.Incarnation {
		return Seed{}, cmp.Or(err, notFound(snap.key))
	}
	return seed, nil
}
