// Package simulation holds a seeded test of turns under failure. It has no code but its tests.
//
// Clients send turns, state changes and cancels to several instances that share
// one backend and disagree about the time. At any call to the store, the model or
// a tool, an instance may crash, stall past its lease, be told to stop, or meet an
// error. The stored sessions are then held against what the clients saw, the
// model was sent and the tools did, for these promises:
//
//   - Acknowledged means stored.
//   - Turns never interleave.
//   - A retry repeats nothing.
//   - A crash poisons nothing.
//   - Counters and lists lose no update.
//
// The clock is fake and a seed alone decides a run. The Store and the Runner are
// the real ones; the HTTP handler and the model's SDK take no part.
//
//	go test ./internal/simulation                             # a few seeds
//	go test ./internal/simulation -run InMemory -seeds 10000  # many
//	go test ./internal/simulation -run InMemory -seed 7 -v    # one, with its trace
//	go test ./internal/simulation -run Mutants -mutants -v    # show that it can fail
//
// Another store joins with a test that calls simulate, and another kind of agent
// with an entry in shapes.
package simulation
