package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

type chatCommand struct {
	remote
	Name    string `arg:"" optional:"" name:"app" help:"The app, as with --app."`
	Session string `help:"The session to carry on. Default: a new one."`
}

func (c *chatCommand) Run() error {
	c.App = cmp.Or(c.Name, c.App)
	return c.converse(context.Background(), os.Stdin, os.Stdout)
}

func (c *chatCommand) converse(ctx context.Context, in io.Reader, out io.Writer) error {
	user, err := c.user(ctx)
	if err != nil {
		return err
	}
	var apps []string
	if err := c.client().Call(ctx, http.MethodGet, "/list-apps", nil, &apps); err != nil {
		return err
	} else if !slices.Contains(apps, user.App) {
		return fmt.Errorf("the server has no app named %q; it has: %s", user.App, strings.Join(apps, ", "))
	}
	key := sessionstore.Key{App: user.App, User: user.ID, ID: cmp.Or(c.Session, uuid.NewString())}
	fmt.Fprintf(out, "Session %s with %s. /state shows the state, /new saves this session to memory and starts another, Ctrl-C stops a turn, /quit leaves.\n", key.ID, key.App)
	var failure error
	for lines := bufio.NewReader(in); ; {
		fmt.Fprint(out, "> ")
		line, err := lines.ReadString('\n')
		switch line = strings.TrimSpace(line); {
		case line == "/quit" || line == "" && errors.Is(err, io.EOF):
			fmt.Fprintln(out)
			return failure
		case line == "" && err != nil:
			return err
		case line == "":
			continue
		case line == "/state":
			err = c.showState(ctx, key, out)
		case line == "/new":
			if err = c.end(ctx, key, out); err == nil {
				key.ID = uuid.NewString()
				fmt.Fprintf(out, "Session %s.\n", key.ID)
			}
		default:
			err = c.say(ctx, key, line, out)
		}
		if failure = nil; err != nil {
			fmt.Fprintln(out, "error:", printable(err.Error()))
			failure = errors.New("the last message failed")
		}
	}
}

func (c *chatCommand) say(ctx context.Context, key sessionstore.Key, text string, out io.Writer) error {
	interrupted, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	screen := transcript{out: out}
	turn := client.Turn{App: key.App, User: key.User, Session: key.ID, Message: agent.Text(text), Stream: true, Create: true}
	err := c.client().Run(interrupted, turn, screen.show)
	screen.endLine()
	if interrupted.Err() == nil {
		return err
	}
	stop()
	fmt.Fprintln(out, "Stopped.")
	return c.client().Call(ctx, http.MethodPost, client.SessionPath(key)+"/cancel", nil, nil)
}

func (c *chatCommand) showState(ctx context.Context, key sessionstore.Key, out io.Writer) error {
	var session sessionstore.Session
	err := c.client().Call(ctx, http.MethodGet, client.SessionPath(key)+"?recent=0", nil, &session)
	if notStarted(err) {
		fmt.Fprintln(out, "The session starts with your first message.")
		return nil
	} else if err != nil {
		return err
	}
	return printJSON(out, session.State)
}

func (c *chatCommand) end(ctx context.Context, key sessionstore.Key, out io.Writer) error {
	var ended struct{ Memory string }
	if err := c.client().Call(ctx, http.MethodPost, client.SessionPath(key)+"/end", nil, &ended); notStarted(err) {
		return nil
	} else if err != nil {
		return err
	}
	fmt.Fprintf(out, "Memory: %s.\n", printable(ended.Memory))
	return nil
}

func notStarted(err error) bool {
	failure, ok := errors.AsType[*client.Error](err)
	return ok && failure.Code == "session_not_found"
}
