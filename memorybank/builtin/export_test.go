package builtin

// CachedBytes is what the caches reckon that they hold.
func (b *Bank) CachedBytes() int { return b.texts.bytes + b.indexes.bytes }

// LimitSearches lets a small shelf stand for a large one: a search may take so many bytes, and only one that does fits at a time.
func (b *Bank) LimitSearches(bytes int) {
	b.rooms.maxSearchBytes = bytes
	b.rooms.largeSearches = newRoom(bytes)
	b.rooms.smallSearches = newRoom(bytes)
}
