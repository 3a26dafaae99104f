package sessionstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	view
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
		State skipped `json:"state"`
	}{head: &head{version: r.Version, stateless: true}}
	err := record.Decode(r, &stored)
	return *stored.head, err
}

// skipped stands for a JSON value that is not wanted.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// liveHead decodes a head, which is zero unless it is that of a visible session with the incarnation.
func liveHead(r backend.Record, incarnation string) (head, error) {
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
	w, err := put(key.headRecord(), h.version, h)
	w.Due = h.dueMark(w.Key)
	if h.Phase == "" {
		w.Rank = fmt.Sprintf("%016x.%s", math.MaxInt64-h.Updated.UnixMicro(), record.Escape(key.ID))
	}
	return w, err
}

func put(key backend.Key, version backend.Version, value any) (backend.Write, error) {
	data, err := record.Encode(value)
	if err == nil && len(data) > backend.MaxRecordBytes {
		err = fmt.Errorf("%w: the state and its bookkeeping would have %d bytes and the limit is %d",
			ErrTooLarge, len(data), backend.MaxRecordBytes)
	}
	return backend.Write{Op: backend.Put, Key: key, If: version, Data: data}, err
}
