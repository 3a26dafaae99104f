package proxy

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Failure is the way in which a Fault fails a call.
type Failure int

const (
	// Refuse fails the call before Firestore sees it.
	Refuse Failure = iota + 1
	// LoseReply lets Firestore carry out the call, and then fails it.
	LoseReply
)

// A Fault delays or fails calls. With no Times and no Probability it hits every
// call until it is removed, so Fault{Fail: Refuse} is an outage.
type Fault struct {
	// Method limits the fault to one method, such as "Commit" or "RunQuery".
	Method string
	// Delay holds a call before it is forwarded or refused. Removing the fault
	// releases the calls that it holds.
	Delay time.Duration
	// Fail, if set, fails the call with Code, which defaults to Unavailable.
	Fail Failure
	Code codes.Code
	// Skip is how many matching calls pass untouched first.
	Skip int
	// Times, if set, ends the fault after that many hits.
	Times int
	// Probability, if set, is the chance that a matching call is hit. One Seed
	// always gives the same sequence of hits.
	Probability float64
	Seed        uint64
}

// Inject adds a fault and returns a function that removes it. When several hit
// one call, their delays add up and the oldest failure applies. Inject panics on
// a method that Firestore lacks, since a test of that fault would prove nothing.
func (p *Proxy) Inject(fault Fault) (remove func()) {
	if fault.Method != "" && describe(fault.Method) == nil {
		panic(fmt.Sprintf("proxy: Firestore has no method %q", fault.Method))
	}
	added := &activeFault{Fault: fault, random: rand.New(rand.NewPCG(fault.Seed, 0)), removed: make(chan struct{})}
	f := &p.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active = append(f.active, added)
	return sync.OnceFunc(func() {
		close(added.removed)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.active = slices.DeleteFunc(f.active, func(a *activeFault) bool { return a == added })
	})
}

type faults struct {
	mu     sync.Mutex
	active []*activeFault
}

type activeFault struct {
	Fault
	random     *rand.Rand
	removed    chan struct{}
	seen, hits int
}

// hit counts a call, and reports whether the fault applies to it.
func (f *activeFault) hit(method string) bool {
	if f.Method != "" && f.Method != method {
		return false
	}
	f.seen++
	skipped := f.seen <= f.Skip
	usedUp := f.Times > 0 && f.hits == f.Times
	if skipped || usedUp {
		return false
	}
	if f.Probability > 0 && f.random.Float64() >= f.Probability {
		return false
	}
	f.hits++
	return true
}

// An effect is what the faults do to one call.
type effect struct {
	delays []*activeFault
	fail   Failure
	code   codes.Code
}

// draw decides what the active faults do to the next call of a method.
func (f *faults) draw(method string) effect {
	f.mu.Lock()
	defer f.mu.Unlock()
	var e effect
	for _, fault := range f.active {
		if !fault.hit(method) {
			continue
		}
		if fault.Delay > 0 {
			e.delays = append(e.delays, fault)
		}
		if e.fail == 0 {
			e.fail = fault.Fail
			e.code = cmp.Or(fault.Code, codes.Unavailable)
		}
	}
	return e
}

// before applies the delays and a refusal, before the call is forwarded.
func (e effect) before(ctx context.Context) error {
	for _, fault := range e.delays {
		select {
		case <-time.After(fault.Delay):
		case <-fault.removed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	if e.fail == Refuse {
		return status.Error(e.code, "injected fault: call refused")
	}
	return nil
}

// after returns the error that replaces the reply, if the reply is to be lost.
func (e effect) after() error {
	if e.fail == LoseReply {
		return status.Error(e.code, "injected fault: reply lost")
	}
	return nil
}
