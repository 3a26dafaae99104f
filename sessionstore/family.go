package sessionstore

import (
	"context"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A family is a session with its forks, and theirs. They share events, under the same seqs, and any of
// them may be the one to save an event. So their ledgers are kept apart from them, until the last is gone.
type family struct {
	user User
	// root is the incarnation of the first session.
	root string
}

func (f family) prefix() string { return "family." + record.Escape(f.root) + "." }

func (f family) ledgerRecord(incarnation string) backend.Key {
	return f.user.record(f.prefix() + "saved." + record.Escape(incarnation))
}

func (f family) memberPrefix() string { return f.prefix() + "member." }

func (f family) memberRecord(incarnation string) backend.Key {
	return f.user.record(f.memberPrefix() + record.Escape(incarnation))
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

func (k Key) lineageRecord() backend.Key { return k.record("lineage") }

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
	c.others = append(c.others, backend.Write{Op: backend.Check, Key: in.source.headRecord(), If: sourceHead.version})
	if in.through == 0 {
		return nil
	}
	f := inherited.family(in.source.Owner(), in.incarnation)
	source := member{in.source.ID, in.incarnation}
	for _, m := range []member{source, {c.key.ID, c.head.Incarnation}} {
		if err := c.put(f.memberRecord(m.Incarnation), m); err != nil {
			return err
		}
	}
	if err := c.shareLedger(f.ledgerRecord(in.incarnation), sourceHead); err != nil {
		return err
	}
	origins := slices.DeleteFunc(inherited.withOwn(source, in.through), func(o origin) bool { return o.From > in.through })
	origins[len(origins)-1].To = in.through
	return c.put(c.key.lineageRecord(), origins)
}

func (c *change) readSource(in inheritance) (head, lineage, error) {
	headRecord, err := c.get(in.source.headRecord())
	if err != nil {
		return head{}, nil, err
	}
	h, err := liveHead(headRecord, in.incarnation)
	if err != nil {
		return head{}, nil, err
	}
	if !h.visible() {
		return head{}, nil, notFound(in.source)
	}
	lineageRecord, err := c.get(in.source.lineageRecord())
	if err != nil {
		return head{}, nil, err
	}
	var inherited lineage
	err = record.Decode(lineageRecord, &inherited)
	return h, inherited, err
}

// shareLedger makes a session's ledger outlast its head.
func (c *change) shareLedger(key backend.Key, h head) error {
	r, err := c.get(key)
	if err != nil {
		return err
	}
	l, err := decodeLedger(r, h)
	if err != nil {
		return err
	}
	l.Shared = true
	w, err := l.write()
	c.others = append(c.others, w)
	return err
}

// markInherited belongs in a fork's last commit. The saved mark passes what was copied,
// so that a release which knows no ledgers does not save that a second time.
func (c *change) markInherited(in inheritance) {
	c.head.Saved = in.through
	c.head.Inherits = in.through > 0
}

// dissolve removes a family's records, unless one of its sessions is left.
//
// It takes the first record each time. Members sort before ledgers, so it meets a ledger only at
// an instant when there is no member, and then there is none left to fork. A member that is gone
// is dropped on the way, so that no later call has to look at it.
func (s *Store) dissolve(ctx context.Context, f family) error {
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
