package e2e

// This file tests that runs end exactly once, and are announced, while the processes that run them are killed.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// The runs come in waves, and each wave has one kill.
const (
	killSessions = 25
	runsPerWave  = 2 // for each session
)

// killsDuring says in the middle of which call each kill lands. The instance's other runs are wherever they happen to be.
var killsDuring = []callKind{deliveryCall, toolCall, modelCall, toolCall, deliveryCall, modelCall, toolCall, modelCall, toolCall, modelCall}

// A trap holds one call unanswered until its instance has been killed.
type trap struct {
	// caught gets the name of the instance.
	caught chan string

	mu   sync.Mutex
	kind callKind
	// callsLeft counts down to the call that is held.
	callsLeft int
}

func (p *trap) set(kind callKind, nthCall int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kind, p.callsLeft = kind, nthCall
}

func (p *trap) springs(kind callKind) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if kind != p.kind {
		return false
	}
	p.callsLeft--
	return p.callsLeft == 0
}

func (p *trap) onCall(ctx context.Context, kind callKind, instance string) {
	if p.springs(kind) {
		p.caught <- instance
		<-ctx.Done()
	}
}

// A killTest is two instances on one store, and the clients that give them runs.
type killTest struct {
	*office
	instances map[string]*atomic.Pointer[process]
	// accepted has the ids of each session's runs, in the order in which they were accepted.
	accepted [killSessions][]string
	resent   atomic.Int64
}

func killSession(i int) sessionstore.Key {
	return sessionstore.Key{App: "bills", User: fmt.Sprint("u", i%5), ID: fmt.Sprint("s", i)}
}

func billOf(session, nth int) string { return fmt.Sprintf("%d-%d", session, nth) }

func TestFiveHundredRunsEndOnceThroughTenKills(t *testing.T) {
	inEachOffice(t, func(t *testing.T, o *office) {
		trap := &trap{caught: make(chan string, 1)}
		o.onCall = trap.onCall
		o.setRefusals(func(n int) bool { return n%20 == 0 })
		k := &killTest{office: o, instances: map[string]*atomic.Pointer[process]{"a": {}, "b": {}}}
		k.replace("a")
		k.replace("b")

		start := time.Now()
		var clients sync.WaitGroup
		t.Cleanup(clients.Wait)
		for wave, kind := range killsDuring {
			trap.set(kind, killSessions)
			for session := range killSessions {
				clients.Go(func() { k.submitWave(session) })
			}
			eventually(t, "a "+string(kind)+" call", func() bool { return len(trap.caught) > 0 })
			k.replace(<-trap.caught)
			clients.Wait()
			// Let most of the wave through, or a slow emulator gets so far behind that no lease is renewed in time.
			submitted := (wave + 1) * killSessions * runsPerWave
			eventually(t, "most of a wave", func() bool { return o.answerCount() >= submitted-killSessions })
		}
		lastKill := time.Since(start)
		k.awaitAllNews()
		t.Logf("the kills took %v, and the last outcome arrived after %v", lastKill, time.Since(start))
		k.check()
	})
}

// replace kills the named instance, if it runs, and starts another.
func (k *killTest) replace(name string) {
	if old := k.instances[name].Load(); old != nil {
		old.kill()
	}
	k.instances[name].Store(k.start(binary(k.t, "cmd/hearth"), name, "--lease=4s"))
}

// submitWave adds runs to a session. Those of every other session are for later, so that a kill takes timers too.
func (k *killTest) submitWave(session int) {
	for range runsPerWave {
		bill := billOf(session, len(k.accepted[session]))
		request := client.NewRun{Message: agent.Text("pay " + bill), DelaySeconds: float64(session % 2), CreateSession: true, IdempotencyKey: bill}
		run, err := k.submit(session, request)
		if err != nil {
			k.t.Errorf("the run for bill %s was refused: %v", bill, err)
			return
		}
		k.accepted[session] = append(k.accepted[session], run.ID)
	}
}

