package sessionstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file does a job: it decides what a session's next run needs, has its turn run, and records the outcome.
// Each decision is made from the stored run and the log alone, so any process can take up where another died.

// A workReport says what one call of Work did.
type workReport struct {
	// Ran and Delivered say that it ran a turn, or made a delivery.
	Ran, Delivered bool
	// Next are the jobs for the caller to wake. If more is due already, the job itself is among them, at the present time.
	Next []Job
}

// Work takes a job one step on: it runs at most one turn, or makes one try at a delivery. It does
// nothing that is not due, whatever the job's time. Any number of calls for one job may run at once.
// After an error, the job must be tried again.
//
// The caller does what a Store cannot. doTurn runs one turn, with the run in its request, and returns the
// turn's error. send and gaveUp are as in a receiver.
func (s storeInside) Work(ctx context.Context, job Job, doTurn func(context.Context, *DueRun) error,
	send func(context.Context, Delivery) error, gaveUp func(context.Context, Delivery),
) (workReport, error) {
	if err := job.key().Validate(); err != nil {
		return workReport{}, err
	}
	if job.DeliveryID != "" {
		return s.deliver(ctx, job, receiver{send: send, gaveUp: gaveUp})
	}
	before := &look{store: s.Store, key: job.key()}
	jobs, err := before.take(ctx)
	if err != nil || before.due == nil {
		return workReport{Next: jobs}, err
	}

	// There are jobs here if the look recorded an outcome, lost the reply, and then found the next run due.
	earlier := slices.DeleteFunc(jobs, func(job Job) bool { return job.DeliveryID == "" })
	due := before.due
	turnErr := doTurn(ctx, due)
	isAboutTheRun := turnErr == nil || isRefusal(turnErr) || errors.Is(turnErr, ErrBusy) || errors.Is(turnErr, ErrNotFound)
	if !due.began && !isAboutTheRun {
		return workReport{Next: earlier}, turnErr
	}
	// Record the outcome even during a shutdown, or it would wait for the next wake.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outcomeTimeout)
	defer cancel()
	after := &look{store: s.Store, key: job.key(), tried: due, turnErr: turnErr}
	jobs, err = after.take(ctx)
	return workReport{Ran: due.began, Next: append(earlier, jobs...)}, err
}

const (
	// maxTries is how often a turn may meet a passing failure.
	maxTries = 5
	// maxResumes ends a run whose turn itself brings down every process that takes it up.
	maxResumes = 25
	// outcomeTimeout bounds the recording of an outcome.
	outcomeTimeout = 15 * time.Second
	// longestPause bounds the wait between two tries, at a turn or at a delivery.
	longestPause = time.Hour
)

// A look is one decision on a session's runs.
type look struct {
	store *Store
	key   Key
	// tried is the run whose turn this process has just tried, and turnErr is what came of that. Both are nil before a try.
	tried   *DueRun
	turnErr error

	// due is set if a turn should start or resume now.
	due *DueRun
}

// take makes the decision, commits it if it changes anything, and returns the jobs that follow.
func (l *look) take(ctx context.Context) ([]Job, error) {
	options := loadOptions{pages: 1, records: []backend.Key{l.key.agendaRecord()}}
	if l.tried != nil {
		options.records = append(options.records, l.key.runRecord(l.tried.run().ID))
	}
	u, err := l.store.update(ctx, l.key, options, func(c *change) error { return l.step(ctx, c) })
	if errors.Is(err, ErrNotFound) {
		return nil, l.store.clearOrphanedRuns(ctx, u.snap)
	}
	return u.jobsSoFar(), err
}

func (l *look) step(ctx context.Context, c *change) error {
	l.due = nil
	if !c.head.visible() {
		return notFound(l.key)
	}
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	entry, ok := l.choose(book)
	if !ok {
		book.wakeForNext()
		return errUnchanged
	}
	if err := l.attend(ctx, book, entry); err != nil {
		return err
	}
	if !book.touched {
		return errUnchanged
	}
	book.wakeForNext()
	return book.save()
}

// choose returns the run to attend to: one whose turn is over, or else the first, if that is due.
func (l *look) choose(book *runBook) (entry agendaEntry, ok bool) {
	for _, entry := range book.agenda.inStage(RunRunning) {
		// Do not sit out the pause of a turn that another has overtaken.
		if !(runTurn{Invocation: entry.Invocation}).goesOn(book.c.head) {
			return entry, true
		}
	}
	first, ok := book.agenda.first()
	return first, ok && !first.LookAt.After(book.c.now)
}

