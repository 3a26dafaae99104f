package main

// This file has the requests that every program gets, and checks their work.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

const (
	// notesApp has an agent that saves notes. That of recallApp also has preload_memory.
	notesApp  = "notes"
	recallApp = "recall"
	// messageBytes is the size of an ordinary message.
	messageBytes = 200
)

func (s *server) call(method, path string, body, result any) error {
	return client.Client{URL: s.url}.Call(context.Background(), method, path, body, result)
}

func newUsersSession(app string) sessionstore.Key {
	return sessionstore.Key{App: app, User: rand.Text(), ID: "s"}
}

// padded repeats a word after a text, until that has the given size.
func padded(text, word string, size int) string {
	long := text + strings.Repeat(" "+word, size)
	return strings.TrimSpace(long[:max(size, len(text))])
}

// noise returns so many random letters, so that a store gains little by compressing them.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

// create makes a session, of a new user, with so many ordinary messages.
func (s *server) create(events int) (sessionstore.Key, error) {
	return s.createWithState(events, nil)
}

func (s *server) createWithState(events int, state map[string]any) (sessionstore.Key, error) {
	key := newUsersSession(notesApp)
	texts := slices.Repeat([]string{padded("", "word", messageBytes)}, events)
	return key, s.createAs(key, texts, state)
}

func (s *server) createEmpty(key sessionstore.Key) error { return s.createAs(key, nil, nil) }

// createAs makes a session in which the user and the agent have said the texts by turns.
func (s *server) createAs(key sessionstore.Key, texts []string, state map[string]any) error {
	var log []map[string]any
	for i, text := range texts {
		author, role := "user", genai.Role(genai.RoleUser)
		if i%2 == 1 {
			author, role = "keeper", genai.RoleModel
		}
		content := genai.NewContentFromText(text, role)
		log = append(log, map[string]any{"author": author, "invocationId": fmt.Sprint("e-", i/2), "content": content})
	}
	body := map[string]any{"sessionId": key.ID, "events": log, "state": state}
	return s.call(http.MethodPost, client.UserPath(key.Owner())+"/sessions", body, nil)
}

// A turn is what one POST /run asks for.
type turn struct {
	text       string
	stateDelta map[string]any
	// hasKey gives the request an idempotency key.
	hasKey bool
}

func (s *server) say(key sessionstore.Key, text string) error { return s.run(key, turn{text: text}) }

// run runs a turn and checks its work: the answer and, for a note, the tool's result and its change to state.
func (s *server) run(key sessionstore.Key, t turn) error {
	body := map[string]any{"appName": key.App, "userId": key.User, "sessionId": key.ID, "newMessage": agent.Text(t.text)}
	if t.stateDelta != nil {
		body["stateDelta"] = t.stateDelta
	}
	header := http.Header{}
	if t.hasKey {
		header.Set("Idempotency-Key", rand.Text())
	}
	response, err := client.Client{URL: s.url}.Send(context.Background(), http.MethodPost, "/run", body, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var events []*sessionstore.Event
	if err := json.Unmarshal(reply, &events); err != nil {
		return err
	}

	whole := len(events) == 1
	if callsTool(t.text) {
		whole = len(events) == 3 && len(events[1].Results()) == 1 && len(events[1].Delta) == 1
	}
	if !whole || events[len(events)-1].Text() != answerTo(t.text) {
		return fmt.Errorf("%.80q got %d events, and not a whole turn", t.text, len(events))
	}
	return nil
}

// converse runs turns one after another, and returns their mean time in milliseconds.
func (s *server) converse(key sessionstore.Key, verb string, turns int) (float64, error) {
	start := time.Now()
	for i := range turns {
		if err := s.say(key, fmt.Sprint(verb, " ", i)); err != nil {
			return 0, err
		}
	}
	return milliseconds(time.Since(start)) / float64(turns), nil
}

// modelCallsOf returns how many times a turn calls the model.
func modelCallsOf(message string) int {
	if callsTool(message) {
		return 2
	}
	return 1
}

// eventsOf returns how many events a turn stores. Each model call has two: the message or result that it answers, and its reply.
func eventsOf(message string) int { return 2 * modelCallsOf(message) }

// crowd has so many users hold a conversation at once, and checks that the model and the store saw all of it.
func (s *server) crowd(users int, verb string, turns int) error {
	before := s.answered.Load()
	var group errgroup.Group
	for range users {
		group.Go(func() error { return s.converseAsNewUser(verb, turns) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if calls := s.answered.Load() - before; calls != int64(users*turns*modelCallsOf(verb)) {
		return fmt.Errorf("%d turns made %d model calls", users*turns, calls)
	}
	return nil
}

func (s *server) converseAsNewUser(verb string, turns int) error {
	key, err := s.create(0)
	if err != nil {
		return err
	}
	if _, err := s.converse(key, verb, turns); err != nil {
		return err
	}
	return s.checkEvents(key, turns*eventsOf(verb))
}

func (s *server) session(key sessionstore.Key) (sessionstore.Session, error) {
	var session sessionstore.Session
	err := s.call(http.MethodGet, client.SessionPath(key), nil, &session)
	return session, err
}

// checkEvents fails unless the session's log has so many events.
func (s *server) checkEvents(key sessionstore.Key, want int) error {
	session, err := s.session(key)
	if err != nil {
		return err
	}
	if len(session.Events) != want {
		return fmt.Errorf("the session has %d events, and not %d", len(session.Events), want)
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
