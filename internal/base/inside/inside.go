// Package inside lets a public type have methods and fields that only Hearth's own packages can reach.
// An exported name can never change, so one that users do not need should not be exported.
//
// Put them on an unexported type, called the inside, and give the public type a [Door] to that:
//
//	type door = inside.Door[storeInside] // The alias keeps the embedded field unexported.
//
//	type Store struct{ door }
//
//	type storeInside struct{ *Store }
//
//	func (s storeInside) DueJobs() []Job
//
// Another package then calls inside.Of(store).DueJobs(), which the compiler checks like any other call.
// A user's program cannot, since it cannot import this package.
//
// An inside with methods points back to its owner, so the owner's constructor sets it: inside.Of(s).Store = s.
// One that has only fields needs no setting up, and is copied with its owner.
package inside

// A Door holds the inside of the struct that embeds it.
type Door[T any] struct{ inside T }

func (d *Door[T]) open() *T { return &d.inside }

// An Owner is a pointer to a struct that embeds a Door.
type Owner[T any] interface{ open() *T }

// Of returns the owner's inside.
func Of[T any](owner Owner[T]) *T { return owner.open() }
