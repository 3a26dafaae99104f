package builtin

import (
	"math"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hearth/hearth/internal/base/rank"
	"github.com/hearth/hearth/sessionstore"
)

// A cache keeps what has been read or made from recent users' entries, within a budget of bytes.
// No user gets more than half of it. An item never changes, so it is used with no lock.
type cache struct {
	mu     sync.Mutex
	users  *simplelru.LRU[sessionstore.User, *holding]
	bytes  int
	budget int
	// clock counts the uses of items.
	clock int64
}

// A holding is one user's items, all made within one epoch.
type holding struct {
	epoch string
	items map[slot]*item
	bytes int
}

type kind int

const (
	textKind kind = iota
	indexKind
	vectorKind
)

// displaces says what gives way once a user's share is full. A search goes through every index and
// vector in turn, so if a new one pushed out an old one, each would be gone before its next use.
func (k kind) displaces(old kind) bool {
	return k == textKind && old == textKind || k == indexKind && old == vectorKind
}

// A slot holds one item. A newer item, which covers more entries, takes the older one's slot.
type slot struct {
	kind kind
	at   int
}

// An item is made from the entries numbered from first up to end. It has the value of its slot's kind.
type item struct {
	first, end int
	text       *pack
	index      *rank.Index
	vectors    []numberedVector

	bytes    int
	lastUsed int64
}

// What the cache's own structs and maps take.
const (
	holdingOverhead = 450
	itemOverhead    = 130
)

func newCache(budget int) *cache {
	c := &cache{budget: budget}
	// It fails only for a size that is not positive. The budget is what limits the users.
	c.users, _ = simplelru.NewLRU(math.MaxInt, func(_ sessionstore.User, evicted *holding) { c.bytes -= evicted.bytes })
	return c
}

// get returns nil if the slot is empty.
func (c *cache) get(user sessionstore.User, epoch string, at slot) *item {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.holdingOf(user, epoch)
	if h == nil || h.items[at] == nil {
		return nil
	}
	c.touch(h.items[at])
	return h.items[at]
}

// put keeps an item if the user's share has room for it.
func (c *cache) put(user sessionstore.User, epoch string, at slot, it *item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.holdingOf(user, epoch)
	if h == nil {
		h = &holding{epoch: epoch, items: map[slot]*item{}}
		// The names may be parts of a long request.
		c.users.Add(sessionstore.User{App: strings.Clone(user.App), ID: strings.Clone(user.ID)}, h)
		c.charge(h, holdingOverhead+len(user.App)+len(user.ID))
	}
	c.remove(h, at)
	if c.makeRoom(h, at.kind, it.bytes+itemOverhead) {
		h.items[at] = it
		c.touch(it)
		c.charge(h, it.bytes+itemOverhead)
	}
	for c.bytes > c.budget && c.users.Len() > 0 {
		c.users.RemoveOldest()
	}
}

func (c *cache) drop(user sessionstore.User) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users.Remove(user)
}

// holdingOf drops a holding of another epoch, since it may have what has been forgotten.
func (c *cache) holdingOf(user sessionstore.User, epoch string) *holding {
	h, ok := c.users.Get(user)
	if ok && h.epoch != epoch {
		c.users.Remove(user)
		return nil
	}
	return h
}

// makeRoom removes the least recently used of the items that give way to a kind, until so many bytes fit the user's share.
func (c *cache) makeRoom(h *holding, k kind, bytes int) (fits bool) {
	for h.bytes+bytes > c.budget/2 {
		var oldest *item
		var oldestAt slot
		for at, it := range h.items {
			if k.displaces(at.kind) && (oldest == nil || it.lastUsed < oldest.lastUsed) {
				oldest, oldestAt = it, at
			}
		}
		if oldest == nil {
			return false
		}
		c.remove(h, oldestAt)
	}
	return true
}

func (c *cache) remove(h *holding, at slot) {
	if it := h.items[at]; it != nil {
		delete(h.items, at)
		c.charge(h, -it.bytes-itemOverhead)
	}
}

func (c *cache) charge(h *holding, bytes int) {
	h.bytes += bytes
	c.bytes += bytes
}

func (c *cache) touch(it *item) {
	c.clock++
	it.lastUsed = c.clock
}
