package compat

// This file fills the app "desk", which has each kind of record that format 2 added. desk_check_test.go reads it back.

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	deskPath = "/apps/desk"
	adaPath  = deskPath + "/users/ada"
	// largeBudget is never reached. With any budget, an erase keeps the user's count.
	largeBudget = 1 << 40
)

func ada(session string) sessionstore.Key {
	return sessionstore.Key{App: "desk", User: "ada", ID: session}
}

func pathOf(session string) string { return client.SessionPath(ada(session)) }

var erased = sessionstore.Key{App: "desk", User: "erased", ID: "s"}

// A desk is a server whose clock the test sets, and which does runs and deliveries only in a sweep.
type desk struct {
	apitest.API
	t        *testing.T
	database database
	cloud    *emulator.Cloud
	// isVertex says that the store has no usage, no list of all sessions, and no state apart from a head.
	isVertex bool
	// ahead is how far the store's clock is from the machine's.
	ahead atomic.Int64
	// maxWait is how long a request waits for a busy session. Zero means the default.
	maxWait time.Duration

	// While a fixture is written, deliveries fail, and work on the word "stall" stops until the test ends.
	writing atomic.Bool
	stalled chan struct{}

	mu        sync.Mutex
	delivered []string
}

func openDesk(t *testing.T, d database, now time.Time) *desk {
	k := &desk{
		t:        t,
		database: d,
		cloud:    emulator.New(t, emulator.Options{InMemory: true}),
		isVertex: strings.HasPrefix(d.url, "vertex:"),
		stalled:  make(chan struct{}, 10),
	}
	k.setClock(now)
	k.cloud.Gemini.Respond(k.answer)
	k.API = k.serve(largeBudget)
	return k
}

func (k *desk) setClock(now time.Time) { k.ahead.Store(int64(time.Until(now))) }

func (k *desk) now() time.Time { return time.Now().Add(time.Duration(k.ahead.Load())) }

func (k *desk) serve(budget int64) apitest.API {
	if k.isVertex {
		budget = 0
	}
	server := httptest.NewServer(k.handler(k.database.open(k.t), budget))
	k.t.Cleanup(server.Close)
	return apitest.API{T: k.t, URL: server.URL}
}

func (k *desk) handler(b backend.Backend, budget int64) http.Handler {
	store := sessionstore.New(b, sessionstore.Options{Now: k.now, Lease: time.Minute, MaxWait: k.maxWait})
	model := must(k.cloud.Models()(""))
	count := func(_ context.Context, call *agent.Call, _ struct{}) (string, error) {
		return "done", call.State.Add(call.Name+"s", 1)
	}
	clerk := &agent.LLM{Name: "clerk", Model: model, Tools: []agent.Tool{
		agent.NewTool("order", "", count),
		agent.NewTool("booking", "", count, agent.RequireApproval()),
		agent.NewTool("refund", "", count, agent.RequireStaffApproval()),
	}}
	quiet := slog.New(slog.DiscardHandler)
	extractor := &agent.Extractor{Model: model, Store: store, UserTokensPerDay: budget, Logger: quiet}
	bank := builtin.New(b, builtin.Options{Embedder: stallingEmbedder{desk: k}, Extractor: extractor, Logger: quiet})
	return must(functions.New(functions.Config{
		Apps:    map[string]agent.Agent{"desk": clerk},
		Store:   store,
		Memory:  &memorybank.Keeper{Store: store, Bank: bank, IdleAfter: 1000 * time.Hour, Logger: quiet},
		Limits:  agent.Limits{UserTokensPerDay: budget},
		Queue:   noQueue{},
		Deliver: k.deliver,
		Logger:  quiet,
	}))
}

type noQueue struct{}

func (noQueue) Enqueue(context.Context, sessionstore.Job) error { return nil }

// answer calls the tool that a message names, and otherwise repeats the message.
func (k *desk) answer(_ context.Context, r *scripted.Request) *scripted.Reply {
	if r.Agent == agent.FactExtractor {
		return nil // The scripted model plays that part itself.
	}
	if r.User == "stall" {
		k.stall()
	}
	if r.Function(r.User) != nil && len(r.Results) == 0 {
		return &scripted.Reply{Calls: []scripted.Call{{Name: r.User}}}
	}
	return &scripted.Reply{Text: fmt.Sprintf("heard %.40s", r.User)}
}

