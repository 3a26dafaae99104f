package sessionstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file is where runs meet turns. The commit that stores a run's message also marks the run as running,
// so a run starts once. And the commit that stores a tool's result also stores the runs that the tool scheduled.

// A DueRun is a run whose turn should start or resume now. Hearth's own packages
// pass it to each other. A program cannot get one, and needs none: see package runs.
type DueRun struct {
	dueDoor

	// seen is the run as Work found it. Begin goes ahead only if it has not changed since.
	seen *runRecord
	// began says that Begin has taken the session.
	began bool
}

type dueDoor = inside.Door[dueInside]

type dueInside struct {
	Run Run
	// Message, Delta and EndUser are for the turn's request.
	Message *genai.Content
	Delta   Delta
	EndUser bool
	// Since is when the turn became due.
	Since time.Time
}

func (d *DueRun) run() Run { return inside.Of(d).Run }

func (d *DueRun) resumes() bool { return d.seen.Stage == RunRunning }

// goesOn reports whether the turn is the session's latest, and runs or could be resumed.
func (t runTurn) goesOn(h head) bool {
	return t.Invocation != "" && h.Turn.Invocation == t.Invocation && h.Turn.resumable()
}

// isPaused reports whether the turn's work waits for the client.
func (t runTurn) isPaused(h head) bool { return t.Flow != "" && h.Paused[t.Flow] != nil }

// resumeClaim keeps the session for a while after a run's turn has crashed or been suspended. Without it a waiting
// message would get there before the worker, and the run could never finish.
func (t turnRecord) resumeClaim(grace time.Duration) claim {
	owner := "resume of " + t.Invocation
	switch {
	case t.running():
		return claim{Owner: owner, Renewed: t.Lease.Renewed, Term: t.Lease.Term + grace}
	case t.Outcome == Suspended:
		return claim{Owner: owner, Renewed: t.Suspended, Term: grace}
	}
	return claim{}
}

// wakeStoppedRun asks, once, for the resume that the request is waiting for. The run's own wake may have died with its process.
func (a *admission) wakeStoppedRun(turn turnRecord, now time.Time) {
	stopped := turn.resumable() && turn.Outcome != Failed && !turn.Lease.isLive(now)
	if stopped && !a.wokeRun {
		a.wokeRun = true
		a.wake([]Job{a.Session.jobAt(now)})
	}
}

// runRecords names the records that the admission of a run, or of an answer to a call, reads with the session.
func (a *admission) runRecords() []backend.Key {
	keys := []backend.Key{a.Session.agendaRecord()}
	if a.Run != nil {
		keys = append(keys, a.Session.runRecord(a.Run.run().ID))
	}
	return keys
}

// stillDue returns the request's run, or ErrReplayed if someone has started, cancelled or overtaken it since Work found it.
func (a *admission) stillDue(book *runBook) (*runRecord, error) {
	run, err := book.run(a.Run.run().ID)
	if errors.Is(err, ErrNoRun) {
		return nil, ErrReplayed
	}
	if err != nil {
		return nil, err
	}
	first, _ := book.agenda.first()
	if run.version != a.Run.seen.version || first.ID != run.Run.ID {
		return nil, ErrReplayed
	}
	return run, nil
}

// checkRunIsDue spares a run that is no longer due the wait for a busy session.
func (a *admission) checkRunIsDue(c *change) error {
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	_, err = a.stillDue(book)
	return err
}

// makeWayForRun comes just before a run's message is stored.
func (a *admission) makeWayForRun(c *change) error {
	// A turn that opened now would be interrupted at once. The run can as well go after that message.
	if a.interrupterWaits(c) {
		return busy()
	}
	// A cron run never overlaps itself, so what its last turn still waits for lapses now.
	last := a.Run.seen.Turn
	if !last.isPaused(c.head) {
		return nil
	}
	return c.closeFlow(last.Flow)
}

