package sessionstore_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// traffic is what an instance has sent to its database, and received.
type traffic struct {
	loads, commits, conflicts int
	bytesRead, bytesWritten   int
}

// A site is an instance whose traffic is counted.
type site struct {
	*testing.T
	*sessionstore.Store
	db backend.Backend

	mu   sync.Mutex
	seen traffic
}

func newSite(t *testing.T, db backend.Backend) *site {
	s := &site{T: t, db: db}
	s.Store = sessionstore.New(siteBackend{db, s}, sessionstore.Options{})
	return s
}

type siteBackend struct {
	backend.Backend
	site *site
}

func (siteBackend) CountsOnCondition() {}

func (b siteBackend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := b.Backend.Load(ctx, query)
	b.site.mu.Lock()
	defer b.site.mu.Unlock()
	b.site.seen.loads++
	for _, records := range append(result.Scans, result.Records) {
		for _, r := range records {
			b.site.seen.bytesRead += len(r.Data)
		}
	}
	return result, err
}

func (b siteBackend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	versions, err := b.Backend.Commit(ctx, writes)
	b.site.mu.Lock()
	defer b.site.mu.Unlock()
	b.site.seen.commits++
	if err != nil {
		b.site.seen.conflicts++
	}
	for _, w := range writes {
		b.site.seen.bytesWritten += len(w.Data)
	}
	return versions, err
}

// measure returns the traffic of a function.
func (s *site) measure(f func()) traffic {
	s.mu.Lock()
	s.seen = traffic{}
	s.mu.Unlock()
	f()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

var chat = sessionstore.Key{App: "app", User: "ada", ID: "chat"}

func saying(text string) sessionstore.TurnRequest {
	return sessionstore.TurnRequest{Session: chat, Message: genai.NewContentFromText(text, genai.RoleUser), Create: true}
}

func answer(text string, ops ...sessionstore.Op) sessionstore.Step {
	event := &sessionstore.Event{Author: "bot", Content: genai.NewContentFromText(text, genai.RoleModel), Delta: ops}
	return sessionstore.Step{Events: []*sessionstore.Event{event}}
}

func set(key, value string) sessionstore.Op {
	return sessionstore.Op{Kind: sessionstore.OpSet, Key: key, Value: json.RawMessage(value)}
}

// text returns a JSON string of so many bytes.
func text(bytes int) string { return `"` + strings.Repeat("x", bytes-2) + `"` }

// turn runs a whole turn, and returns it with the state that it began with.
func (s *site) turn(request sessionstore.TurnRequest, last sessionstore.Step) (*sessionstore.Turn, sessionstore.State) {
	s.Helper()
	turn, err := s.Begin(s.Context(), request)
	s.ok(err)
	state := turn.State()
	inside.Of(turn).CountUsage(sessionstore.Usage{ModelCalls: 1, InputTokens: 10})
	_, err = turn.End(sessionstore.Completed, last)
	s.ok(err)
	return turn, state
}

// say runs a turn whose answer has a delta.
func (s *site) say(ops ...sessionstore.Op) {
	s.Helper()
	s.turn(saying("hello"), answer("hi", ops...))
}

func (s *site) create(key sessionstore.Key, state sessionstore.State) {
	s.Helper()
	_, err := s.Create(s.Context(), key, sessionstore.Seed{State: state})
	s.ok(err)
}

func (s *site) get(key sessionstore.Key) *sessionstore.Session {
	s.Helper()
	session, err := s.Get(s.Context(), key)
	s.ok(err)
	return session
}

// stored returns one of the records of chat's user.
func (s *site) stored(id string) backend.Record {
	s.Helper()
	key := backend.Key{Partition: backend.Partition{App: chat.App, User: chat.User}, ID: id}
	result, err := s.db.Load(s.Context(), backend.Query{Keys: []backend.Key{key}})
	s.ok(err)
	return result.Records[0]
}
