package sessionstore

import (
	"context"
	"maps"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A snapshot is everything that a commit to a session can depend on, read in one round trip.
type snapshot struct {
	key   Key
	reach reach
	head  head
	user  userRecord
	app   appRecord
	// pages are the end of the log, newest first.
	pages   []page
	receipt receipt
}

// reach says how much a snapshot takes in.
type reach struct {
	pages int
	// receipt is the record to look for a receipt in, if it is not zero.
	receipt backend.Key
	// exactApp insists that app state is from the same instant as the rest, and not a later one.
	exactApp bool
}

// A receipt records that a request with an idempotency key, or an event with a chosen id, was committed.
type receipt struct {
	Seq         int64  `json:"seq"`
	Invocation  string `json:"invocation,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

func (s *Store) load(ctx context.Context, key Key, r reach) (*snapshot, error) {
	query := backend.Query{
		Keys:  []backend.Key{key.headRecord(), key.Owner().stateRecord()},
		Scans: []backend.Scan{appScan(key.App)},
	}
	query.Scans[0].MayLead = !r.exactApp
	if r.receipt.ID != "" {
		query.Keys = append(query.Keys, r.receipt)
	}
	if r.pages > 0 {
		query.Scans = append(query.Scans, pageScan(key, lastSeq, 1, r.pages))
	}
	result, err := s.db.Load(ctx, query)
	if err != nil {
		return nil, err
	}
	states := slices.Concat(result.Records[:2], result.Scans[0])
	if err := claimKeys(ctx, states...); err != nil {
		return nil, err
	}
	snap := &snapshot{key: key, reach: r, user: userRecord{version: result.Records[1].Version}}
	if snap.head, err = decodeHead(result.Records[0]); err != nil {
		return nil, err
	}
	if err := record.Decode(result.Records[1], &snap.user); err != nil {
		return nil, err
	}
	if snap.app, err = decodeApp(key.App, result.Scans[0]); err != nil {
		return nil, err
	}
	if snap.head.version == backend.Absent || snap.head.Phase == deleting {
		return snap, nil
	}
	if r.receipt.ID != "" {
		if err := record.Decode(result.Records[2], &snap.receipt); err != nil {
			return nil, err
		}
	}
	if snap.receipt.Seq > snap.head.Seq {
		snap.receipt = receipt{}
	}
	if r.pages > 0 {
		if snap.pages, err = decodePages(result.Scans[1]); err == nil {
			err = s.dropUncommitted(ctx, snap)
		}
	}
	return snap, err
}

// dropUncommitted ends the log where the head says. A backend with no atomic commit can have more.
func (s *Store) dropUncommitted(ctx context.Context, snap *snapshot) (err error) {
	if len(snap.pages) > 0 && snap.pages[0].first > snap.head.Seq {
		if snap.pages = nil; snap.head.Seq > 0 {
			snap.pages, err = s.scanPages(ctx, pageScan(snap.key, snap.head.Seq, 1, snap.reach.pages))
		}
	}
	if len(snap.pages) > 0 && snap.pages[0].last() > snap.head.Seq {
		snap.pages[0].lines = snap.pages[0].lines[:snap.head.Seq-snap.pages[0].first+1]
	}
	return err
}

// state merges the three stored scopes. Its values are shared with the snapshot.
func (s *snapshot) state() State {
	merged := s.app.values()
	maps.Copy(merged, s.user.State)
	maps.Copy(merged, s.head.State)
	return merged
}

func (s *snapshot) session(events []*Event) *Session {
	return &Session{Key: s.key, State: s.state().clone(), Events: events, Updated: s.head.Updated}
}
