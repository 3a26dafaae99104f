package eval

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file runs an app on a server. Each visit has a user of its own, who is erased afterwards, since sessions reach memory.

type remote struct {
	server client.Client
	app    string
}

func openRemote(ctx context.Context, options Options) (remote, error) {
	r := remote{server: options.Server, app: options.App}
	var apps []string
	if err := r.server.Call(ctx, http.MethodGet, "/list-apps", nil, &apps); err != nil {
		return r, err
	}
	if !slices.Contains(apps, r.app) {
		return r, fmt.Errorf("the server has no app named %q; it has: %s", r.app, strings.Join(apps, ", "))
	}
	return r, nil
}

func (remote) check(c *Case) error {
	for i, turn := range c.Turns {
		if len(turn.ToolResults) > 0 {
			return fmt.Errorf("turn %d has tool_results, and with --url the server would run its real tools", i+1)
		}
	}
	if len(c.seed().State.In(sessionstore.AppScope)) > 0 {
		return errors.New("it starts with app: keys, and with --url that would change them for all of the server's users")
	}
	return nil
}

func (remote) Close() error { return nil }

func (r remote) admit(context.Context, string) (visit, error) {
	return &remoteVisit{server: r.server, key: sessionstore.Key{App: r.app, User: "eval-" + uuid.NewString()}}, nil
}

type remoteVisit struct {
	server client.Client
	key    sessionstore.Key
	// wasRefused says that the server let the visit store nothing.
	wasRefused bool
}

func (v *remoteVisit) begin(ctx context.Context, _ string, seed sessionstore.Seed) error {
	body := struct {
		State  sessionstore.State    `json:"state,omitempty"`
		Events []*sessionstore.Event `json:"events,omitempty"`
	}{State: seed.State, Events: seed.Events}
	var session sessionstore.Session
	err := v.server.Call(ctx, http.MethodPost, client.UserPath(v.key.Owner())+"/sessions", body, &session)
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Status == http.StatusForbidden {
		v.wasRefused = v.key.ID == ""
		return fmt.Errorf("each case is a new user, so --token must be that of staff: %w", err)
	}
	v.key.ID = session.Key.ID
	return err
}

// notTheAgents are the codes of the errors that say nothing of the agent.
var notTheAgents = []string{"", "unauthenticated", "forbidden", "rate_limited", "budget_exceeded", "unavailable", "overloaded", "shutting_down"}

func (v *remoteVisit) send(ctx context.Context, message *genai.Content, temp sessionstore.Delta, see func(*sessionstore.Event)) error {
	turn := client.Turn{App: v.key.App, User: v.key.User, Session: v.key.ID, Message: message, Ops: temp}
	err := v.server.Run(ctx, turn, see)
	if failure, ok := errors.AsType[*client.Error](err); ok && !slices.Contains(notTheAgents, failure.Code) {
		return &agentError{err}
	}
	return err
}

const (
	// saveWait is how long a server's worker has to save a session.
	saveWait = time.Minute
	// eraseWait is how long an erase may take, even after an interrupt.
	eraseWait = 30 * time.Second
)

// remember ends the session until the server says that it is saved. To end it again does no harm.
func (v *remoteVisit) remember(ctx context.Context) error {
	end := func() (struct{}, error) {
		var answer struct {
			Memory memorybank.Status `json:"memory"`
		}
		if err := v.server.Call(ctx, http.MethodPost, client.SessionPath(v.key)+"/end", nil, &answer); err != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		if answer.Memory != memorybank.Saved {
			return struct{}{}, fmt.Errorf("the server has not saved it within %v", saveWait)
		}
		return struct{}{}, nil
	}
	_, err := backoff.Retry(ctx, end, backoff.WithMaxElapsedTime(saveWait))
	return err
}

func (v *remoteVisit) session(ctx context.Context) (*sessionstore.Session, error) {
	session := &sessionstore.Session{}
	err := v.server.Call(ctx, http.MethodGet, client.SessionPath(v.key), nil, session)
	return session, err
}

func (v *remoteVisit) leave(ctx context.Context) error {
	if v.wasRefused {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, eraseWait)
	defer cancel()
	if err := v.server.Call(ctx, http.MethodDelete, client.UserPath(v.key.Owner()), nil, nil); err != nil {
		return fmt.Errorf("the user %s may be left on the server: %w", v.key.User, err)
	}
	return nil
}
