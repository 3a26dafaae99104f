package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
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
	"github.com/hearth/hearth/internal/client"
	"github.com/hearth/hearth/sessionstore"
)

// remote holds the flags of every command that calls a server.
type remote struct {
	URL   string `default:"http://127.0.0.1:8080" help:"The server."`
	Token string `help:"A bearer token for the server."`
	App   string `help:"The app. Default: the server's only one."`
	User  string `default:"user" help:"The user's id."`
}

func (r remote) client() client.Client { return client.Client{URL: r.URL, Token: r.Token} }

// user names the user, in the chosen app or the only one.
func (r remote) user(ctx context.Context) (sessionstore.User, error) {
	if r.App == "" {
		var apps []string
		if err := r.client().Call(ctx, http.MethodGet, "/list-apps", nil, &apps); err != nil {
			return sessionstore.User{}, err
		}
		if len(apps) != 1 {
			return sessionstore.User{}, fmt.Errorf("choose an app with --app: %s", strings.Join(apps, ", "))
		}
		r.App = apps[0]
	}
	user := sessionstore.User{App: r.App, ID: r.User}
	return user, user.Validate()
}

type chatCommand struct {
	remote
	Name    string `arg:"" optional:"" name:"app" env:"-" help:"The app, as with --app."`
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
	fmt.Fprintf(out, "Session %s with %s. /state shows the state, Ctrl-C stops a turn, /quit leaves.\n", key.ID, key.App)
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
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Code == "session_not_found" {
		fmt.Fprintln(out, "The session starts with your first message.")
		return nil
	} else if err != nil {
		return err
	}
	return printJSON(out, session.State)
}

func printJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
