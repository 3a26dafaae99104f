package openaichat_test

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

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestTheServersMessageReachesTheError(t *testing.T) {
	started := event(`{"delta":{"content":"a"}}`)
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{`400 {"error":{"message":"too long","param":"messages","code":"context_length_exceeded"}}`, 400, "400 Bad Request: too long (messages) (context_length_exceeded)"},
		{`404 {"error":"no such model"}`, 404, "no such model"},
		{`400 {"object":"error","message":"too long","code":400}`, 400, "too long"},
		{`422 {"object":"error","message":{"detail":[{"loc":["body","messages",0],"msg":"Field required","input":"private"}]}}`, 422, "body.messages.0: Field required"},
		{`404 {"detail":"Not here"}`, 404, "Not here"},
		{`400 [{"error":{"code":400,"message":"API key not valid"}}]`, 400, "API key not valid"},
		{`400 {"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"message\":\"too long\"}}"}}}`, 400, "Provider returned error: too long"},
		{`502 upstream is down`, 502, "upstream is down"},
		{`401 {"error":{"message":"Incorrect key sk-secret***"}}`, 401, "401 Unauthorized: check OPENAI_API_KEY"},
		{`403 {"error":{"message":"` + testKey + ` is barred"}}`, 403, "[OPENAI_API_KEY] is barred"},
		{`{"error":{"code":429,"message":"slow down"}}`, 429, "slow down"},
		{`{"choices":[{"error":{"code":502,"message":"gone"},"finish_reason":"error"}]}`, 502, "gone"},
		{started + `data: {"error":{"message":"too long","type":"invalid_request_error"}}` + "\n\n", 400, "too long"},
		{started + `data: {"object":"error","message":"gone","code":500}` + "\n\n", 500, "gone"},
		{started + "event: error\ndata: gone\n\n", 0, "gone"},
		{started + "data: [DONE]\n\n", 0, "ended before"},
		{`{"choices":[`, 0, "not JSON"},
		{`<html>`, 0, "check OPENAI_BASE_URL"},
		{``, 0, "empty"},
	} {
		server := canned(t, c.body)
		failure := generate(t.Context(), server.model(), agent.ModelRequest{Stream: true}).failure(t)
		apitest.Equal(t, "the status of "+c.body, failure.Status, c.status)
		apitest.Contains(t, c.body, failure.Error(), c.want)
		lacks(t, "the error", failure.Error(), "sk-secret", "private", server.url)
	}
}

func TestEachDialectsErrorsAreRead(t *testing.T) {
	eachDialect(t, func(t *testing.T, dialect scripted.Dialect, streamed bool) {
		server, script := standIn(t, dialect, &scripted.Reply{Text: "some text"})
		script.Inject(scripted.Fault{Status: 503, AfterChunks: 1})
		failure := generate(t.Context(), server.model(), agent.ModelRequest{Stream: streamed}).failure(t)
		apitest.Contains(t, "a fault", failure.Error(), "injected fault")
		apitest.Equal(t, "it is the server's", failure.Status >= 500, true)

		script.Refuse(scripted.ContextWindow(1))
		failure = generate(t.Context(), server.model(), agent.ModelRequest{Stream: streamed}).failure(t)
		apitest.Contains(t, "an overflow", failure.Error(), "400 Bad Request", script.Requests()[server.count()-1].Refusal.Error())
	})
}

type roundTripper func(*http.Request) *http.Response

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

// through returns a Model that retries as usual, and needs no network.
func through(t *testing.T, transport roundTripper) agent.Model {
	return newModel(t, "m", "http://127.0.0.1/v1", func(endpoint *openaiapi.Endpoint) { endpoint.Transport = transport })
}

// throughSDK is through, for the public package.
func throughSDK(t *testing.T, transport roundTripper) agent.Model {
	client := option.WithHTTPClient(&http.Client{Transport: transport})
	model, err := openai.New("m", openai.Config{BaseURL: "http://127.0.0.1/v1", Options: []option.RequestOption{client}})
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func TestAWaitIsKeptOrPassedOn(t *testing.T) {
	t.Run("plain", func(t *testing.T) { testWaits(t, through) })
	t.Run("SDK", func(t *testing.T) { testWaits(t, throughSDK) })
}

func testWaits(t *testing.T, through func(*testing.T, roundTripper) agent.Model) {
	const retryInfo = `[{"error":{"code":429,"message":"quota","details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"25s"}]}}]`
	for name, c := range map[string]struct {
		header, body           string
		limit, waits, passesOn time.Duration
	}{
		"seconds":              {header: "25", limit: time.Hour, waits: 25 * time.Second},
		"a date":               {header: "Sat, 01 Jan 2000 00:00:25 GMT", limit: time.Hour, waits: 25 * time.Second},
		"RetryInfo":            {body: retryInfo, limit: time.Hour, waits: 25 * time.Second},
		"longer than the call": {header: "25", limit: 10 * time.Second, passesOn: 25 * time.Second},
		"too long to wait":     {header: "600", limit: time.Hour, passesOn: 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			model := through(t, func(*http.Request) *http.Response {
				recorder := httptest.NewRecorder()
				if time.Since(start) >= 25*time.Second {
					fmt.Fprint(recorder, plainReply)
					return recorder.Result()
				}
				recorder.Header().Set("Retry-After", c.header)
				recorder.WriteHeader(http.StatusTooManyRequests)
				fmt.Fprint(recorder, c.body)
				return recorder.Result()
			})
			ctx, cancel := context.WithTimeout(t.Context(), c.limit)
			defer cancel()
			got := generate(ctx, model, agent.ModelRequest{})
			apitest.Equal(t, name+": the wait", time.Since(start), c.waits)
			if c.passesOn == 0 {
				apitest.Equal(t, name+": the error", got.err, nil)
			} else {
				apitest.Equal(t, name+": RetryAfter", got.failure(t).RetryAfter, c.passesOn)
			}
		})
	}
}

