// Package backend is the contract between a session store and its database.
//
// A backend keeps opaque, versioned records. It loads and commits them and
// decides nothing: sessions, state, leases and limits are rules of
// sessionstore.Store. Package storetest checks an implementation.
//
// Every change follows one pattern. The store loads some records, decides what to write, and commits
// on the condition that the records still have the versions that it loaded:
//
//	result, err := b.Load(ctx, Query{Keys: []Key{key}})
//	...
//	_, err = b.Commit(ctx, []Write{{Op: Put, Key: key, If: result.Records[0].Version, Data: data}})
//
// If another writer came first, Commit returns [ErrConflict] and the store starts again.
package backend

import (
	"context"
	"errors"
)

// A Backend is a database of records. It is safe for concurrent use, and shares
// no memory with its callers.
type Backend interface {
	// Load reads everything that the query asks for, as it stood at one instant
	// during the call.
	Load(ctx context.Context, query Query) (Result, error)
	// Commit applies all of the writes or none, and returns each record's new
	// version. No two writes have the same key. It makes one attempt: it fails
	// with ErrConflict if a condition does not hold, and with ErrUnavailable if
	// the outcome is unknown.
	Commit(ctx context.Context, writes []Write) ([]Version, error)
	// Close releases the backend's connections.
	Close() error
}

var (
	// ErrConflict means that a write's condition did not hold and nothing was written.
	ErrConflict = errors.New("record changed")
	// ErrUnavailable means that the database did not answer, and may do so later.
	// A commit that fails this way may have been applied, or may yet be.
	ErrUnavailable = errors.New("store unavailable")
)

// Sizes that every backend accepts and that callers stay within.
const (
	// MaxRecordBytes leaves room for a name and index fields in Firestore's 1 MiB document.
	MaxRecordBytes = 1000 << 10
	// MaxCommitBytes is the most data in one commit. Firestore accepts 10 MiB, but
	// its emulator hangs on a request above gRPC's 4 MiB.
	MaxCommitBytes = 3800 << 10
	// MaxIDBytes bounds Key.ID, Record.Rank and Record.Due.
	MaxIDBytes = 1000
)

// A Partition holds the records of one user of an app or, with no User, of the
// app itself. Both names are any text of up to 256 bytes.
type Partition struct {
	App, User string
}

// A Key names a record. An ID starts with a letter and holds only ASCII letters,
// digits and the marks "-_.%".
type Key struct {
	Partition
	ID string
}

// A Version identifies what a record held at some time. It changes when the
// record does, and is not used again for that key, even after a delete.
type Version int64

const (
	// Absent is the version of a record that does not exist.
	Absent Version = 0
	// Any is the condition that always holds.
	Any Version = -1
)

// A Record is a stored value.
type Record struct {
	Key     Key
	Version Version
	Data    []byte
	// Rank and Due, if not empty, place the record in the ByRank and ByDue
	// orders. They are ASCII. A Rank is unique in its partition, and a Due among all records.
	Rank, Due string
	// Counters are changed only by Count writes.
	Counters map[string]int64
}

// An Order is an index that a Scan can walk. All orders are ascending, by bytes.
type Order int

const (
	// ByID walks one partition by Key.ID.
	ByID Order = iota
	// ByRank walks the records of one partition that have a Rank.
	ByRank
	// ByDue walks the records of all partitions that have a Due.
	ByDue
)

// A Scan asks for the records whose position p in an order has From <= p < To.
type Scan struct {
	Order     Order
	Partition Partition
	From, To  string
	// Limit is the most records to return. It is positive.
	Limit int
	// EnoughBytes, if positive, lets the backend end the scan as soon as the Data of
	// the records read add up to so many bytes. A backend may ignore this and read on
	// to Limit, but then many large records can be in memory at once.
	EnoughBytes int
	// KeysOnly lets the backend leave out everything but Key and Version. In the ByRank order it should keep
	// Rank too. Otherwise a page of very large sessions can come out shorter than was asked for.
	KeysOnly bool
	// MayLead lets this scan see a later instant than the rest of the query. If the
	// scan's records change often, that saves the backend from reading the rest again.
	MayLead bool
}

// Enough reports whether records with so many bytes of Data may end the scan.
func (s Scan) Enough(bytes int) bool { return s.EnoughBytes > 0 && bytes >= s.EnoughBytes }

// A Query is a set of reads. A backend makes them in as few round trips as it can.
type Query struct {
	Keys  []Key
	Scans []Scan
	// MayTear lets the Keys and each Scan be read at an instant of their own, if that
	// saves a round trip. A backend may ignore this. See Result.OneInstant.
	MayTear bool
}

// A Result answers a Query: Records[i] is for Keys[i], and Scans[i] for Scans[i].
// A record that does not exist has its Key and the version Absent.
type Result struct {
	Records []Record
	Scans   [][]Record
	// OneInstant says that the result is not torn, though Query.MayTear allowed that. A backend
	// or a wrapper that never sets it is still correct: the store then sometimes reads again.
	OneInstant bool
}

// An Op is a kind of write.
type Op int

const (
	// Put replaces the record's Data, Rank and Due.
	Put Op = iota
	// Delete removes the record, if it exists.
	Delete
	// Check only tests the condition.
	Check
	// Count removes the counters in Reset and then adds to those in Add, creating
	// the record if need be. Its condition must be Any, unless the backend is a
	// ConditionalCounter. One record takes either Count or Put writes, never both.
	Count
)

// A Write is one change in a commit.
type Write struct {
	Op  Op
	Key Key
	// If is the write's condition: the version that the record must have.
	If Version
	// Data, Rank and Due are for a Put.
	Data      []byte
	Rank, Due string
	// Add and Reset are for a Count. A counter's name follows the rules of a Key.ID, and is at most 64 bytes.
	Add   map[string]int64
	Reset []string
	// Vector, in a Put, places the record in a VectorIndex. Other backends ignore it.
	Vector []float32
}

// A ConditionalCounter is a Backend whose Count takes any condition, as a Put does. It is an
// optional extra. Without it, a turn under a budget always reads its session before it commits.
type ConditionalCounter interface {
	// CountsOnCondition only marks the backend. It is never called.
	CountsOnCondition()
}

// A VectorIndex is a Backend that can search by Write.Vector. It is an optional extra.
type VectorIndex interface {
	// Nearest returns up to limit records of a partition, the closest first.
	// The result may include records whose vectors have another length.
	Nearest(ctx context.Context, partition Partition, vector []float32, limit int) ([]Neighbor, error)
}

// MaxDimensions is the longest vector that Firestore indexes.
const MaxDimensions = 2048

// A Neighbor is a record, and the cosine of its vector and the one searched for.
type Neighbor struct {
	Key    Key
	Cosine float64
}

// A Scrubber is a Backend that can clear its database's files of what has been
// deleted or overwritten. It is an optional extra. Both methods may be repeated.
type Scrubber interface {
	// Scrub removes the copies that it can find without reading the whole database. It is called after a delete.
	Scrub(ctx context.Context) error
	// Rewrite removes every copy, however long that takes. It is called when a user is erased.
	Rewrite(ctx context.Context) error
}
