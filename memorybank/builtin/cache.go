package builtin

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"github.com/hearth/hearth/sessionstore"
)

const maxCachedUsers = 10_000

// A cache keeps the shelves of recent users, within a budget of bytes.
type cache struct {
	mu      sync.Mutex
	shelves *simplelru.LRU[sessionstore.User, *cached]
	bytes   int
	budget  int
}

type cached struct {
	shelf *shelf
	bytes int
}

func newCache(budget int) *cache {
	c := &cache{budget: budget}
	// It fails only for a size that is not positive.
	c.shelves, _ = simplelru.NewLRU(maxCachedUsers, func(_ sessionstore.User, evicted *cached) { c.bytes -= evicted.bytes })
	return c
}

func (c *cache) get(user sessionstore.User) *shelf {
	c.mu.Lock()
	defer c.mu.Unlock()
	item, ok := c.shelves.Get(user)
	if !ok {
		item = &cached{shelf: &shelf{lock: semaphore.NewWeighted(1)}}
		c.shelves.Add(user, item)
	}
	return item.shelf
}

func (c *cache) resize(user sessionstore.User, s *shelf, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if item, ok := c.shelves.Get(user); ok && item.shelf == s {
		c.bytes, item.bytes = c.bytes+bytes-item.bytes, bytes
	}
	for c.bytes > c.budget && c.shelves.Len() > 1 {
		c.shelves.RemoveOldest()
	}
}

func (c *cache) drop(user sessionstore.User) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shelves.Remove(user)
}