// noteTurnInRuns follows the opening of a turn. It marks the request's own run as running, and the run whose wait the message ends.
func (a *admission) noteTurnInRuns(c *change) error {
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	var own *runRecord
	if a.Run != nil {
		own, err = a.stillDue(book)
		if err != nil {
			return err
		}
	}
	if err := book.carryOn(own, a.EndUser); err != nil {
		return err
	}
	if own != nil {
		if err := book.start(own); err != nil {
			return err
		}
	}
	return book.save()
}

// start gives a scheduled run the turn that has just opened.
func (b *runBook) start(run *runRecord) error {
	dueAt := run.Run.RunAt
	if run.isCron() {
		// Count from now, so that the times which an outage missed make one turn.
		next, err := run.nextCronTime(laterOf(dueAt, b.c.now))
		if err != nil {
			return err
		}
		run.Run.RunAt = next
	}
	b.giveTurn(run, dueAt)
	return nil
}

func (b *runBook) giveTurn(run *runRecord, dueAt time.Time) {
	turn := &b.c.head.Turn
	turn.OfRun = true
	run.Turn = runTurn{Invocation: turn.Invocation, Seq: turn.First, Flow: turn.Flow, RunAt: dueAt}
	run.Stage = RunRunning
	run.Run.ContinuedBy = ""
	// Stay due, so that a sweep finds the run if its process dies.
	run.LookAt = b.c.now
	if !run.isCron() {
		run.Run.Status = RunRunning
		run.Run.RunResult = RunResult{InvocationID: turn.Invocation}
	}
	b.put(run)
}

// carryOn passes the turn that has just opened to the run that waited for its message, if there is one.
// If the message came by another run, that one takes the work over, so that the answer is reported once.
func (b *runBook) carryOn(by *runRecord, endUser bool) error {
	i := slices.IndexFunc(b.agenda.Runs, func(entry agendaEntry) bool { return entry.Flow == b.c.head.Turn.Flow })
	if i < 0 {
		return nil
	}
	run, err := b.run(b.agenda.Runs[i].ID)
	if errors.Is(err, ErrNoRun) {
		return nil
	}
	if err != nil {
		return err
	}
	if by == nil {
		b.giveTurn(run, run.Turn.RunAt)
		run.Turn.Carried = true
		run.Turn.EndUser = endUser
		b.c.wakeAt(b.c.now) // The run then has a wake even if this process dies.
		return nil
	}
	run.Run.ContinuedBy = by.Run.ID
	run.Turn.Carried = true
	return b.conclude(run, RunSucceeded, RunResult{InvocationID: run.Turn.Invocation})
}

// noteRunBegan is called once a run's message is committed.
func (a *admission) noteRunBegan(ctx context.Context) {
	a.Run.began = true
	observe.RunLateness(ctx, max(a.store.now().Sub(inside.Of(a.Run).Since), 0))
}

// resumeRun takes over a run's turn that has stopped. Like any repeat, it does not queue: a turn that went first would supersede this one.
func (a *admission) resumeRun(ctx context.Context) (*Turn, error) {
	a.sessionPlace.Leave()
	u, err := a.store.update(ctx, a.Session, a.options, func(c *change) error {
		if !c.head.visible() {
			return notFound(a.Session)
		}
		if err := a.budget.readFrom(c); err != nil {
			return err
		}
		if a.owns(c.head.Turn.Lease) {
			return errUnchanged // An earlier try landed, and its reply was lost.
		}
		book, err := c.openRunBook()
		if err != nil {
			return err
		}
		run, err := a.stillDue(book)
		if err != nil {
			return err
		}
		if !run.Turn.goesOn(c.head) || c.head.Turn.Lease.isLive(c.now) {
			return ErrReplayed
		}
		// Work reads the head before the run, so it may have missed a failure that nobody has judged yet.
		if c.head.Turn.Outcome == Failed && !run.Turn.Counted {
			return ErrReplayed
		}
		c.head.Turn.Outcome = ""
		c.head.Turn.Lease = a.newLease(c.now)
		run.Turn.Resumes++
		run.Turn.Counted = false
		book.put(run)
		return book.save()
	})
	if err != nil {
		return nil, err
	}
	a.Run.began = true
	membudget.Lead(ctx)
	return a.resume(ctx, u.snap)
}

// Runs that a turn schedules and cancels.

