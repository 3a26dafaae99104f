package vertex

// Cold returns a backend on the same connection that has read nothing, as a new process has.
func (b *Backend) Cold() *Backend {
	return &Backend{door: b.door, service: b.service, format: b.format, locks: newLocks(), cache: newCache(cacheBytes)}
}
