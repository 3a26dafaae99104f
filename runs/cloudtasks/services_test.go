package cloudtasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genai"
	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/agent"
	standin "github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file tests an API service and a worker that share only a database and a queue, on one clock that the test moves.

const runsPath = "/apps/shop/users/ada/sessions/s1/runs"

type deployment struct {
	*testing.T
	standIn     *standin.Server
	api, worker apitest.API
	// ahead is how far the services' clock is from the real one.
	ahead atomic.Int64
	// refusals is how many more deliveries the receiver refuses.
	refusals atomic.Int64

	mu sync.Mutex
	// turns has the role of the service that ran each turn, and news each delivery that was tried.
	turns []string
	news  []sessionstore.Delivery
}

func deploy(t *testing.T) *deployment {
	t.Parallel()
	d := &deployment{T: t, standIn: standin.New(t, settings.Name)}
	database := memstore.New()
	start := func(role functions.Role) apitest.API {
		queue, err := New(Config{QueueConfig: settings, EmulatorHost: d.standIn.Addr()})
		apitest.Equal(t, "the queue", err, nil)
		queue.now = d.now
		handler, err := functions.New(functions.Config{
			Role:    role,
			Apps:    map[string]agent.Agent{"shop": d.clerk(role)},
			Store:   sessionstore.New(database, sessionstore.Options{Now: d.now}),
			Queue:   queue,
			Deliver: d.receive,
			Logger:  slog.New(slog.DiscardHandler),
		})
		apitest.Equal(t, "the handler", err, nil)
		server := httptest.NewServer(handler)
		t.Cleanup(func() {
			server.Close()
			_ = queue.Close()
		})
		return apitest.API{T: t, URL: server.URL}
	}
	d.api = start(functions.RoleAPI)
	d.worker = start(functions.RoleWorker)
	d.standIn.Route(settings.WorkerURL, d.worker.URL)
	return d
}

// clerk returns an agent that answers with the number of its turn, before any model is asked.
func (d *deployment) clerk(role functions.Role) agent.Agent {
	answer := func(context.Context, *agent.Turn) (*genai.Content, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.turns = append(d.turns, string(role))
		return genai.NewContentFromText(fmt.Sprint("turn ", len(d.turns)), genai.RoleModel), nil
	}
	return &agent.Sequence{Name: "clerk", BeforeAgent: []agent.Callback{answer}}
}

func (d *deployment) receive(_ context.Context, delivery sessionstore.Delivery) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.news = append(d.news, delivery)
	if d.refusals.Add(-1) >= 0 {
		return errors.New("the receiver is down")
	}
	return nil
}

func (d *deployment) now() time.Time { return time.Now().Add(time.Duration(d.ahead.Load())) }

func (d *deployment) advance(by time.Duration) {
	d.ahead.Add(int64(by))
	d.standIn.Advance(by)
}

// create posts a run, with more fields, and returns its id.
func (d *deployment) create(fields ...string) string {
	fields = append(fields, `"createSession":true`, `"newMessage":{"parts":[{"text":"Any news?"}]}`)
	response := d.api.Do("POST", runsPath, "{"+strings.Join(fields, ",")+"}")
	apitest.Equal(d.T, response.Body, response.Status, http.StatusAccepted)
	var run sessionstore.Run
	apitest.Equal(d.T, "decoding", json.Unmarshal([]byte(response.Body), &run), nil)
	return run.ID
}

func (d *deployment) get(id string) (run sessionstore.Run) {
	d.api.Do("GET", runsPath+"/"+id, "").OK().Decode(&run)
	return run
}

// settle waits until the only tasks left are over an hour ahead. It returns the time until the first of them, or 0.
func (d *deployment) settle() time.Duration {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var waits []time.Duration
		for _, task := range d.standIn.Pending(settings.Name) {
			waits = append(waits, task.GetScheduleTime().AsTime().Sub(d.now()))
		}
		if len(waits) == 0 {
			return 0
		}
		wait := slices.Min(waits)
		if wait > time.Hour {
			return wait
		}
		// Skip a pause between tries. No task is due, so no turn is running.
		d.advance(max(wait, 0))
	}
	d.Fatalf("the queue still has %v", d.standIn.Pending(settings.Name))
	return 0
}