// A RunChange schedules or cancels a run, once it is committed in a Step. Like a DueRun it is for
// Hearth's own packages. A tool uses agent.Call.ScheduleRun and CancelRun.
type RunChange struct {
	// runID is the run to cancel.
	runID string
	// draft is nil for a cancel.
	draft *runDraft
}

// PlanRun checks a request for a run in the turn's own session, and stores nothing. A rewind past the step that commits it cancels the run.
// pending are the changes that will be committed with this one, which count toward the limits. It returns the run as the change will leave it.
func (t turnInside) PlanRun(ctx context.Context, request RunRequest, pending ...RunChange) (Run, RunChange, error) {
	request.Session = t.latest().key
	request.Announce = t.announces
	d, err := t.store.newRunDraft(request)
	if err != nil {
		return Run{}, RunChange{}, err
	}
	book, err := t.readRunBook(ctx, request.Session.Owner().laterRunsRecord())
	if err != nil {
		return Run{}, RunChange{}, err
	}
	for _, change := range pending {
		if err := book.apply(change); err != nil {
			return Run{}, RunChange{}, err
		}
	}
	if err := book.checkRoom(d); err != nil {
		return Run{}, RunChange{}, err
	}
	return d.run.Run, RunChange{draft: d}, nil
}

// PlanCancel checks that one of the session's runs is scheduled, and stores nothing. A cron run may cancel itself: its turn goes on.
func (t turnInside) PlanCancel(ctx context.Context, id string) (Run, RunChange, error) {
	run, err := t.store.GetRun(ctx, t.latest().key, id)
	if err != nil {
		return Run{}, RunChange{}, err
	}
	if run.Status != RunScheduled && run.Status != RunCancelled {
		return Run{}, RunChange{}, invalid("the run's status is %s, and only a scheduled run can be cancelled from within a turn", run.Status)
	}
	if run.StaffAnswer {
		return Run{}, RunChange{}, fmt.Errorf("%w: the run brings staff's answer, which a turn cannot cancel", ErrForbidden)
	}
	run.Status = RunCancelled
	return run, RunChange{runID: run.ID}, nil
}

// ScheduledRuns returns the session's runs whose status is RunScheduled, the next to start first.
func (t turnInside) ScheduledRuns(ctx context.Context) ([]Run, error) {
	book, err := t.readRunBook(ctx)
	if err != nil {
		return nil, err
	}
	var keys []backend.Key
	for _, entry := range book.agenda.Runs {
		keys = append(keys, book.c.key.runRecord(entry.ID))
	}
	runs := []Run{}
	for batch := range slices.Chunk(keys, listBatch) {
		records, err := book.c.get(batch)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			run, err := decodeRun(r)
			if err != nil {
				return nil, err
			}
			if run.Run.Status == RunScheduled {
				runs = append(runs, run.Run)
			}
		}
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return a.RunAt.Compare(b.RunAt) })
	return runs, nil
}

// readRunBook opens the runs as they are now, on a change that is never committed.
func (t *Turn) readRunBook(ctx context.Context, more ...backend.Key) (*runBook, error) {
	c := t.store.newChange(ctx, t.latest())
	var err error
	c.records, err = c.get(append(more, c.key.agendaRecord()))
	if err != nil {
		return nil, err
	}
	return c.openRunBook()
}

// applyRunChanges follows a step's events. It does not check the limits again: the tools have been told
// that their changes were made. So turns in several sessions at once can take a user a little past the limit.
func (c *change) applyRunChanges(changes []RunChange) error {
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := book.apply(change); err != nil {
			return err
		}
	}
	return book.save()
}

func (b *runBook) apply(change RunChange) error {
	if change.draft != nil {
		d := *change.draft
		d.run.MadeAt = b.c.head.Seq
		_, err := b.add(&d)
		return err
	}
	run, err := b.run(change.runID)
	if err != nil {
		return err
	}
	switch run.Stage {
	case RunScheduled:
		return b.cancel(run)
	case RunRunning:
		return b.withdraw(run) // It is a cron run, whose turn still has an outcome to report.
	default:
		return nil
	}
}
