// Package journal joins the session store to a service that keeps events, and not records.
//
// A Store reads and commits records: a head, pages of a log, receipts. A service such as Vertex AI Sessions
// keeps a list of events, to which ADK may add too. A [Format] translates between the two. It turns a commit
// into events, each with a note of what ADK's shape has no place for, and it replays events into records.
//
// Only package sessionstore knows what a record holds, so it supplies the Format. It does so through this
// package, and not through its own API, so that the stored format never becomes something that users can depend on.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore/backend"
)

// StoreFormat is set when package sessionstore is loaded, and never changes.
var StoreFormat Format

// State maps state keys to JSON values. In a change to a state, null stands for a key that was deleted.
type State = map[string]json.RawMessage

// A Key names a session.
type Key struct {
	backend.Partition
	Session string
}

// A Kind says what a record is to a journal.
type Kind int

const (
	// Other is a record that a journal does not look into.
	Other Kind = iota
	// Head is a session's head.
	Head
	// Logged is a session's record that is only ever written with an event, such as a page or a receipt.
	Logged
	// Attached is any other record of a session. It is in the journal only if it holds the bytes of an event.
	Attached
	// UserState holds a user's user: keys.
	UserState
	// AppState holds an app's app: keys, or a share of its counters.
	AppState
	// Sessions is only for a scan, which may find the records of several sessions.
	Sessions
)

// A Format knows the store's records.
type Format interface {
	// Classify returns a record's kind, and its session if it has one.
	Classify(backend.Key) (Key, Kind)
	// ClassifyScan returns the kind that all the records of a scan by id have: Logged or Attached if it stays
	// within one session, Sessions, AppState, or else Other.
	ClassifyScan(backend.Scan) (Key, Kind)
	// FindsNoHead reports whether a scan by rank or by due stays in a part of its index that has no head.
	FindsNoHead(backend.Scan) bool
	// HeadKey names a session's head.
	HeadKey(Key) backend.Key
	// SessionScan finds all of a session's records but its head.
	SessionScan(key Key, limit int) backend.Scan
	// StateKey names the record that holds a session's state if that is kept apart from its head.
	StateKey(Key) backend.Key
	// HeadWithState returns a head in format 2 as it would be in format 1, given the record of its state.
	HeadWithState(ctx context.Context, key Key, head, state backend.Record) (backend.Record, error)
	// SharedScan finds the records that hold the state of a user's partition, or of an app's.
	SharedScan(backend.Partition) backend.Scan

	// Start returns the empty conversation that a session's first commit builds on.
	// It reports false if the commit does not hold a head and the whole of its log.
	Start(key Key, writes []backend.Write) (Start, bool)
	// Replay rebuilds a session's records.
	Replay(Source) (Conversation, error)

	// Shared reads the records of a SharedScan.
	Shared(partition backend.Partition, records []backend.Record) (Shared, error)
	// WithShared returns the main record of a SharedScan, changed so that the records hold the given values too.
	WithShared(partition backend.Partition, records []backend.Record, changes State) (backend.Record, error)
}

// ErrStateApart is how a journal refuses a head in format 2: it works a session's state out from the events.
// A Store meets it only if a wrapper around the backend hides Limited, and then leaves states in their heads.
var ErrStateApart = errors.New("this store keeps no state apart from its head")

// Limited is a backend whose service has limits that a Store must keep to. They are its inside.
type Limited = inside.Owner[Limits]

// Limits are those of a service. A zero is no limit.
type Limits struct {
	// Service is its name, for errors.
	Service    string
	EventBytes int
	// ChoresPerMinute keeps a sweep from spending the quota that turns need.
	ChoresPerMinute int
	// FewWrites says that the quota has no room for a record that each turn rewrites, such as a count of usage.
	FewWrites bool
}

// Shared is the state of a user or of an app.
type Shared struct {
	Values State
	// Erasing says that the user is being erased.
	Erasing bool
}

// An Event is one of the service's events.
type Event struct {
	// JSON is the event in ADK's shape.
	JSON []byte
	Time time.Time
	// Note is the store's own text about the event. It is empty if another program wrote the event.
	Note string
}

// An Amendment says how a head has changed since the session's last event.
type Amendment struct {
	JSON []byte
	// Private says that it holds something that a user or a model said.
	Private bool
}

// A Source is all that the service holds of a session.
type Source struct {
	Key Key
	// Incarnation and Created are for a session that another program created.
	Incarnation string
	Created     time.Time
	// State is the service's own.
	State State
	// Events are in the order of their timestamps.
	Events []Event
	// Amendment is the JSON of the latest, or nil.
	Amendment []byte
}

// A Start is what the service is given when a session is created.
type Start struct {
	State        State
	Amendment    Amendment
	Conversation Conversation
}

// A Conversation is a session's records at one instant. It never changes.
type Conversation interface {
	Head() backend.Record
	// Records returns up to limit records whose ids lie in from <= id < to, in the order of their ids.
	Records(from, to string, limit int) []backend.Record
	// Bytes is about how much memory the records take.
	Bytes() int
	// Unfinished reports whether the last events are those of a commit that is still being written, or was cut short.
	Unfinished() bool
	// Plan translates the writes of a commit that are to the session's own records. read gets a record that was written earlier.
	Plan(writes []backend.Write, read func(backend.Key) (backend.Record, error)) (Plan, error)
}

// A Plan is a commit as the service must be given it. It has Events or an Amendment, or else it is only for this process to see.
type Plan struct {
	Events []Event
	// StateDelta is what the events do to the session's own keys.
	StateDelta State
	// MidTurn says that the events are a running turn's. They may be the only record of what a tool has done.
	MidTurn   bool
	Amendment *Amendment
	// Others are the writes that the journal does not hold.
	Others []backend.Write
	// Next is the conversation after the commit.
	Next Conversation
}