func TestTheStandInsWaitIsPassedOn(t *testing.T) {
	server, script := standIn(t, scripted.OpenAI, nil)
	script.Inject(scripted.Fault{Status: 429, RetryAfter: 25 * time.Second})
	apitest.Equal(t, "RetryAfter", generate(t.Context(), server.model(), agent.ModelRequest{}).failure(t).RetryAfter, 25*time.Second)
}

// An endlessReader repeats a text, and counts what was read.
type endlessReader struct {
	text string
	read int
}

func (r *endlessReader) Read(buffer []byte) (int, error) {
	n := copy(buffer, r.text[r.read%len(r.text):])
	r.read += n
	return n, nil
}

func TestAReplyThatNeverEndsStopsAtTheLimit(t *testing.T) {
	text := strings.Repeat("x", 64<<10)
	delta := func(delta string) string { return event(`{"delta":` + delta + `}`) }
	for name, c := range map[string]struct{ start, repeated string }{
		"reasoning":      {"", delta(`{"reasoning_content":"` + text + `"}`)},
		"a think tag":    {delta(`{"content":"<think>"}`), delta(`{"content":"` + text + `"}`)},
		"white space":    {"", delta(`{"content":"` + strings.Repeat(" ", len(text)) + `"}`)},
		"arguments":      {"", delta(piece("0", "a", "f", text))},
		"calls":          {"", delta(piece("0", "", "f", "{}"))},
		"a list":         {"", delta(`{"vendor":[` + strings.Repeat("{},", 1000) + `{}]}`)},
		"one line":       {"data: ", text},
		"one event":      {"", "data: " + text + "\n"},
		"a body's start": {"", strings.Repeat(" ", len(text))},
	} {
		endless := &endlessReader{text: c.repeated}
		model := through(t, func(*http.Request) *http.Response {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.MultiReader(strings.NewReader(c.start), endless))}
		})
		apitest.Equal(t, name, generate(t.Context(), model, agent.ModelRequest{Stream: true}).err, modelrules.ErrReplyTooLarge)
		apitest.Equal(t, name+" stopped in time", endless.read < 2*modelrules.MaxReplyBytes, true)
	}
}

func TestAReplyMayFillItsLimitAndNotAByteMore(t *testing.T) {
	replyOf := func(size int) outcome {
		model := through(t, func(*http.Request) *http.Response {
			body := whole(`{"content":"` + strings.Repeat("x", size) + `"}`)
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}
		})
		return generate(t.Context(), model, agent.ModelRequest{})
	}
	apitest.Equal(t, "the bytes of a full reply", len(replyOf(16<<20).outline()), 16<<20)
	apitest.Equal(t, "the error for one more", replyOf(16<<20+1).err, modelrules.ErrReplyTooLarge)
}

func TestTheStandInsEndlessReplyStops(t *testing.T) {
	server, script := standIn(t, scripted.OpenAI, nil)
	script.Inject(scripted.Fault{Endless: true})
	for _, streamed := range []bool{false, true} {
		got := generate(t.Context(), server.model(), agent.ModelRequest{Stream: streamed})
		apitest.Equal(t, "the error", got.err, modelrules.ErrReplyTooLarge)
		apitest.Equal(t, "what was shown is within the limit", len(got.shownAnswer) <= modelrules.MaxReplyBytes, true)
	}
}

func TestAnErrorThatNeverEndsIsCutShort(t *testing.T) {
	model := through(t, func(*http.Request) *http.Response {
		return &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(&endlessReader{text: "no, no, no "})}
	})
	failure := generate(t.Context(), model, agent.ModelRequest{}).failure(t)
	apitest.Equal(t, "the status", failure.Status, 400)
	apitest.Equal(t, "the message is short", len(failure.Error()) < 3000, true)
}

func TestACancelledCallIsNoModelError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := generate(ctx, canned(t, plainReply).model(), agent.ModelRequest{}).err
	_, isModelError := errors.AsType[*agent.ModelError](err)
	apitest.Equal(t, "the error", errors.Is(err, context.Canceled) && !isModelError, true)
}
