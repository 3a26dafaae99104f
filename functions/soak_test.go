package functions_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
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

func TestSoakWithFaultsLeaksNothing(t *testing.T) {
	w := onFirestore(t)
	api := w.start(func(s *setup) { s.Lease, s.Limits.Window = time.Second, 8 })
	w.cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse, Probability: 0.02, Seed: 1})
	w.cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Fail: proxy.LoseReply, Probability: 0.02, Seed: 2})
	w.cloud.Gemini.Inject(scripted.Fault{Status: http.StatusTooManyRequests, Probability: 0.05, Seed: 3})
	var answered atomic.Int64
	round := func() {
		var users sync.WaitGroup
		for user := range 8 {
			users.Go(func() {
				key := sessionstore.Key{App: "shop", User: fmt.Sprint("u", user), ID: "s"}
				for turn := range 4 {
					// Some clients leave midway.
					ctx, leave := context.WithTimeout(t.Context(), time.Duration(turn*user)*time.Millisecond)
					keyed := api.Keyed(fmt.Sprint(turn))
					if response, err := keyed.Open(ctx, "POST", "/run_sse", apitest.RunBody(key, "use order")); err == nil {
						response.Body.Close()
					}
					leave()
					if keyed.Say(key, "use order").Status == http.StatusOK {
						answered.Add(1)
					}
				}
				api.Do("POST", client.SessionPath(key)+"/end", "")
				api.Do("GET", client.UserPath(key.Owner())+"/memory?query=order", "")
				api.Do("DELETE", client.UserPath(key.Owner()), "")
			})
		}
		users.Wait()
	}
	start := time.Now()
	for rounds := 0; rounds < 2 || time.Since(start) < *soakFor/10; rounds++ {
		round()
	}
	early := measureFootprint()
	for rounds := 0; rounds < 2 || time.Since(start) < *soakFor; rounds++ {
		round()
	}
	late := measureFootprint()
	t.Logf("%d turns; early %+v; late %+v", answered.Load(), early, late)
	// The slack is for the model's idle connections, each of which has three goroutines and two files here.
	if answered.Load() < 100 || late.goroutines > early.goroutines+24 || late.files > early.files+16 || late.heapKiB > early.heapKiB+4<<10 {
		t.Fail()
	}
}
