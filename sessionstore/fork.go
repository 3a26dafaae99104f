package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file forks a session, and keeps the records that tie a fork to its source, so that memory gets each event once.

// Fork makes a new session of the same user from what came before an invocation, or from everything
// if that is empty. An empty id asks for a random one. While a turn runs it is ErrBusy.
//
// The fork is independent: its open calls are closed, and it has no idempotency keys.
// The events that it inherits reach memory once, through whichever session is saved first.
func (s *Store) Fork(ctx context.Context, source Key, beforeInvocation, id string) (*Session, error) {
	return withEvents(inside.Of(s).StreamFork(ctx, source, beforeInvocation, id))
}

// StreamFork is Fork for a log that may be too large to hold. It copies a batch at a time, and
// then returns the new session as Read does. The filters narrow what is returned, not what is copied.
func (s storeInside) StreamFork(ctx context.Context, source Key, beforeInvocation, id string, filters ...Filter) (*Session, iter.Seq2[*Event, error], error) {
	return s.fork(ctx, source, beforeInvocation, id, filters, func(*snapshot) error { return nil })
}

// fork is StreamFork with a check of the source.
func (s *Store) fork(ctx context.Context, source Key, beforeInvocation, id string, filters []Filter,
	check func(*snapshot) error,
) (*Session, iter.Seq2[*Event, error], error) {
	want, err := newSelection(filters)
	if err != nil {
		return nil, nil, err
	}
	im, err := s.forkImporter(ctx, source, beforeInvocation, check)
	if err != nil {
		return nil, nil, err
	}
	key, err := newKey(source.Owner(), id)
	if err != nil {
		return nil, nil, err
	}
	snap, err := im.run(ctx, s, key)
	if err != nil {
		return nil, nil, err
	}
	return s.read(ctx, snap, want)
}

// forkImporter returns an importer that copies from the source as it goes.
func (s *Store) forkImporter(ctx context.Context, source Key, beforeInvocation string, check func(*snapshot) error) (*importer, error) {
	if err := source.Validate(); err != nil {
		return nil, err
	}
	snap, err := s.loadToRead(ctx, source, loadOptions{pages: 2})
	if err != nil {
		return nil, err
	}
	if err := snap.checkIdle(s.now()); err != nil {
		return nil, err
	}
	if err := check(snap); err != nil {
		return nil, err
	}
	through, err := s.lastBefore(ctx, snap, beforeInvocation)
	if err != nil {
		return nil, err
	}
	initial, err := s.InitialState(ctx, source)
	if err != nil {
		return nil, err
	}
	creation, err := newCreation(initial)
	if err != nil {
		return nil, err
	}
	return &importer{
		creation:    creation,
		events:      replayBuffer[*draft]{source: s.copiedEvents(ctx, snap, through)},
		artifacts:   replayBuffer[artifactDraft]{source: s.copiedArtifacts(ctx, snap, through)},
		inheritance: &inheritance{source: source, incarnation: snap.head.Incarnation, through: through},
	}, nil
}

// lastBefore returns the last seq before an invocation, or that of the log if it is empty.
func (s *Store) lastBefore(ctx context.Context, snap *snapshot, invocation string) (int64, error) {
	if invocation == "" {
		return snap.head.Seq, nil
	}
	for e, err := range s.entries(ctx, snap, 1, snap.head.Seq) {
		if err != nil {
			return 0, err
		}
		if e.Invocation == invocation {
			return e.seq - 1, nil
		}
	}
	return 0, fmt.Errorf("%w: %s", ErrNoInvocation, invocation)
}

// copiedEvents yields the log up to a seq. The fork has the same seqs, so the bounds of rewinds and summaries are copied as they are.
func (s *Store) copiedEvents(ctx context.Context, snap *snapshot, through int64) iter.Seq2[*draft, error] {
	return streamOf(func(yield func(*draft) bool) error {
		// An Event does not carry its entry's bounds, so they wait here, by seq.
		bounds := map[int64]*historyBounds{}
		noteBounds := func(e *entry) bool {
			bounds[e.seq] = e.Bounds
			e.MirrorBlob = nil // The fork works out its own.
			return true
		}
		for event, err := range s.streamEvents(ctx, snap, 1, through, noteBounds) {
			if err != nil {
				return err
			}
			d, err := newDraft(event)
			if err != nil {
				return err
			}
			d.bounds = bounds[event.Seq]
			delete(bounds, event.Seq)
			if !yield(d) {
				return nil
			}
		}
		return nil
	})
}

// copiedArtifacts yields the session's artifacts that were saved or deleted up to a seq.
func (s *Store) copiedArtifacts(ctx context.Context, snap *snapshot, through int64) iter.Seq2[artifactDraft, error] {
	return streamOf(func(yield func(artifactDraft) bool) error {
		for stored, err := range s.artifactRecords(ctx, allArtifactsScan(snap.key, SessionScope)) {
			if err != nil {
				return err
			}
			if stored.Seq > through {
				continue
			}
			artifact, err := s.readArtifact(ctx, snap, stored)
			if err != nil {
				return err
			}
			d, err := newArtifactDraft(*artifact)
			if err != nil {
				return err
			}
			if !yield(d) {
				return nil
			}
		}
		// Check that the source is still there: a delete meanwhile would have left the scan short.
		present, err := s.loadHead(ctx, snap.key)
		if err != nil {
			return err
		}
		if !present.isSession(snap.head.Incarnation) {
			return notFound(snap.key)
		}
		return nil
	})
}

// Families.

