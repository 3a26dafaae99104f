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
	"github.com/hearth/hearth/internal/app/terminal"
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

// An importedSession is a session that has been read from the file and is ready to be created.
type importedSession struct {
	key  sessionstore.Key
	seed sessionstore.Seed
	// sharedKeys counts the user: and app: keys, which an import leaves out.
	sharedKeys int
	// unread names the file's members that are not empty and have no place in a session.
	unread []string
}

// warnings says what the import left out.
func (s importedSession) warnings() []string {
	var lines []string
	if s.sharedKeys > 0 {
		lines = append(lines, fmt.Sprintf(
			"Its %d user: and app: keys were left out, since other sessions share them. Set them with PATCH.", s.sharedKeys))
	}
	sharedFiles := map[string]bool{}
	for _, artifact := range s.seed.Artifacts {
		if sessionstore.ScopeOf(artifact.Name) == sessionstore.UserScope {
			sharedFiles[artifact.Name] = true
		}
	}
	if len(sharedFiles) > 0 {
		lines = append(lines, fmt.Sprintf("Its %d user: artifacts were left out, since other sessions share them.", len(sharedFiles)))
	}
	if len(s.unread) > 0 {
		lines = append(lines, "These were left out, since a session has no place for them: "+terminal.Printable(strings.Join(s.unread, ", ")))
	}
	return lines
}

func (c *sessionsImport) Run() error {
	sessions, err := c.readSessions()
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	ctx := context.Background()
	create := c.createOnServer
	if c.Into != "" {
		database, release, err := openStore(ctx, c.Into)
		if err != nil {
			return fmt.Errorf("--into: %w", err)
		}
		defer release()
		store := sessionstore.New(database, sessionstore.Options{})
		create = func(ctx context.Context, session importedSession) error {
			_, err := store.Create(ctx, session.key, session.seed)
			return err
		}
	}
	var failures []error
	for _, session := range sessions {
		if err := create(ctx, session); err != nil {
			failures = append(failures, fmt.Errorf("session %q: %w", session.key.ID, err))
			continue
		}
		fmt.Println(terminal.Printable(session.key.ID))
		for _, warning := range session.warnings() {
			fmt.Fprintln(os.Stderr, warning)
		}
	}
	return errors.Join(failures...)
}

func (c *sessionsImport) createOnServer(ctx context.Context, session importedSession) error {
	body := map[string]any{
		"sessionId": session.key.ID,
		"state":     session.seed.State,
		"events":    session.seed.Events,
		"artifacts": session.seed.Artifacts,
	}
	api := client.Client{URL: c.URL, Token: c.Token}
	err := api.Call(ctx, http.MethodPost, client.UserPath(session.key.Owner())+"/sessions", body, nil)
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Code == "too_large" {
		return fmt.Errorf("%w; --into writes to the store with no request", err)
	}
	return err
}

// readSessions decodes every session in the file, so that a bad one is found before any is created.
func (c *sessionsImport) readSessions() ([]importedSession, error) {
	data, err := c.readFile()
	if err != nil {
		return nil, err
	}
	items, err := splitSessions(data)
	if err != nil {
		return nil, err
	}
	if len(items) > 1 && c.As != "" {
		return nil, fmt.Errorf("it has %d sessions, and --as names one", len(items))
	}
	var sessions []importedSession
	for i, item := range items {
		session, err := c.decodeSession(item)
		if err != nil {
			return nil, fmt.Errorf("session %d: %w", i+1, err)
		}
		sessions = append(sessions, session)
	}
	return sessions, nil
}

func (c *sessionsImport) readFile() ([]byte, error) {
	if c.File == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(c.File)
}

// splitSessions returns the JSON of each session in a file.
// The file holds a list of sessions, an object with such a list under "sessions", or one session.
func splitSessions(file []byte) ([]json.RawMessage, error) {
	data, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	if len(data) == 0 {
		return nil, errors.New("it is empty")
	}
	if data[0] == '[' {
		var items []json.RawMessage
		_, err := jsonx.DecodeADK(data, &items)
		return items, err
	}
	var export struct {
		Sessions []json.RawMessage `json:"sessions"`
	}
	if _, err := jsonx.DecodeADK(data, &export); err != nil {
		return nil, err
	}
	if export.Sessions == nil {
		return []json.RawMessage{data}, nil
	}
	return export.Sessions, nil
}

func (c *sessionsImport) decodeSession(data []byte) (importedSession, error) {
	var session sessionstore.Session
	if err := session.UnmarshalJSON(data); err != nil {
		return importedSession{}, err
	}
	if session.State == nil && session.Events == nil {
		return importedSession{}, errors.New("it has neither events nor state, so it is not a session")
	}
	extras, err := readSessionExtras(data)
	if err != nil {
		return importedSession{}, err
	}
	key := sessionstore.Key{
		App:  cmp.Or(c.App, session.Key.App),
		User: cmp.Or(c.User, session.Key.User),
		ID:   cmp.Or(c.As, session.Key.ID, uuid.NewString()),
	}
	if key.App == "" || key.User == "" {
		return importedSession{}, errors.New("it names no app or no user; give --app and --user")
	}
	if err := key.Validate(); err != nil {
		return importedSession{}, err
	}
	seed := session.Seed()
	if extras.initialState != nil {
		seed = sessionstore.Seed{State: extras.initialState.In(sessionstore.SessionScope), Events: session.Events}
	}
	seed.Artifacts = extras.artifacts
	return importedSession{
		key:        key,
		seed:       seed,
		sharedKeys: len(session.State.In(sessionstore.UserScope, sessionstore.AppScope)),
		unread:     extras.unread,
	}, nil
}
