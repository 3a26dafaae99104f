// Package builtin is Hearth's own memory bank. It keeps every message on a session
// store's backend, and ranks them with no model. An embedder adds ranking by meaning, and an extractor adds facts.
//
// Start with layout.go, which says how a user's messages are stored, and save.go, which adds to them.
// A search (search.go) or a list (list.go) opens the user's shelf (shelf.go), which reads the messages a few
// records at a time, through a cache (cache.go) and within limits on memory (room.go).
//
// Facts are stored beside the messages (catalog.go). Every change but a save is made on a draft (draft.go):
// writing a fact by hand (by_hand.go), forgetting (forget.go, forget_about.go, hunt.go, purge.go) and distilling.
// backlog.go finds the users who have messages to distil, and distil.go works through those of one: it asks
// the extractor (question.go, known.go), checks the answer (answer.go) and notes how far it has come (progress.go).
// The rules are in internal/facts, for what holds, and in internal/trace, for what stays forgotten.
package builtin

import (
	"cmp"
	"log/slog"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Options adjust a Bank. The zero value is ready to use.
type Options struct {
	// Embedder adds ranking by meaning, for the messages that are saved while it is set.
	// If it fails, a save fails and is tried again later, while a search goes by words alone.
	Embedder memorybank.Embedder
	// Extractor distils facts from the messages, when Distil is called. A memorybank.Keeper does that after each save.
	// With it, forgetting any message of the user's also forgets the replies that repeated it.
	Extractor memorybank.Extractor
	// CacheBytes limits the cache of recent users' indexes and text. No user gets more than
	// half. The default is 32 MiB, or a sixteenth of GOMEMLIMIT if that is more.
	// The memory that searches may use grows with it.
	CacheBytes int
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Bank implements [memorybank.FactBank].
type Bank struct {
	door

	db        record.DB
	embedder  memorybank.Embedder
	extractor memorybank.Extractor
	log       *slog.Logger

	// texts caches segments as they are stored, and indexes caches what searches rank by.
	// They are separate so that text never evicts an index, which costs far more to make.
	texts, indexes *cache
	rooms          *rooms
	// searches makes each user's searches run one at a time.
	searches *line.Lines[sessionstore.User]
	// editors makes each user's drafts one at a time, since each holds a copy of the user's facts.
	editors *line.Lines[sessionstore.User]
	// distillers keeps two savers in this process from paying for the same messages.
	distillers *line.Lines[sessionstore.User]
}

// door leads to the Bank itself, by which a Keeper tells it from a type that embeds it.
type door = inside.Door[memorybank.Bank]

var _ memorybank.FactBank = (*Bank)(nil)

// New returns a bank on a backend, which may be the one that holds the sessions.
func New(database backend.Backend, options Options) *Bank {
	cacheBytes := cmp.Or(options.CacheBytes, defaultCacheBytes())
	b := &Bank{
		db:         record.DB{Backend: database},
		embedder:   options.Embedder,
		extractor:  options.Extractor,
		log:        cmp.Or(options.Logger, slog.Default()),
		texts:      newCache(cacheBytes / 4),
		indexes:    newCache(cacheBytes / 4 * 3),
		rooms:      newRooms(cacheBytes),
		searches:   &line.Lines[sessionstore.User]{},
		editors:    &line.Lines[sessionstore.User]{},
		distillers: &line.Lines[sessionstore.User]{},
	}
	*inside.Of(b) = b
	return b
}

func (b *Bank) uncache(user sessionstore.User) {
	b.texts.drop(user)
	b.indexes.drop(user)
}
