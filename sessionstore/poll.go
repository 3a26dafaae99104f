package sessionstore

import (
	"context"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file looks at a head again and again, for whoever waits for it to change.

// A headPoller asks only for a head's version, and reads the head itself when that has changed.
// So a wait costs a few hundred bytes a look, whatever the head holds.
type headPoller struct {
	store *Store
	key   Key
	// began is the version of the head that the poller was given.
	began backend.Version
	// last is the head as it was last seen, without its state.
	last head
}

// newPoller returns a poller that has seen a head already. That may be the zero head.
func (s *Store) newPoller(key Key, seen head) *headPoller {
	seen.State = nil
	seen.Apart = nil
	seen.stateless = true
	return &headPoller{store: s, key: key, began: seen.version, last: seen}
}

// look returns the present head, without its state. The same round trip reads any other records.
func (p *headPoller) look(ctx context.Context, others ...backend.Key) (head, []backend.Record, error) {
	// A service that keeps events has no cheaper way to a version than to the head.
	asksForVersion := p.last.version != backend.Absent && !p.store.limits.FewWrites
	if asksForVersion {
		result, err := p.store.db.Load(ctx, backend.Query{Keys: others, Scans: []backend.Scan{versionScan(p.key.headRecord())}})
		if err != nil {
			return head{}, nil, err
		}
		found := result.Scans[0]
		if len(found) == 1 && found[0].Version == p.last.version {
			return p.last, result.Records, nil
		}
	}
	result, err := p.store.db.Load(ctx, backend.Query{Keys: append([]backend.Key{p.key.headRecord()}, others...)})
	if err != nil {
		return head{}, nil, err
	}
	h, err := decodeStateless(result.Records[0])
	if err != nil {
		return head{}, nil, err
	}
	p.last = h
	return h, result.Records[1:], nil
}

// awaitProgress polls until the log grows or the turn stops.
func (p *headPoller) awaitProgress(ctx context.Context, watcher claimWatcher) error {
	seq := p.last.Seq
	pacer := retry.NewPacer(20*time.Millisecond, 300*time.Millisecond)
	for {
		if err := pacer.Pause(ctx); err != nil {
			return err
		}
		h, _, err := p.look(ctx)
		if err != nil {
			return err
		}
		if h.Seq != seq || !watcher.isLive(h.Turn.Lease, p.store.now()) {
			return nil
		}
	}
}

// versionScan finds one record, without its data.
func versionScan(key backend.Key) backend.Scan {
	return backend.Scan{Partition: key.Partition, From: key.ID, To: record.After(key.ID), Limit: 1, KeysOnly: true, MayLead: true}
}
