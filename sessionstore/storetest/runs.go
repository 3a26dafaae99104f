package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

var runRules = []rule{
	holds("ARunStartsAtItsTimeAndItsOutcomeIsDelivered", func(w *world) {
		run := w.addRun("hi", func(r *ss.RunRequest) {
			r.Delay = time.Hour
			r.Delta = countOnce()
			r.Trigger = "alarm"
		})
		early := w.work(w.b, echo)
		w.equal("the next look", early[0].At, run.RunAt)
		w.equal("due jobs", len(w.dueJobs()), 0)
		w.hasLog()

		w.advance(time.Hour)
		w.equal("due jobs", len(w.dueJobs()), 1)
		w.work(w.b, echo)
		w.work(w.a, echo)
		w.hasLog("hi", "re hi")
		w.hasState(w.key, counted(1))
		w.equal("trigger", w.get(w.key).Events[0].Trigger(), "alarm")
		w.equal("outcome", w.outcome(run), "succeeded re hi")
		w.equal("news", w.deliverAll(), []string{"run.succeeded re hi"})
		w.equal("due jobs", len(w.dueJobs()), 0)
	}),
	holds("RunsStartInTheOrderOfTheirTimes", func(w *world) {
		w.addRun("third", func(r *ss.RunRequest) { r.Delay = time.Minute })
		w.addRun("first")
		slow := w.instance(ss.Options{Now: func() time.Time { return w.now().Add(-time.Second) }})
		_, _, err := slow.AddRun(w.ctx, w.runRequest("second"))
		w.ok(err)
		w.advance(time.Minute)
		for range 4 {
			w.work(w.b, echo)
		}
		w.hasLog("first", "re first", "second", "re second", "third", "re third")
	}),
	holds("ARunIsAcceptedOnceForItsKey", func(w *world) {
		keyed := func(r *ss.RunRequest) {
			r.IdempotencyKey = "k"
			r.Delay = time.Hour
		}
		first := w.addRun("hi", keyed)
		w.advance(time.Second)
		w.equal("the repeat", w.addRun("hi", keyed), first)
		other := w.runRequest("hi")
		other.IdempotencyKey = "k"
		_, _, err := w.b.AddRun(w.ctx, other)
		w.fails(err, ss.ErrKeyReused)
		w.equal("runs", w.previews(w.key), []string{"hi"})
	}),
	holds("ManyWakesRunARunOnce", func(w *world) {
		run := w.addRun("hi")
		var turns atomic.Int64
		counting := func(turn *ss.Turn) error {
			turns.Add(1)
			return echo(turn)
		}
		errs := race(6, func(i int) error { return errOf(w.tryWork(w.either(i), counting)) })
		w.ok(errors.Join(errs...))
		w.equal("turns", turns.Load(), int64(1))
		w.equal("outcome", w.outcome(run), "succeeded re hi")
		w.equal("news", len(w.deliverAll()), 1)
	}, OneTurnAtATime),
	holds("ARunOutlivesACrashAtEachCommit", func(w *world) {
		for commits := range 4 {
			w.run(fmt.Sprint(commits), func(w *world) {
				run := w.addRun("hi")
				w.a.crashAfter(commits)
				_, err := w.tryWork(w.a, callThenAnswer)
				w.equal("it crashed", err != nil || w.outcome(run) == "running ", true)
				w.advance(5 * lease)
				w.work(w.b, callThenAnswer)
				w.hasLog("hi", "call c", "result c", "done")
				w.equal("news", w.deliverAll(), []string{"run.succeeded done"})
			})
		}
	}),
	holds("ARunOutlivesALostReplyToEachCommit", func(w *world) {
		for at := range 5 {
			w.run(fmt.Sprint(at), func(w *world) {
				w.a.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
					versions, err := send()
					if n == at {
						return nil, backend.ErrUnavailable
					}
					return versions, err
				})
				w.addRun("hi")
				next := w.work(w.a, callThenAnswer)
				w.hasLog("hi", "call c", "result c", "done")
				w.equal("runs", w.previews(w.key), []string{"hi"})
				w.equal("the news is woken", slices.ContainsFunc(next, func(job ss.Job) bool { return job.DeliveryID != "" }), true)
				w.equal("news", w.deliverAll(), []string{"run.succeeded done"})
			})
		}
	}),
	holds("ARunThatIsCancelledAfterItWasFoundDueDoesNotStart", func(w *world) {
		run := w.addRun("hi")
		cancelFirst := func(ctx context.Context, due *ss.DueRun) error {
			w.cancelRun(run)
			return w.playRun(ctx, w.b, due, echo)
		}
		w.ok(errOf(inside.Of(w.b).Work(w.ctx, w.job(), cancelFirst, nil, nil)))
		w.hasLog()
		w.equal("outcome", w.outcome(run), "cancelled ")
		w.equal("news", len(w.deliverAll()), 0)
	}),
	holds("CancellingARunningRunStopsItsTurn", func(w *world) {
		run := w.addRun("hi")
		w.work(w.b, func(turn *ss.Turn) error {
			w.cancelRun(run)
			w.fails(echo(turn), ss.ErrCancelled)
			return ss.ErrCancelled
		})
		w.hasLog("hi", ss.CodeCancelled)
		w.equal("outcome", w.outcome(run), "cancelled ")
	}),
	holds("ARunWhoseTurnHasEndedCannotBeCancelled", func(w *world) {
		run := w.addRun("hi")
		w.work(w.b, func(turn *ss.Turn) error {
			w.ok(echo(turn))
			w.equal("status", w.cancelRun(run).Status, ss.RunSucceeded)
			return nil
		})
		w.equal("news", w.deliverAll(), []string{"run.succeeded re hi"})
	}),
	holds("ARunThatIsNotResumedInTimeGivesWayToAMessage", func(w *world) {
		run := w.addRun("hi")
		w.work(w.a, func(turn *ss.Turn) error { return errOf(turn.End(ss.Suspended, ss.Step{})) })
		next := w.request("next")
		next.OnBusy = ss.Reject
		w.fails(converse(w.ctx, w.b, next), ss.ErrBusy)
		w.advance(lease)
		w.ok(converse(w.ctx, w.b, next))
		w.work(w.a, echo)
		w.hasLog("hi", ss.CodeInterrupted, "next", "re next")
		w.equal("outcome", w.outcome(run), "failed "+ss.CodeInterrupted)
	}),
	holds("ARunWhoseDeltaNoLongerAppliesFailsAndTheNextRuns", func(w *world) {
		run := w.addRun("count", func(r *ss.RunRequest) { r.Delta = ss.Delta{add("n", 1)} })
		w.addRun("next")
		w.add(w.key, patch(set("n", `"text"`)))
		w.work(w.b, echo)
		w.equal("outcome", w.outcome(run), "failed "+ss.CodeRefused)
		w.work(w.b, echo)
		w.equal("the last answer", w.get(w.key).Events[2].Text(), "re next")
	}),
	holds("ARunKeepsALargeMessage", func(w *world) {
		text := filler("large", 2<<20)
		run := w.addRun(text)
		message, err := inside.Of(w.b).RunMessage(w.ctx, w.key, run.ID)
		w.ok(err)
		w.equal("the stored message is whole", message.Text() == text, true)
		w.work(w.b, echo)
		w.equal("the logged message is whole", w.get(w.key).Events[0].Text() == text, true)
		w.equal("news", len(w.deliverAll()), 1)
	}),
	holds("RunsAreListedNewestFirstInPages", func(w *world) {
		w.addRun("a1")
		w.addRun("b1", func(r *ss.RunRequest) { r.Session = w.session("other") })
		w.addRun("a2")
		w.addRun("a3")
		w.equal("the session's", w.previews(w.key), []string{"a3", "a2", "a1"})
		w.equal("the user's", w.previews(w.session("")), []string{"a3", "a2", "b1", "a1"})
		ids, _ := w.list(w.key.Owner(), ss.Page{})
		w.equal("sessions", len(ids), 2)
		_, _, err := w.b.ListRuns(w.ctx, w.key, ss.Page{Token: "nonsense"})
		w.fails(err, ss.ErrInvalid, "token")
		w.fails(errOf(w.b.GetRun(w.ctx, w.key, "nonsense")), ss.ErrNoRun)
	}),
	holds("AToolsRunCommitsWithItsResultAndARewindCancelsIt", func(w *world) {
		kept := w.addRun("kept", func(r *ss.RunRequest) { r.Delay = time.Hour })
		turn := w.begin(w.a, w.request("remind me"))
		planned, change, err := inside.Of(turn).PlanRun(w.ctx, ss.RunRequest{Message: says(ss.UserAuthor, "reminder").Content, Delay: time.Minute})
		w.ok(err)
		w.equal("runs before the commit", w.previews(w.key), []string{"kept"})
		last := step(says("bot", "set"))
		inside.Of(&last).Runs = []ss.RunChange{change}
		w.ok(errOf(turn.End(ss.Completed, last)))
		w.equal("the wake", inside.Of(turn).Jobs()[0].At, planned.RunAt)
		w.equal("outcome", w.outcome(planned), "scheduled ")

		w.ok(errOf(w.b.Rewind(w.ctx, w.key, turn.InvocationID())))
		w.equal("the tool's run", w.outcome(planned), "cancelled ")
		w.equal("the client's run", w.outcome(kept), "scheduled ")
	}),
	holds("RunsAndNewsGoWithTheirSessionAndTheirUser", func(w *world) {
		fill := func() {
			w.addRun("now", func(r *ss.RunRequest) { r.IdempotencyKey = "k" })
			w.addRun("later", func(r *ss.RunRequest) { r.Cron = "0 9 * * *" })
			w.work(w.b, echo)
		}
		fill()
		w.ok(w.b.Delete(w.ctx, w.key))
		w.equal("runs", w.previews(w.session("")), []string{})
		w.advance(48 * time.Hour)
		w.equal("due jobs", len(w.dueJobs()), 0)
		w.equal("jobs after a late wake", len(w.work(w.a, echo)), 0)
		fill()
		w.ok(w.b.Erase(w.ctx, w.key.Owner(), nil))
		w.equal("records", len(w.records(w.key.User)), 0)
	}),
}

