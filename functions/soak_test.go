package functions_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs/webhook"
	"github.com/hearth/hearth/sessionstore"
)

var soakFor = flag.Duration("soak", 0, "go on with the soak for this long, and not only for a few rounds")

type footprint struct{ goroutines, files, heapKiB int }

func measureFootprint() footprint {
	http.DefaultClient.CloseIdleConnections()
	time.Sleep(200 * time.Millisecond)
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, _ := os.ReadDir("/proc/self/fd") // Elsewhere than Linux, they go uncounted.
	return footprint{runtime.NumGoroutine(), len(files), int(memory.HeapAlloc >> 10)}
}

// A soak is one instance under faults, whose users come, use every feature, and are erased.
type soak struct {
	instance
	// These count what really happened. The faults refuse some requests.
	turns, runs, news, facts, largeStates atomic.Int64
	// posts counts the webhook's tries.
	posts atomic.Int64
	// awaited has a channel for each user who waits for the news of a run.
	awaited sync.Map
}

func startSoak(t *testing.T) *soak {
	s := &soak{}
	receiver := httptest.NewServer(http.HandlerFunc(s.receive))
	t.Cleanup(receiver.Close)
	sender, err := webhook.New(receiver.URL, "whsec_"+strings.Repeat("A", 32))
	if err != nil {
		t.Fatal(err)
	}
	w := onFirestore(t)
	s.instance = w.start(w.withFacts, func(config *setup) {
		config.Lease = time.Second
		config.Limits.Window = 8
		config.Deliver = sender.Deliver
	})
	w.cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse, Probability: 0.02, Seed: 1})
	w.cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Fail: proxy.LoseReply, Probability: 0.02, Seed: 2})
	w.cloud.Gemini.Inject(scripted.Fault{Status: http.StatusTooManyRequests, Probability: 0.05, Seed: 3})
	return s
}

// receive is the webhook. It refuses one post in twenty.
func (s *soak) receive(w http.ResponseWriter, r *http.Request) {
	if s.posts.Add(1)%20 == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var news struct {
		Data struct{ UserID, Answer string }
	}
	apitest.Equal(s.T, "the news's error", json.NewDecoder(r.Body).Decode(&news), nil)
	answers, isAwaited := s.awaited.LoadAndDelete(news.Data.UserID)
	if isAwaited {
		answers.(chan string) <- news.Data.Answer
	}
}

func (s *soak) round() {
	var users sync.WaitGroup
	for user := range 8 {
		users.Go(func() {
			key := sessionstore.Key{App: "shop", User: fmt.Sprint("u", user), ID: "s"}
			s.talk(key, time.Duration(user)*time.Millisecond)
			s.run(key)
			s.confide(key)
			s.Do("DELETE", client.UserPath(key.Owner()), "")
		})
	}
	users.Wait()
	s.Do("POST", "/tasks/sweep", "")
}

// talk takes turns in a session that has a large state. Each turn's first client leaves midway, after a multiple of patience.
func (s *soak) talk(key sessionstore.Key, patience time.Duration) {
	notes := `"` + strings.Repeat("n", 40_000) + `"`
	created := s.Do("POST", client.SessionPath(key), `{"notes":`+notes+`}`).Status == http.StatusOK
	for turn := range 4 {
		ctx, leave := context.WithTimeout(s.T.Context(), time.Duration(turn)*patience)
		keyed := s.Keyed(fmt.Sprint(turn))
		if response, err := keyed.Open(ctx, "POST", "/run_sse", apitest.RunBody(key, "use order")); err == nil {
			response.Body.Close()
		}
		leave()
		if keyed.Say(key, "use order").Status == http.StatusOK {
			s.turns.Add(1)
		}
	}
	read := s.Do("GET", client.SessionPath(key), "")
	if created && read.Status == http.StatusOK {
		apitest.Equal(s.T, "the large state is whole", string(read.Session().State["notes"]) == notes, true)
		s.largeStates.Add(1)
	}
}

// run waits for the news of a run, and leaves another scheduled, whose timer the erase must not leak.
func (s *soak) run(key sessionstore.Key) {
	path := client.SessionPath(key) + "/runs"
	s.Do("POST", path, runBody("never", `"delaySeconds":3600`))

	answers := make(chan string, 1)
	s.awaited.Store(key.User, answers)
	if s.Do("POST", path, runBody("use order")).Status != http.StatusAccepted {
		return
	}
	s.runs.Add(1)
	select {
	case answer := <-answers:
		if answer == "done" {
			s.news.Add(1)
		}
	case <-time.After(2 * time.Minute):
		s.T.Errorf("no news came of a run of %s", key.User)
	}
}

func (s *soak) confide(key sessionstore.Key) {
	s.Say(key, "I live in Oulu.")
	s.Do("POST", client.SessionPath(key)+"/end", "")
	found := s.Do("GET", client.UserPath(key.Owner())+"/memory?kind=fact&query=Oulu", "")
	if strings.Contains(found.Body, "Lives in Oulu.") {
		s.facts.Add(1)
	}
}

func TestSoakWithFaultsLeaksNothing(t *testing.T) {
	s := startSoak(t)
	start := time.Now()
	var visits int64
	goOnFor := func(length time.Duration) footprint {
		for rounds := 0; rounds < 2 || time.Since(start) < length; rounds++ {
			s.round()
			visits += 8
		}
		return measureFootprint()
	}
	early := goOnFor(*soakFor / 10)
	late := goOnFor(*soakFor)
	t.Logf("%d visits: %d turns, %d runs, %d news in %d posts, %d facts, %d large states; early %+v; late %+v",
		visits, s.turns.Load(), s.runs.Load(), s.news.Load(), s.posts.Load(), s.facts.Load(), s.largeStates.Load(), early, late)

	fewest := min(s.turns.Load()/4, s.runs.Load(), s.news.Load(), s.facts.Load(), s.largeStates.Load())
	apitest.Equal(t, "three visits in four used each feature", fewest >= visits*3/4, true)
	// The slack is for the idle connections to the model and the webhook, each of which has three goroutines and two files here.
	apitest.Equal(t, "goroutines leak", late.goroutines > early.goroutines+24, false)
	apitest.Equal(t, "files leak", late.files > early.files+16, false)
	apitest.Equal(t, "memory leaks", late.heapKiB > early.heapKiB+4<<10, false)
}
