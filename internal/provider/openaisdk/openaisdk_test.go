package openaisdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/provider/openaisdk"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// These tests hold Hearth's plain client to what the SDK does. No request leaves the process.

// A script answers requests in turn, and then repeats its last answer. An answer is "drop", or a status and perhaps a header.
type script struct {
	answers []string
	seen    []string
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	s.seen = append(s.seen, fmt.Sprintln(r.Method, r.URL, r.Header["Authorization"], r.Header["Content-Type"], r.Header["Accept"], string(body)))
	answer := s.answers[min(len(s.seen), len(s.answers))-1]
	if answer == "drop" {
		return nil, errors.New("connection reset")
	}
	var status int
	var header, value string
	_, _ = fmt.Sscan(answer, &status, &header, &value)
	recorder := httptest.NewRecorder()
	if header != "" {
		recorder.Header().Set(header, value)
	}
	recorder.WriteHeader(status)
	fmt.Fprint(recorder, `{"error":{}}`)
	return recorder.Result(), nil
}

// posts returns, by name, a server's Posts through the plain client or through the SDK.
func posts(server openaiapi.Server, transport http.RoundTripper, withSDK bool) map[string]openaiapi.Post {
	if withSDK {
		options := append(openaisdk.Options(server), option.WithHTTPClient(&http.Client{Transport: transport}))
		return map[string]openaiapi.Post{"chats": openaisdk.Chats(options), "embeddings": openaisdk.Embeddings(options)}
	}
	chats, embeddings := server.Chats(), server.Embeddings()
	chats.Transport, embeddings.Transport = transport, transport
	return map[string]openaiapi.Post{"chats": chats.Post, "embeddings": embeddings.Post}
}

type outcome struct {
	seen      []string
	succeeded bool
	took      time.Duration
}

func post(t *testing.T, server openaiapi.Server, endpoint string, withSDK bool, answers ...string) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		transport := &script{answers: answers}
		start := time.Now()
		response, err := posts(server, transport, withSDK)[endpoint](t.Context(), []byte(`{"a":1}`), nil)
		if err == nil {
			defer response.Body.Close()
		}
		o = outcome{seen: transport.seen, succeeded: err == nil, took: time.Since(start)}
	})
	return o
}

func find(t *testing.T, baseURL, key string) openaiapi.Server {
	t.Setenv("OPENAI_API_KEY", "")
	server, err := openaiapi.Find(baseURL, key)
	apitest.Equal(t, "Find", err, nil)
	return server
}

func TestBothClientsSendTheSameRequest(t *testing.T) {
	for _, address := range []string{
		"http://127.0.0.1:1", "http://127.0.0.1:1/", "http://127.0.0.1/v1", "https://127.0.0.1/a/v1/",
		"http://127.0.0.1/v1?x=1", "http://name:word@127.0.0.1/v1", "http://127.0.0.1/a%20b/v1", "http://127.0.0.1/a//v1",
	} {
		for _, key := range []string{"", "sk-key"} {
			for _, endpoint := range []string{"chats", "embeddings"} {
				server := find(t, address, key)
				want := post(t, server, endpoint, true, "200")
				apitest.Equal(t, "the SDK succeeded", want.succeeded, true)
				apitest.Equal(t, address, fmt.Sprint(post(t, server, endpoint, false, "200")), fmt.Sprint(want))
			}
		}
	}
}

func TestBothClientsTryAgainAlike(t *testing.T) {
	const backsOff = -1
	server := find(t, "http://127.0.0.1/v1", "sk-key")
	for _, c := range []struct {
		answers   string
		tries     int
		succeeded bool
		waits     time.Duration
	}{
		{"400", 1, false, 0},
		{"401", 1, false, 0},
		{"404", 1, false, 0},
		{"408,200", 2, true, backsOff},
		{"409,200", 2, true, backsOff},
		{"429,503,200", 3, true, backsOff},
		{"500", 3, false, backsOff},
		{"503,400", 2, false, backsOff},
		{"drop,200", 2, true, backsOff},
		{"drop", 3, false, backsOff},
		{"400 X-Should-Retry true,200", 2, true, backsOff},
		{"500 X-Should-Retry false", 1, false, 0},
		{"429 Retry-After 7", 3, false, 14 * time.Second},
		{"429 Retry-After-Ms 20,200", 2, true, 20 * time.Millisecond},
		{"429 Retry-After 120,200", 2, true, 2 * time.Minute},
		{"429 Retry-After 121,200", 1, false, 0},
		{"429 Retry-After soon,200", 2, true, backsOff},
		{"307 Location /v2,200", 2, true, 0},
		{"307 Location http://127.0.0.1:80/v2,200", 2, true, 0},
		{"307 Location http://127.0.0.1:81/v1,200", 1, false, 0},
		{"308 Location https://127.0.0.1/v1,200", 1, false, 0},
	} {
		for _, withSDK := range []bool{false, true} {
			name := fmt.Sprintf("%s, with the SDK: %t", c.answers, withSDK)
			got := post(t, server, "chats", withSDK, strings.Split(c.answers, ",")...)
			apitest.Equal(t, name+": tries", len(got.seen), c.tries)
			apitest.Equal(t, name+": succeeded", got.succeeded, c.succeeded)
			apitest.Contains(t, name+": the last try", got.seen[len(got.seen)-1], "Bearer sk-key", `{"a":1}`)
			if c.waits == backsOff {
				apitest.Equal(t, name+": paused a little", got.took >= 250*time.Millisecond && got.took < 3*time.Second, true)
			} else {
				apitest.Equal(t, name+": the wait", got.took, c.waits)
			}
		}
	}
}

func TestBothClientsReportACancelDuringAPause(t *testing.T) {
	server := find(t, "http://127.0.0.1/v1", "")
	for _, withSDK := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errors.New("the caller's own cause"))
			defer cancel()
			transport := &script{answers: []string{"429 Retry-After 60"}}
			response, err := posts(server, transport, withSDK)["embeddings"](ctx, []byte("{}"), nil)
			if err == nil {
				defer response.Body.Close()
			}
			apitest.Equal(t, fmt.Sprint("with the SDK: ", withSDK), err, context.DeadlineExceeded)
		})
	}
}