func (w *world) runRequest(text string) ss.RunRequest {
	return ss.RunRequest{Session: w.key, Message: genai.NewContentFromText(text, genai.RoleUser), Create: true, Announce: true}
}

func (w *world) addRun(text string, adjust ...func(*ss.RunRequest)) ss.Run {
	w.Helper()
	request := w.runRequest(text)
	for _, f := range adjust {
		f(&request)
	}
	run, _, err := w.a.AddRun(w.ctx, request)
	w.ok(err)
	return run
}

func (w *world) cancelRun(run ss.Run) ss.Run {
	w.Helper()
	cancelled, _, err := w.a.CancelRun(w.ctx, w.key, run.ID)
	w.ok(err)
	return cancelled
}

// outcome returns a run's status, and its answer or its error's code.
func (w *world) outcome(run ss.Run) string {
	w.Helper()
	run, err := w.b.GetRun(w.ctx, run.Session(), run.ID)
	w.ok(err)
	return string(run.Status) + " " + run.Answer + run.ErrorCode
}

// previews lists runs, two to a page.
func (w *world) previews(key ss.Key) (previews []string) {
	w.Helper()
	page := ss.Page{Size: 2}
	for {
		runs, next, err := w.b.ListRuns(w.ctx, key, page)
		w.ok(err)
		for _, run := range runs {
			previews = append(previews, run.Preview)
		}
		if next == "" {
			return previews
		}
		page.Token = next
	}
}

