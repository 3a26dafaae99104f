// Package doctor is "hearth doctor --full": a short version of the conformance suites, for real services.
//
// The services may be live. So a run writes only under a [throwaway] app name, to users that nobody else has,
// and it removes all that it wrote however it ends. It never sweeps or starts a run, and it prints no stored value.
//
// Start with [Run], which lists the parts in order. check.go runs the checks of a part, and report.go prints them.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the two ways in: Run checks a set-up, and CleanUp removes what an earlier run left.

// Config says what to check.
type Config struct {
	Program  server.Program
	Settings server.Settings
	// Gemini says how to reach Gemini's models. The zero value reads the environment, as a server does.
	Gemini gemini.Config
	// Report receives each line as soon as it is known.
	Report io.Writer
	// Deadline, if not zero, replaces the deadline of every check but those of the clean-up.
	Deadline time.Duration
}

// An exam is one run of the doctor.
type exam struct {
	Config
	report *report
	names  throwaway
	store  *storeExam
	bank   *bankExam
	// opened holds the connections to close at the end.
	opened []io.Closer
}

func newExam(config Config, names throwaway) *exam {
	// A log line would land in the middle of the report, and with no secret hidden.
	config.Program.Logger = slog.New(slog.DiscardHandler)
	e := &exam{Config: config, report: newReport(config.Report, config.Settings), names: names}
	e.store = &storeExam{exam: e, part: e.newPart("store", storeAdvice), created: map[sessionstore.Key]bool{}}
	e.bank = &bankExam{exam: e, part: e.newPart("memory", bankAdvice), saved: map[sessionstore.User][]string{}}
	return e
}

// Run checks every part that the settings name, and then cleans up, even if ctx has ended.
// It returns an error if a check failed, or if ctx ended before the last one.
func Run(ctx context.Context, config Config) error {
	e := newExam(config, newThrowaway())
	defer e.close()
	e.report.header(e.Settings, e.names)

	e.checkSettings(ctx)
	e.store.connect(ctx, e.names.users())
	e.store.checkRecords(ctx)
	// Check the bank before there is any session, which a live worker could save to it meanwhile.
	e.bank.connect(ctx, e.names.users())
	e.bank.checkMemories(ctx)
	e.store.checkSessions(ctx)
	e.checkTopic(ctx)
	e.checkQueue(ctx)
	e.checkWebhook(ctx)
	e.checkModels(ctx)
	e.checkSignIn(ctx)
	interrupted := ctx.Err() != nil

	e.cleanUp(ctx)
	return e.finish(interrupted)
}

// CleanUp removes what the run with this app name left in the store and the bank. It refuses any other app's name.
func CleanUp(ctx context.Context, config Config, app string) error {
	names, err := parseThrowaway(app)
	if err != nil {
		return err
	}
	e := newExam(config, names)
	defer e.close()
	e.report.header(e.Settings, e.names)

	// The run's own users may have data, so it takes others to show that the services keep users apart.
	unseen := newThrowaway().users()
	e.store.connect(ctx, unseen)
	e.bank.connect(ctx, unseen)
	interrupted := ctx.Err() != nil

	e.cleanUp(ctx)
	return e.finish(interrupted)
}

var errInterrupted = errors.New("interrupted before every check had run")

// finish ends the report, and returns the run's outcome.
func (e *exam) finish(interrupted bool) error {
	e.report.summary(interrupted)
	if failures := e.report.counts[failed]; failures > 0 {
		return fmt.Errorf("%d of the checks failed", failures)
	}
	if interrupted {
		return errInterrupted
	}
	return nil
}

// closeLater has a service closed at the end of the run, if it can be closed.
func (e *exam) closeLater(service any) {
	if closer, ok := service.(io.Closer); ok {
		e.opened = append(e.opened, closer)
	}
}

func (e *exam) close() {
	for _, closer := range e.opened {
		_ = closer.Close() // The report is complete, and all that was to be written has been.
	}
}