// expect checks that the worker has run this many turns and the API none, and how many deliveries there have been.
func (d *deployment) expect(turns, deliveries int) {
	d.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	ids := map[string]bool{}
	for _, delivery := range d.news {
		ids[delivery.ID] = true
	}
	apitest.Equal(d.T, "who ran the turns", strings.Join(d.turns, ""), strings.Repeat("worker", turns))
	apitest.Equal(d.T, "distinct deliveries", len(ids), deliveries)
}

func TestALateTaskMakesALateRun(t *testing.T) {
	d := deploy(t)
	d.standIn.Inject(standin.Fault{Late: 2 * time.Hour, Times: 1})
	id := d.create()
	d.advance(time.Hour)
	apitest.Equal(t, "before the task", d.get(id).Status, sessionstore.RunScheduled)
	d.advance(time.Hour)
	d.settle()
	apitest.Equal(t, "the answer", d.get(id).Answer, "turn 1")
	d.expect(1, 1)
}

func TestTasksThatArriveTwiceRunEachTurnOnce(t *testing.T) {
	d := deploy(t)
	d.standIn.Inject(standin.Fault{Twice: true})
	var ids []string
	for range 5 {
		ids = append(ids, d.create())
	}
	d.settle()
	for i, id := range ids {
		apitest.Equal(t, "the answer", d.get(id).Answer, fmt.Sprint("turn ", i+1))
	}
	d.expect(5, 5)
}

func TestRunsKeepTheirOrderThoughTasksDoNot(t *testing.T) {
	d := deploy(t)
	d.standIn.Inject(standin.Fault{Overtaken: true, Times: 1})
	second := d.create(`"delaySeconds":9000`)
	first := d.create(`"delaySeconds":7200`)
	d.advance(3 * time.Hour)
	d.settle()
	apitest.Equal(t, "the answers", d.get(first).Answer+", "+d.get(second).Answer, "turn 1, turn 2")
	d.expect(2, 2)
}

func TestTheSweepRunsAndDeliversWhatTheQueueDoesNot(t *testing.T) {
	for name, fault := range map[string]standin.Fault{"lost": {Lost: true}, "refused": {Code: codes.PermissionDenied}} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t)
			d.standIn.Inject(fault)
			id := d.create()
			d.settle()
			d.expect(0, 0)
			d.advance(10 * time.Minute)
			d.worker.Do("POST", "/tasks/sweep", "").OK()
			apitest.Equal(t, "the answer", d.get(id).Answer, "turn 1")
			d.expect(1, 1)
		})
	}
}

func TestARun90DaysAheadNeedsNoSweep(t *testing.T) {
	d := deploy(t)
	id := d.create(fmt.Sprint(`"delaySeconds":`, 90*24*3600))
	var days []float64
	for wait := d.settle(); wait > 0; wait = d.settle() {
		d.expect(0, 0)
		days = append(days, wait.Round(time.Hour).Hours()/24)
		d.advance(wait)
	}
	apitest.Equal(t, "the days between tasks", fmt.Sprint(days), "[3 29 29 29]")
	apitest.Equal(t, "the answer", d.get(id).Answer, "turn 1")
	d.expect(1, 1)
}

func TestACronRunGoesOnUntilItIsCancelled(t *testing.T) {
	d := deploy(t)
	id := d.create(fmt.Sprintf(`"cron":"0 %d * * *"`, d.now().UTC().Add(12*time.Hour).Hour()))
	for range 3 {
		d.advance(d.settle())
	}
	wait := d.settle()
	apitest.Equal(t, "the last answer", d.get(id).Last.Answer, "turn 3")

	d.api.Do("DELETE", runsPath+"/"+id, "").OK()
	d.advance(wait)
	apitest.Equal(t, "the time until another task", d.settle(), 0)
	d.expect(3, 3)
}

func TestTheQueueBringsADeliveryUntilItIsAccepted(t *testing.T) {
	d := deploy(t)
	d.refusals.Store(3)
	id := d.create()
	d.settle()
	d.expect(1, 1)
	apitest.Equal(t, "tries", len(d.news), 4)
	last := d.news[3]
	apitest.Equal(t, "the news", last.Type+" "+last.Run.ID, sessionstore.DeliveryRunSucceeded+" "+id)
}
