package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

// A server is a running process of either kind. Both get the same requests.
type server struct {
	*rig
	url     string
	pid     int
	started time.Time
}

// whenListening runs work as soon as the server accepts a connection.
func (s *server) whenListening(addr string, work func(*server) (float64, error)) (float64, error) {
	for time.Since(s.started) < time.Minute {
		connection, err := net.Dial("tcp", addr)
		if err != nil {
			time.Sleep(time.Millisecond)
			continue
		}
		if err := connection.Close(); err != nil {
			return 0, err
		}
		return work(s)
	}
	return 0, errors.New("the server does not listen")
}

func (s *server) call(method, path string, body, result any) error {
	return client.Client{URL: s.url}.Call(context.Background(), method, path, body, result)
}

// create makes a session, of a new user, with so many events of about 200 bytes.
func (s *server) create(events int) (sessionstore.Key, error) {
	key := sessionstore.Key{App: "notes", User: rand.Text(), ID: "s"}
	var log []map[string]any
	for i := range events {
		author, role := "user", genai.Role(genai.RoleUser)
		if i%2 == 1 {
			author, role = "keeper", genai.RoleModel
		}
		content := genai.NewContentFromText(strings.Repeat("word ", 40), role)
		log = append(log, map[string]any{"author": author, "invocationId": fmt.Sprint("e-", i/2), "content": content})
	}
	body := map[string]any{"sessionId": key.ID, "events": log}
	err := s.call(http.MethodPost, client.UserPath(key.Owner())+"/sessions", body, nil)
	return key, err
}

// say runs a turn and checks its work: the answer and, for a note, the tool's result and its change to state.
func (s *server) say(key sessionstore.Key, text string) error {
	var events []*sessionstore.Event
	turn := map[string]any{"appName": key.App, "userId": key.User, "sessionId": key.ID, "newMessage": agent.Text(text)}
	if err := s.call(http.MethodPost, "/run", turn, &events); err != nil {
		return err
	}
	whole := len(events) == 1
	if strings.HasPrefix(text, "note") {
		whole = len(events) == 3 && len(events[1].Results()) == 1 && len(events[1].Delta) == 1
	}
	if !whole || events[len(events)-1].Text() != "Answered: "+text {
		return fmt.Errorf("%q got %d events, and not a whole turn", text, len(events))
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

// crowd has so many users hold a conversation at once, and checks that the model and the store saw all of it.
func (s *server) crowd(users int, verb string, turns int) error {
	modelCalls := turns
	if verb == "note" {
		modelCalls = 2 * turns
	}
	before := s.answered.Load()
	var group errgroup.Group
	for range users {
		// Each model call stores two events: the message or result that it answers, and its reply.
		group.Go(func() error { return s.converseAsNewUser(verb, turns, 2*modelCalls) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if calls := s.answered.Load() - before; calls != int64(users*modelCalls) {
		return fmt.Errorf("%d turns made %d model calls", users*turns, calls)
	}
	return nil
}

func (s *server) converseAsNewUser(verb string, turns, wantEvents int) error {
	key, err := s.create(0)
	if err != nil {
		return err
	}
	if _, err := s.converse(key, verb, turns); err != nil {
		return err
	}
	var session sessionstore.Session
	if err := s.call(http.MethodGet, client.SessionPath(key), nil, &session); err != nil {
		return err
	}
	if len(session.Events) != wantEvents {
		return fmt.Errorf("%d turns left %d events", turns, len(session.Events))
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// cpu returns the process's time so far, in milliseconds.
func (s *server) cpu() (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))
	if err != nil {
		return 0, err
	}
	var user, system float64
	// Count fields from the end of the command's name, which may hold spaces. These two are utime and stime.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')'):]))
	_, err = fmt.Sscan(fields[12]+" "+fields[13], &user, &system)
	const millisecondsPerTick = 10
	return (user + system) * millisecondsPerTick, err
}

// memory returns a line of the process's status, in MiB.
func (s *server) memory(line string) (kib float64, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), line+":")
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
