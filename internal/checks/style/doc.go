// Package style holds the tests of how Hearth's source and manual are written: one step to a line,
// imports that point one way, a turn that is short to follow, and guides and links that stay true.
// It has no code but its tests.
package style
