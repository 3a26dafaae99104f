package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file cancels runs: on request, and after a rewind.

// CancelRun cancels a run and returns it. If the run has a turn, that stops as after Cancel. If it waits
// for the client, its open calls are closed, which is ErrBusy while another turn runs. A run that has
// ended is returned as it is. The jobs are for the caller to wake.
func (s *Store) CancelRun(ctx context.Context, key Key, id string) (Run, []Job, error) {
	if err := key.Validate(); err != nil {
		return Run{}, nil, err
	}
	x := &runCancellation{cancellation: cancellation{store: s, key: key, id: rand.Text()}, runID: id}
	defer s.alertTurn(key)
	options := loadOptions{pages: 1, records: []backend.Key{key.agendaRecord(), key.runRecord(id)}}
	u, err := s.update(ctx, key, options, func(c *change) error { return x.step(ctx, c) })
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
	if err := c.saveClientWait(); err != nil {
		return err
	}
	if err := c.closeCalls(func(call openCall) bool { return call.Flow == turn.Flow }); err != nil {
		return err
	}
	c.head.updatePaused(turnRecord{Flow: turn.Flow})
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
		if err := book.cancel(run); err != nil {
			return err
		}
	}
	return book.save()
}
