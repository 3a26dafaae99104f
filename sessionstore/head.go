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

// This file has the head, which is a session's root record, and the snapshot, which is all that a commit starts from.

// A head is a session's root record. Every write to a session is conditional on the
// head's version. That one condition orders the log, and refuses a turn that was replaced.
//
// Put new data in a new record, not here: an earlier release drops the fields that it does not know.
type head struct {
	// Incarnation is drawn at random when the session is created. It tells the session from a deleted one with the same id.
	Incarnation string    `json:"incarnation"`
	Phase       phase     `json:"phase,omitempty"`
	Updated     time.Time `json:"updated"`
	// Seq is the number of the last event in the log.
	Seq int64 `json:"seq"`
	// Saved is the saved mark: the last seq that a save to memory has dealt with.
	Saved int64 `json:"saved,omitempty"`
	// Finished is the last seq that should be saved at once, without waiting for the session to go idle.
	Finished int64 `json:"finished,omitempty"`
	// Inherits says that the session is a fork, and no save has yet looked at the events that it copied.
	Inherits bool `json:"inherits,omitempty"`
	historyBounds
	// Turn is the latest turn, running or not.
	Turn turnRecord `json:"turn,omitzero"`
	// Cancelled is the last invocation that was cancelled. It outlasts Turn, so that the cancelled turn learns
	// why it lost the session. If that invocation still runs, it has been asked to store its results and end.
	Cancelled string `json:"cancelled,omitempty"`
	// Queue holds a claim for each process that waits to run a turn, longest wait first.
	Queue []claim `json:"queue,omitempty"`
	// Open lists the tool calls that have no result yet.
	Open []openCall `json:"open,omitempty"`
	// Paused holds, by flow, the checkpoint of each turn that waits for the client.
	Paused map[string]json.RawMessage `json:"paused,omitempty"`
	// State holds the keys of session scope. If they are kept apart, it is not stored, and is nil until head.attach is called.
	State State `json:"state,omitempty"`
	// Apart is set if the state has a record of its own. The head is then in format 2.
	Apart *stateApart `json:"apart,omitempty"`
	// KeptUntil is the time of the session's last scheduled run. It keeps the head out of the sweep's sight until then.
	// A release without this field drops it. That is safe: sweeper.expire looks at the runs themselves.
	KeptUntil time.Time `json:"keptUntil,omitzero"`
	// Touches counts the commits that change a session's runs, or write pieces ahead of their event. Its only use is to change the head.
	Touches int `json:"uploads,omitempty"`
	// Imported counts the artifacts that an import has written so far.
	Imported int `json:"imported,omitempty"`

	// version is the record's version when it was read. It is Absent if there is no such session.
	version backend.Version
	// stateless says that State was not decoded, so the head must not be written back.
	stateless bool
}

// A phase hides a session while it takes several commits to build or remove. It is empty for an ordinary session.
type phase string

const (
	creating phase = "creating"
	deleting phase = "deleting"
)

// A turnRecord is what the head knows of the latest turn.
type turnRecord struct {
	Invocation string `json:"invocation"`
	// First is the seq of the user's message.
	First int64 `json:"first"`
	// Flow names a piece of work that may span several turns, with pauses between them. It is the invocation of the first.
	Flow string `json:"flow,omitempty"`
	// Outcome is empty until the turn ends.
	Outcome Outcome `json:"outcome,omitempty"`
	// Lease is empty once the turn has ended.
	Lease claim `json:"lease,omitzero"`
	// Checkpoint is what the agent needs to resume the turn. The store does not look inside.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// OnlyProgress says that the message reported on long-running calls and ended none of them.
	// The flow then stays paused, whatever becomes of this turn.
	OnlyProgress bool `json:"onlyProgress,omitempty"`
	// RetryAfter is the stepInside.RetryAfter that the turn ended with. A release without this field drops it, and a run then does not try again.
	RetryAfter time.Duration `json:"retryAfter,omitempty"`
	// OfRun says that a worker will resume the turn if it stops midway, and Suspended is when it last did so by itself.
	// A release without these fields drops them. The next message then does not wait for that worker.
	OfRun     bool      `json:"ofRun,omitempty"`
	Suspended time.Time `json:"suspended,omitzero"`
	// Uncounted says that the turn is not in its user's usage yet. A release without this field drops it, and the turn is then never counted.
	Uncounted bool `json:"uncounted,omitempty"`
	// Canceller names the first cancel that asked the turn to end, so that only one of several reports success.
	Canceller string `json:"canceller,omitempty"`
	// Answered holds the approval questions that the message answered, until their calls start.
	// A release without this field drops it. That is safe: the calls then count as possibly started.
	Answered []openCall `json:"answered,omitempty"`
}

