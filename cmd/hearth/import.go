package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/google/uuid"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/sessionstore"
)

type sessionsImport struct {
	File  string `arg:"" help:"A session, a list of them, or a user's export. - is standard input."`
	URL   string `default:"http://127.0.0.1:8080" help:"The server."`
	Token string `help:"A bearer token for the server."`
	Into  string `env:"-" placeholder:"URL" help:"Write straight to this store, with no server and no limit on a session's size."`
	App   string `help:"The app. Default: the file's."`
	User  string `help:"The user's id. Default: the file's."`
	As    string `env:"-" placeholder:"ID" help:"The id, if the file has one session. Default: the file's."`
}

// An arrival is a session that is ready to be created.
type arrival struct {
	key  sessionstore.Key
	seed sessionstore.Seed
	// shared counts the user: and app: keys, which an import leaves alone.
	shared int
	// unread names the members of the file that hold something, and have no place in a session.
	unread []string
}

// warnings says what the import left out.
func (a arrival) warnings() []string {
	var lines []string
	if a.shared > 0 {
		lines = append(lines, fmt.Sprintf("Its %d user: and app: keys were left out, since other sessions share them. Set them with PATCH.", a.shared))
	}
	sharedFiles := map[string]bool{}
	for _, artifact := range a.seed.Artifacts {
		if sessionstore.ScopeOf(artifact.Name) == sessionstore.UserScope {
			sharedFiles[artifact.Name] = true
		}
	}
	if len(sharedFiles) > 0 {
		lines = append(lines, fmt.Sprintf("Its %d user: artifacts were left out, since other sessions share them.", len(sharedFiles)))
	}
	if len(a.unread) > 0 {
		lines = append(lines, "These were left out, since a session has no place for them: "+printable(strings.Join(a.unread, ", ")))
	}
	return lines
}

func (c *sessionsImport) Run() error {
	arrivals, err := c.read()
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	ctx, create := context.Background(), c.post
	if c.Into != "" {
		database, release, err := openStore(ctx, c.Into)
		if err != nil {
			return fmt.Errorf("--into: %w", err)
		}
		defer release()
		store := sessionstore.New(database, sessionstore.Options{})
		create = func(ctx context.Context, a arrival) error {
			_, err := store.Create(ctx, a.key, a.seed)
			return err
		}
	}
	var failures []error
	for _, a := range arrivals {
		if err := create(ctx, a); err != nil {
			failures = append(failures, fmt.Errorf("session %q: %w", a.key.ID, err))
			continue
		}
		fmt.Println(printable(a.key.ID))
		for _, warning := range a.warnings() {
			fmt.Fprintln(os.Stderr, warning)
		}
	}
	return errors.Join(failures...)
}

func (c *sessionsImport) post(ctx context.Context, a arrival) error {
	body := map[string]any{"sessionId": a.key.ID, "state": a.seed.State, "events": a.seed.Events, "artifacts": a.seed.Artifacts}
	err := client.Client{URL: c.URL, Token: c.Token}.Call(ctx, http.MethodPost, client.UserPath(a.key.Owner())+"/sessions", body, nil)
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Code == "too_large" {
		return fmt.Errorf("%w; --into writes to the store with no request", err)
	}
	return err
}

func (c *sessionsImport) read() (arrivals []arrival, err error) {
	var data []byte
	if c.File == "-" {
		data, err = io.ReadAll(os.Stdin)
	} else {
		data, err = os.ReadFile(c.File)
	}
	if err != nil {
		return nil, err
	}
	items, err := sessionsIn(data)
	if err != nil {
		return nil, err
	} else if len(items) > 1 && c.As != "" {
		return nil, fmt.Errorf("it has %d sessions, and --as names one", len(items))
	}
	for i, item := range items {
		a, err := c.arrival(item)
		if err != nil {
			return nil, fmt.Errorf("session %d: %w", i+1, err)
		}
		arrivals = append(arrivals, a)
	}
	return arrivals, nil
}

func sessionsIn(data []byte) (items []json.RawMessage, err error) {
	if data, err = textfile.Decode(data); err != nil {
		return nil, err
	}
	switch data = bytes.TrimSpace(data); {
	case len(data) == 0:
		return nil, errors.New("it is empty")
	case data[0] == '[':
		_, err = jsonx.DecodeADK(data, &items)
		return items, err
	}
	var list struct {
		Sessions []json.RawMessage `json:"sessions"`
	}
	if _, err = jsonx.DecodeADK(data, &list); list.Sessions == nil {
		return []json.RawMessage{data}, err
	}
	return list.Sessions, err
}

func (c *sessionsImport) arrival(data []byte) (arrival, error) {
	var session sessionstore.Session
	if err := session.UnmarshalJSON(data); err != nil {
		return arrival{}, err
	}
	if session.State == nil && session.Events == nil {
		return arrival{}, errors.New("it has neither events nor state, so it is not a session")
	}
	extras, err := readSessionExtras(data)
	if err != nil {
		return arrival{}, err
	}
	a := arrival{
		key: sessionstore.Key{
			App:  cmp.Or(c.App, session.Key.App),
			User: cmp.Or(c.User, session.Key.User),
			ID:   cmp.Or(c.As, session.Key.ID, uuid.NewString()),
		},
		seed:   session.Seed(),
		shared: len(session.State.In(sessionstore.UserScope, sessionstore.AppScope)),
		unread: extras.unread,
	}
	if extras.initialState != nil {
		a.seed = sessionstore.Seed{State: extras.initialState.In(sessionstore.SessionScope), Events: session.Events}
	}
	a.seed.Artifacts = extras.artifacts
	if a.key.App == "" || a.key.User == "" {
		return arrival{}, errors.New("it names no app or no user; give --app and --user")
	}
	return a, a.key.Validate()
}
