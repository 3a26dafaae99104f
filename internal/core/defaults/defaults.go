// Package defaults holds the values that apply when a Go field is left zero or a flag is not given.
//
// A struct tag cannot name a constant, so the tags of server.Settings spell these
// values out. TestFlagsHaveTheDefaultsOfTheGoAPI holds the tags to them.
package defaults

import "time"

const (
	// Lease is how long a session stays held after its turn was last heard from.
	Lease = 15 * time.Second
	// MaxWait is how long a turn waits for a busy session.
	MaxWait = time.Minute
	// TurnTimeout is the longest that a turn may run.
	TurnTimeout = 5 * time.Minute
	// MaxModelCalls is the most model calls in a turn.
	MaxModelCalls = 100
	// Window is the most earlier events that a turn loads.
	Window = 200
	// SummaryTokens is the size of history at which its older half is summarised.
	SummaryTokens = 100_000
	// IdleAfter is how long after its last event a session is saved to memory.
	IdleAfter = 30 * time.Minute
)
