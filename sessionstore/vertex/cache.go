package vertex

import (
	"time"

	"github.com/hearth/hearth/internal/base/recent"
	"github.com/hearth/hearth/internal/core/journal"
)

// This file keeps the conversations that this process used last, so that a turn need not read the whole log again.
// Nothing is taken from here before the service has said that the session is unchanged.

const (
	cacheBytes = 64 << 20
	// cacheAge outlasts a pause in a conversation, since reading a log again takes from a small quota.
	cacheAge = 24 * time.Hour
)

type cache struct {
	*recent.Cache[journal.Key, *conversation]
}

func newCache(maxBytes int) cache {
	return cache{recent.New[journal.Key, *conversation](maxBytes, cacheAge)}
}

func (c cache) keep(conv *conversation) {
	const overhead = 4 << 10
	c.Put(conv.key, conv, overhead+conv.Bytes())
}
