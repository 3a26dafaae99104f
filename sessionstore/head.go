package sessionstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A head is a session's root record. Every write to a session is conditional on
// its head, which is what orders the log and fences a turn that was replaced.
type head struct {
	// Incarnation is random at creation. It tells a session from an earlier one with its id.
	Incarnation string    `json:"incarnation"`
	Phase       phase     `json:"phase,omitempty"`
	Updated     time.Time `json:"updated"`
	// Seq is that of the last event.
	Seq int64 `json:"seq"`
	// Saved is the last seq that a save has dealt with, and Finished the last that is wanted in memory at once.
	Saved    int64 `json:"saved,omitempty"`
	Finished int64 `json:"finished,omitempty"`
	// Inherits says that the session is a fork, and no save has yet looked at the events that it copied.
	Inherits bool `json:"inherits,omitempty"`
	historyBounds
	// Turn is the latest turn, running or not.
	Turn turnRecord `json:"turn,omitzero"`
	// Cancelled is the last invocation that was, so that its holder learns why even after the next has begun.
	// While that turn still runs, it has been asked to hand in its results and end.
	Cancelled string `json:"cancelled,omitempty"`
	// Queue holds a claim for each process that waits to run a turn, longest wait first.
	Queue []claim    `json:"queue,omitempty"`
	Open  []openCall `json:"open,omitempty"`
	// Paused holds, by flow, the checkpoint of each turn that waits for the client.
	Paused map[string]json.RawMessage `json:"paused,omitempty"`
	State  State                      `json:"state,omitempty"`
	// Uploads changes with each batch of pieces that is written ahead of its commit.
	Uploads int `json:"uploads,omitempty"`

	// Imported counts the artifacts that an import has written.
	Imported int `json:"imported,omitempty"`

	version backend.Version
	// stateless says that State was not decoded, so the head must not be written back.
	stateless bool
}

// A phase hides a session while it takes several commits to build or remove.
type phase string

const (
	creating phase = "creating"
	deleting phase = "deleting"
)

