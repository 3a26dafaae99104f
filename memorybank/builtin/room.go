package builtin

import (
	"context"
	"math"
	"runtime/debug"

	"golang.org/x/sync/semaphore"
)

// baseCacheBytes suits an instance of 512 MiB.
const baseCacheBytes = 32 << 20

// defaultCacheBytes grows with the instance, if GOMEMLIMIT says how large that is.
func defaultCacheBytes() int {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		return baseCacheBytes
	}
	return int(max(baseCacheBytes, min(limit/16, math.MaxInt)))
}

// rooms limit the memory that all of a bank's searches and lists hold at once, apart from the cache.
// Work that needs several rooms takes them in the order of these fields, which prevents a deadlock.
type rooms struct {
	// A search holds a part of one of these from start to end. There are two so that small
	// searches never queue behind large ones.
	smallSearches, largeSearches room
	// reading is for records on their way from the backend.
	reading room
	// indexing is for records that are being indexed, which takes several times their size.
	indexing room

	// maxSearchBytes is the most that one search may take.
	maxSearchBytes int
}

// newRooms sizes the rooms by the cache. With baseCacheBytes, the unit is 1 MiB.
func newRooms(cacheBytes int) *rooms {
	unit := min(max(cacheBytes, baseCacheBytes), 16*baseCacheBytes) / 32
	return &rooms{
		smallSearches:  newRoom(16 * unit),
		largeSearches:  newRoom(80 * unit),
		reading:        newRoom(16 * unit),
		indexing:       newRoom(2 * unit),
		maxSearchBytes: 64 * unit,
	}
}

// forSearch returns the room for a search that takes so many bytes.
func (r *rooms) forSearch(bytes int) room {
	if bytes <= r.smallSearches.size/8 {
		return r.smallSearches
	}
	return r.largeSearches
}

// A room is a number of bytes that is shared out, first come first served.
type room struct {
	free *semaphore.Weighted
	size int
}

func newRoom(size int) room { return room{free: semaphore.NewWeighted(int64(size)), size: size} }

// take waits for so many bytes or, if that is more than the room has, for all of it.
func (r room) take(ctx context.Context, bytes int) (release func(), err error) {
	taken := int64(min(bytes, r.size))
	if err := r.free.Acquire(ctx, taken); err != nil {
		return nil, err
	}
	return func() { r.free.Release(taken) }, nil
}
