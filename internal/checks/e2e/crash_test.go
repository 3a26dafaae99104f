package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

var chaosTurns = flag.Int("chaos-turns", 1000, "turns to run while instances are killed")

// A billing is a cloud, and an agent there whose tool pays bills at a server that counts them.
type billing struct {
	cloud  *emulator.Cloud
	agents string
	// hang makes a payment wait, once it is counted, until its caller has gone.
	hang atomic.Bool

	mu     sync.Mutex
	byBill map[string]int
}

var account = sessionstore.Key{App: "bills", User: "u1", ID: "s1"}

func newBilling(t *testing.T) *billing {
	b := &billing{cloud: emulator.New(t), byBill: map[string]int{}}
	b.cloud.NeedFirestore(t)
	bank := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		var payment struct{ Bill string }
		if err != nil || json.Unmarshal(body, &payment) != nil {
			return
		}
		b.mu.Lock()
		b.byBill[payment.Bill]++
		b.mu.Unlock()
		if b.hang.Load() {
			<-r.Context().Done()
		}
		fmt.Fprint(w, `{"paid":true}`)
	}))
	t.Cleanup(bank.Close)
	b.agents = writeFiles(t, map[string]string{"bills/root_agent.yaml": `
name: cashier
instruction: Pay bills.
tools:
  - name: save_note
  - name: HttpTool
    args: {name: pay_bill, description: Pay a bill., url: "` + bank.URL + `", method: POST,
           parameters: {type: object, properties: {bill: {type: string}}}}
`})
	b.cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		verb, object, _ := strings.Cut(r.User, " ")
		switch {
		case len(r.Results) > 0 || verb != "pay" && verb != "note":
			return &scripted.Reply{Text: "answered " + r.User}
		case verb == "pay":
			return &scripted.Reply{Calls: []scripted.Call{{Name: "pay_bill", Args: map[string]any{"bill": object}}}}
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: map[string]any{"title": object, "content": "text"}}}}
	})
	return b
}

func (b *billing) paid(bill string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byBill[bill]
}

// startPayment returns once the server is between a call and its result.
func (b *billing) startPayment(t *testing.T, server *process) <-chan apitest.Response {
	b.hang.Store(true)
	done := make(chan apitest.Response, 1)
	go func() {
		response, _ := server.Keyed("k").Try("POST", "/run", apitest.RunBody(account, "pay gas"))
		done <- response
	}()
	eventually(t, "the payment", func() bool { return b.paid("gas") == 1 })
	return done
}

func TestKillDuringAToolPoisonsNothing(t *testing.T) {
	b := newBilling(t)
	doomed := serve(t, b.cloud, b.agents, "--lease=1s")
	b.startPayment(t, doomed)
	doomed.kill()

	next := serve(t, b.cloud, b.agents)
	apitest.Equal(t, "answer", next.Say(account, "did it go through?").Answer(), "answered did it go through?")
	requests := b.cloud.Gemini.Requests()
	apitest.Contains(t, "what the model was told", fmt.Sprint(requests[len(requests)-1].Contents[2].Parts[0].FunctionResponse.Response), "outcome unknown")
	apitest.Equal(t, "a late retry", apitest.Outline(next.Keyed("k").Say(account, "pay gas").Events()), "call:pay_bill result:pay_bill !INTERRUPTED")
	apitest.Equal(t, "payments", b.paid("gas"), 1)
}

func TestSIGTERMReleasesTheLease(t *testing.T) {
	t.Parallel()
	b := newBilling(t)
	stopping := serve(t, b.cloud, b.agents, "--lease=1h")
	turn := b.startPayment(t, stopping)
	start := time.Now()
	apitest.Equal(t, "signal", stopping.cmd.Process.Signal(syscall.SIGTERM), nil)
	(<-turn).Fails(503, "shutting_down", "again")
	<-stopping.exited
	t.Log("stopped in", time.Since(start))
	apitest.Equal(t, "exit status", stopping.cmd.ProcessState.ExitCode(), 0)
	apitest.Equal(t, "the retry", serve(t, b.cloud, b.agents).Keyed("k").Say(account, "pay gas").Answer(), "answered pay gas")
	apitest.Equal(t, "payments", b.paid("gas"), 1)
}

