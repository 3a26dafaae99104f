// Package builtin is Hearth's own memory bank. It keeps every message on a session
// store's backend, and ranks them with no model. An embedder adds ranking by meaning.
//
// Start with layout.go, which says how a user's messages are stored. save.go and forget.go change them.
// A search (search.go) or a list (list.go) opens the user's shelf (shelf.go), which reads the messages a few
// records at a time, through a cache (cache.go) and within limits on memory (room.go).
package builtin

import (
	"cmp"
	"log/slog"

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
	// CacheBytes limits the cache of recent users' indexes and text. No user gets more than
	// half. The default is 32 MiB, or a sixteenth of GOMEMLIMIT if that is more.
	// The memory that searches may use grows with it.
	CacheBytes int
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Bank implements [memorybank.Bank].
type Bank struct {
	db       record.DB
	embedder memorybank.Embedder
	log      *slog.Logger

	// texts caches segments as they are stored, and indexes caches what searches rank by.
	// They are separate so that text never evicts an index, which costs far more to make.
	texts, indexes *cache
	rooms          *rooms
	// searches makes each user's searches run one at a time.
	searches *line.Lines[sessionstore.User]
}

// New returns a bank on a backend, which may be the one that holds the sessions.
func New(database backend.Backend, options Options) *Bank {
	cacheBytes := cmp.Or(options.CacheBytes, defaultCacheBytes())
	return &Bank{
		db:       record.DB{Backend: database},
		embedder: options.Embedder,
		log:      cmp.Or(options.Logger, slog.Default()),
		texts:    newCache(cacheBytes / 4),
		indexes:  newCache(cacheBytes / 4 * 3),
		rooms:    newRooms(cacheBytes),
		searches: &line.Lines[sessionstore.User]{},
	}
}

func (b *Bank) uncache(user sessionstore.User) {
	b.texts.drop(user)
	b.indexes.drop(user)
}
