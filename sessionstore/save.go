package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A Memory is where a Store sends conversations for the long term. Package
// memorybank makes one of a bank; most programs use its Keeper and never see this.
type Memory interface {
	// Save returns once the stretch is safe. After a failure or a crash it is given the same stretch again.
	Save(ctx context.Context, stretch Stretch) error
	// ForgetUser removes all that was saved of a user.
	ForgetUser(ctx context.Context, user User) error
}

// A Stretch is a run of events that one saver has claimed.
type Stretch struct {
	// Session is the one in which the events began. For those that a fork inherited, it is not the fork.
	Session Key
	// Incarnation is that session's. Seqs only ever rise under one, so
	// a stretch that comes after later events were saved has a suffix on it.
	Incarnation string
	// Events lacks any that were rewound or deleted before an earlier attempt had ended.
	Events iter.Seq2[*Event, error]
	// Progress is what an earlier attempt last passed to Record.
	Progress string
	// MayOverlap says that the events were the end of a longer stretch, whose save failed. A rewind
	// or a fork has parted them from it since, so memory may have them, and Progress does not say.
	MayOverlap bool
	// Record stores a note for the next attempt, in case there is one.
	Record func(ctx context.Context, progress string) error
}

// Finish marks a session as due for saving now, which the sweep will see to if
// nothing else does. The session can still be continued. It returns the session's
// incarnation, and whether there is anything to save.
func (s *Store) Finish(ctx context.Context, key Key) (incarnation string, unsaved bool, err error) {
	if err := key.Validate(); err != nil {
		return "", false, err
	}
	u, err := s.update(ctx, key, reach{}, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		if !c.head.unsaved() || c.head.Finished == c.head.Seq {
			return errUnchanged
		}
		c.head.Finished = c.head.Seq
		return nil
	})
	if err != nil {
		return "", false, err
	}
	return u.snap.head.Incarnation, u.snap.head.unsaved(), nil
}

// Save gives memory the events of the session's conversation that it lacks, a stretch at a
// time: those that are new, that an undone rewind has brought back, or that a fork inherited
// unsaved. Savers take turns: it waits for one that is ahead of it, up to Options.MaxWait.
// If that incarnation of the session is gone, there is nothing to do.
func (s *Store) Save(ctx context.Context, key Key, incarnation string, memory Memory) error {
	if err := errors.Join(key.Validate(), checkID("incarnation", incarnation)); err != nil {
		return err
	}
	if memory == nil {
		return invalid("there is no memory to save to")
	}
	deadline := time.Now().Add(s.maxWait)
	f, origins, err := s.originsOf(ctx, key, incarnation)
	if err != nil {
		return err
	}
	for _, o := range origins {
		v := &saver{
			store: s, memory: memory, key: key, incarnation: incarnation,
			family: f, origin: o, owner: rand.Text(), observer: observer{},
		}
		if err := v.run(ctx, deadline); err != nil {
			return err
		}
	}
	return nil
}

// originsOf returns where a session's events began. The last is the session itself,
// up to where its log ends now, so that a busy session does not keep a saver for ever.
func (s *Store) originsOf(ctx context.Context, key Key, incarnation string) (family, lineage, error) {
	result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{key.headRecord(), key.lineageRecord()}})
	if err != nil {
		return family{}, nil, err
	}
	if err := claimKeys(ctx, result.Records[0]); err != nil {
		return family{}, nil, err
	}
	h, err := liveHead(result.Records[0], incarnation)
	if err != nil {
		return family{}, nil, err
	}
	var inherited lineage
	if h.visible() {
		err = record.Decode(result.Records[1], &inherited)
	}
	return inherited.family(key.Owner(), incarnation), inherited.withOwn(member{key.ID, incarnation}, h.Seq), err
}