// checkTurns wants whole turns of four events, one after another.
func checkTurns(t *testing.T, session *sessionstore.Session, tool string, turns int) {
	t.Helper()
	session.Events = slices.DeleteFunc(session.Events, func(event *sessionstore.Event) bool { return event.Summary != nil })
	apitest.Equal(t, "events", len(session.Events), 4*turns)
	for i := 0; i+4 <= len(session.Events); i += 4 {
		apitest.Equal(t, "turn", apitest.Outline(session.Events[i:i+4]),
			fmt.Sprintf("user:%s call:%s result:%[2]s cashier:answered %[1]s", session.Events[i].Text(), tool))
	}
}

func fiftyAtOnce(t *testing.T, servers ...*process) {
	start := time.Now()
	var clients sync.WaitGroup
	for i := range 50 {
		clients.Go(func() {
			message := fmt.Sprint("note ", i)
			apitest.Equal(t, "answer", servers[i%len(servers)].Say(account, message).Answer(), "answered "+message)
		})
	}
	clients.Wait()
	t.Log("answered in", time.Since(start))
	session := servers[0].Session(account)
	checkTurns(t, session, "save_note", 50)
	var notes []struct{ Title string }
	_, err := session.State.Get("research_notes", &notes)
	apitest.Equal(t, "reading the notes", err, nil)
	titles := map[string]bool{}
	for _, note := range notes {
		titles[note.Title] = true
	}
	apitest.Equal(t, "notes, and different ones", [2]int{len(notes), len(titles)}, [2]int{50, 50})
}

func TestFiftyTurnsAtOnceOnOneSession(t *testing.T) {
	b := newBilling(t)
	fiftyAtOnce(t, serve(t, b.cloud, b.agents), serve(t, b.cloud, b.agents))
}

func TestCountersStayExactWhileInstancesAreKilled(t *testing.T) {
	const sessions, users = 50, 10
	each := *chaosTurns / sessions
	b := newBilling(t)
	var servers [2]atomic.Pointer[process]
	for i := range servers {
		servers[i].Store(serve(t, b.cloud, b.agents, "--lease=2s"))
	}
	keyOf := func(i int) sessionstore.Key {
		return sessionstore.Key{App: "bills", User: fmt.Sprint("u", i%users), ID: fmt.Sprint("s", i)}
	}
	var clients sync.WaitGroup
	var retries atomic.Int64
	for i := range sessions {
		clients.Go(func() {
			for turn := range each {
				message := fmt.Sprintf("pay %d-%d", i, turn)
				body := apitest.RunBody(keyOf(i), message, `"stateOps":[{"op":"add","key":"app:turns","value":1},{"op":"add","key":"user:turns","value":1}]`)
				for try := i + turn; ; try++ {
					response, err := servers[try%2].Load().Keyed(message).Try("POST", "/run", body)
					if err == nil && response.Header.Get("Retry-After") == "" {
						apitest.Equal(t, "answer", response.Answer(), "answered "+message)
						break
					}
					retries.Add(1)
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		clients.Wait()
		close(done)
	}()
	start, kills := time.Now(), 0
	for running := true; running; {
		select {
		case <-done:
			running = false
		case <-time.After(3 * time.Second):
			servers[kills%2].Load().kill()
			servers[kills%2].Store(serve(t, b.cloud, b.agents, "--lease=2s"))
			kills++
		}
	}
	t.Logf("%d turns in %v, with %d kills and %d retries", each*sessions, time.Since(start), kills, retries.Load())
	apitest.Equal(t, "a kill hit a turn", retries.Load() > 0, true)

	for i := range sessions {
		session := servers[0].Load().Session(keyOf(i))
		checkTurns(t, session, "pay_bill", each)
		apitest.Equal(t, "app:turns", string(session.State["app:turns"]), fmt.Sprint(each*sessions))
		apitest.Equal(t, "user:turns", string(session.State["user:turns"]), fmt.Sprint(each*sessions/users))
		for turn := 0; 4*turn+2 < len(session.Events); turn++ {
			result := fmt.Sprint(session.Events[4*turn+2].Results()[0].Response)
			if paid := b.paid(fmt.Sprintf("%d-%d", i, turn)); paid > 1 || paid == 0 && !strings.Contains(result, "outcome unknown") {
				t.Errorf("bill %d-%d was paid %d times, with the result %s", i, turn, paid, result)
			}
		}
	}
}