// A family is a session with its forks, and theirs. They share events, under the same seqs, and any of them may be
// the one that saves an event to memory. So their ledgers belong to the family, and stay until its last session is gone.
type family struct {
	user User
	// root is the incarnation of the first session.
	root string
}

// A member names one session of a family.
type member struct {
	Session     string `json:"session"`
	Incarnation string `json:"incarnation"`
}

// An origin says in which session a run of a log's events, From and To included, was first stored.
type origin struct {
	member
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A lineage lists the origins of the events that a fork inherited, oldest first. It is empty for any other session.
type lineage []origin

// withOwn returns the origins of all of a session's events up to a seq: the inherited ones, and then the session itself.
func (l lineage) withOwn(session member, through int64) lineage {
	own := origin{member: session, From: 1, To: through}
	if len(l) > 0 {
		own.From = l[len(l)-1].To + 1
	}
	return append(slices.Clone(l), own)
}

// upTo returns the origins of the events up to a seq, which must be one of them. It changes l.
func (l lineage) upTo(seq int64) lineage {
	l = slices.DeleteFunc(l, func(o origin) bool { return o.From > seq })
	l[len(l)-1].To = seq
	return l
}

// family returns that of the session whose lineage this is. A session that is no fork is the root of its own.
func (l lineage) family(user User, incarnation string) family {
	if len(l) > 0 {
		return family{user: user, root: l[0].Incarnation}
	}
	return family{user: user, root: incarnation}
}

// An inheritance names the events that a fork copies, so that they reach memory only once.
type inheritance struct {
	source Key
	// incarnation is the source's.
	incarnation string
	// through is the last seq that the fork copies.
	through int64
}

// joinFamily records, in a fork's first commit, where its events come from. That commit fails if the source is gone.
func (c *change) joinFamily(in inheritance) error {
	sourceHead, inherited, err := c.readSource(in)
	if err != nil {
		return err
	}
	sourceUnchanged := backend.Write{Op: backend.Check, Key: in.source.headRecord(), If: sourceHead.version}
	c.otherWrites = append(c.otherWrites, sourceUnchanged)
	if in.through == 0 {
		return nil
	}
	f := inherited.family(in.source.Owner(), in.incarnation)
	source := member{Session: in.source.ID, Incarnation: in.incarnation}
	fork := member{Session: c.key.ID, Incarnation: c.head.Incarnation}
	for _, m := range []member{source, fork} {
		if err := c.putRecord(f.memberRecord(m.Incarnation), m); err != nil {
			return err
		}
	}
	if err := c.shareLedger(f.ledgerRecord(in.incarnation), sourceHead); err != nil {
		return err
	}
	origins := inherited.withOwn(source, in.through).upTo(in.through)
	return c.putRecord(c.key.lineageRecord(), origins)
}

func (c *change) readSource(in inheritance) (head, lineage, error) {
	headRecord, err := c.readRecord(in.source.headRecord())
	if err != nil {
		return head{}, nil, err
	}
	h, err := decodeHeadOf(headRecord, in.incarnation)
	if err != nil {
		return head{}, nil, err
	}
	if !h.visible() {
		return head{}, nil, notFound(in.source)
	}
	lineageRecord, err := c.readRecord(in.source.lineageRecord())
	if err != nil {
		return head{}, nil, err
	}
	var inherited lineage
	err = record.Decode(lineageRecord, &inherited)
	return h, inherited, err
}

// shareLedger marks a session's ledger as shared with a fork, so that it outlasts the session.
func (c *change) shareLedger(key backend.Key, h head) error {
	r, err := c.readRecord(key)
	if err != nil {
		return err
	}
	l, err := decodeLedger(r, h)
	if err != nil {
		return err
	}
	l.Shared = true
	w, err := l.write()
	if err != nil {
		return err
	}
	c.otherWrites = append(c.otherWrites, w)
	return nil
}

// markInherited moves a new fork's saved mark past the events that it copied,
// so that a release without ledgers does not save them a second time.
func (c *change) markInherited(in inheritance) {
	c.head.Saved = in.through
	c.head.Inherits = in.through > 0
}

// removeFamilyIfEmpty removes a family's records, unless one of its sessions is left.
//
// It removes the first record each time, and stops at a member that still exists. Members sort before ledgers,
// so it removes a ledger only at an instant when there is no member, and then nobody is left to fork.
func (s *Store) removeFamilyIfEmpty(ctx context.Context, f family) error {
	query := backend.Query{Scans: []backend.Scan{record.Prefix(f.user.partition(), f.prefix(), 1)}}
	return s.updateUntilDone(ctx, query, func(result backend.Result) (writes []backend.Write, done bool, err error) {
		if len(result.Scans[0]) == 0 {
			return nil, true, nil
		}
		first := result.Scans[0][0]
		inUse, err := s.namesLiveMember(ctx, f, first)
		if err != nil {
			return nil, false, err
		}
		if inUse {
			return nil, true, nil
		}
		return []backend.Write{{Op: backend.Delete, Key: first.Key, If: first.Version}}, false, nil
	})
}

// namesLiveMember reports whether a record is that of a member whose session exists, or is being built.
func (s *Store) namesLiveMember(ctx context.Context, f family, r backend.Record) (bool, error) {
	if !strings.HasPrefix(r.Key.ID, f.memberPrefix()) {
		return false, nil
	}
	var m member
	if err := record.Decode(r, &m); err != nil {
		return false, err
	}
	h, err := s.loadHead(ctx, f.user.session(m.Session))
	if err != nil {
		return false, err
	}
	return !h.isGone(m.Incarnation), nil
}
