package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Fork makes a new session of the same user from what came before an invocation,
// or from everything if that is empty. An empty id asks for a random one. The copy
// is independent: its open calls are closed, and it has no idempotency keys. What it
// inherits reaches memory once, through whichever is saved first. While a turn runs it is ErrBusy.
func (s *Store) Fork(ctx context.Context, source Key, beforeInvocation, id string) (*Session, error) {
	return withEvents(s.StreamFork(ctx, source, beforeInvocation, id))
}

// StreamFork is Fork for a log that may be too large to hold. It copies a batch at a time, and
// then returns the new session as Read does. The filters narrow what is returned, not what is copied.
func (s *Store) StreamFork(ctx context.Context, source Key, beforeInvocation, id string, filters ...Filter) (*Session, iter.Seq2[*Event, error], error) {
	want, err := newSelection(filters)
	if err != nil {
		return nil, nil, err
	}
	im, err := s.forkImporter(ctx, source, beforeInvocation)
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

func (s *Store) forkImporter(ctx context.Context, source Key, beforeInvocation string) (*importer, error) {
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
	through, err := s.lastBefore(ctx, snap, beforeInvocation)
	if err != nil {
		return nil, err
	}
	initial, err := s.InitialState(ctx, source)
	if err != nil {
		return nil, err
	}
	b, err := newCreation(initial)
	if err != nil {
		return nil, err
	}
	return &importer{
		creation:    b,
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

// copiedEvents yields the log up to a seq. A copy has the same seqs, so the views of its rewinds and summaries hold as they are.
func (s *Store) copiedEvents(ctx context.Context, snap *snapshot, through int64) iter.Seq2[*draft, error] {
	return streamOf(func(yield func(*draft) bool) error {
		views := map[int64]*historyBounds{}
		noteView := func(e *entry) bool {
			views[e.seq] = e.Bounds
			e.MirrorBlob = nil // The copy works out its own.
			return true
		}
		for event, err := range s.streamEvents(ctx, snap, 1, through, noteView) {
			if err != nil {
				return err
			}
			d, err := newDraft(event)
			if err != nil {
				return err
			}
			d.bounds = views[event.Seq]
			delete(views, event.Seq)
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
		for stored, err := range s.artifactRecords(ctx, artifactScan(snap.key.record(""), "", artifactBatch)) {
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
		// A delete meanwhile would have left the scan short.
		now, err := s.loadVisible(ctx, snap.key)
		if err == nil && now.head.Incarnation != snap.head.Incarnation {
			return notFound(snap.key)
		}
		return err
	})
}

// A family is a session with its forks, and theirs. They share events, under the same seqs, and any of
// them may be the one to save an event. So their ledgers are kept apart from them, until the last is gone.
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

// An origin is the session in which a run of a log's events began.
type origin struct {
	member
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A lineage lists the origins of the events that a fork inherited, oldest first. It is empty for any other session.
type lineage []origin

// withOwn returns the origins of all of a session's events up to a seq.
func (l lineage) withOwn(session member, through int64) lineage {
	own := origin{member: session, From: 1, To: through}
	if len(l) > 0 {
		own.From = l[len(l)-1].To + 1
	}
	return append(slices.Clone(l), own)
}

func (l lineage) family(user User, incarnation string) family {
	if len(l) > 0 {
		return family{user, l[0].Incarnation}
	}
	return family{user, incarnation}
}

// An inheritance is what a fork takes over from its source, for memory's sake.
type inheritance struct {
	source      Key
	incarnation string
	// through is the last seq that the fork copies.
	through int64
}

// joinFamily belongs in a fork's first commit. It makes that depend on the source still being there.
func (c *change) joinFamily(in inheritance) error {
	sourceHead, inherited, err := c.readSource(in)
	if err != nil {
		return err
	}
	c.otherWrites = append(c.otherWrites, backend.Write{Op: backend.Check, Key: in.source.headRecord(), If: sourceHead.version})
	if in.through == 0 {
		return nil
	}
	f := inherited.family(in.source.Owner(), in.incarnation)
	source := member{in.source.ID, in.incarnation}
	for _, m := range []member{source, {c.key.ID, c.head.Incarnation}} {
		if err := c.putRecord(f.memberRecord(m.Incarnation), m); err != nil {
			return err
		}
	}
	if err := c.shareLedger(f.ledgerRecord(in.incarnation), sourceHead); err != nil {
		return err
	}
	origins := slices.DeleteFunc(inherited.withOwn(source, in.through), func(o origin) bool { return o.From > in.through })
	origins[len(origins)-1].To = in.through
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

// shareLedger makes a session's ledger outlast its head.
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
	c.otherWrites = append(c.otherWrites, w)
	return err
}

// markInherited belongs in a fork's last commit. The saved mark passes what was copied,
// so that a release which knows no ledgers does not save that a second time.
func (c *change) markInherited(in inheritance) {
	c.head.Saved = in.through
	c.head.Inherits = in.through > 0
}

// removeFamilyIfEmpty removes a family's records, unless one of its sessions is left.
//
// It takes the first record each time. Members sort before ledgers, so it meets a ledger only at
// an instant when there is no member, and then there is none left to fork. A member that is gone
// is dropped on the way, so that no later call has to look at it.
func (s *Store) removeFamilyIfEmpty(ctx context.Context, f family) error {
	query := backend.Query{Scans: []backend.Scan{record.Prefix(f.user.partition(), f.prefix(), 1)}}
	for more := true; more; {
		err := s.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
			more = false
			if len(result.Scans[0]) == 0 {
				return nil, nil
			}
			first := result.Scans[0][0]
			inUse, err := s.namesLiveMember(ctx, f, first)
			if err != nil || inUse {
				return nil, err
			}
			more = true
			return []backend.Write{{Op: backend.Delete, Key: first.Key, If: first.Version}}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// namesLiveMember counts a fork that is still being built as live.
func (s *Store) namesLiveMember(ctx context.Context, f family, r backend.Record) (bool, error) {
	if !strings.HasPrefix(r.Key.ID, f.memberPrefix()) {
		return false, nil
	}
	var m member
	if err := record.Decode(r, &m); err != nil {
		return false, err
	}
	h, err := s.loadHead(ctx, f.user.session(m.Session))
	return h.Incarnation == m.Incarnation && h.Phase != deleting, err
}