// attend changes the run, or finds it due, or asks for a later look.
func (l *look) attend(ctx context.Context, book *runBook, entry agendaEntry) error {
	run, err := book.run(entry.ID)
	if errors.Is(err, ErrNoRun) {
		book.agenda.remove(entry.ID)
		book.touched = true
		return nil
	}
	if err != nil {
		return err
	}
	h := book.c.head
	switch {
	case run.Stage != entry.Stage || !run.LookAt.Equal(entry.LookAt):
		// Only a backend with no atomic commit lets the two differ.
		book.put(run)
		return nil
	case l.wasRefused(run):
		return l.failRefused(book, run)
	case run.Stage == RunScheduled && h.Rewound.contains(run.MadeAt):
		return book.cancel(run) // A release without runs made the rewind.
	case run.Stage == RunScheduled:
		return l.findDue(ctx, book, run)
	case run.Stage == RunWaiting:
		return book.checkWait(run)
	case run.Turn.goesOn(h):
		return l.attendTurn(ctx, book, run)
	}
	return l.store.settle(ctx, book, run)
}

// wasRefused reports whether this process has just been refused a turn for the run as it still is.
func (l *look) wasRefused(run *runRecord) bool {
	return l.tried != nil && !l.tried.began && isRefusal(l.turnErr) &&
		run.Run.ID == l.tried.run().ID && run.version == l.tried.seen.version
}

func (l *look) failRefused(book *runBook, run *runRecord) error {
	if run.Stage == RunScheduled {
		run.Turn = runTurn{RunAt: run.Run.RunAt}
	}
	result := RunResult{InvocationID: run.Turn.Invocation, ErrorCode: CodeRefused, Error: abridge.Text(l.turnErr.Error(), maxErrorBytes)}
	if errors.Is(l.turnErr, ErrBudget) {
		result.ErrorCode = CodeBudget
	}
	return book.giveUp(run, result)
}

// findDue makes the DueRun of a run that should start or resume. After a try it only asks for another look.
func (l *look) findDue(ctx context.Context, book *runBook, run *runRecord) error {
	c := book.c
	if l.tried != nil {
		c.wakeAt(c.now)
		return nil
	}
	var message *Event
	var err error
	if run.Stage == RunRunning {
		message, err = l.store.eventAt(ctx, &c.snapshot, run.Turn.Seq)
	} else {
		message, err = l.store.messageOf(ctx, &c.snapshot, run)
	}
	if err != nil {
		return err
	}
	resumesEndUser := run.Stage == RunRunning && run.Turn.EndUser
	l.due = &DueRun{seen: run}
	*inside.Of(l.due) = dueInside{
		Run: run.Run, Message: message.Content, Delta: message.Delta, EndUser: run.EndUser || resumesEndUser,
		Since: laterOf(run.LookAt, run.Accepted),
	}
	return nil
}

// checkWait makes sure that a waiting run still has something to wait for.
func (b *runBook) checkWait(run *runRecord) error {
	if run.Turn.isPaused(b.c.head) {
		run.LookAt = b.nextLookWhileWaiting(run)
		b.put(run)
		return nil
	}
	result := run.Run.RunResult
	result.ErrorCode = CodeWaitEnded
	result.Error = "What the run waited for was answered or closed outside it. The session shows what happened."
	return b.conclude(run, RunCancelled, result)
}

// attendTurn sees to a run whose turn has not ended for good: it runs, or has crashed, failed or been suspended.
func (l *look) attendTurn(ctx context.Context, book *runBook, run *runRecord) error {
	c := book.c
	turn := c.head.Turn
	mayPass := turn.RetryAfter > 0
	switch {
	case turn.Lease.isLive(c.now):
		c.wakeAt(turn.Lease.Renewed.Add(turn.Lease.Term))
		return nil
	case run.Turn.Counted:
		return l.findDue(ctx, book, run)
	case turn.Outcome == Failed && mayPass && run.Turn.Failures+1 < maxTries:
		run.Turn.Failures++
		book.pause(run, max(turn.RetryAfter, backoff(run.Turn.Failures, longestPause)))
		return nil
	case turn.Outcome == Failed:
		events, err := l.store.wholeTurn(ctx, &c.snapshot, run.Turn.Invocation, run.Turn.Seq)
		if err != nil {
			return err
		}
		_, result := outcomeOf(events)
		return book.giveUp(run, result)
	case run.Turn.Resumes >= maxResumes:
		return book.giveUp(run, RunResult{InvocationID: turn.Invocation, ErrorCode: CodeInterrupted, Error: "The turn stopped midway too often."})
	case turn.Outcome == Suspended && mayPass:
		// The store was out of reach. That is no failure of the run's, so it costs no try.
		book.pause(run, backoff(run.Turn.Resumes, time.Minute))
		return nil
	}
	return l.findDue(ctx, book, run)
}

