package simulation

import (
	"fmt"
	"slices"
	"strings"
)

// A milestone is something that a run should come to now and then. One that no seed reaches is not being tested.
type milestone string

const (
	turnStored            milestone = "turns"
	turnCancelled         milestone = "turns that were cancelled"
	resultOvertook        milestone = "results stored ahead of an earlier call's"
	rewound               milestone = "rewinds"
	undone                milestone = "rewinds that undo one"
	approvedCallRan       milestone = "approved calls that ran"
	answerRefused         milestone = "answers that were refused"
	reopenedByFailure     milestone = "approvals reopened by a failure"
	restoredByRewind      milestone = "waiting calls restored by a rewind"
	progressTaken         milestone = "progress results"
	remembered            milestone = "memories"
	rememberedThroughFork milestone = "memories saved after their session had gone, from a fork"
	lateCharge            milestone = "commits of usage that no event could carry"
	leftUncounted         milestone = "requests whose usage a fault left partly uncounted"
	listedAsFailed        milestone = "sessions listed as failed"
	listedAsWaiting       milestone = "sessions listed as waiting"
	approvalQueued        milestone = "approvals found in the queue"
	guessed               milestone = "turns that began on a guess"
	readTorn              milestone = "of those, turns whose read was torn"
	stateApart            milestone = "commits to a session whose state is kept apart"
)

var milestones = []milestone{
	turnStored, turnCancelled, resultOvertook, rewound, undone, approvedCallRan, answerRefused,
	reopenedByFailure, restoredByRewind, progressTaken, remembered, rememberedThroughFork,
	lateCharge, leftUncounted, listedAsFailed, listedAsWaiting, approvalQueued, guessed, readTorn, stateApart,
}

// These are reached only where there are runs. So are those that runMilestones spells out, which the checks name after a status or a type.
const (
	runAccepted           milestone = "runs"
	runRequestRepeated    milestone = "requests for a run that repeated a key"
	laterRunStarted       milestone = "runs set for later that started"
	runHeldBack           milestone = "due runs that waited for an earlier one"
	cronTurn              milestone = "turns of cron runs"
	cronWaitLapsed        milestone = "turns of cron runs that ended the last one's wait"
	cronTimeSkipped       milestone = "cron runs that skipped a time"
	runRetried            milestone = "runs that got past a failure of the model"
	runOutOfTries         milestone = "runs that failed five times"
	runOvertaken          milestone = "runs that failed as INTERRUPTED, overtaken by an ordinary message"
	retryOvertaken        milestone = "runs that failed as MODEL_ERROR, overtaken before their next try"
	runGaveWay            milestone = "runs that failed as INTERRUPTED, for a message that interrupts"
	runRefused            milestone = "runs whose answer was refused when they started"
	runCarriedOn          milestone = "outcomes of runs that an ordinary turn carried on"
	runContinuedByRun     milestone = "runs that another run carried on"
	runDeleted            milestone = "open runs that went with their session"
	cancelledWithTurn     milestone = "runs cancelled with their turn"
	runRewound            milestone = "runs cancelled by a rewind of their turn"
	scheduledByTool       milestone = "runs that a tool scheduled"
	cancelledByTool       milestone = "runs that a tool cancelled"
	reminderRewound       milestone = "runs cancelled by a rewind past their tool"
	turnGaveWay           milestone = "turns that gave way to a message"
	resultKeptOnInterrupt milestone = "of those, turns whose last step was a tool's result"
	deliveredAfterFailure milestone = "deliveries that got through after a failure"
	deliveredTwice        milestone = "deliveries that the receiver took more than once"
	sweptUp               milestone = "turns and deliveries that a sweep did"
	settledUnaided        milestone = "seeds that lost no wake, and needed no last sweep"
)

var runMilestones = []milestone{
	runAccepted, runRequestRepeated, laterRunStarted, runHeldBack, cronTurn, cronWaitLapsed, cronTimeSkipped,
	"outcomes that say succeeded", "outcomes that say waiting", "outcomes that say failed",
	runRetried, runOutOfTries, runOvertaken, retryOvertaken, runGaveWay, runRefused, runCarriedOn, runContinuedByRun, runDeleted,
	"runs cancelled while scheduled", "runs cancelled while running", "runs cancelled while waiting",
	cancelledWithTurn, runRewound, scheduledByTool, cancelledByTool, reminderRewound, turnGaveWay, resultKeptOnInterrupt,
	"run.succeeded deliveries", "run.failed deliveries", "run.waiting deliveries", "approval.requested deliveries",
	deliveredAfterFailure, deliveredTwice, sweptUp, settledUnaided,
}

var runVerbs = []verb{scheduling, cancellingRun, reading, working, sweepingRuns}

var verbs = []verb{running, patching, cancelling, rewinding, forking, deleting, ending, sweeping, forgetting, erasing}

// A tally counts what one seed, or many, came to.
type tally struct {
	struck  map[strike]int
	reached map[milestone]int
	// sent and succeeded count the requests that were made among faults.
	sent, succeeded map[verb]int
}

func newTally() tally {
	return tally{map[strike]int{}, map[milestone]int{}, map[verb]int{}, map[verb]int{}}
}

func (t tally) reach(m milestone) { t.reached[m]++ }

func (t tally) countRequest(r *request) {
	t.sent[r.verb]++
	if r.err == nil {
		t.succeeded[r.verb]++
	}
}

func (t tally) add(other tally) {
	addCounts(t.struck, other.struck)
	addCounts(t.reached, other.reached)
	addCounts(t.sent, other.sent)
	addCounts(t.succeeded, other.succeeded)
}

func addCounts[K comparable](sum, more map[K]int) {
	for key, n := range more {
		sum[key] += n
	}
}

func (t tally) report(s suite) string {
	var text strings.Builder
	faults := 0
	for _, n := range t.struck {
		faults += n
	}
	fmt.Fprintf(&text, "\n%8d faults", faults)
	for _, at := range runBoundaries {
		for _, f := range slices.Compact(slices.Clone(faultsAt[at])) {
			if n := t.struck[strike{at, f}]; n > 0 {
				fmt.Fprintf(&text, "\n%8d of them %q %s", n, f, at)
			}
		}
	}
	for _, v := range slices.Concat(verbs, runVerbs) {
		if t.sent[v] > 0 {
			fmt.Fprintf(&text, "\n%8d %s requests, of which %d succeeded", t.sent[v], v, t.succeeded[v])
		}
	}
	for _, m := range slices.Concat(milestones, runMilestones) {
		if t.reached[m] == 0 && !slices.Contains(s.milestones, m) {
			continue
		}
		fmt.Fprintf(&text, "\n%8d %s", t.reached[m], m)
	}
	return text.String()
}

// gaps names what never happened.
func (t tally) gaps(s suite) []string {
	var gaps []string
	for _, at := range s.boundaries {
		for _, f := range slices.Concat(faultsAt[at], commonFaults) {
			if t.struck[strike{at, f}] == 0 {
				gaps = append(gaps, fmt.Sprintf("the fault %q %s", f, at))
			}
		}
	}
	for _, v := range s.verbs {
		if t.succeeded[v] == 0 {
			gaps = append(gaps, fmt.Sprintf("a %s request that succeeded", v))
		}
	}
	for _, m := range s.milestones {
		if t.reached[m] == 0 {
			gaps = append(gaps, string(m))
		}
	}
	return gaps
}
