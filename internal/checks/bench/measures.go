package main

// This file lists the measures. The word before a name's colon is its group, for --only.

// A measure is one thing that is measured.
type measure struct {
	name string
	of   []program
	// target is for the first figure. The others are printed to explain it.
	target target
	take   take
	// onlyByName is for a measure that takes so long that --only must be its whole name.
	onlyByName bool
}

// A take returns a measure's figures for the rig's program. It fails unless the program really did the work.
type take func(*rig) ([]figure, error)

type figure struct {
	name  string
	value float64
}

var measures = []measure{
	{name: "ADK: start to first answer", of: allThree, target: timesLessThan(adk, 30), take: coldStart},
	{name: "ADK: idle memory", of: allThree, target: timesLessThan(adk, 4), take: idleMemory},
	{name: "ADK: memory with 80 turns in flight", of: allThree, target: timesLessThan(adk, 5), take: warm("MiB", inFlight)},
	{name: "ADK: latency in a new session", of: allThree, target: timesLessThan(adk, 3), take: warm("ms", newSessions)},
	{name: "ADK: latency at 1,000 events", of: allThree, target: timesLessThan(adk, 10), take: warm("ms", longLatency)},
	{name: "ADK: CPU for a one-tool turn", of: allThree, target: timesLessThan(adk, 30), take: warm("ms", cpuOfATurn)},
	{name: "ADK: 200 turns", of: allThree, target: timesLessThan(adk, 15), take: warm("documents read", reads)},

	{name: "Prompt: short memories, summaries on", of: allThree, target: atLeast(90), take: repeatedPrefix(shortMemoryBytes)},
	{name: "Prompt: short memories, summaries off", of: allThree, target: atLeast(90), take: repeatedPrefix(shortMemoryBytes, noSummaries)},
	{name: "Prompt: long memories, summaries on", of: allThree, target: atLeast(90), take: repeatedPrefix(messageBytes)},
	{name: "Prompt: long memories, summaries off", of: allThree, target: atLeast(90), take: repeatedPrefix(messageBytes, noSummaries)},

	{name: "Trips: plain turn", of: allThree, target: atMost(2), take: roundTrips(plainTurn, sameInstance)},
	{name: "Trips: one-tool turn", of: allThree, target: atMost(4), take: roundTrips(toolTurn, sameInstance)},
	{name: "Trips: plain turn with an idempotency key", of: bothReleases, target: atMost(2), take: roundTrips(keyedTurn, sameInstance)},
	{name: "Trips: plain turn with a budget", of: hearthAlone, target: atMost(2), take: roundTrips(plainTurn, sameInstance, amplyBudgeted)},
	{name: "Trips: plain turn on an instance new to the session", of: bothReleases, take: roundTrips(plainTurn, newInstance)},
	{name: "Trips: one-tool turn on an instance new to the session", of: bothReleases, take: roundTrips(toolTurn, newInstance)},
	{name: "Trips: plain turn on instances that take turns", of: bothReleases, take: roundTrips(plainTurn, takingTurns)},
	{name: "Trips: one-tool turn on instances that take turns", of: bothReleases, take: roundTrips(toolTurn, takingTurns)},

	{name: "Bytes: a turn that leaves 700 kB of state alone", of: allThree, target: under(2), take: bytesBesideState},
	{name: "Bytes: a short message in a growing log", of: allThree, target: under(64), take: bytesOfAShortMessage},
	{name: "Bytes: waiting for the model with 700 kB of state", of: bothReleases, target: under(4), take: bytesWhileWaiting},

	{name: "Scale: plain turns on one CPU", of: bothReleases, take: throughput("hello")},
	{name: "Scale: one-tool turns on one CPU", of: bothReleases, take: throughput("note")},
	{name: "Scale: a session's life", of: hearthAlone, take: sessionsLife},
	{name: "Scale: a sweep", of: hearthAlone, take: sweepsTrips},
	{name: "Scale: a run with a webhook", of: hearthAlone, take: costOfARun},

	{name: "Alone: latency at 10,000 events", of: hearthAlone, target: atMost(1.2), take: warm("times that at 1,000", growth)},
	{name: "Alone: the same on SQLite", of: hearthAlone, target: atMost(1.2), take: onSQLite("times that at 1,000", growth)},
	{name: "Alone: CPU for a one-tool turn on SQLite", of: hearthAlone, take: onSQLite("ms", cpuOfATurn)},

	{name: "Runs: worst lateness by timer", of: hearthAlone, target: atMost(1000), take: warm("ms", worstLateness)},
	{name: "Runs: worst lateness by queue", of: hearthAlone, target: atMost(1000), take: latenessByQueue},
	{name: "Runs: accepting one", of: hearthAlone, target: atMost(2), take: acceptTrips},
	{name: "Runs: a sweep with none", of: hearthAlone, take: sweepReads(0)},
	{name: "Runs: a sweep with 2,000 not yet due", of: hearthAlone, take: sweepReads(2000)},
	{name: "Runs: a sweep on SQLite with none", of: hearthAlone, take: sweepReadsOnSQLite(0)},
	{name: "Runs: a sweep on SQLite with 100,000 not yet due", of: hearthAlone, take: sweepReadsOnSQLite(100_000)},

	{name: "List: 400 sessions on Firestore", of: hearthAlone, take: listOnFirestore(400)},
	{name: "List: 4,000 sessions on Firestore", of: hearthAlone, take: listOnFirestore(4000)},
	{name: "List: 400 sessions on SQLite", of: hearthAlone, take: listOnSQLite(400)},
	{name: "List: 1,000,000 sessions on SQLite", of: hearthAlone, take: listOnSQLite(1_000_000)},

	// A third less is 1.5 times less.
	{name: "First build", of: bothReleases, target: timesLessThan(released, 1.5), take: firstBuild, onlyByName: true},
}

// These are flags of a server's.
const (
	noSummaries = "--no-summaries"
	// amplyBudgeted gives each user a budget that they do not reach.
	amplyBudgeted = "--user-tokens-per-day=1000000000"
	// longLease keeps a turn's look for a cancel, which comes every second, out of a count of something else.
	longLease = "--lease=10m"
)

// warm takes one figure, in the given unit, of a server that has answered a few turns.
func warm(unit string, work func(*server) (float64, error), flags ...string) take {
	return func(r *rig) ([]figure, error) {
		s, err := r.startWarm(flags...)
		if err != nil {
			return nil, err
		}
		value, err := work(s)
		return []figure{{unit, value}}, err
	}
}

func onSQLite(unit string, work func(*server) (float64, error)) take {
	return func(r *rig) ([]figure, error) { return warm(unit, work, "--store", r.newSQLite())(r) }
}
