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
	"strings"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/sessionstore"
)

type chatCommand struct {
	remote
	Name    string `arg:"" optional:"" name:"app" help:"The app, as with --app."`
	Session string `help:"The session to carry on. Default: a new one."`

	// questions wait for y or n. The first is the one on screen.
	questions []question
}

func (c *chatCommand) Run() error {
	c.App = cmp.Or(c.Name, c.App)
	return c.converse(context.Background(), os.Stdin, os.Stdout)
}

const chatHelp = "/state shows the state, /new saves this session to memory and starts another, Ctrl-C stops a turn, /quit leaves."

// converse handles each line of input until /quit or the end of the input.
// It returns an error if the last line failed, so that a script can tell from the exit status.
func (c *chatCommand) converse(ctx context.Context, in io.Reader, out io.Writer) error {
	user, err := c.user(ctx)
	if err != nil {
		return err
	}
	if err := c.checkApp(ctx, user.App); err != nil {
		return err
	}
	key := sessionstore.Key{App: user.App, User: user.ID, ID: cmp.Or(c.Session, uuid.NewString())}
	fmt.Fprintf(out, "Session %s with %s. %s\n", key.ID, key.App, chatHelp)

	var lastFailure error
	lines := bufio.NewReader(in)
	for {
		if len(c.questions) > 0 {
			c.questions[0].ask(out)
		}
		fmt.Fprint(out, "> ")
		line, err := lines.ReadString('\n')
		line = strings.TrimSpace(line)
		inputEnded := line == "" && errors.Is(err, io.EOF)
		if line == "/quit" || inputEnded {
			fmt.Fprintln(out)
			return lastFailure
		}
		if line == "" {
			if err != nil {
				return err
			}
			continue
		}
		lastFailure = nil
		if err := c.handleLine(ctx, &key, line, out); err != nil {
			fmt.Fprintln(out, "error:", terminal.Printable(err.Error()))
			lastFailure = errors.New("the last message failed")
		}
	}
}

// handleLine answers a question, runs a slash command, or sends the line as a message. The /new command changes key.
func (c *chatCommand) handleLine(ctx context.Context, key *sessionstore.Key, line string, out io.Writer) error {
	isAnswer := line == "y" || line == "n"
	if isAnswer && len(c.questions) > 0 {
		id := c.questions[0].id
		c.questions = c.questions[1:]
		return c.say(ctx, *key, agent.Approve(id, line == "y"), out)
	}
	// Forget the questions, so that a later "y" to the model cannot approve a call.
	c.questions = nil
	switch line {
	case "/state":
		return c.showState(ctx, *key, out)
	case "/new":
		if err := c.endSession(ctx, *key, out); err != nil {
			return err
		}
		key.ID = uuid.NewString()
		fmt.Fprintf(out, "Session %s.\n", key.ID)
		return nil
	default:
		return c.say(ctx, *key, agent.Text(line), out)
	}
}

// say runs one turn and prints its events. Ctrl-C cancels the turn on the server.
func (c *chatCommand) say(ctx context.Context, key sessionstore.Key, message *genai.Content, out io.Writer) error {
	interrupted, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	screen := transcript{out: out}
	turn := client.Turn{App: key.App, User: key.User, Session: key.ID, Message: message, Stream: true, Create: true}
	err := c.client().Run(interrupted, turn, func(event *sessionstore.Event) {
		screen.show(event)
		c.questions = append(c.questions, questionsIn(event)...)
	})
	screen.endLine()
	if interrupted.Err() == nil {
		return err
	}
	stop() // Let a second Ctrl-C end the program.
	fmt.Fprintln(out, "Stopped.")
	return c.client().Call(ctx, http.MethodPost, client.SessionPath(key)+"/cancel", nil, nil)
}

func (c *chatCommand) showState(ctx context.Context, key sessionstore.Key, out io.Writer) error {
	var session sessionstore.Session
	err := c.client().Call(ctx, http.MethodGet, client.SessionPath(key)+"?recent=0", nil, &session)
	if notStarted(err) {
		fmt.Fprintln(out, "The session starts with your first message.")
		return nil
	}
	if err != nil {
		return err
	}
	return printJSON(out, session.State)
}

// endSession ends the session, which saves it to memory.
func (c *chatCommand) endSession(ctx context.Context, key sessionstore.Key, out io.Writer) error {
	var ended struct{ Memory string }
	err := c.client().Call(ctx, http.MethodPost, client.SessionPath(key)+"/end", nil, &ended)
	if notStarted(err) {
		return nil
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Memory: %s.\n", terminal.Printable(ended.Memory))
	return nil
}

// notStarted reports whether a request failed because no message has created the session yet.
func notStarted(err error) bool {
	failure, ok := errors.AsType[*client.Error](err)
	return ok && failure.Code == "session_not_found"
}
