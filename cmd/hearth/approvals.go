package main

// This file has "hearth approvals".

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/terminal"
)

type approvalsCommand struct {
	List    approvalsList    `cmd:"" default:"withargs" help:"Print what waits, oldest first: id, time, app, user, session, approver, tool, arguments and hint."`
	Show    approvalsShow    `cmd:"" help:"Print an approval as JSON, with all of its arguments."`
	Approve approvalsApprove `cmd:"" help:"Let the call run, and print the id of the run that carries on."`
	Decline approvalsDecline `cmd:"" help:"Refuse the call, and print the id of the run that carries on."`
}

// queues holds the flags that say whose queues of approvals to read.
type queues struct {
	connection
	App string `help:"The app. Default: all of the server's."`
}

func (q queues) apps(ctx context.Context) ([]string, error) {
	if q.App == "" {
		return q.listApps(ctx)
	}
	return []string{q.App}, q.checkApp(ctx, q.App)
}

// read calls use with each open approval, an app at a time.
func (q queues) read(ctx context.Context, use func(client.Approval)) (indexing bool, err error) {
	apps, err := q.apps(ctx)
	if err != nil {
		return false, err
	}
	for _, app := range apps {
		rest, err := q.client().ListApprovals(ctx, app, use)
		if err != nil {
			return false, err
		}
		indexing = indexing || rest.Indexing
	}
	return indexing, nil
}

type approvalsList struct {
	queues
	Name string `arg:"" optional:"" name:"app" help:"The app, as with --app."`
}

func (c *approvalsList) Run() error {
	c.App = cmp.Or(c.Name, c.App)
	count := 0
	indexing, err := c.read(context.Background(), func(approval client.Approval) {
		count++
		fmt.Println(approvalRow(approval))
	})
	if err != nil {
		return err
	}
	notifyOfRest(client.Rest{Indexing: indexing})
	if count > 0 {
		notify("To see one in full or to answer it, run: hearth approvals show|approve|decline ID")
	} else if !indexing {
		notify("Nothing waits for approval.")
	}
	return nil
}

func approvalRow(a client.Approval) string {
	approver := a.Approver
	if a.Reopened {
		approver += " (reopened: " + whatWasUndone(a) + ")"
	}
	return row(a.ID, a.CreateTime.Format(time.RFC3339), a.App, a.User, a.Session, approver, a.Tool, shortArgs(a), shorten(a.Hint))
}

// whatWasUndone warns of a reopened approval. It does so even after a refusal, since an answer before that may have been a yes.
func whatWasUndone(a client.Approval) string {
	const warning = "the tool may have run"
	switch {
	case a.LastAnswer == nil:
		return warning
	case a.LastAnswer.Confirmed:
		return "last approved, and " + warning
	}
	return "last declined, but " + warning
}

func shortArgs(a client.Approval) string {
	if string(a.Args) == "null" {
		return "(too large for the queue: hearth sessions export has them)"
	}
	return shorten(string(a.Args))
}

const maxColumnRunes = 200

// shorten cuts a long text and says so, since what is cut may decide the answer.
func shorten(text string) string {
	runes := []rune(text)
	if len(runes) <= maxColumnRunes {
		return text
	}
	return fmt.Sprintf("%s… (%d more)", string(runes[:maxColumnRunes]), len(runes)-maxColumnRunes)
}

// oneApproval holds the flags and the argument of a command that acts on one approval.
type oneApproval struct {
	queues
	ID      string `arg:"" name:"id" help:"The approval's id."`
	User    string `env:"-" help:"The user's id. Default: the one in the queue."`
	Session string `env:"-" help:"The session's id. Default: the one in the queue."`
}

func (o oneApproval) matches(approval client.Approval) bool {
	ofUser := o.User == "" || o.User == approval.User
	inSession := o.Session == "" || o.Session == approval.Session
	return approval.ID == o.ID && ofUser && inSession
}

// find looks the approval up. It reads the queue to its end, since an id need be unique only within its session.
func (o oneApproval) find(ctx context.Context) (client.Approval, error) {
	var found []client.Approval
	indexing, err := o.read(ctx, func(approval client.Approval) {
		if o.matches(approval) {
			found = append(found, approval)
		}
	})
	if err != nil {
		return client.Approval{}, err
	}
	if len(found) > 1 {
		return client.Approval{}, ambiguous(found)
	}
	if len(found) == 1 {
		return found[0], nil
	}
	if indexing {
		return client.Approval{}, fmt.Errorf("the queue does not have %q yet: %s; run this again", o.ID, stillIndexing)
	}
	return client.Approval{}, fmt.Errorf("the queue does not have %q; it may have been answered already", o.ID)
}

func ambiguous(approvals []client.Approval) error {
	lines := []string{"several sessions have this id; choose one with --app, --user and --session:"}
	for _, approval := range approvals {
		lines = append(lines, row(approval.App, approval.User, approval.Session))
	}
	return errors.New(strings.Join(lines, "\n"))
}

type approvalsShow struct{ oneApproval }

func (c *approvalsShow) Run() error {
	approval, err := c.find(context.Background())
	if err != nil {
		return err
	}
	return printJSON(os.Stdout, approval)
}

// answering holds the flags of approve and decline.
type answering struct {
	oneApproval
	Reason string `env:"-" placeholder:"TEXT" help:"Why. The model and the session's user can read it."`
	As     string `env:"-" placeholder:"NAME" help:"Who decided, for the record. It is for a caller whose token names no user."`
	Wait   bool   `env:"-" help:"Wait for the run, and print its answer after its id. It is an error if the run does not succeed."`
}

type approvalsApprove struct{ answering }

func (c *approvalsApprove) Run() error { return c.answer(true) }

type approvalsDecline struct{ answering }

func (c *approvalsDecline) Run() error { return c.answer(false) }

func (a answering) answer(confirmed bool) error {
	ctx := context.Background()
	approval, err := a.locate(ctx)
	if err != nil {
		return err
	}
	session := approval.SessionKey()
	run, err := a.client().AnswerApproval(ctx, session, a.ID, client.Answer{Confirmed: confirmed, Reason: a.Reason, AnsweredBy: a.As})
	if err != nil {
		return err
	}
	notifyOfAnswer(approval, confirmed)
	fmt.Println(terminal.OneLine(run.ID))
	if !a.Wait {
		return nil
	}
	run, err = a.client().WaitForRun(ctx, session, run.ID)
	if err != nil {
		return err
	}
	err = printAnswer(run)
	if err != nil && confirmed {
		return fmt.Errorf("%w; the approval was given, so the tool may have run: hearth sessions show says", err)
	}
	return err
}

// locate finds the approval's session. If the flags name it, the queue is not read, since an end user may not do that.
func (a answering) locate(ctx context.Context) (client.Approval, error) {
	if a.User == "" || a.Session == "" {
		return a.find(ctx)
	}
	app, err := a.chooseApp(ctx, a.App)
	return client.Approval{ID: a.ID, App: app, User: a.User, Session: a.Session}, err
}

func notifyOfAnswer(approval client.Approval, confirmed bool) {
	verdict := "Declined"
	if confirmed {
		verdict = "Approved"
	}
	notify("%s %s for the user %q, in the session %q.", verdict, cmp.Or(approval.Tool, "the call"), approval.User, approval.Session)
	if approval.Reopened {
		notify("A rewind had opened this approval again: %s.", whatWasUndone(approval))
	}
}
