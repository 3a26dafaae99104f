package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/sessionstore"
)

type sessionsCommand struct {
	List   sessionsList   `cmd:"" help:"Print each session's id and last update, latest first, for one user or for all."`
	Show   sessionsShow   `cmd:"" help:"Print a conversation, with the invocation id of each turn, and its state."`
	Rewind sessionsRewind `cmd:"" help:"Take a session back to before an invocation."`
	Fork   sessionsFork   `cmd:"" help:"Copy a session, or its start, and print the new id."`
	Delete sessionsDelete `cmd:"" help:"Remove a session. Its memories stay."`
	Export sessionsExport `cmd:"" help:"Print a session as JSON, with its artifacts, or as an eval case."`
	Import sessionsImport `cmd:"" help:"Create sessions from the JSON of Hearth or of ADK Python, Go or JS."`
	Copy   sessionsCopy   `cmd:"" help:"Copy everything from one store to another. It needs no server."`
}

// oneSession holds the flags and the argument of a command that acts on one session.
type oneSession struct {
	remote
	ID string `arg:"" name:"session" help:"The session's id."`
}

func (s oneSession) path() string { return "/sessions/" + client.Segment(s.ID) }

type sessionsShow struct {
	oneSession
	All bool `env:"-" help:"Show what was rewound too."`
}

func (c *sessionsShow) Run() error {
	var session sessionstore.Session
	view := "current"
	if c.All {
		view = "all"
	}
	if err := c.callForUser(http.MethodGet, c.path()+"?view="+view, nil, &session); err != nil {
		return err
	}
	screen := transcript{out: os.Stdout}
	invocation := ""
	for _, event := range session.Events {
		if event.InvocationID != invocation {
			invocation = event.InvocationID
			fmt.Printf("[%s]\n", terminal.Printable(invocation))
		}
		screen.show(event)
	}
	return printJSON(os.Stdout, session.State)
}

type sessionsRewind struct {
	oneSession
	Before string `required:"" env:"-" placeholder:"INVOCATION" help:"The first invocation to undo. sessions show prints their ids."`
}

func (c *sessionsRewind) Run() error {
	var session sessionstore.Session
	body := map[string]string{"beforeInvocationId": c.Before}
	if err := c.callForUser(http.MethodPost, c.path()+"/rewind?recent=1", body, &session); err != nil {
		return err
	}
	for _, event := range session.Events {
		fmt.Printf("Rewound. To undo it, rewind with --before %s\n", terminal.Printable(event.InvocationID))
	}
	return nil
}

type sessionsFork struct {
	oneSession
	Before string `env:"-" placeholder:"INVOCATION" help:"The first invocation to leave out. Default: none."`
	As     string `env:"-" placeholder:"ID" help:"The new session's id. Default: a random one."`
}

func (c *sessionsFork) Run() error {
	var session sessionstore.Session
	body := map[string]string{"beforeInvocationId": c.Before, "sessionId": c.As}
	if err := c.callForUser(http.MethodPost, c.path()+"/fork?recent=0", body, &session); err != nil {
		return err
	}
	fmt.Println(terminal.Printable(session.Key.ID))
	return nil
}

type sessionsDelete struct{ oneSession }

func (c *sessionsDelete) Run() error {
	// Read the session first. Deleting a missing session succeeds, which would hide a mistyped id.
	if err := c.callForUser(http.MethodGet, c.path()+"?recent=0", nil, nil); err != nil {
		return err
	}
	return c.callForUser(http.MethodDelete, c.path(), nil, nil)
}

type sessionsExport struct {
	oneSession
	AsEval bool `env:"-" help:"Print an eval set whose one case expects this conversation."`
}

func (c *sessionsExport) Run() error {
	if c.AsEval {
		return c.printAsEval()
	}
	return c.download(c.path() + "/export")
}

func (c *sessionsExport) printAsEval() error {
	// Only the export has the state that the session began with, and only the current view leaves out what was rewound.
	var export struct {
		InitialState sessionstore.State `json:"initialState"`
	}
	if err := c.callForUser(http.MethodGet, c.path()+"/export", nil, &export); err != nil {
		return err
	}
	var session sessionstore.Session
	if err := c.callForUser(http.MethodGet, c.path()+"?view=current", nil, &session); err != nil {
		return err
	}
	set, notes, err := evalset.FromSession(&session, export.InitialState)
	if err != nil {
		return err
	}
	for _, note := range notes {
		notify("note: %s", note)
	}
	return printJSON(os.Stdout, set)
}
