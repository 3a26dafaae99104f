// Package builtin is Hearth's own memory bank. It keeps every message on a session
// store's backend, and ranks them with no model. An embedder adds ranking by meaning.
package builtin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hearth/hearth/internal/rank"
	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Options adjust a Bank. The zero value is ready to use.
type Options struct {
	// Embedder adds ranking by meaning, for the messages that are saved while it is set.
	// If it fails, a save fails and is tried again later, while a search goes by words alone.
	Embedder memorybank.Embedder
	// CacheBytes bounds the memory that is spent on keeping recent users' indexes
	// ready. The latest user's is kept whatever its size. The default is 32 MiB.
	CacheBytes int
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Bank implements [memorybank.Bank].
type Bank struct {
	db       record.DB
	embedder memorybank.Embedder
	cache    *cache
	log      *slog.Logger
}

// New returns a bank on a backend, which may be the one that holds the sessions.
func New(database backend.Backend, options Options) *Bank {
	return &Bank{
		db:       record.DB{Backend: database},
		embedder: options.Embedder,
		cache:    newCache(cmp.Or(options.CacheBytes, 32<<20)),
		log:      cmp.Or(options.Logger, slog.Default()),
	}
}

// Search implements [memorybank.Bank].
func (b *Bank) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]memorybank.Memory, error) {
	meaning := b.beginByMeaning(ctx, user, query)
	defer meaning.stop()
	var found []memorybank.Memory
	err := b.withShelf(ctx, user, func(s *shelf) error {
		similar, err := meaning.hits(ctx, s)
		if err != nil {
			b.log.WarnContext(ctx, "searching memory by words alone", "app", user.App, "error", err)
		}
		for _, hit := range s.ranked().Search(rank.Query{Text: query, Now: time.Now(), Limit: limit, Similar: similar}) {
			found = append(found, s.entries[hit.Doc].memory(hit.Score))
		}
		return nil
	})
	return found, err
}

// List implements [memorybank.Bank]. The latest saved comes first.
func (b *Bank) List(ctx context.Context, user sessionstore.User, page sessionstore.Page) (found []memorybank.Memory, next string, err error) {
	below, err := strconv.ParseUint(cmp.Or(page.Token, strconv.Itoa(math.MaxInt)), 10, strconv.IntSize-1)
	if err != nil {
		return nil, "", fmt.Errorf("%w: the page token is not one that a list of memories gave", sessionstore.ErrInvalid)
	}
	err = b.withShelf(ctx, user, func(s *shelf) error {
		end, _ := position(s.entries, int(below))
		start := max(end-page.Size, 0)
		for _, e := range slices.Backward(s.entries[start:end]) {
			found = append(found, e.memory(0))
		}
		if start > 0 {
			next = strconv.Itoa(s.entries[start].Number)
		}
		return nil
	})
	return found, next, err
}