// running reports whether the turn has yet to end. Its process may have died.
func (t turnRecord) running() bool { return t.Lease.Owner != "" }

// resumable reports whether a repeat of the turn's request could carry it on.
func (t turnRecord) resumable() bool {
	return t.running() || t.Outcome == Failed || t.Outcome == Suspended
}

// visible reports whether the session exists, as far as callers are concerned.
func (h head) visible() bool { return h.version != backend.Absent && h.Phase == "" }

// visibleOnceWritten is visible for the head of a change, which may not exist yet.
func (h head) visibleOnceWritten() bool { return h.Phase == "" }

// isSession reports whether the head is still that of one session: visible, and not a later session with the same id.
func (h head) isSession(incarnation string) bool { return h.visible() && h.Incarnation == incarnation }

// isGone reports whether a session has been deleted, or is being. Unlike isSession, it counts one that is being built as there.
func (h head) isGone(incarnation string) bool {
	return h.Incarnation != incarnation || h.Phase == deleting
}

// hasCalls reports whether any call is open, or has an answer that is yet to be acted on.
func (h head) hasCalls() bool { return len(h.Open) > 0 || len(h.Turn.Answered) > 0 }

// unsaved reports whether the session may have something that memory lacks.
func (h head) unsaved() bool { return h.Saved < h.Seq || h.Inherits }

// clone returns a head that can be changed. It shares State and Paused, which are replaced whole and never edited.
func (h head) clone() head {
	h.Queue = slices.Clone(h.Queue)
	h.Open = slices.Clone(h.Open)
	h.Turn.Answered = slices.Clone(h.Turn.Answered)
	return h
}

func decodeHead(r backend.Record) (head, error) {
	h := head{version: r.Version}
	err := h.decodeThrough(r, &h)
	return h, err
}

// decodeThrough decodes a record into stored, which is the head or a struct around it.
func (h *head) decodeThrough(r backend.Record, stored any) error {
	if err := record.DecodeEitherFormat(r, stored); err != nil {
		return err
	}
	if record.IsFormat2(r) && h.Apart == nil {
		return record.Newer(r)
	}
	if h.Seq < 0 {
		return record.Damaged(r.Key, errors.New("the number of its last event is negative"))
	}
	return nil
}

// decodeStateless decodes all of a head but its state, which can take far more memory than the rest.
func decodeStateless(r backend.Record) (head, error) {
	h := head{version: r.Version, stateless: true}
	stored := struct {
		*head
		State ignoredJSON `json:"state"`
	}{head: &h}
	err := h.decodeThrough(r, &stored)
	return h, err
}

// ignoredJSON stands for a JSON value that is not wanted.
type ignoredJSON struct{}

func (*ignoredJSON) UnmarshalJSON([]byte) error { return nil }

