// Package sessionstore keeps conversations: sessions, their events, and the
// state that those events change.
//
// Every rule lives in [Store]. A [backend.Backend] only loads and commits
// records, so what holds on one database holds on the others:
//
//   - An event and its changes to session, user and app state commit together.
//   - Events are ordered by commit, never by clock.
//   - Counters and lists lose no update.
//   - One [Turn] at a time holds a session, and a holder that was replaced cannot write.
//   - A commit whose reply was lost is recognised and not applied again.
package sessionstore

import (
	"cmp"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Options tunes a Store. The zero value gives the defaults.
type Options struct {
	// Lease is how long a session stays held after its turn was last heard from.
	// The default is 15 seconds.
	Lease time.Duration
	// MaxWait is how long a turn waits for a busy session. The default is a minute.
	MaxWait time.Duration
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// A Store holds sessions in a backend. It is safe for concurrent use, and any
// number of Stores, in any number of processes, can share one database.
type Store struct {
	db      record.DB
	lease   time.Duration
	maxWait time.Duration
	clock   func() time.Time

	// turns orders this process's turns on each session.
	turns line.Lines[Key]
	// twins holds back a request while another with its idempotency key is being admitted.
	twins   line.Lines[backend.Key]
	joining sync.Mutex
	// rivals makes this process's losers of a race retry one at a time.
	rivals line.Lines[backend.Key]
	// running maps a Key to the *Turn that holds it in this process.
	running sync.Map
}

// New returns a Store on the backend.
func New(b backend.Backend, options Options) *Store {
	s := &Store{
		db:      record.DB{Backend: b},
		lease:   cmp.Or(options.Lease, defaults.Lease),
		maxWait: cmp.Or(options.MaxWait, defaults.MaxWait),
		clock:   options.Now,
	}
	if s.clock == nil {
		s.clock = time.Now
	}
	return s
}

// Close closes the backend.
func (s *Store) Close() error { return s.db.Backend.Close() }

func (s *Store) now() time.Time { return instant(s.clock()) }

// instant is a time as it is stored: to the microsecond, which ADK's float seconds can carry.
func instant(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }
