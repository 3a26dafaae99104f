// Package simulation holds a seeded test of sessions, memory and runs under failure. It has no code but its tests.
//
// Clients send requests to several instances that share one backend and disagree
// about the time: turns, approvals, a long-running call's progress and result,
// state changes, cancels, rewinds and their undoing, forks, deletes, saves to
// memory, sweeps, forgets and erases. At any call to the store, the model or a
// tool, an instance may crash, stall past its lease, be told to stop, or meet a
// delay or an error. Every session and memory that ever existed is then held against
// what the clients saw, the model was sent and the tools did, for these promises:
//
//   - Acknowledged means stored.
//   - Turns never interleave.
//   - A retry repeats nothing.
//   - A crash poisons nothing.
//   - Counters and lists lose no update.
//   - A turn sees no stale state, though its instance remembers the session.
//   - An answer to a waiting call is not lost.
//   - Every conversation reaches memory, once.
//   - A user's data is theirs.
//   - Usage is counted once: all that is in a log, and never more than the model reported.
//   - The app's list of sessions and its queue of approvals agree with the heads.
//
// The seeds of TestRuns add runs to all that. Clients ask for them at once, for later and by cron line,
// cancel them, answer what they wait for, and send messages that interrupt. Tools schedule and cancel
// them too. They are woken by timers, or by a queue that loses, repeats and delays wakes, and their news
// goes to a receiver that fails, hangs or loses its reply. These promises then hold as well:
//
//   - Accepted work gets done, and needs no sweep unless a wake was lost.
//   - A run starts once, on time and in order. A cron run does so once for each of its times.
//   - A run ends once, and reports what its log shows.
//   - A cancelled run stays so.
//   - A tool's run is stored with its result, and is cancelled by a rewind past that.
//   - Every outcome and every request for approval is delivered, under one id and with one body.
//   - A turn that gives way to a message keeps the results of its running tools.
//
// The clock is fake, and nearly every seed gives the same trace each time. The Store, the Runner,
// the Dispatcher, the Keeper and the built-in bank are the real ones; the HTTP handler, Pub/Sub,
// Cloud Tasks, the webhook's signing and the model's SDK take no part. A seed spans less than an
// hour, so no session expires and no delivery is given up.
//
//	go test ./internal/checks/simulation                                        # a few seeds
//	go test ./internal/checks/simulation -run InMemory -seeds 10000 -v          # many, with counts of what happened
//	go test ./internal/checks/simulation -run InMemory -from 10001 -seeds 10000 # the next range
//	go test ./internal/checks/simulation -run InMemory -seed 7 -v               # one, with its trace
//	go test ./internal/checks/simulation -run TestRuns -seeds 5000 -v           # many that have runs
//	go test ./internal/checks/simulation -run Mutants -mutants -v               # show that it can fail
//
// A seed goes like this:
//
//  1. A seed draws a theme, which is a mix of the clients' actions, and a shape, which is a kind of agent.
//  2. The clients act. Each instance is its own Store's backend, and that is where faults strike.
//  3. The ledger applies the commits. It keeps what a delete or an erase takes away, and counts time in commits.
//  4. The faults end, and runs get time to finish. Each session gets a last turn, a sweep runs, and everything is deleted or erased.
//  5. A reader goes through each log, and works out what was live and what waited for the client
//     after each event. The checks compare that with the evidence.
//
// Another store joins with a test that calls simulate, another kind of agent
// with an entry in shapes, and another kind of request with an action in a theme.
// The files on runs are run_*, queue, deliveries, reminders and interrupts.
package simulation
