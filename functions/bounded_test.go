package functions_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A meter watches what passes to and from a backend.
type meter struct {
	backend.Backend

	mu sync.Mutex
	// beforeLoad, if it is set, may fail a load. It is given the number of those before it.
	beforeLoad func(ctx context.Context, loads int) error
	reading
}

type reading struct {
	loads, largestLoad, committedBytes int
}

func (m *meter) attach(s *setup) {
	s.wrap = func(b backend.Backend) backend.Backend {
		m.Backend = b
		return m
	}
}

func (m *meter) reset(beforeLoad func(context.Context, int) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.beforeLoad, m.reading = beforeLoad, reading{}
}

func (m *meter) read() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reading
}

func (m *meter) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	m.mu.Lock()
	before, loads := m.beforeLoad, m.loads
	m.loads++
	m.mu.Unlock()
	if before != nil {
		if err := before(ctx, loads); err != nil {
			return backend.Result{}, err
		}
	}
	result, err := m.Backend.Load(ctx, query)
	size := 0
	for _, r := range slices.Concat(append(slices.Clip(result.Scans), result.Records)...) {
		size += len(r.Data)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.largestLoad = max(m.largestLoad, size)
	return result, err
}

func (m *meter) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	m.mu.Lock()
	for _, w := range writes {
		m.committedBytes += len(w.Data)
	}
	m.mu.Unlock()
	return m.Backend.Commit(ctx, writes)
}

func textOfSize(size int) json.RawMessage { return []byte(`"` + strings.Repeat("x", size) + `"`) }

// storeHeavyUser gives the user about so many megabytes each of session state, of events in
// the session chat, and of metadata on the versions of its artifact "a". It returns their counts.
func storeHeavyUser(t *testing.T, store *sessionstore.Store, megabytes int) (sessions, events int) {
	const stateBytes, eventBytes = 700_000, 60_000
	sessions, events = megabytes*1e6/stateBytes, megabytes*1e6/eventBytes
	var seed sessionstore.Seed
	for i := range events {
		seed.Events = append(seed.Events, &sessionstore.Event{
			Author: "clerk", InvocationID: fmt.Sprint("i", i), Content: agent.Text(strings.Repeat("x", eventBytes)),
		})
		seed.Artifacts = append(seed.Artifacts, sessionstore.Artifact{
			Name: "a", Version: i, Seq: int64(i + 1), Part: agent.Text("v").Parts[0], Metadata: map[string]json.RawMessage{"note": textOfSize(eventBytes)},
		})
	}
	if _, err := store.Create(t.Context(), chat, seed); err != nil {
		t.Fatal(err)
	}
	for i := range sessions - 1 {
		key := sessionstore.Key{App: chat.App, User: chat.User, ID: fmt.Sprint("large-", i)}
		if _, err := store.Create(t.Context(), key, sessionstore.Seed{State: sessionstore.State{"k": textOfSize(stateBytes)}}); err != nil {
			t.Fatal(err)
		}
	}
	return sessions, events
}

func TestLargeDataIsReadInSmallBatchesAndArrivesWhole(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		t.Parallel()
		w, database := inMemory(t), &meter{}
		w.open = kind.Start(t)
		api := w.start(database.attach)
		sessions, events := storeHeavyUser(t, api.store, 6)
		database.reset(nil)

		var all, first, rest []sessionstore.Session
		api.Do("GET", sessionsPath, "").Decode(&all)
		apitest.Equal(t, "sessions", len(all), sessions)
		page := api.Do("GET", sessionsPath+"?pageSize=5", "")
		page.Decode(&first)
		last := api.Do("GET", sessionsPath+"?pageSize=5&pageToken="+page.Header.Get("X-Next-Page-Token"), "")
		last.Decode(&rest)
		apitest.Equal(t, "the first page", len(first), 5)
		apitest.Equal(t, "the last page's token", last.Header.Get("X-Next-Page-Token"), "")
		sameKey := func(a, b sessionstore.Session) bool { return a.Key == b.Key }
		apitest.Equal(t, "the pages make the list", slices.EqualFunc(append(first, rest...), all, sameKey), true)

		copied := api.Do("POST", chatPath+"/fork", `{"sessionId":"copy"}`).Session().Events
		apitest.Equal(t, "events in the fork", len(copied), events)
		for i, event := range copied {
			apitest.Equal(t, "the place of an event", fmt.Sprint(event.InvocationID, " ", event.Seq), fmt.Sprint("i", i, " ", i+1))
		}
		var versions []int
		api.Do("GET", sessionsPath+"/copy/artifacts/a/versions", "").Decode(&versions)
		apitest.Equal(t, "versions", len(slices.Compact(versions)), events)
		apitest.Equal(t, "in order", slices.IsSorted(versions), true)
		// Vertex AI Sessions has no ordered scan, so it cannot stop one early.
		if largest := database.read().largestLoad; largest > 3<<20 && kind.Name != "vertex" {
			t.Errorf("one load brought %d bytes", largest)
		}
	})
}

