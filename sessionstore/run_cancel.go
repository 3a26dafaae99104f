package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file cancels runs: on request, and after a rewind.

// CancelRun cancels a run and returns it. If the run has a turn, that stops as after Cancel. If it waits
// for the client, its open calls are closed, for which CancelRun waits for any other turn, as Begin does. A run that has
// ended is returned as it is. The jobs are for the caller to wake, as runs.Dispatcher.Cancel does.
func (s *Store) CancelRun(ctx context.Context, key Key, id string) (Run, []Job, error) {
	if err := key.Validate(); err != nil {
		return Run{}, nil, err
	}
	x := &runCancellation{cancellation: cancellation{store: s, key: key, id: rand.Text()}, runID: id}
	defer s.alertTurn(key)
	u, err := x.commitOnceIdle(ctx)
	if err != nil {
		return Run{}, u.jobsSoFar(), err
	}
	if x.stillRunning(u.snap.head) {
		if err := x.seeThrough(ctx); err != nil {
			return Run{}, u.jobs, err
		}
	}
	return x.run.Run, u.jobs, nil
}

// A runCancellation is one call of CancelRun.
type runCancellation struct {
	cancellation
	runID string
	run   *runRecord
}

// commitOnceIdle tries the step until it does not find the session busy, or MaxWait has passed.
func (x *runCancellation) commitOnceIdle(ctx context.Context) (*update, error) {
	options := loadOptions{pages: 1, records: []backend.Key{x.key.agendaRecord(), x.key.runRecord(x.runID)}}
	deadline := time.Now().Add(x.store.maxWait)
	pacer := retry.NewPacer(50*time.Millisecond, time.Second)
	for {
		u, err := x.store.update(ctx, x.key, options, func(c *change) error { return x.step(ctx, c) })
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return u, err
		}
		if err := pacer.Pause(ctx); err != nil {
			return u, err
		}
	}
}

func (x *runCancellation) step(ctx context.Context, c *change) error {
	if !c.head.visible() {
		return notFound(x.key)
	}
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	x.run, err = book.run(x.runID)
	if err != nil {
		return err
	}
	if x.run.Stage.Ended() {
		return errUnchanged
	}
	// A turn that is over has its outcome, even if nobody has recorded it yet.
	if x.run.Stage == RunRunning && !x.run.Turn.goesOn(c.head) {
		if err := x.store.settle(ctx, book, x.run); err != nil {
			return err
		}
	}
	if !x.run.Stage.Ended() {
		if err := x.stopWork(c); err != nil {
			return err
		}
		if err := book.cancel(x.run); err != nil {
			return err
		}
	}
	book.wakeForNext()
	return book.save()
}

// stopWork ends what the run has under way, so that no retry and no late approval can carry it on.
func (x *runCancellation) stopWork(c *change) error {
	turn := x.run.Turn
	if turn.goesOn(c.head) {
		x.invocation = turn.Invocation
		// The cancel of a turn that only brought a report would leave its work paused.
		c.head.Turn.OnlyProgress = false
		if c.head.Turn.running() {
			return x.endOrAsk(c)
		}
		return c.endTurn(Cancelled)
	}
	if !turn.isPaused(c.head) {
		return nil
	}
	if err := c.checkIdle(c.now); err != nil {
		return err
	}
	return c.closeFlow(turn.Flow)
}

// closeFlow closes the calls that paused work waits for, so that nothing can carry it on.
func (c *change) closeFlow(flow string) error {
	if err := c.saveClientWait(); err != nil {
		return err
	}
	if err := c.closeCalls(func(call openCall) bool { return call.Flow == flow }); err != nil {
		return err
	}
	c.head.updatePaused(turnRecord{Flow: flow})
	return nil
}

// cancel ends a run. It does nothing about the run's turn.
func (b *runBook) cancel(run *runRecord) error {
	run.Stage = RunCancelled
	run.LookAt = time.Time{}
	return b.withdraw(run)
}

// withdraw shows a run as cancelled, and frees its place among the user's scheduled runs.
func (b *runBook) withdraw(run *runRecord) error {
	run.Run.Status = RunCancelled
	b.put(run)
	if run.AtOnce {
		return nil
	}
	later, err := b.laterRuns()
	if err != nil {
		return err
	}
	later.remove(run.Run.ID)
	return nil
}

// cancelRewoundRuns follows a rewind's event. It cancels the runs that the rewound turns scheduled, and those whose waits were rewound.
func (c *change) cancelRewoundRuns() error {
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	bytesLeft := backend.MaxRecordBytes
	for _, entry := range slices.Clone(book.agenda.Runs) {
		waitIsGone := entry.Stage == RunWaiting && c.head.Paused[entry.Flow] == nil
		if !waitIsGone && !c.head.Rewound.contains(entry.MadeAt) {
			continue
		}
		run, err := book.run(entry.ID)
		if errors.Is(err, ErrNoRun) {
			continue
		}
		if err != nil {
			return err
		}
		bytesLeft -= run.size
		if bytesLeft < 0 {
			break // The commit has no room for the rest. Each is cancelled when it falls due.
		}
		if err := book.cancel(run); err != nil {
			return err
		}
	}
	return book.save()
}