// pause sets the time of a turn's next try.
func (b *runBook) pause(run *runRecord, wait time.Duration) {
	run.Turn.Counted = true
	run.LookAt = b.c.now.Add(min(wait, longestPause))
	b.put(run)
}

// giveUp fails a run that will get no more tries. If its turn leaves a question open, the run waits for that again instead.
func (b *runBook) giveUp(run *runRecord, result RunResult) error {
	c := b.c
	if !run.Turn.goesOn(c.head) {
		return b.conclude(run, RunFailed, result)
	}
	// End the turn for good if a client could still carry its work on, which would then go unreported.
	turn := c.head.Turn
	if run.Turn.Carried || len(turn.Answered) > 0 || c.head.leavesWorkPaused(turn) {
		if err := c.supersedeTurn(); err != nil {
			return err
		}
	}
	if run.Turn.isPaused(c.head) && !run.Turn.goesOn(c.head) {
		return b.conclude(run, RunWaiting, result)
	}
	return b.conclude(run, RunFailed, result)
}

// backoff returns a second, doubled so many times, up to a limit.
func backoff(doublings int, limit time.Duration) time.Duration {
	return min(time.Second<<min(doublings, 20), limit)
}

// settle records the outcome of a run whose turn is over.
func (s *Store) settle(ctx context.Context, book *runBook, run *runRecord) error {
	c := book.c
	events, err := s.turnEvents(ctx, &c.snapshot, run.Turn.Invocation, run.Turn.Seq)
	if err != nil {
		return err
	}
	if len(events) == 0 {
		return book.undoStart(run)
	}
	status, result := outcomeOf(events)
	switch {
	case run.Turn.isPaused(c.head) && status == RunFailed:
		// A turn that failed can leave its question open, to be answered again. So can a rewind of that turn.
		status = RunWaiting
	case run.Turn.isPaused(c.head):
		status = RunWaiting
		result.Answer = fitAnswer(lastAnswer(events)) // The results of its calls only say that they wait.
	case c.head.Rewound.contains(run.Turn.Seq):
		status = RunCancelled
		result = RunResult{InvocationID: run.Turn.Invocation}
	}
	return book.conclude(run, status, result)
}

// undoStart is for a run that was marked as running by a commit whose message never reached the log.
// That happens only on a backend with no atomic commit.
func (b *runBook) undoStart(run *runRecord) error {
	if run.Turn.Carried {
		return b.conclude(run, RunWaiting, RunResult{})
	}
	run.Stage = RunScheduled
	run.Run.Status = RunScheduled
	run.Run.RunAt = run.Turn.RunAt
	run.Run.RunResult = RunResult{}
	run.LookAt = run.Turn.RunAt
	run.Turn = runTurn{}
	b.put(run)
	return nil
}

// clearOrphanedRuns deletes the open runs of a session that another runtime has deleted, in a store that it shares.
func (s *Store) clearOrphanedRuns(ctx context.Context, snap *snapshot) error {
	if snap.head.version != backend.Absent {
		return nil // The session is being deleted, and they go with it.
	}
	book, err := s.newChange(ctx, snap).openRunBook()
	if err != nil || len(book.agenda.Runs) == 0 {
		return err
	}
	writes := []backend.Write{{Op: backend.Check, Key: snap.key.headRecord(), If: backend.Absent}}
	batch := book.agenda.Runs[:min(len(book.agenda.Runs), purgeBatch)]
	for _, entry := range batch {
		writes = append(writes, deleteWrite(snap.key.runRecord(entry.ID)))
	}
	_, err = s.db.Commit(ctx, append(writes, deleteWrite(snap.key.agendaRecord()))...)
	return err
}
