package scripted_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/emulator/scripted"
)

const (
	modelID  = "gemini-3.8-flash"
	generate = "/v1/models/" + modelID + ":generateContent"
	hello    = `{"contents": [{"parts": [{"text": "hello"}]}]}`
)

func connect(t *testing.T, server *scripted.Server) *genai.Client {
	t.Helper()
	listener := httptest.NewServer(server)
	t.Cleanup(listener.Close)
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: "test", HTTPOptions: genai.HTTPOptions{BaseURL: listener.URL},
	})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func post(server *scripted.Server, target, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	server.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, target, strings.NewReader(body)))
	return recorder
}

func TestAdmission(t *testing.T) {
	const vertex = "/v1beta1/projects/p/locations/global/publishers/google/models/"
	withTool := func(declaration string) string {
		return `{"tools": [{"functionDeclarations": [` + declaration + `]}], ` + hello[1:]
	}
	for _, test := range []struct {
		target, body string
		status       int
	}{
		{generate + "?key=k", hello, 200},
		{generate, hello, 403},
		{vertex + modelID + ":generateContent", hello, 401},
		{vertex + modelID + ":generateContent?key=k", hello, 200},
		{vertex + "gemini-2.5-flash:generateContent?key=k", hello, 404},
		{"/v1/models/gemini-2.5-flash:generateContent?key=k", hello, 200},
		{"/v1/models/gemini-2.0-flash:generateContent?key=k", hello, 404},
		{"/v1/models/" + modelID + ":streamGenerateContent?key=k", hello, 400},
		{"/other?key=k", hello, 404},
		{generate + "?key=k", hello + "x", 400},
		{generate + "?key=k", `{"systemInstruction": {"parts": [null]}, ` + hello[1:], 400},
		{generate + "?key=k", withTool(`{"name": "_a.b:c-1"}`), 200},
		{generate + "?key=k", withTool(`{"name": "1a"}`), 400},
		{generate + "?key=k", withTool(`{"name": "a b"}`), 400},
		{generate + "?key=k", withTool(`{"name": "` + strings.Repeat("a", 129) + `"}`), 400},
		{generate + "?key=k", withTool(`{"name": "a", "parameters": {}, "parametersJsonSchema": {}}`), 400},
		{generate + "?key=k", withTool(`null`), 400},
	} {
		if got := post(scripted.New(), test.target, test.body); got.Code != test.status {
			t.Errorf("%s %s: %d %s, want %d", test.target, test.body, got.Code, got.Body, test.status)
		}
	}
}

func TestDefaultReplyIsLabelled(t *testing.T) {
	var said string
	var chunks []*genai.GenerateContentResponse
	for chunk, err := range connect(t, scripted.New()).Models.GenerateContentStream(t.Context(), modelID, genai.Text("Hyvää päivää"), nil) {
		if err != nil || chunk.ModelVersion != "scripted" {
			t.Fatalf("chunk = %+v, %v", chunk, err)
		}
		said, chunks = said+chunk.Text(), append(chunks, chunk)
	}
	for _, want := range []string{"scripted model", "Hyvää päivää", "GOOGLE_API_KEY"} {
		if !strings.Contains(said, want) {
			t.Errorf("reply %q lacks %q", said, want)
		}
	}
	if len(chunks) != 4 {
		t.Fatalf("got %d chunks, want three of text and one with the signature", len(chunks))
	}
	if u := chunks[3].UsageMetadata; u.PromptTokenCount == 0 || u.TotalTokenCount <= u.PromptTokenCount {
		t.Errorf("usage = %+v", u)
	}
}

func TestRequestsAreBounded(t *testing.T) {
	server := scripted.New()
	for i := range 130 {
		post(server, generate+"?key=k", strings.Replace(hello, "hello", strconv.Itoa(i), 1))
	}
	post(server, generate+"?key=k", "{}")
	got := server.Requests()
	if server.Count() != 131 || len(got) != 100 || got[0].User != "31" || got[98].Refusal != nil || got[99].Refusal == nil {
		t.Errorf("count %d, kept %d, first %+v", server.Count(), len(got), got[0])
	}
}

func TestFaultStrikesItsNumberOfCalls(t *testing.T) {
	server := scripted.New()
	server.Inject(scripted.Fault{Status: 429, Times: 7})
	var struck atomic.Int32
	var calls sync.WaitGroup
	for range 40 {
		calls.Go(func() {
			if post(server, generate+"?key=k", hello).Code == http.StatusTooManyRequests {
				struck.Add(1)
			}
		})
	}
	calls.Wait()
	if struck.Load() != 7 {
		t.Errorf("struck %d calls, want 7", struck.Load())
	}
}

func TestFaultsFollowTheirSeed(t *testing.T) {
	server := scripted.New()
	run := func(seed uint64) (struck []int) {
		server.Inject(scripted.Fault{Status: 503, Probability: 0.25, Seed: seed})
		defer server.ClearFaults()
		for i := range 200 {
			if post(server, generate+"?key=k", hello).Code == http.StatusServiceUnavailable {
				struck = append(struck, i)
			}
		}
		return struck
	}
	first := run(1)
	if len(first) < 30 || len(first) > 70 || !slices.Equal(first, run(1)) || slices.Equal(first, run(2)) {
		t.Errorf("seed 1 struck %v", first)
	}
}

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := scripted.New()
		server.Inject(scripted.Fault{Delay: time.Minute, ChunkDelay: time.Second})
		start := time.Now()
		post(server, "/v1/models/m:streamGenerateContent?alt=sse&key=k", hello)
		if took := time.Since(start); took != 63*time.Second {
			t.Errorf("four chunks took %v on the fake clock", took)
		}
	})
}

func TestReplyThatIsNotJSON(t *testing.T) {
	server := scripted.New()
	server.Respond(func(context.Context, *scripted.Request) *scripted.Reply {
		return &scripted.Reply{Calls: []scripted.Call{{Name: "a", Args: map[string]any{"c": make(chan int)}}}}
	})
	_, err := connect(t, server).Models.GenerateContent(t.Context(), modelID, genai.Text("hi"), nil)
	if apiError, _ := errors.AsType[genai.APIError](err); apiError.Code != http.StatusBadRequest {
		t.Errorf("error = %v", err)
	}
}
