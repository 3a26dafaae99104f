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
)

var milestones = []milestone{
	turnStored, turnCancelled, resultOvertook, rewound, undone, approvedCallRan, answerRefused,
	reopenedByFailure, restoredByRewind, progressTaken, remembered, rememberedThroughFork,
}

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

func (t tally) report() string {
	var text strings.Builder
	faults := 0
	for _, n := range t.struck {
		faults += n
	}
	fmt.Fprintf(&text, "\n%8d faults", faults)
	for _, v := range verbs {
		fmt.Fprintf(&text, "\n%8d %s requests, of which %d succeeded", t.sent[v], v, t.succeeded[v])
	}
	for _, m := range milestones {
		fmt.Fprintf(&text, "\n%8d %s", t.reached[m], m)
	}
	return text.String()
}

// gaps names what never happened.
func (t tally) gaps() []string {
	var gaps []string
	for at, own := range faultsAt {
		for _, f := range slices.Concat(own, commonFaults) {
			if t.struck[strike{at, f}] == 0 {
				gaps = append(gaps, fmt.Sprintf("the fault %q %s", f, at))
			}
		}
	}
	for _, v := range verbs {
		if t.succeeded[v] == 0 {
			gaps = append(gaps, fmt.Sprintf("a %s request that succeeded", v))
		}
	}
	for _, m := range milestones {
		if t.reached[m] == 0 {
			gaps = append(gaps, string(m))
		}
	}
	return gaps
}
