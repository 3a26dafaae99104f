package sessionstore

import (
	"fmt"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A dueClass is what a record waits for. Records are indexed by class and by
// when they last changed, and not by a deadline, so a new --idle-after or
// --session-ttl applies to every session at once.
type dueClass string

const (
	dueNow      dueClass = "n"
	dueWhenIdle dueClass = "u"
	dueToExpire dueClass = "x"
	// dueAsFork is for a fork that has not been saved yet. A release that knows no ledgers takes
	// what it inherited for saved, and would go on to expire it if it met it in another class.
	dueAsFork dueClass = "f"
)

// dueShards spreads the index, because Firestore takes only 500 writes a second to one that rises.
const dueShards = "0123456789abcdef"

func (c dueClass) position(shard byte, t time.Time) string {
	return fmt.Sprintf("%s%c.%016x", c, shard, max(t.UnixMicro(), 0))
}

func (c dueClass) mark(key backend.Key, since time.Time) string {
	digest := record.Digest(fmt.Appendf(nil, "%q", key))
	return c.position(digest[0], since) + "." + digest
}

// scan finds the records of one shard that have not changed since the cutoff.
func (c dueClass) scan(shard byte, cutoff time.Time, limit int) backend.Scan {
	return backend.Scan{Order: backend.ByDue, From: c.position(shard, time.Time{}), To: c.position(shard, cutoff), Limit: limit}
}

func (h head) dueClass() dueClass {
	switch {
	case h.Phase != "":
		return dueNow
	case h.Inherits:
		return dueAsFork
	case h.Saved < h.Finished:
		return dueNow
	case h.Saved < h.Seq:
		return dueWhenIdle
	}
	return dueToExpire
}

// dueMark returns the head's place in the index.
func (h head) dueMark(key backend.Key) string {
	class, since := h.dueClass(), h.Updated
	if class == dueAsFork && h.Finished > 0 {
		since = time.Time{} // A finished one is due at once, as if it had always been idle.
	}
	return class.mark(key, since)
}