type turnRecord struct {
	Invocation string `json:"invocation"`
	// First is the seq of the user's message.
	First int64 `json:"first"`
	// Flow is the invocation that began the work which this turn carries on after a pause, or else its own.
	Flow string `json:"flow,omitempty"`
	// Outcome is empty until the turn ends, and Lease is empty afterwards.
	Outcome    Outcome         `json:"outcome,omitempty"`
	Lease      claim           `json:"lease,omitzero"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// OnlyProgress says that the message reported on long-running calls and ended none. Their work outlasts this turn, whatever becomes of it.
	OnlyProgress bool `json:"onlyProgress,omitempty"`
	// Canceller names the cancel that has asked the turn to end, so that only one of several reports it.
	Canceller string `json:"canceller,omitempty"`
	// Answered holds the questions that the message answered and the turn has not yet acted on. A
	// release that does not know the field drops it, which rightly leaves their calls in doubt.
	Answered []openCall `json:"answered,omitempty"`
}

func (t turnRecord) running() bool { return t.Lease.Owner != "" }

func (t turnRecord) resumable() bool {
	return t.running() || t.Outcome == Failed || t.Outcome == Suspended
}

func (h head) visible() bool { return h.version != backend.Absent && h.Phase == "" }

// unsaved reports whether the session may have something that memory lacks.
func (h head) unsaved() bool { return h.Saved < h.Seq || h.Inherits }

// clone returns a head that can be changed. State and Paused are replaced whole, never edited.
func (h head) clone() head {
	h.Queue, h.Open = slices.Clone(h.Queue), slices.Clone(h.Open)
	h.Turn.Answered = slices.Clone(h.Turn.Answered)
	return h
}

func decodeHead(r backend.Record) (head, error) {
	h := head{version: r.Version}
	err := record.Decode(r, &h)
	return h, err
}

// decodeStateless decodes all of a head but its state, which can take far more memory than the rest.
func decodeStateless(r backend.Record) (head, error) {
	stored := struct {
		*head
		State ignoredJSON `json:"state"`
	}{head: &head{version: r.Version, stateless: true}}
	err := record.Decode(r, &stored)
	return *stored.head, err
}

// ignoredJSON stands for a JSON value that is not wanted.
type ignoredJSON struct{}

func (*ignoredJSON) UnmarshalJSON([]byte) error { return nil }

// decodeHeadOf decodes a head, which is zero unless it is that of a visible session with the incarnation.
func decodeHeadOf(r backend.Record, incarnation string) (head, error) {
	h, err := decodeHead(r)
	if err != nil || !h.visible() || h.Incarnation != incarnation {
		return head{}, err
	}
	return h, nil
}

// loadHead reads a head without its state.
func (s *Store) loadHead(ctx context.Context, key Key) (head, error) {
	r, err := s.db.Get(ctx, key.headRecord())
	if err != nil {
		return head{}, err
	}
	return decodeStateless(r)
}

// write returns the write that replaces the version that h was read at.
func (h head) write(key Key) (backend.Write, error) {
	if h.stateless {
		return backend.Write{}, errors.New("a head that was read without its state cannot be written")
	}
	w, err := putWrite(key.headRecord(), h.version, h)
	w.Due = h.dueValue(w.Key)
	if h.Phase == "" {
		w.Rank = fmt.Sprintf("%016x.%s", math.MaxInt64-h.Updated.UnixMicro(), record.Escape(key.ID))
	}
	return w, err
}

func (h head) dueClass() dueClass {
	switch {
	case h.Phase != "":
		return dueNow
	case h.Inherits:
		return dueAsFork
	case h.Saved < h.Finished:
		return dueNow
	case h.Saved < h.Seq:
		return dueWhenIdle
	}
	return dueToExpire
}

// dueValue returns the head's place in the index.
func (h head) dueValue(key backend.Key) string {
	class, since := h.dueClass(), h.Updated
	if class == dueAsFork && h.Finished > 0 {
		since = time.Time{} // A finished one is due at once, as if it had always been idle.
	}
	return class.dueValue(key, since)
}

// A snapshot is everything that a commit to a session can depend on, read in one round trip.
type snapshot struct {
	key     Key
	options loadOptions
	head    head
	user    userRecord
	app     appRecord
	// pages are the end of the log, newest first.
	pages   []page
	receipt receipt
}

// loadOptions says how much a snapshot takes in.
type loadOptions struct {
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

func (s *Store) load(ctx context.Context, key Key, r loadOptions) (*snapshot, error) {
	query := backend.Query{
		Keys:  []backend.Key{key.headRecord(), key.Owner().stateRecord()},
		Scans: []backend.Scan{appScan(key.App)},
	}
	query.Scans[0].MayLead = !r.exactApp
	if r.receipt.ID != "" {
		query.Keys = append(query.Keys, r.receipt)
	}
	if r.pages > 0 {
		query.Scans = append(query.Scans, pageScan(key, maxSeq, 1, r.pages))
	}
	result, err := s.db.Load(ctx, query)
	if err != nil {
		return nil, err
	}
	states := slices.Concat(result.Records[:2], result.Scans[0])
	if err := reserveForState(ctx, states...); err != nil {
		return nil, err
	}
	snap := &snapshot{key: key, options: r, user: userRecord{version: result.Records[1].Version}}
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
			snap.pages, err = s.scanPages(ctx, pageScan(snap.key, snap.head.Seq, 1, snap.options.pages))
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

// checkIdle wants the session to exist, with no turn running.
func (s *snapshot) checkIdle(now time.Time) error {
	if !s.head.visible() {
		return notFound(s.key)
	} else if (claimWatcher{}).isLive(s.head.Turn.Lease, now) {
		return &BusyError{RetryAfter: time.Second}
	}
	return nil
}
