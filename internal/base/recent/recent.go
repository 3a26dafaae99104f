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
}

type entry[V any] struct {
	value V
	bytes int
	// expiry removes the entry even if nobody uses the cache again, since a value may be a user's data.
	expiry *time.Timer
}

// New returns a Cache that drops a value maxAge after it was put, or sooner to make room.
func New[K comparable, V any](maxBytes int, maxAge time.Duration) *Cache[K, V] {
	c := &Cache[K, V]{maxBytes: maxBytes, maxAge: maxAge}
	forget := func(_ K, e *entry[V]) {
		c.bytes -= e.bytes
		e.expiry.Stop()
	}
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
	e := &entry[V]{value: value, bytes: bytes}
	e.expiry = time.AfterFunc(c.maxAge, func() { c.expire(key, e) })
	c.entries.Add(key, e)
	c.bytes += bytes
	for c.bytes > c.maxBytes && c.entries.Len() > 1 {
		c.entries.RemoveOldest()
	}
}

// expire removes an entry, unless another has taken its place since its timer fired.
func (c *Cache[K, V]) expire(key K, e *entry[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if present, _ := c.entries.Peek(key); present == e {
		c.entries.Remove(key)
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
