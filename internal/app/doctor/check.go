package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// This file runs checks: each with a deadline, and none after one that it depends on has failed.

const (
	// quickDeadline is for a few calls to a database, with their retries.
	quickDeadline = time.Minute
	// slowDeadline is for work that a model does.
	slowDeadline = 3 * time.Minute
	// interruptGrace is how long a check may go on after Ctrl-C. A write that is cut off could land after the clean-up.
	interruptGrace = 5 * time.Second
)

// A check is one thing to try.
type check struct {
	name string
	try  func(context.Context) error
	// deadline defaults to quickDeadline.
	deadline time.Duration
	// vital says that the part's later checks cannot run if this one fails.
	vital bool
	// advice, if not empty, says what to do about a failure whose kind suggests nothing better.
	advice string
}

// A part is one service, or one group of settings. A part that is broken does not stop the others.
type part struct {
	exam   *exam
	name   string
	advice advice
	// stopped says that a vital check has failed.
	stopped bool
	// failed says that some check has.
	failed bool
}

func (e *exam) newPart(name string, advice advice) *part {
	return &part{exam: e, name: name, advice: advice}
}

// run tries the checks in order. It reports whether every one of them passed.
func (p *part) run(ctx context.Context, checks ...check) bool {
	passed := 0
	for _, c := range checks {
		if p.stopped || ctx.Err() != nil {
			break
		}
		if p.runOne(ctx, c) {
			passed++
		}
	}
	return passed == len(checks)
}

func (p *part) runOne(ctx context.Context, c check) bool {
	began := time.Now()
	err := attempt(ctx, cmp.Or(p.exam.Deadline, c.deadline, quickDeadline), c.try)
	took := time.Since(began)
	title := p.name + ": " + c.name
	if err == nil {
		p.exam.report.pass(title, took)
		return true
	}
	if errors.Is(err, errNeeds) {
		p.note(skipped, c.name+": "+err.Error())
		return false
	}
	p.failed = true
	p.stopped = c.vital
	if ctx.Err() != nil {
		p.note(skipped, c.name+": interrupted")
		return false
	}
	p.exam.report.fail(title, took, err, p.advice.on(err, c.advice))
	if c.vital {
		p.note(skipped, "its other checks, which depend on that one")
	}
	return false
}

// note adds a line about the part that is not the result of a check.
func (p *part) note(kind outcome, text string) { p.exam.report.note(kind, p.name+": "+text) }

// noteCaveat reports the promises that a service says it cannot keep, and whether there are any.
func (p *part) noteCaveat(service any) bool {
	limited, ok := service.(interface{ Caveat() string })
	if ok {
		p.note(knownGap, limited.Caveat())
	}
	return ok
}

// errNeeds marks a check that cannot be made without something that a server does not need. It is skipped.
var errNeeds = errors.New("to check this, the account needs")

var errDeadline = errors.New("not finished")

// attempt calls try, and ends its context at the deadline or a little after ctx ends. A panic becomes an error,
// so that the clean-up still runs.
func attempt(ctx context.Context, deadline time.Duration, try func(context.Context) error) (err error) {
	late := fmt.Errorf("%w in %v", errDeadline, deadline)
	limited, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), deadline, late)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, cancel) })
	defer stop()
	defer func() {
		if value := recover(); value != nil {
			err = broken("panic: %v", value)
		}
	}()

	err = try(limited)
	// Some clients report the end of their context in their own words.
	isLate := errors.Is(context.Cause(limited), errDeadline)
	if err != nil && isLate && !errors.Is(err, errDeadline) {
		return fmt.Errorf("%w: %w", late, err)
	}
	return err
}

// openWithin returns what open does, or gives up when ctx ends. open gets a context that never ends,
// because a client keeps it to renew its credentials.
func openWithin[Service any](ctx context.Context, open func(context.Context) (Service, error)) (Service, error) {
	var service Service
	done := make(chan error, 1)
	go func() {
		var err error
		service, err = open(context.WithoutCancel(ctx))
		done <- err
	}()
	select {
	case err := <-done:
		return service, err
	case <-ctx.Done():
		var none Service
		return none, context.Cause(ctx)
	}
}

// errBroken marks a wrong answer, as against a call that failed.
var errBroken = errors.New("a promise is broken")

// broken describes a wrong answer. It must be given no stored value, since a broken service may return anybody's.
func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBroken, fmt.Sprintf(format, args...))
}

// refused returns nil if err is the refusal that an action must get.
func refused(action string, err, want error) error {
	if err == nil {
		return broken("%s succeeded, and should have failed with %q", action, want)
	}
	if !errors.Is(err, want) {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}
