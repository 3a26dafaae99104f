package sessionstore

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A Sweep is one pass over everything that is due.
type Sweep struct {
	// IdleAfter is how long after its last event a session is saved.
	IdleAfter time.Duration
	// TTL is how long after its last event a saved session is deleted. Zero means never.
	TTL time.Duration
	// Memory may be nil. Without it or Announce no session is saved, so none becomes ready to expire.
	Memory Memory
	// Announce, if not nil, is told of each session to save, in place of Memory.
	Announce func(ctx context.Context, key Key, incarnation string) error
	// Failed, if not nil, is told of each chore that failed. The next sweep tries it again.
	Failed func(user User, err error)
}

// A SweepReport counts what a sweep did.
type SweepReport struct {
	// Saved counts the sessions that were saved or announced.
	Saved   int `json:"saved"`
	Expired int `json:"expired"`
	Erased  int `json:"erased"`
	Failed  int `json:"failed"`
	// Complete is false if time ran out first.
	Complete bool `json:"complete"`
}

const (
	sweepPage = 25
	// sweepPageBytes ends a page of large heads early, since one round reads a page of every scan.
	sweepPageBytes = 256 << 10
	sweepWorkers   = 8
)

// Sweep saves the sessions that are finished or idle, deletes those that have
// expired, and finishes interrupted deletes and erases. It stops when ctx ends,
// which is not an error. Any number of sweeps can run at once.
func (s *Store) Sweep(ctx context.Context, sweep Sweep) (SweepReport, error) {
	w := &sweeper{Sweep: sweep, store: s}
	scans := sweep.scans(s.now())
	var chores errgroup.Group
	chores.SetLimit(sweepWorkers)
	var err error
	for len(scans) > 0 && err == nil {
		scans, err = w.round(ctx, scans, &chores)
	}
	_ = chores.Wait() // Chores report their failures to the sweeper.
	if ctx.Err() != nil {
		return w.report, nil
	}
	s.db.TryScrub(ctx)
	w.report.Complete = err == nil
	return w.report, err
}

func (s Sweep) saves() bool { return s.Memory != nil || s.Announce != nil }

// scans returns the first page of each part of the index that may hold something to do.
func (s Sweep) scans(now time.Time) []backend.Scan {
	var scans []backend.Scan
	add := func(class dueClass, cutoff time.Time) {
		// A random order keeps two sweeps apart, and a short one from always starving the same shard.
		for _, shard := range rand.Perm(len(dueShards)) {
			scan := class.scan(dueShards[shard], cutoff, sweepPage)
			scan.MayLead, scan.EnoughBytes = true, sweepPageBytes
			scans = append(scans, scan)
		}
	}
	add(dueNow, now.AddDate(100, 0, 0))
	if s.saves() {
		add(dueWhenIdle, now.Add(-s.IdleAfter))
		add(dueAsFork, now.Add(-s.IdleAfter))
	}
	if s.TTL > 0 {
		add(dueToExpire, now.Add(-s.TTL))
	}
	return scans
}

type sweeper struct {
	Sweep
	store *Store

	mu     sync.Mutex
	report SweepReport
}

// round starts the chores of one page of each scan, and returns the scans that have more.
func (w *sweeper) round(ctx context.Context, scans []backend.Scan, chores *errgroup.Group) (more []backend.Scan, err error) {
	result, err := w.store.db.Load(ctx, backend.Query{Scans: scans})
	if err != nil {
		return nil, err
	}
	for i, records := range result.Scans {
		for _, r := range records {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			chores.Go(func() error {
				count, err := w.attend(ctx, r)
				w.tally(ctx, r, count, err)
				return nil
			})
			scans[i].From = record.After(r.Due)
		}
		if len(records) == sweepPage || scans[i].Enough(recordBytes(records)) {
			more = append(more, scans[i])
		}
	}
	return more, nil
}

func (w *sweeper) tally(ctx context.Context, r backend.Record, count *int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil && count != nil:
		*count++
	case err != nil && ctx.Err() == nil:
		w.report.Failed++
		if w.Failed != nil {
			w.Failed(User{App: r.Key.App, ID: r.Key.User}, err)
		}
	}
}

// attend does what a record is due for, and returns the count that this adds to.
func (w *sweeper) attend(ctx context.Context, r backend.Record) (*int, error) {
	switch user := (User{App: r.Key.App, ID: r.Key.User}); {
	case r.Key == user.stateRecord():
		var stored userRecord
		if err := record.Decode(r, &stored); err != nil {
			return nil, err
		}
		if stored.ErasesMemory && w.Memory == nil {
			return nil, nil
		}
		return &w.report.Erased, w.store.finishErase(ctx, user, stored.Erasure, w.Memory)
	case strings.HasPrefix(r.Key.ID, savePrefix):
		return nil, w.finishClaim(ctx, r)
	}
	key, err := sessionKey(r.Key)
	if err != nil {
		return nil, err
	}
	h, err := decodeStateless(r)
	switch {
	case err != nil:
		return nil, err
	case h.Phase != "":
		return nil, w.store.clearHidden(ctx, key, h)
	case h.dueClass() == dueToExpire:
		return w.expire(ctx, key, h.Incarnation)
	case !w.saves():
		return nil, nil
	case w.Announce != nil:
		return &w.report.Saved, w.Announce(ctx, key, h.Incarnation)
	}
	return &w.report.Saved, w.store.Save(ctx, key, h.Incarnation, w.Memory)
}

// finishClaim sees to a claim that nothing else would come back to.
func (w *sweeper) finishClaim(ctx context.Context, r backend.Record) error {
	if w.Memory == nil {
		return nil
	}
	key, incarnation, err := claimedSession(r)
	if err != nil {
		return err
	}
	h, err := w.store.loadHead(ctx, key)
	if err != nil {
		return err
	}
	foundThroughHead := h.visible() && h.Incarnation == incarnation && h.unsaved()
	if foundThroughHead {
		return nil
	}
	return w.store.Save(ctx, key, incarnation, w.Memory)
}

func (w *sweeper) expire(ctx context.Context, key Key, incarnation string) (count *int, err error) {
	err = w.store.remove(ctx, key, incarnation, func(h head) bool {
		now := w.store.now()
		expired := h.dueClass() == dueToExpire && now.Sub(h.Updated) >= w.TTL
		held := (claimWatcher{}).isLive(h.Turn.Lease, now)
		count = nil
		if expired && !held {
			count = &w.report.Expired
		}
		return count != nil
	})
	return count, err
}
