package e2e

// This file tests a rollback: the released binary, which knows nothing of runs, on a store that has them.

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/release"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

// releasedBinary builds the released "hearth" from the repository's history, once.
func releasedBinary(t *testing.T) string {
	t.Helper()
	apitest.Need(t, release.InHistory(root), "git, and a clone that has commit "+release.Commit)
	path, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildRelease = sync.OnceValues(func() (string, error) {
	source, err := release.Extract(root, binaries)
	if err != nil {
		return "", err
	}
	path := filepath.Join(binaries, "released-hearth")
	build := exec.Command("go", "-C", source, "build", "-buildvcs=false", "-o", path, "./cmd/hearth")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go: %w: %s", err, output)
	}
	return path, nil
})

// A busySession has a run of each kind. The news of the finished and of the waiting one has not been delivered.
type busySession struct {
	key                                        sessionstore.Key
	finished, waiting, reminder, overdue, cron sessionstore.Run
}

// bill names a bill of this session's.
func (s *busySession) bill(name string) string { return s.key.ID + "-" + name }

// startBusySession adds the finished run, the reminder that a tool sets, and the waiting run, through the server.
func startBusySession(t *testing.T, server *process, user, id string) *busySession {
	s := &busySession{key: sessionstore.Key{App: "bills", User: user, ID: id}}
	s.finished = server.runToItsEnd(s.key, agent.Text("pay "+s.bill("finished")))
	server.Say(s.key, "remind "+s.bill("reminder")).OK()
	s.reminder = server.runs(client.SessionPath(s.key))[0]
	s.waiting = server.runToItsEnd(s.key, agent.Text("refund "+s.bill("waiting")))
	apitest.Equal(t, "the first run", s.finished.Status, sessionstore.RunSucceeded)
	apitest.Equal(t, "the reminder", s.reminder.Status, sessionstore.RunScheduled)
	apitest.Equal(t, "the last run", s.waiting.Status, sessionstore.RunWaiting)
	return s
}

