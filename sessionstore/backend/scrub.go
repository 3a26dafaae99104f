package backend

import "context"

// A Scrubber is a Backend that can clear its database's files of what has been
// deleted or overwritten. It is an optional extra. Both methods may be repeated.
type Scrubber interface {
	// Scrub removes the copies that it can without reading the whole database. It follows a delete.
	Scrub(ctx context.Context) error
	// Rewrite removes every copy, however long that takes. It is a step of a user's erase.
	Rewrite(ctx context.Context) error
}
