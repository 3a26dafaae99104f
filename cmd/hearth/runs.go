package main

// This file has "hearth runs".

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/sessionstore"
)

type runsCommand struct {
	List   runsList   `cmd:"" help:"Print each run's session, id, status, time, cron line and the start of its message."`
	Show   runsShow   `cmd:"" help:"Print a run as JSON, with its answer or its error."`
	Create runsCreate `cmd:"" help:"Have a message answered now, later or on a schedule, and print the run's id."`
	Cancel runsCancel `cmd:"" help:"Cancel a run that is scheduled, running or waiting."`
}

// key returns the session that the flags and the argument name.
func (s oneSession) key(ctx context.Context) (sessionstore.Key, error) {
	user, err := s.user(ctx)
	if err != nil {
		return sessionstore.Key{}, err
	}
	key := sessionstore.Key{App: user.App, User: user.ID, ID: s.ID}
	return key, key.Validate()
}

type runsList struct {
	remote
	Session string `arg:"" optional:"" help:"The session's id. Default: all of the user's sessions."`
}

func (c *runsList) Run() error {
	ctx := context.Background()
	user, err := c.user(ctx)
	if err != nil {
		return err
	}
	path := client.UserPath(user)
	if c.Session != "" {
		path += "/sessions/" + client.Segment(c.Session)
	}
	return c.client().ListRuns(ctx, path, func(run sessionstore.Run) { fmt.Println(runLine(run)) })
}

// runLine returns a run as six columns with tabs between them. No text can add a column or a line.
func runLine(run sessionstore.Run) string {
	schedule := "once"
	if run.Cron != "" {
		schedule = strings.TrimSpace(run.Cron + " " + run.TimeZone)
	}
	return row(run.SessionID, run.ID, string(run.Status), run.RunAt.Format(time.RFC3339), schedule, run.Preview)
}

// oneRun holds the flags and the arguments of a command that acts on one run.
type oneRun struct {
	oneSession
	RunID string `arg:"" name:"run" help:"The run's id."`
}

type runsShow struct{ oneRun }

func (c *runsShow) Run() error {
	ctx := context.Background()
	session, err := c.key(ctx)
	if err != nil {
		return err
	}
	run, err := c.client().GetRun(ctx, session, c.RunID)
	if err != nil {
		return err
	}
	return printJSON(os.Stdout, run)
}

type runsCancel struct{ oneRun }

func (c *runsCancel) Run() error {
	ctx := context.Background()
	session, err := c.key(ctx)
	if err != nil {
		return err
	}
	run, err := c.client().CancelRun(ctx, session, c.RunID)
	if err != nil {
		return err
	}
	if run.Status != sessionstore.RunCancelled {
		return fmt.Errorf("the run has already %s", terminal.Printable(string(run.Status)))
	}
	return nil
}

type runsCreate struct {
	oneSession
	Message []string `arg:"" help:"The message."`

	// At and Cron are pointers, so that an empty value, as from an unset shell variable, is not taken for "now".
	At       *string       `env:"-" xor:"time" placeholder:"TIME" help:"When to run, as YYYY-MM-DDTHH:MM:SS+HH:MM. Default: now."`
	Delay    time.Duration `env:"-" xor:"time" placeholder:"DURATION" help:"How long from now to run, such as 90s or 2h."`
	Cron     *string       `env:"-" xor:"time" placeholder:"LINE" help:"Run again and again, by five fields such as '0 9 * * MON-FRI'."`
	TimeZone string        `env:"-" placeholder:"ZONE" help:"The time zone of --cron, such as Europe/Berlin. Default: UTC."`

	Trigger        string `env:"-" placeholder:"NAME" help:"Mark the message as that of a system with this name, and not the user's."`
	CreateSession  bool   `env:"-" help:"Create the session if it does not exist."`
	IdempotencyKey string `env:"-" placeholder:"KEY" help:"Makes the command safe to repeat: the same key gives the same run."`
	Wait           bool   `env:"-" help:"Wait for the run, and print its answer after its id. It is an error if the run does not succeed."`
}

func (c *runsCreate) Run() error {
	if c.Wait && c.Cron != nil {
		return errors.New("--wait and --cron do not go together, since a cron run never ends")
	}
	at, err := unlessEmpty("--at", c.At)
	if err != nil {
		return err
	}
	cron, err := unlessEmpty("--cron", c.Cron)
	if err != nil {
		return err
	}
	ctx := context.Background()
	session, err := c.key(ctx)
	if err != nil {
		return err
	}
	run, err := c.client().CreateRun(ctx, session, client.NewRun{
		Message:        agent.Text(strings.Join(c.Message, " ")),
		At:             at,
		DelaySeconds:   c.Delay.Seconds(),
		Cron:           cron,
		TimeZone:       c.TimeZone,
		Trigger:        c.Trigger,
		CreateSession:  c.CreateSession,
		IdempotencyKey: c.IdempotencyKey,
	})
	if err != nil {
		return err
	}
	fmt.Println(terminal.Printable(run.ID))
	if !c.Wait {
		return nil
	}
	run, err = c.client().WaitForRun(ctx, session, run.ID)
	if err != nil {
		return err
	}
	return printAnswer(run)
}

// unlessEmpty returns a flag's value, or "" if the flag was not given.
func unlessEmpty(flag string, value *string) (string, error) {
	if value == nil {
		return "", nil
	}
	if *value == "" {
		return "", fmt.Errorf("%s is empty", flag)
	}
	return *value, nil
}

// printAnswer prints the answer of a run that has succeeded. Any other outcome is an error, so that a script can tell.
func printAnswer(run sessionstore.Run) error {
	switch run.Status {
	case sessionstore.RunSucceeded:
		fmt.Println(terminal.Printable(run.Answer))
		return nil
	case sessionstore.RunWaiting:
		return errors.New("the run waits for an approval or a long-running tool; hearth sessions show prints which")
	case sessionstore.RunCancelled:
		return errors.New("the run was cancelled")
	default:
		return fmt.Errorf("the run failed with %s: %s", terminal.Printable(run.ErrorCode), terminal.Printable(run.Error))
	}
}