// A heapWatch is a client that keeps nothing, and notes the live heap as it is written to.
type heapWatch struct {
	*httptest.ResponseRecorder
	database *meter
	sent     int
	peak     int
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// sample leaves out what was committed, since the store is on the same heap.
func (h *heapWatch) sample() {
	h.peak = max(h.peak, liveHeap()-h.database.read().committedBytes)
}

func (h *heapWatch) Write(data []byte) (int, error) {
	// A stream is written while another goroutine reads on, whose garbage would count.
	if h.sent == 0 && h.Header().Get("Content-Type") == "application/json" {
		h.sample()
	}
	h.sent += len(data)
	return len(data), nil
}

// It is not parallel, so that the heap is its own.
func TestNoRouteHoldsAllThatAUserHasStored(t *testing.T) {
	const storedMegabytes = 14
	database := &meter{}
	api := inMemory(t).start(database.attach)
	_, events := storeHeavyUser(t, api.store, storedMegabytes)
	for _, request := range []struct {
		method, path, body string
		mostMiB            int
	}{
		{"GET", sessionsPath, "", 8},
		{"GET", sessionsPath + "?pageSize=1000", "", 8},
		{"GET", chatPath, "", 8},
		{"GET", chatPath + "/stream", "", 8},
		{"GET", chatPath + "/artifacts/a/versions/metadata", "", 8},
		{"GET", userPath + "/export", "", 8},
		{"POST", chatPath + "/rewind", fmt.Sprintf(`{"beforeInvocationId":"i%d"}`, events-1), 8},
		// It copies twice as much, the events and the artifacts.
		{"POST", chatPath + "/fork", "", 16},
	} {
		client := &heapWatch{ResponseRecorder: httptest.NewRecorder(), database: database}
		charged := 0
		database.reset(func(ctx context.Context, loads int) error {
			charged = max(charged, int(membudget.Charged(ctx)))
			// Samples are taken here too, since a fork and a rewind do most of their work before they write.
			if loads%4 == 3 {
				client.sample()
			}
			return nil
		})
		before := liveHeap()
		api.handler.ServeHTTP(client, httptest.NewRequest(request.method, "http://localhost"+request.path, strings.NewReader(request.body)))
		if client.Code != http.StatusOK || client.sent < storedMegabytes*9e5 {
			t.Errorf("%s: status %d with %d bytes", request.path, client.Code, client.sent)
		}
		held := client.peak - before
		t.Logf("%s held %d KiB, and was charged %d", request.path, held>>10, charged>>10)
		if held > request.mostMiB<<20 || held > charged {
			t.Errorf("%s held more than %d MiB, or than it was charged", request.path, request.mostMiB)
		}
	}
}

func TestAReplyThatFailsMidwayDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	database := &meter{}
	api := inMemory(t).start(database.attach)
	storeHeavyUser(t, api.store, 6)
	for _, path := range []string{sessionsPath, chatPath, chatPath + "/artifacts/a/versions/metadata", userPath + "/export"} {
		database.reset(nil)
		api.Do("GET", path, "").OK()
		lastLoad := database.read().loads - 1
		database.reset(func(_ context.Context, loads int) error {
			if loads == lastLoad {
				return errors.New("the disk has failed")
			}
			return nil
		})
		response, err := api.Try("GET", path, "")
		if response.Status != http.StatusOK || err == nil || json.Valid([]byte(response.Body)) {
			t.Errorf("%s: status %d, %d bytes and the error %v; want a 200 that breaks off", path, response.Status, len(response.Body), err)
		}
	}
	database.reset(func(context.Context, int) error { return errors.New("the disk has failed") })
	api.Do("GET", sessionsPath, "").Fails(500, "internal", "")
}

func TestSmallListsAndLogsTakeFewRoundTrips(t *testing.T) {
	t.Parallel()
	database := &meter{}
	api := inMemory(t).start(database.attach)
	for range 150 {
		api.Do("POST", sessionsPath, `{"state":{"title":"A chat"}}`).OK()
	}
	if _, err := api.store.Create(t.Context(), chat, sessionstore.Seed{Events: conversation(1100)}); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{
		sessionsPath: 1, sessionsPath + "?pageSize=100": 1, chatPath: 3, chatPath + "?recent=50": 1,
		chatPath + "/artifacts": 3, chatPath + "/artifacts/a/versions": 2,
	} {
		database.reset(nil)
		api.Do("GET", path, "").OK()
		apitest.Equal(t, "loads for "+path, database.read().loads, want)
	}
}

// A talker emits events of 3 MiB that each set a temp: key, and then fails if it is asked to.
type talker struct{}

func (talker) Describe() agent.Info { return agent.Info{Name: "talker"} }

func (talker) Run(ctx context.Context, inv *agent.Invocation) error {
	for i := range 4 {
		event := &sessionstore.Event{Content: agent.Text(strings.Repeat(fmt.Sprint(i), 3<<20))}
		event.Delta.Add("temp:live", 1)
		if err := inv.Emit(ctx, event); err != nil {
			return err
		}
	}
	if inv.Message.Parts[0].Text == "fail" {
		return errors.New("as asked")
	}
	return nil
}

func TestRunReadsWhatItCannotHoldFromTheStore(t *testing.T) {
	t.Parallel()
	api := inMemory(t).start(func(s *setup) { s.Apps["shop"], s.Summaries.Off = talker{}, true })
	var outline []string
	for _, event := range api.Say(chat, "go").Events() {
		// Only an event that was held still has its temp: change.
		outline = append(outline, fmt.Sprintf("%.1s held=%t", event.Text(), len(event.Delta) > 0))
	}
	apitest.Equal(t, "events", strings.Join(outline, ", "), "0 held=true, 1 held=true, 2 held=false, 3 held=false")
	api.Say(chat, "fail").Fails(500, "agent_failed", "asked")
}