func (k *desk) stall() {
	if k.writing.Load() {
		k.stalled <- struct{}{}
		<-k.t.Context().Done()
	}
}

type stallingEmbedder struct {
	embedder
	desk *desk
}

func (e stallingEmbedder) Embed(ctx context.Context, texts []string, isQuery bool) ([][]float32, error) {
	if strings.Contains(strings.Join(texts, " "), "market stall") {
		e.desk.stall()
	}
	return e.embedder.Embed(ctx, texts, isQuery)
}

func (k *desk) deliver(_ context.Context, delivery sessionstore.Delivery) error {
	if k.writing.Load() {
		return errors.New("the receiver is down")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.delivered = append(k.delivered, string(must(json.Marshal(delivery))))
	return nil
}

func (k *desk) sweep() {
	k.t.Helper()
	var report sessionstore.SweepReport
	k.Do("POST", "/tasks/sweep", "").Decode(&report)
	if !k.writing.Load() {
		apitest.Equal(k.t, "the sweep's failures", report.Failed, 0)
	}
}

// addRun stores a run, with its session's name as its idempotency key. extra holds more members of the body.
func (k *desk) addRun(session, text string, extra ...string) (run sessionstore.Run) {
	k.t.Helper()
	members := append([]string{`"createSession":true`, `"newMessage":{"parts":[{"text":` + apitest.Quote(text) + `}]}`}, extra...)
	response := k.Keyed(session).Do("POST", pathOf(session)+"/runs", "{"+strings.Join(members, ",")+"}")
	apitest.Equal(k.t, "the status of "+response.Body, response.Status, http.StatusAccepted)
	must(0, json.Unmarshal([]byte(response.Body), &run))
	return run
}

// approve says yes to the question of a session, as staff.
func (k *desk) approve(session string) {
	k.t.Helper()
	response := k.Do("POST", pathOf(session)+"/approvals/"+k.questions()[session], `{"confirmed":true}`)
	apitest.Equal(k.t, "the status of "+response.Body, response.Status, http.StatusAccepted)
}

// questions returns the ids in the queue of approvals, by session.
func (k *desk) questions() map[string]string {
	var queue struct {
		Approvals []struct{ ID, SessionID string }
	}
	k.Do("GET", deskPath+"/approvals", "").Decode(&queue)
	ids := map[string]string{}
	for _, approval := range queue.Approvals {
		ids[approval.SessionID] = approval.ID
	}
	return ids
}

// fill gives each feature a session of its own, named for what it holds.
func (k *desk) fill() {
	k.writing.Store(true)
	k.fillRuns()
	k.fillSessions()
	k.fillMemory()
	k.Say(erased, "hello").OK()
	k.Do("DELETE", client.UserPath(erased.Owner()), "").OK()
	k.fillBookmark()
	k.leaveWorkUnderWay()
}

// fillBookmark gives the sweep more than one page of places to look through, so that it notes where it stopped.
func (k *desk) fillBookmark() {
	if k.isVertex {
		return
	}
	const collector = deskPath + "/users/collector"
	k.Do("POST", collector+"/sessions/s", "{}").OK()
	for range 200 {
		k.Do("POST", collector+"/sessions/s/artifacts", `{"filename":"user:card","artifact":{"text":"card"}}`).OK()
	}
	k.sweep()
	k.Do("DELETE", collector, "").OK()
}

// longMessage is too long for a run's own record.
var longMessage = "later" + strings.Repeat(" and later", 1000)

func (k *desk) fillRuns() {
	today := k.now()
	k.setClock(today.AddDate(0, 0, -2))
	k.addRun("cron", "order", `"cron":"30 2 * * *"`, `"timeZone":"Europe/Oslo"`)
	k.setClock(today)

	k.addRun("succeeded", "order")
	k.addRun("failed", "hello", `"stateOps":[{"op":"add","key":"n","value":1}]`)
	k.Do("PATCH", pathOf("failed"), `{"stateDelta":{"n":"no number"}}`).OK()
	k.addRun("waiting", "refund")
	k.addRun("scheduled", longMessage, `"delaySeconds":7200`, `"stateDelta":{"woken":true}`, `"trigger":"shipping"`)
	cancelled := k.addRun("cancelled", "order", `"delaySeconds":7200`)
	k.Do("DELETE", pathOf("cancelled")+"/runs/"+cancelled.ID, "").OK()

	k.Say(ada("answered"), "booking").OK()
	k.approve("answered")
	k.sweep()
}

const largeNotes = 40_000

func (k *desk) fillSessions() {
	k.Do("POST", pathOf("large"), `{"notes":"`+strings.Repeat("n", largeNotes)+`"}`).OK()
	turn := k.Say(ada("large"), "order").Events()[0].InvocationID
	k.Do("PUT", pathOf("large")+"/feedback/"+turn, `{"score":-1,"comment":"Too slow."}`).OK()
	k.Keyed("patch").Do("PATCH", pathOf("large"), `{"stateOps":[{"op":"add","key":"orders","value":1}]}`).OK()

	// A delete leaves the record by which a copy of the store finds the user's usage.
	k.Say(ada("deleted"), "hello").OK()
	k.Do("DELETE", pathOf("deleted"), "").OK()

	// The first photo's short form fits in the log's page, and the second's does not.
	photo := base64.StdEncoding.EncodeToString(make([]byte, 60_000))
	for _, caption := range []string{"A short caption.", "A long caption." + strings.Repeat(" And more.", 500)} {
		message := fmt.Sprintf(`{"parts":[{"text":%q},{"inlineData":{"mimeType":"image/png","data":%q}}]}`, caption, photo)
		k.Do("POST", "/run", `{"appName":"desk","userId":"ada","sessionId":"photos","createSession":true,"newMessage":`+message+`}`).OK()
	}
}

func (k *desk) fillMemory() {
	tell(k.API, ada("march"), "I live in Oulu")
	tell(k.API, ada("may"), "We moved to Tartu")
	k.Do("POST", adaPath+"/memory", `{"text":"Speaks Sami.","profile":true}`).OK()

	k.Say(ada("source"), "The ferry was late").OK()
	k.Do("POST", pathOf("source")+"/fork", `{"sessionId":"fork"}`).OK()
	k.Do("POST", pathOf("source")+"/end", "").OK()

	// Only the trace keeps what is forgotten out of the session that is not saved yet.
	k.Say(ada("unsaved"), "I am allergic to peanuts").OK()
	tell(k.API, ada("secret"), "I am allergic to peanuts")
	var found struct{ Memories []struct{ ID string } }
	k.Do("GET", adaPath+"/memory?kind=fact&query=peanuts", "").Decode(&found)
	k.Do("DELETE", adaPath+"/memory/"+found.Memories[0].ID, "").OK()
}

// leaveWorkUnderWay stops a run and a save midway, so that the fixture has them as a crash would leave them.
func (k *desk) leaveWorkUnderWay() {
	k.addRun("running", "stall")
	const wake = `{"appName":"desk","userId":"ada","sessionId":"running"}`
	go func() { _, _ = k.Try("POST", "/tasks/run", wake) }() // It ends with the test.
	<-k.stalled

	k.Say(ada("saving"), "The market stall is shut").OK()
	go func() { _, _ = k.Try("POST", pathOf("saving")+"/end", "") }()
	<-k.stalled
}

// deskNotes are kept beside a fixture.
type deskNotes struct {
	// Written is what the store's clock showed.
	Written time.Time
	// Replies holds the body that each path gave.
	Replies map[string]string
}

func (k *desk) takeNotes() deskNotes {
	paths := []string{adaPath + "/export", adaPath + "/runs", deskPath + "/approvals", deskPath + "/feedback"}
	if !k.isVertex {
		paths = append(paths, deskPath+"/sessions", deskPath+"/usage")
	}
	notes := deskNotes{Written: k.now().UTC(), Replies: map[string]string{}}
	for _, path := range paths {
		notes.Replies[path] = k.Do("GET", path, "").OK().Body
	}
	return notes
}