// runToItsEnd creates a run, and waits until it has ended or waits for someone.
func (p *process) runToItsEnd(session sessionstore.Key, message *genai.Content) sessionstore.Run {
	p.T.Helper()
	api := client.Client{URL: p.URL}
	run, err := api.CreateRun(p.T.Context(), session, client.NewRun{Message: message, CreateSession: true})
	if err != nil {
		p.T.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(p.T.Context(), 90*time.Second)
	defer cancel()
	run, err = api.WaitForRun(ctx, session, run.ID)
	if err != nil {
		p.T.Fatal(err)
	}
	return run
}

// addDueRuns adds the overdue and the cron run. The store's clock is slow, so both are due by a true one.
func (s *busySession) addDueRuns(t *testing.T, slowStore *sessionstore.Store) {
	add := func(name string, request sessionstore.RunRequest) sessionstore.Run {
		request.Session, request.Message, request.Announce = s.key, agent.Text("pay "+s.bill(name)), true
		run, _, err := slowStore.AddRun(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return run
	}
	s.overdue = add("overdue", sessionstore.RunRequest{Delay: time.Minute})
	minuteAgo := time.Now().UTC().Add(-time.Minute)
	daily := fmt.Sprintf("%d %d * * *", minuteAgo.Minute(), minuteAgo.Hour())
	s.cron = add("cron", sessionstore.RunRequest{Cron: daily})
}

func (o *office) openBackend() backend.Backend {
	if !strings.HasPrefix(o.storeURL, "sqlite:") {
		return o.cloud.Backend()
	}
	b, err := sqlite.Open(o.t.Context(), o.storeURL)
	if err != nil {
		o.t.Fatal(err)
	}
	o.t.Cleanup(func() { apitest.Equal(o.t, "closing the store", b.Close(), nil) })
	return b
}

// sweep runs a sweep, in which no chore may fail.
func (p *process) sweep() (report sessionstore.SweepReport) {
	p.T.Helper()
	p.Do("POST", "/tasks/sweep", "").Decode(&report)
	if report.Failed > 0 || !report.Complete {
		p.T.Errorf("the sweep reported %+v", report)
	}
	return report
}

// stop ends a server in good order, and wants no error in its log.
func (p *process) stop() {
	p.T.Helper()
	apitest.Equal(p.T, "signal", p.cmd.Process.Signal(syscall.SIGTERM), nil)
	<-p.exited
	if strings.Contains(p.printed(), "ERROR") {
		p.T.Errorf("the server logged an error: %s", p.printed())
	}
}

// recordsOf returns all records of a user's as one text.
func recordsOf(t *testing.T, b backend.Backend, user string) string {
	scan := backend.Scan{Partition: backend.Partition{App: "bills", User: user}, To: "~", Limit: 1000}
	result, err := b.Load(t.Context(), backend.Query{Scans: []backend.Scan{scan}})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, r := range result.Scans[0] {
		fmt.Fprintf(&text, "%s %s %s\n", r.Key.ID, r.Due, r.Data)
	}
	return text.String()
}

// A rollback has one session for each thing that the released binary does to a session.
type rollback struct {
	*office
	backend backend.Backend
	// reused is deleted, and its id is given to a new session.
	served, approved, rewound, reused, erased *busySession
}

func TestTheReleasedBinaryServesAndSweepsSessionsThatHaveRuns(t *testing.T) {
	released := releasedBinary(t)
	inEachOffice(t, func(_ *testing.T, o *office) {
		r := &rollback{office: o, backend: o.openBackend()}
		r.beforeTheRollback()
		r.onTheRelease(released)
		r.afterTheRollback()
		r.twoDaysLater()
		r.expireOnTheRelease(released)
	})
}

func (r *rollback) storeWithClockAhead(d time.Duration) *sessionstore.Store {
	return sessionstore.New(r.backend, sessionstore.Options{Now: func() time.Time { return time.Now().Add(d) }})
}

func (r *rollback) beforeTheRollback() {
	t := r.t
	r.setRefusals(func(int) bool { return true })
	r.moreTools = "  - name: schedule_run\n"
	server := r.start(binary(t, "cmd/hearth"), "before")
	r.moreTools = ""
	r.served = startBusySession(t, server, "ada", "served")
	r.approved = startBusySession(t, server, "ada", "approved")
	r.rewound = startBusySession(t, server, "ada", "rewound")
	r.reused = startBusySession(t, server, "ada", "reused")
	r.erased = startBusySession(t, server, "bob", "erased")
	server.stop()
	r.setRefusals(nil)

	for _, s := range []*busySession{r.served, r.approved, r.rewound, r.reused, r.erased} {
		s.addDueRuns(t, r.storeWithClockAhead(-10*time.Minute))
	}
	apitest.Contains(t, "the records", recordsOf(t, r.backend, "bob"), ".run.", ".agenda", ".delivery.")
}

func (r *rollback) onTheRelease(released string) {
	t := r.t
	old := r.start(released, "released", "--idle-after=1ms")
	ada := client.UserPath(r.served.key.Owner())
	apitest.Equal(t, "the route of runs", old.Do("GET", ada+"/runs", "").Status, 404)
	var listed []sessionstore.Session
	old.Do("GET", ada+"/sessions", "").Decode(&listed)
	apitest.Equal(t, "sessions listed", len(listed), 4)
	old.Do("GET", ada+"/export", "").OK()
	apitest.Equal(t, "sessions saved", old.sweep().Saved, 5)

	apitest.Equal(t, "answer", old.Say(r.served.key, "hello").Answer(), "answered hello")
	old.Do("POST", client.SessionPath(r.served.key)+"/fork", `{"sessionId":"fork"}`).OK()
	old.approve(r.approved.key)
	old.Do("POST", client.SessionPath(r.rewound.key)+"/rewind", `{"beforeInvocationId":"`+r.rewound.finished.InvocationID+`"}`).OK()

	old.Do("DELETE", client.SessionPath(r.reused.key), "").OK()
	old.Say(r.reused.key, "hello").OK()
	old.Do("DELETE", client.UserPath(r.erased.key.Owner()), "").OK()
	old.sweep()
	old.stop()
	apitest.Equal(t, "a deleted message is stored", strings.Contains(recordsOf(t, r.backend, "ada"), r.reused.bill("overdue")), false)
	apitest.Equal(t, "an erased session's id is stored", strings.Contains(recordsOf(t, r.backend, "bob"), r.erased.key.ID), false)
}

// approve grants the request for approval that ends the session's log.
func (p *process) approve(key sessionstore.Key) {
	p.T.Helper()
	events := p.Session(key).Events
	question := events[len(events)-1].Calls()[0]
	turn := client.Turn{App: key.App, User: key.User, Session: key.ID, Message: agent.Approve(question.ID, true)}
	err := client.Client{URL: p.URL}.Call(p.T.Context(), "POST", "/run", turn, nil)
	apitest.Equal(p.T, "approving", err, nil)
}

func (r *rollback) afterTheRollback() {
	t := r.t
	server := r.start(binary(t, "cmd/hearth"), "after")
	for _, s := range []*busySession{r.served, r.approved, r.rewound} {
		for _, run := range []sessionstore.Run{s.finished, s.overdue, s.cron} {
			eventually(t, "the news of "+run.Preview, func() bool { return r.hasAccepted(sessionstore.DeliveryRunSucceeded, run.ID) })
		}
		eventually(t, "the news of a wait", func() bool { return r.hasAccepted(sessionstore.DeliveryRunWaiting, s.waiting.ID) })
		apitest.Equal(t, "the overdue run", server.readRun(s.key, s.overdue.ID).Answer, "answered pay "+s.bill("overdue"))
		apitest.Equal(t, "the cron run's next time", server.readRun(s.key, s.cron.ID).RunAt.Sub(s.cron.RunAt), 24*time.Hour)
		apitest.Equal(t, "payments", [3]int{r.paid(s.bill("finished")), r.paid(s.bill("overdue")), r.paid(s.bill("cron"))}, [3]int{1, 1, 1})
		server.Do("DELETE", client.SessionPath(s.key)+"/runs/"+s.cron.ID, "").OK()
	}

	// A queue would still hold the wakes of the sessions that are gone.
	for _, s := range []*busySession{r.reused, r.erased} {
		job := sessionstore.Job{App: s.key.App, User: s.key.User, SessionID: s.key.ID, At: s.overdue.RunAt}
		apitest.Equal(t, "a wake", client.Client{URL: server.URL}.Call(t.Context(), "POST", "/tasks/run", job, nil), nil)
		apitest.Equal(t, "payments", r.paid(s.bill("overdue"))+r.paid(s.bill("cron")), 0)
		apitest.Equal(t, "old news was sent", r.hasAccepted(sessionstore.DeliveryRunSucceeded, s.finished.ID), false)
		run := server.runToItsEnd(s.key, agent.Text("hello"))
		apitest.Equal(t, "a new run's answer", run.Answer, "answered hello")
		apitest.Equal(t, "runs", len(server.runs(client.SessionPath(s.key))), 1)
	}
	apitest.Equal(t, "runs of the fork", len(server.runs(client.UserPath(r.served.key.Owner())+"/sessions/fork")), 0)
	server.sweep()
	server.stop()
}

// twoDaysLater looks at the runs that the release has ended without knowing it, by an approval and by a rewind.
func (r *rollback) twoDaysLater() {
	t := r.t
	store := r.storeWithClockAhead(48 * time.Hour)
	_, _, err := store.CancelRun(t.Context(), r.approved.key, r.approved.reminder.ID)
	apitest.Equal(t, "cancelling the reminder that was not rewound", err, nil)
	for _, s := range []*busySession{r.approved, r.rewound} {
		noRunner := func(string) *agent.Runner { return nil } // A run that is still due makes Work fail.
		dispatcher := runs.New(runs.Config{Store: store, Runner: noRunner})
		job := sessionstore.Job{App: s.key.App, User: s.key.User, SessionID: s.key.ID}
		apitest.Equal(t, "a wake", dispatcher.Work(t.Context(), job), nil)
		apitest.Equal(t, "shutting down", dispatcher.Shutdown(t.Context()), nil)
		for _, ended := range []sessionstore.Run{s.reminder, s.waiting} {
			run, err := store.GetRun(t.Context(), s.key, ended.ID)
			apitest.Equal(t, "reading a run", err, nil)
			apitest.Equal(t, "the status of "+run.Preview, run.Status, sessionstore.RunCancelled)
		}
	}
	apitest.Equal(t, "refunds", [2]int{r.paid(r.approved.bill("waiting")), r.paid(r.rewound.bill("waiting"))}, [2]int{1, 0})
}

// expireOnTheRelease has the release expire a session that has a scheduled run, which it cannot know to keep.
func (r *rollback) expireOnTheRelease(released string) {
	t := r.t
	old := r.start(released, "released", "--idle-after=1ms", "--session-ttl=1ms")
	old.Say(r.served.key, "hello").OK()
	eventually(t, "the session to expire", func() bool {
		old.sweep()
		return old.Do("GET", client.SessionPath(r.served.key), "").Status == 404
	})
	old.stop()

	server := r.start(binary(t, "cmd/hearth"), "after")
	server.sweep()
	isOfExpired := func(run sessionstore.Run) bool { return run.SessionID == r.served.key.ID }
	apitest.Equal(t, "its runs are listed", slices.ContainsFunc(server.runs(client.UserPath(r.served.key.Owner())), isOfExpired), false)
	server.stop()
}
