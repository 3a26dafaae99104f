package functions_test

import (
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestProvidersWaitIsPassedOn(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	for _, test := range []struct {
		fault            scripted.Fault
		status           int
		code, retryAfter string
	}{
		{scripted.Fault{Status: 429, RetryAfter: 90200 * time.Millisecond}, 429, "model_rate_limited", "91"},
		{scripted.Fault{Status: 429, RetryAfter: 25 * time.Second, DailyQuota: true}, 429, "model_rate_limited", "25"},
		{scripted.Fault{Status: 503, RetryAfter: 2 * time.Minute}, 502, "model_failed", "120"},
		{scripted.Fault{Status: 401}, 502, "model_failed", ""},
	} {
		w.cloud.Gemini.ClearFaults()
		w.cloud.Gemini.Inject(test.fault)
		failed := api.Say(chat, "hi").Fails(test.status, test.code, "injected fault")
		apitest.Equal(t, "Retry-After", failed.Header.Get("Retry-After"), test.retryAfter)
	}
	apitest.Equal(t, "model calls", w.cloud.Gemini.Count(), 4)
}

func TestEndlessReplyEndsTheTurnAtTheLimit(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	w.cloud.Gemini.Inject(scripted.Fault{Endless: true, Times: 1})
	apitest.Equal(t, "events", apitest.Outline(api.Say(chat, "go on").Events()), "!LIMIT_EXCEEDED")
	apitest.Equal(t, "the next turn", api.Say(chat, "hi").Answer(), "heard hi")
}
