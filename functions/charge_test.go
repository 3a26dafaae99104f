package functions_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// handlerWithLimit returns a handler whose room is sized for a GOMEMLIMIT of so many MiB.
func handlerWithLimit(t *testing.T, limitMiB int64, config functions.Config) *functions.Handler {
	before := debug.SetMemoryLimit(limitMiB << 20)
	defer debug.SetMemoryLimit(before)
	handler, err := functions.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

// A scale weighs the heap against a turn's charge, as its store and as its model's server.
type scale struct {
	backend.Backend
	t *testing.T
	// reply is the model's.
	reply string
	// tare is the heap that is not the turn's: what was there before it, and what the store has taken since.
	tare int64
	// allocated is all that the process had allocated at the last weighing.
	allocated int64
	weighed   map[string]bool
}

// heap returns the bytes that are in use, and all that were ever allocated.
func heap() (live, allocated int64) {
	// The second collection empties sync.Pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc), int64(stats.TotalAlloc)
}

// underRaceDetector matters because such a build allocates each growing slice twice.
func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func (s *scale) weigh(ctx context.Context, moment string) {
	const free = 4 * membudget.FreeBytes
	live, allocated := heap()
	held, charged := live-s.tare, membudget.Charged(ctx)
	churn := allocated - s.allocated
	s.allocated = allocated
	if held > charged+free {
		s.t.Errorf("%s the turn holds %d KiB, and is charged %d", moment, held>>10, charged>>10)
	}
	// The brief copies of decoding and encoding cannot be weighed, so their sum is bounded, garbage and all.
	isFirst := len(s.weighed) == 0
	if isFirst && churn > 3*charged+free && !underRaceDetector() {
		s.t.Errorf("before its first commit the turn allocates %d KiB, and is charged %d", churn>>10, charged>>10)
	}
	if !s.weighed[moment] {
		s.t.Logf("%s: %d KiB held, %d charged, %d allocated on the way", moment, held>>10, charged>>10, churn>>10)
	}
	s.weighed[moment] = true
}

func (s *scale) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	s.weigh(ctx, "at a commit")
	for _, w := range writes {
		s.tare += int64(len(w.Data))
	}
	return s.Backend.Commit(ctx, writes)
}

func (s *scale) RoundTrip(request *http.Request) (*http.Response, error) {
	defer request.Body.Close()
	if _, err := io.Copy(io.Discard, request.Body); err != nil {
		return nil, err
	}
	s.weigh(request.Context(), "while the model thinks")
	response := httptest.NewRecorder()
	fmt.Fprint(response, s.reply)
	result := response.Result()
	result.Request = request
	return result, nil
}

func (s *scale) model(provider string) (agent.Model, error) {
	client := &http.Client{Transport: s}
	if provider == "gemini" {
		s.reply = `{"candidates":[{"content":{"role":"model","parts":[{"text":"seen"}]},"finishReason":"STOP"}]}`
		return gemini.New(s.t.Context(), "", gemini.Config{APIKey: "unused", BaseURL: "http://127.0.0.1:1", HTTPClient: client})
	}
	s.reply = `{"choices":[{"message":{"role":"assistant","content":"seen"},"finish_reason":"stop"}]}`
	return openai.New("m", openai.Config{BaseURL: "http://127.0.0.1:1/v1", Options: []option.RequestOption{option.WithHTTPClient(client)}})
}

// The heap is the whole process's, so this test must not be parallel.
func TestATurnHoldsNoMoreThanItIsCharged(t *testing.T) {
	const size = 2 << 20
	file := func(mimeType string) string {
		return fmt.Sprintf(`{"inlineData":{"mimeType":%q,"data":%q}}`, mimeType, base64.StdEncoding.EncodeToString(make([]byte, size*3/4)))
	}
	messages := map[string]string{
		"a photo":                  file("image/jpeg"),
		"a file that JSON escapes": file("text/plain"),
		"text":                     `{"text":"` + strings.Repeat("x", size) + `"}`,
		"text that HTML escapes":   `{"text":"` + strings.Repeat("<", size) + `"}`,
		"many parts":               strings.Repeat(`{"text":"x"},`, 10_000) + `{"text":"x"}`,
		"many objects":             `{"text":"x","partMetadata":{"all":[` + strings.Repeat(`{"n":1},`, 10_000) + `{}]}}`,
	}
	for _, provider := range []string{"gemini", "openai"} {
		for name, parts := range messages {
			t.Run(provider+"/"+name, func(t *testing.T) {
				s := &scale{Backend: memstore.New(), t: t}
				model, err := s.model(provider)
				apitest.Equal(t, "the model's error", err, nil)
				handler := handlerWithLimit(t, 410, functions.Config{
					Apps:  map[string]agent.Agent{"shop": &agent.LLM{Name: "clerk", Model: model}},
					Store: sessionstore.New(s, sessionstore.Options{}), Logger: slog.New(slog.DiscardHandler),
					Summaries: agent.Summaries{Off: true},
				})
				// The second turn has the first in its history.
				for key, parts := range []string{parts, `{"text":"And now?"}`} {
					body := `{"appName":"shop","userId":"u","sessionId":"s","createSession":true,"newMessage":{"parts":[` + parts + `]}}`
					request := httptest.NewRequest(http.MethodPost, "http://localhost/run", strings.NewReader(body))
					request.Header.Set("Idempotency-Key", fmt.Sprint(key))
					response := httptest.NewRecorder()
					s.weighed = map[string]bool{}
					s.tare, s.allocated = heap()
					handler.ServeHTTP(response, request)
					runtime.KeepAlive(body)
					apitest.Contains(t, "the reply", response.Body.String(), "seen")
					apitest.Equal(t, "moments weighed", len(s.weighed), 2)
				}
			})
		}
	}
}
