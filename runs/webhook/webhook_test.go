package webhook_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hearth/hearth/runs/webhook"
	"github.com/hearth/hearth/sessionstore"
)

// private marks each text that no error may hold.
const private = "PRIVATE"

// secretOf returns a secret whose key is size copies of one byte.
func secretOf(fill byte, size int) string {
	return "whsec_" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, size))
}

// news is old, as a delivery is after an outage. A receiver must accept it all the same.
var news = sessionstore.Delivery{
	ID:   "msg_1",
	Type: sessionstore.DeliveryRunSucceeded,
	Time: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC),
	Run:  &sessionstore.Run{ID: "r1", App: "shop", User: "u1", SessionID: "s1", RunResult: sessionstore.RunResult{Answer: "<é>\n"}},
}

// deliver sends news to a receiver, whose URL has a password and tokens.
func deliver(ctx context.Context, t *testing.T, receiver *httptest.Server, secret string) error {
	t.Helper()
	url := strings.Replace(receiver.URL, "://", "://user:"+private+"@", 1) + "/" + private + "?token=" + private
	sender, err := webhook.New(url, secret)
	if err != nil {
		t.Fatal(err)
	}
	err = sender.Deliver(ctx, news)
	if err != nil && strings.Contains(err.Error(), private) {
		t.Errorf("the error holds private text: %v", err)
	}
	return err
}

func deliverTo(ctx context.Context, t *testing.T, handler http.HandlerFunc) error {
	t.Helper()
	receiver := httptest.NewServer(handler)
	defer receiver.Close()
	return deliver(ctx, t, receiver, secretOf(1, 32))
}

func TestADeliveryVerifiesWithEachSecretAndNoOther(t *testing.T) {
	oldSecret, newSecret, otherSecret := secretOf(1, 24), secretOf(2, 64), secretOf(3, 32)
	for setting, accepted := range map[string]map[string]bool{
		oldSecret + "\n":                      {oldSecret: true},
		oldSecret + " " + newSecret:           {oldSecret: true, newSecret: true},
		newSecret + ", " + oldSecret + "\r\n": {oldSecret: true, newSecret: true},
	} {
		var request *http.Request
		var body []byte
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request = r
			body, _ = io.ReadAll(r.Body)
			w.WriteHeader(http.StatusNoContent)
		}))
		err := deliver(t.Context(), t, receiver, setting)
		receiver.Close()
		if err != nil {
			t.Fatal(err)
		}
		if request.Method != http.MethodPost || request.Header.Get("Content-Type") != "application/json" || request.Header.Get("Webhook-Id") != news.ID {
			t.Errorf("the request was %s with %v", request.Method, request.Header)
		}
		if !bytes.HasPrefix(body, []byte(`{"type":"run.succeeded","timestamp":"2020-01-02T03:04:05Z","data":{"id":"r1",`)) {
			t.Errorf("the body is %s", body)
		}
		for _, secret := range []string{oldSecret, newSecret, otherSecret} {
			verifier, err := standardwebhooks.NewWebhook(secret)
			if err != nil {
				t.Fatal(err)
			}
			err = verifier.Verify(body, request.Header)
			if verified := err == nil; verified != accepted[secret] {
				t.Errorf("signed with %q, the check with %s gave %v", setting, secret, err)
			}
		}
	}
}

func TestBadSettingsAreRefusedWithoutBeingQuoted(t *testing.T) {
	const url = "http://127.0.0.1/hook"
	good := secretOf(1, 32)
	for _, c := range []struct{ url, secret, cause string }{
		{"", good, "must start with https://"},
		{private + ":" + private + "@127.0.0.1", good, "must start with https://"},
		{"https:///" + private, good, "names no host"},
		{"https://user:" + private + "@127.0.0.1:port/?" + private, good, "malformed"},
		{url, " \n", "has no secret"},
		{url, private, "does not start with whsec_"},
		{url, "whsec_" + private + "!", "is not base64"},
		{url, "whsec_" + private + "0", "has 6 bytes"},
		{url, secretOf(1, 23), "has 23 bytes"},
		{url, secretOf(1, 65), "has 65 bytes"},
		{url, good + "," + private, "secret 2 of 2 does not start"},
	} {
		_, err := webhook.New(c.url, c.secret)
		if err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(strings.ToUpper(err.Error()), private) {
			t.Errorf("New(%q, %q) gave %v, want %q", c.url, c.secret, err, c.cause)
		}
	}
}

func TestARefusalIsOneAttemptAndSaysHowLongToWait(t *testing.T) {
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for _, c := range []struct {
		status     int
		retryAfter string
		wait       time.Duration
	}{
		{http.StatusFound, "", 0},
		{http.StatusPermanentRedirect, "", 0},
		{http.StatusGone, "", 0},
		{http.StatusInternalServerError, "3600", 0},
		{http.StatusTooManyRequests, "3600", time.Hour},
		{http.StatusServiceUnavailable, inAnHour, time.Hour},
		{http.StatusServiceUnavailable, "Thu, 02 Jan 2020 03:04:05 GMT", 0},
		{http.StatusServiceUnavailable, "-3600", 0},
		{http.StatusServiceUnavailable, private, 0},
	} {
		var requests atomic.Int32
		err := deliverTo(t.Context(), t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Location", "/elsewhere/"+private)
			w.Header().Set("Retry-After", c.retryAfter)
			http.Error(w, private, c.status)
		})
		var refusal interface{ RetryAfter() time.Duration }
		if !errors.As(err, &refusal) {
			t.Fatalf("%d gave %v", c.status, err)
		}
		if wait := refusal.RetryAfter().Round(time.Hour); wait != c.wait || requests.Load() != 1 {
			t.Errorf("%+v gave a wait of %v after %d requests", c, wait, requests.Load())
		}
	}
}

func TestASilentReceiverIsLeftWhenTheContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := deliverTo(ctx, t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestAnEndlessReplyIsNotRead(t *testing.T) {
	err := deliverTo(t.Context(), t, func(w http.ResponseWriter, _ *http.Request) {
		for {
			if _, err := w.Write(make([]byte, 1024)); err != nil {
				return
			}
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestARequestWithNoValidReplySaysWhy(t *testing.T) {
	down := httptest.NewServer(http.NotFoundHandler())
	down.Close()

	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	garbled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer connection.Close()
		_, _ = io.WriteString(connection, private+"\r\n\r\n")
	}))
	defer garbled.Close()

	for receiver, cause := range map[*httptest.Server]string{down: "refused", untrusted: "certificate", garbled: "without a valid HTTP reply"} {
		err := deliver(t.Context(), t, receiver, secretOf(1, 32))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, want %q", err, cause)
		}
	}
}