func (w *world) job() ss.Job { return ss.Job{App: w.key.App, User: w.key.User, SessionID: w.key.ID} }

// dueJobs returns those of this test's app.
func (w *world) dueJobs() []ss.Job {
	w.Helper()
	jobs, _, err := inside.Of(w.b).DueJobs(w.ctx, w.now())
	w.ok(err)
	return slices.DeleteFunc(jobs, func(job ss.Job) bool { return job.App != w.key.App })
}

// playRun begins a run's turn, and has a function play it.
func (w *world) playRun(ctx context.Context, on *instance, due *ss.DueRun, play func(*ss.Turn) error) error {
	request := ss.TurnRequest{Session: w.key, Message: inside.Of(due).Message, Delta: inside.Of(due).Delta}
	inside.Of(&request).Run = due
	turn, err := on.Begin(ctx, request)
	if errors.Is(err, ss.ErrReplayed) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = turn.End(ss.Suspended, ss.Step{}) }()
	return play(turn)
}

// tryWork takes the session's runs one step on, and returns the jobs that follow.
func (w *world) tryWork(on *instance, play func(*ss.Turn) error) ([]ss.Job, error) {
	doTurn := func(ctx context.Context, due *ss.DueRun) error { return w.playRun(ctx, on, due, play) }
	report, err := inside.Of(on).Work(w.ctx, w.job(), doTurn, nil, nil)
	return report.Next, err
}

func (w *world) work(on *instance, play func(*ss.Turn) error) []ss.Job {
	w.Helper()
	next, err := w.tryWork(on, play)
	w.ok(err)
	return next
}

// deliverAll makes the deliveries that are due, and returns the type and the answer of each.
func (w *world) deliverAll() (news []string) {
	w.Helper()
	send := func(_ context.Context, delivery ss.Delivery) error {
		news = append(news, strings.TrimSpace(delivery.Type+" "+delivery.Run.Answer))
		return nil
	}
	for _, job := range w.dueJobs() {
		if job.DeliveryID != "" {
			w.ok(errOf(inside.Of(w.b).Work(w.ctx, job, nil, send, nil)))
		}
	}
	return news
}

// echo answers a turn's message with "re " and its text.
func echo(turn *ss.Turn) error {
	return errOf(turn.End(ss.Completed, step(says("bot", "re "+turn.Events()[0].Text()))))
}

// callThenAnswer takes two commits, and skips the first if an earlier attempt has made it.
func callThenAnswer(turn *ss.Turn) error {
	if len(turn.Events()) == 1 {
		if _, err := turn.Commit(step(calls("c"), answers("c"))); err != nil {
			return err
		}
	}
	return errOf(turn.End(ss.Completed, step(says("bot", "done"))))
}