// decodeHeadOf decodes the head of one incarnation of a session. It returns the zero head if that session is not there.
func decodeHeadOf(r backend.Record, incarnation string) (head, error) {
	h, err := decodeHead(r)
	if err != nil {
		return head{}, err
	}
	if !h.isSession(incarnation) {
		return head{}, nil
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

// write returns the write that stores the head, on condition that nobody has changed it since it was read.
func (h head) write(key Key) (backend.Write, error) {
	if h.stateless {
		return backend.Write{}, errors.New("a head that was read without its state cannot be written")
	}
	if h.Apart != nil {
		h.State = nil
	}
	w, err := putWrite(key.headRecord(), h.version, h)
	if err != nil {
		return backend.Write{}, err
	}
	w.Due = h.dueValue(w.Key)
	w.Rank = h.rank(key)
	if h.Apart != nil {
		w.Data = record.AsFormat2(w.Data)
	}
	return w, nil
}

// rank returns the head's place in its user's list, where the latest update sorts first. A hidden head has none.
func (h head) rank(key Key) string {
	if h.Phase != "" {
		return ""
	}
	rank := fmt.Sprintf("%016x.%s", math.MaxInt64-h.Updated.UnixMicro(), record.Escape(key.ID))
	if h.Apart != nil {
		return apartRankPrefix + rank
	}
	return rank
}

// dueClass says what the sweep should do next with the session.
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

// dueValue returns the head's place in the due index.
func (h head) dueValue(key backend.Key) string {
	class := h.dueClass()
	since := h.Updated
	if class == dueAsFork && h.Finished > 0 {
		since = time.Time{} // A finished fork is due at once, as if it had always been idle.
	}
	if class == dueToExpire && h.KeptUntil.After(since) {
		since = h.KeptUntil
	}
	return class.dueValue(key, since)
}

// The parts of an app's list of sessions.
const (
	partOrdinary      = 'o'
	partFailed        = 'f'
	partWaiting       = 'w'
	partFailedWaiting = 'b'
)

// listingPart returns the part of its app's list that the session belongs in.
func (h head) listingPart() byte {
	failed := h.has(SessionFailed)
	waiting := h.has(SessionWaiting)
	switch {
	case failed && waiting:
		return partFailedWaiting
	case failed:
		return partFailed
	case waiting:
		return partWaiting
	}
	return partOrdinary
}

// has reports whether the session has a status. Every session has the empty one.
func (h head) has(status SessionStatus) bool {
	switch status {
	case SessionFailed:
		return h.Turn.Outcome == Failed
	case SessionWaiting:
		// A question whose answer failed before its call started is as good as open.
		answerFailed := len(h.Turn.Answered) > 0 && h.Turn.resumable() && !h.Turn.running()
		return answerFailed || slices.ContainsFunc(h.Open, func(call openCall) bool { return call.ForClient })
	}
	return true
}

// listingWrite returns the write that gives a session its present place in the list.
func (h head) listingWrite(key Key) backend.Write {
	w := emptyWrite(key.listingRecord())
	list := appIndex{class: listOfSessions, app: key.App, part: h.listingPart()}
	w.Due = list.dueValue(w.Key, latestFirst(h.Updated))
	return w
}

// A snapshot is everything that a commit to a session can depend on, read in one round trip.
type snapshot struct {
	key Key
	// options are those that it was loaded with, and that a reload uses again.
	options loadOptions
	head    head
	user    userRecord
	app     appRecord
	// pages are the end of the log, newest first.
	pages []page
	// receipt is zero unless the options asked for one and it exists.
	receipt receipt
	// records are those that the options named. A commit empties it, since it may have changed them.
	records []backend.Record

	// The rest is for guesses. A reload empties it.

	// isGuess says that a turn has begun on a guess and still lacks its read, so shared state and earlier pages are missing.
	isGuess bool
	// spending is set under a budget, for as long as each commit keeps it exact.
	spending *spendingRecords
	// pagesSinceWindow is how many pages lie from the start of the latest turn's window to the end of the log, or 0 if that is not known.
	pagesSinceWindow int
}

// loadOptions say what a snapshot holds besides the head and the state.
type loadOptions struct {
	// pages is how many of the log's newest pages to read.
	pages int
	// receipt is the record to look for a receipt in. It may be zero.
	receipt backend.Key
	// records are more records to read, for change.readRecord to find.
	records []backend.Key
	// exactApp insists that app state is from the same instant as the rest, and not a later one.
	exactApp bool
	// stateApart reads the record of a state that is kept apart. Store.load sets it, once a head has shown the need.
	stateApart bool
}

func (o loadOptions) wantsReceipt() bool { return o.receipt.ID != "" }

// query asks for the head, the user's state and perhaps a receipt, and scans for the app's state and perhaps the log.
func (o loadOptions) query(key Key) backend.Query {
	app := appScan(key.App)
	app.MayLead = !o.exactApp
	query := backend.Query{
		Keys:  []backend.Key{key.headRecord(), key.Owner().stateRecord()},
		Scans: []backend.Scan{app},
	}
	if o.wantsReceipt() {
		query.Keys = append(query.Keys, o.receipt)
	}
	if o.stateApart {
		query.Keys = append(query.Keys, key.stateRecord())
	}
	query.Keys = append(query.Keys, o.records...)
	if o.pages > 0 {
		query.Scans = append(query.Scans, pageScan(key, maxSeq, 1, o.pages))
	}
	return query
}

// A receipt records that a request with an idempotency key, or an event with a chosen id, was committed.
type receipt struct {
	Seq         int64  `json:"seq"`
	Invocation  string `json:"invocation,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// load reads a snapshot. A missing session is no error: its head is not visible.
func (s *Store) load(ctx context.Context, key Key, options loadOptions) (*snapshot, error) {
	result, err := s.db.Load(ctx, options.query(key))
	if err != nil {
		return nil, err
	}
	return s.snapshotOf(ctx, key, options, result)
}

// snapshotOf decodes the result of the options' query, and reads whatever that turns out to lack.
func (s *Store) snapshotOf(ctx context.Context, key Key, options loadOptions, result backend.Result) (*snapshot, error) {
	snap, err := s.decodeSnapshot(ctx, key, options, result)
	if !errors.Is(err, errStateNotRead) {
		return snap, err
	}
	// Read everything again, so that the state is from the same instant as the rest.
	withState := options
	withState.stateApart = true
	result, err = s.db.Load(ctx, withState.query(key))
	if err != nil {
		return nil, err
	}
	return s.decodeSnapshot(ctx, key, options, result)
}

func (s *Store) decodeSnapshot(ctx context.Context, key Key, options loadOptions, result backend.Result) (*snapshot, error) {
	snap := &snapshot{key: key, options: options}
	snap.records = result.Records[len(result.Records)-len(options.records):]
	if err := snap.decodeStates(ctx, result.Records[0], result.Records[1], result.Scans[0]); err != nil {
		return nil, err
	}
	if snap.head.version == backend.Absent || snap.head.Phase == deleting {
		s.forget(key)
		return snap, nil
	}
	if snap.head.Apart != nil {
		if err := s.attachState(ctx, snap, result); err != nil {
			return nil, err
		}
	}
	if options.wantsReceipt() {
		if err := record.Decode(result.Records[2], &snap.receipt); err != nil {
			return nil, err
		}
	}
	if options.pages > 0 {
		pages, err := decodePages(result.Scans[1])
		if err != nil {
			return nil, err
		}
		snap.pages = pages
	}
	if err := s.dropUncommitted(ctx, snap); err != nil {
		return nil, err
	}
	return snap, nil
}

// decodeStates fills in the three records that hold state.
func (s *snapshot) decodeStates(ctx context.Context, headRecord, user backend.Record, app []backend.Record) error {
	err := reserveForState(ctx, append([]backend.Record{headRecord, user}, app...)...)
	if err != nil {
		return err
	}
	s.head, err = decodeHead(headRecord)
	if err != nil {
		return err
	}
	return s.decodeShared(user, app)
}

// decodeShared fills in the user's state and the app's.
func (s *snapshot) decodeShared(user backend.Record, app []backend.Record) (err error) {
	s.user = userRecord{version: user.Version}
	if err := record.Decode(user, &s.user); err != nil {
		return err
	}
	s.app, err = decodeApp(s.key.App, app)
	return err
}

// dropUncommitted takes from a snapshot whatever lies past the head's last seq.
// A backend with no atomic commit can hold a page or a receipt whose head was never written.
func (s *Store) dropUncommitted(ctx context.Context, snap *snapshot) error {
	last := snap.head.Seq
	if snap.receipt.Seq > last {
		snap.receipt = receipt{}
	}
	if len(snap.pages) > 0 && snap.pages[0].first > last {
		snap.pages = nil
		if last == 0 {
			return nil
		}
		pages, err := s.scanPages(ctx, pageScan(snap.key, last, 1, snap.options.pages))
		if err != nil {
			return err
		}
		snap.pages = pages
	}
	if len(snap.pages) > 0 && snap.pages[0].last() > last {
		newest := &snap.pages[0]
		newest.lines = newest.lines[:last-newest.first+1]
	}
	return nil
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

// checkIdle returns an error unless the session exists and no live turn holds it.
func (s *snapshot) checkIdle(now time.Time) error {
	if !s.head.visible() {
		return notFound(s.key)
	}
	if s.head.Turn.Lease.isLive(now) {
		return busy()
	}
	return nil
}