// submit sends a request to the instances in turn, until one accepts it or refuses it for good.
func (k *killTest) submit(session int, request client.NewRun) (sessionstore.Run, error) {
	ctx := k.t.Context()
	for try := session/2 + len(k.accepted[session]); ; try++ {
		instance := k.instances[[]string{"a", "b"}[try%2]].Load()
		run, err := client.Client{URL: instance.URL}.CreateRun(ctx, killSession(session), request)
		failure, answered := errors.AsType[*client.Error](err)
		refused := answered && failure.Status != http.StatusServiceUnavailable
		if err == nil || refused || ctx.Err() != nil {
			return run, err
		}
		k.resent.Add(1)
		time.Sleep(20 * time.Millisecond)
	}
}

// awaitAllNews leaves the work to the timers, and sweeps only if they have gone quiet. A commit that a killed
// instance had sent can land after its successor has read the store, and then no instance has a timer for it.
func (k *killTest) awaitAllNews() {
	const quiet = 35 * time.Second // A delivery that was cut is tried again after 30 seconds.
	for _, id := range slices.Concat(k.accepted[:]...) {
		sweepAt := time.Now().Add(quiet)
		eventually(k.t, "the news of run "+id, func() bool {
			if time.Now().After(sweepAt) {
				k.t.Logf("a wake was lost, and the sweep reported %+v", k.instances["a"].Load().sweep())
				sweepAt = time.Now().Add(quiet)
			}
			return k.hasAccepted(sessionstore.DeliveryRunSucceeded, id)
		})
	}
}

func (k *killTest) check() {
	t := k.t
	server := k.instances["a"].Load()
	var runs, cutTools, posts int
	for i, ids := range k.accepted {
		stored := map[string]sessionstore.Run{}
		for _, run := range server.runs(client.SessionPath(killSession(i))) {
			stored[run.ID] = run
		}
		apitest.Equal(t, "runs of a session", len(stored), len(ids))
		session := server.Session(killSession(i))
		checkTurns(t, session, "pay", len(ids))
		if t.Failed() {
			return
		}
		for nth, id := range ids {
			bill := billOf(i, nth)
			message, result := session.Events[4*nth], session.Events[4*nth+2]
			apitest.Equal(t, "the message in this place of the log", message.Text(), "pay "+bill)
			want := sessionstore.RunResult{InvocationID: message.InvocationID, Answer: "answered pay " + bill}
			apitest.Equal(t, "status", stored[id].Status, sessionstore.RunSucceeded)
			apitest.Equal(t, "result", stored[id].RunResult, want)

			wasCut := strings.Contains(fmt.Sprint(result.Results()[0].Response), "outcome unknown")
			if paid := k.paid(bill); paid > 1 || paid == 0 && !wasCut {
				t.Errorf("bill %s was paid %d times", bill, paid)
			}
			if wasCut {
				cutTools++
			}
			posts += k.checkNews(id, want)
			runs++
		}
	}
	t.Logf("%d runs and %d kills: %d tool calls were cut, %d requests were sent again, and the receiver had %d posts",
		runs, len(killsDuring), cutTools, k.resent.Load(), posts)
	apitest.Equal(t, "runs", runs, 500)
	apitest.Equal(t, "each kill in a tool cut it", cutTools >= 4, true)
}

// checkNews wants all posts about a run to be the same, under one webhook-id that no other news has. It returns how many there were.
func (k *killTest) checkNews(runID string, want sessionstore.RunResult) int {
	first := k.postsAbout(runID)[0]
	apitest.Equal(k.t, "the result in the news", first.Data.RunResult, want)
	k.mu.Lock()
	defer k.mu.Unlock()
	count := 0
	for _, p := range k.posts {
		if p.Data.ID == runID || p.webhookID == first.webhookID {
			apitest.Equal(k.t, "webhook-id", p.webhookID, first.webhookID)
			apitest.Equal(k.t, "body", p.body, first.body)
			count++
		}
	}
	return count
}
