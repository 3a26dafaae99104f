// Package recent keeps the values that a process used last, within a bound on their bytes and on their age.
package recent

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	maxBytes int
	maxAge   time.Duration

	mu      sync.Mutex
	entries *simplelru.LRU[K, *entry[V]]
	bytes   int
	// expiring says that a timer will call expire. None is ever stopped, which a test with a fake clock could not do from outside.
	expiring bool
}

type entry[V any] struct {
	value V
	bytes int
	putAt time.Time
}

// New returns a Cache that drops a value within maxAge of its Put, or sooner to make room.
// It does so even if nobody uses the cache again, since a value may be a user's data.
func New[K comparable, V any](maxBytes int, maxAge time.Duration) *Cache[K, V] {
	c := &Cache[K, V]{maxBytes: maxBytes, maxAge: maxAge}
	forget := func(_ K, e *entry[V]) { c.bytes -= e.bytes }
	c.entries, _ = simplelru.NewLRU(math.MaxInt, forget) // It fails only for a size that is not positive.
	return c
}

// Get returns the zero value if the key is not there.
func (c *Cache[K, V]) Get(key K) (value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(key); ok {
		return e.value
	}
	return value
}

// Put keeps a value of so many bytes. It does so even for one that is larger than the whole cache, since its user is about to need it again.
func (c *Cache[K, V]) Put(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, &entry[V]{value: value, bytes: bytes, putAt: time.Now()})
	c.bytes += bytes
	for c.bytes > c.maxBytes && c.entries.Len() > 1 {
		c.entries.RemoveOldest()
	}
	if !c.expiring {
		c.expiring = true
		time.AfterFunc(c.expiryInterval(), c.expire)
	}
}

func (c *Cache[K, V]) expiryInterval() time.Duration { return c.maxAge / 10 }

// expire drops the values that would be too old by its next call, and comes again while any is left.
func (c *Cache[K, V]) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		e, _ := c.entries.Peek(key)
		if time.Since(e.putAt)+c.expiryInterval() > c.maxAge {
			c.entries.Remove(key)
		}
	}
	c.expiring = c.entries.Len() > 0
	if c.expiring {
		time.AfterFunc(c.expiryInterval(), c.expire)
	}
}

// Remove drops a key's value, if it has one.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

// Clear drops every value.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
