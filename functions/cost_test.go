package functions_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func conversation(events int) []*sessionstore.Event {
	log := make([]*sessionstore.Event, events)
	for i := range log {
		log[i] = &sessionstore.Event{Author: "user", Content: genai.NewContentFromText(fmt.Sprintf("%05d %s", i, strings.Repeat("word ", 40)), genai.RoleUser)}
		if i%2 == 1 {
			log[i].Author, log[i].Content.Role = "clerk", genai.RoleModel
		}
	}
	return log
}

func TestATurnCostsTheSameAtAnyLength(t *testing.T) {
	t.Parallel()
	costs := map[int]proxy.Counts{}
	for _, events := range []int{10, 1000, 5000, 10_000} {
		w := onFirestore(t)
		// A long lease keeps renewals out of the count, however slow the machine. With no summary the window is at its fullest.
		cold := func() instance {
			return w.start(func(s *setup) { s.Lease, s.Summaries.Off, s.Limits.UserTokensPerDay = time.Hour, true, 1e9 })
		}
		seed := sessionstore.Seed{Events: conversation(events), State: sessionstore.State{"user:a": []byte("1"), "app:b": []byte("2")}}
		if _, err := cold().store.Create(t.Context(), chat, seed); err != nil {
			t.Fatal(err)
		}
		plain := w.cloud.Proxy.Measure(func() { cold().Keyed("plain").Say(chat, "hi").OK() })
		tool := w.cloud.Proxy.Measure(func() { cold().Keyed("tool").Say(chat, "use order").OK() })
		t.Logf("%d events\nplain turn: %+v\n tool turn: %+v", events, plain, tool)
		// Two of the reads are for the budget. Two of the writes are for usage, and one for the app's list of sessions.
		if plain.RoundTrips > 3 || plain.Reads > 14 || plain.Writes > 8 || tool.RoundTrips > 5 {
			t.Errorf("%d events: over budget", events)
		}
		costs[events] = plain
	}
	for _, events := range []int{5000, 10_000} {
		long, short := costs[events], costs[1000]
		apitest.Equal(t, "reads", long.Reads, short.Reads)
		if bytes := long.RequestBytes + long.ResponseBytes; bytes > (short.RequestBytes+short.ResponseBytes)*102/100 {
			t.Errorf("%d events move %d bytes, more than 1,000 do", events, bytes)
		}
	}
}

func TestANewSessionAndACounterCostNoMoreRoundTrips(t *testing.T) {
	t.Parallel()
	w := onFirestore(t)
	api := w.start(func(s *setup) { s.Lease = time.Hour })
	for range 2 {
		cost := w.cloud.Proxy.Measure(func() { api.Say(chat, "hi", `"stateOps":[{"op":"add","key":"app:total","value":1}]`).OK() })
		apitest.Equal(t, "round trips", cost.RoundTrips, 3)
	}
}

func TestASummaryCostsOneMoreCommit(t *testing.T) {
	t.Parallel()
	w := onFirestore(t)
	// A summary may outlast the reply, so the count goes on until the handler returns.
	ended := make(chan struct{}, 1)
	api := w.start(func(s *setup) { s.Lease, s.Flush = time.Hour, func(context.Context) { ended <- struct{}{} } })
	if _, err := api.store.Create(t.Context(), chat, sessionstore.Seed{Events: conversation(180)}); err != nil {
		t.Fatal(err)
	}
	for _, trips := range []int{3, 2, 2} {
		cost := w.cloud.Proxy.Measure(func() {
			api.Say(chat, "hi").OK()
			<-ended
		})
		apitest.Equal(t, "round trips", cost.RoundTrips, trips)
	}
}

func TestAUserWithManySessionsPaysOnlyForThoseAskedFor(t *testing.T) {
	t.Parallel()
	w := onFirestore(t)
	api := w.start(func(s *setup) { s.Lease = time.Hour })
	var reads []string
	for _, more := range []int{20, 180} {
		for range more {
			if _, err := api.store.Create(t.Context(), sessionstore.Key{App: chat.App, User: chat.User}, sessionstore.Seed{}); err != nil {
				t.Fatal(err)
			}
		}
		fresh := sessionstore.Key{App: chat.App, User: chat.User, ID: fmt.Sprint(more)}
		turn := w.cloud.Proxy.Measure(func() { api.Say(fresh, "hi").OK() })
		page := w.cloud.Proxy.Measure(func() { api.Do("GET", client.UserPath(chat.Owner())+"/sessions?pageSize=10", "").OK() })
		reads = append(reads, fmt.Sprintf("%d for a turn, %d for a page", turn.Reads, page.Reads))
	}
	apitest.Equal(t, "reads with ten times the sessions", reads[1], reads[0])
}
