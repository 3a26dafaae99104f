package e2e

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

var heavyMegabytes = flag.Int("heavy-megabytes", 35, "how much state the heavy user has, and how long their session is")

// storeHeavyUser gives a user sessions of 700 kB of state each, and one long session of events of 60 kB.
func storeHeavyUser(t *testing.T, url string, long sessionstore.Key, bytes int) {
	const stateBytes, eventBytes = 700_000, 60_000
	database, err := sqlite.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	store := sessionstore.New(database, sessionstore.Options{})
	defer store.Close()
	state := sessionstore.State{"k": []byte(`"` + strings.Repeat("x", stateBytes) + `"`)}
	for range bytes / stateBytes {
		if _, err := store.Create(t.Context(), sessionstore.Key{App: long.App, User: long.User}, sessionstore.Seed{State: state}); err != nil {
			t.Fatal(err)
		}
	}
	var seed sessionstore.Seed
	content := genai.NewContentFromText(strings.Repeat("x", eventBytes), genai.RoleModel)
	for range bytes / eventBytes {
		seed.Events = append(seed.Events, &sessionstore.Event{Author: "bills", Content: content})
	}
	if _, err := store.Create(t.Context(), long, seed); err != nil {
		t.Fatal(err)
	}
}

// drain reads a reply without keeping it, and checks that it was whole and at least so long.
func drain(t *testing.T, server cappedServer, method, path string, atLeast int) {
	response, err := server.Open(t.Context(), method, path, "")
	if err != nil {
		t.Errorf("%s %s: %v", method, path, err)
		return
	}
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	if err != nil || response.StatusCode != http.StatusOK || size < int64(atLeast) {
		t.Errorf("%s %s: status %d, %d bytes and the error %v", method, path, response.StatusCode, size, err)
	}
}

func TestOneUsersDataFitsAnInstanceOf512MiB(t *testing.T) {
	b, url := newBilling(t), teststores.SQLiteURL(t)
	long, bytes := sessionstore.Key{App: "bills", User: "u", ID: "long"}, *heavyMegabytes*1e6
	storeHeavyUser(t, url, long, bytes)
	user := client.UserPath(long.Owner())
	for _, load := range []struct {
		name, method, path string
		atOnce             int
	}{
		{"list", "GET", user + "/sessions", 3},
		{"export", "GET", user + "/export", 1},
		{"fork", "POST", client.SessionPath(long) + "/fork", 1},
	} {
		t.Run(load.name, func(t *testing.T) {
			server := serveCapped(t, b.cloud.Env(), "--agents", b.agents, "--store", url)
			var clients sync.WaitGroup
			for range load.atOnce {
				clients.Go(func() { drain(t, server, load.method, load.path, bytes*99/100) })
			}
			clients.Wait()
			// A server that held the data would pass the cap only at a size that is slow to test.
			if peak := server.checkPeak(t, fmt.Sprint(load.atOnce, " at once")); peak > capMiB/4 {
				t.Errorf("the peak of %d MiB is too much for batches of a few", peak)
			}
		})
	}
}
