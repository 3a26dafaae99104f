package gate

import (
	"context"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore"
)

// MaxHeldBytes bounds what is held of a reply that cannot begin yet.
const MaxHeldBytes = 8 << 20

// roomWait is short because a turn stands still meanwhile, and its events can be read from the store instead.
const roomWait = time.Second

// findRoom reports whether the request may hold so many bytes for its client.
func findRoom(ctx context.Context, bytes int) bool {
	if bytes <= writeChunk {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, roomWait)
	defer cancel()
	return membudget.Claim(ctx, membudget.Reply, bytes) == nil
}

// Hold encodes an event for a reply that cannot begin yet. ok is false if the gate can hold no more.
func (g *Gate) Hold(ctx context.Context, event *sessionstore.Event) (held Value, ok bool) {
	data, err := g.audience.encodeEvent(event)
	size := g.heldBytes + len(data)
	if err != nil || size > MaxHeldBytes || !findRoom(ctx, size) {
		return Value{}, false
	}
	g.heldBytes = size
	return Value{func(d *document) error { return d.raw(data) }}, true
}
