package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

var (
	memoryCount = flag.Int("memories", 100_000, "how many memories the large user has")
	memoryWords = flag.Int("memory-words", 25, "how many words each of them has")
)

// storeMemories gives a user memories whose words are drawn as unevenly as those of real text. The first has the word "heron".
func storeMemories(t *testing.T, url string, key sessionstore.Key) (textBytes int) {
	database, err := sqlite.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	bank := builtin.New(database, builtin.Options{})
	words := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 20_000)
	const perSession = 2000
	for first := 0; first < *memoryCount; first += perSession {
		key.ID = fmt.Sprint("s", first)
		batch := memorybank.Batch{Session: key, Incarnation: key.ID}
		for n := first; n < min(first+perSession, *memoryCount); n++ {
			var text strings.Builder
			if n == 0 {
				text.WriteString("heron")
			}
			for range *memoryWords {
				fmt.Fprint(&text, " word", words.Uint64())
			}
			textBytes += text.Len()
			batch.Entries = append(batch.Entries, memorybank.Entry{Seq: int64(n + 1), Author: "user", Time: time.Now(), Text: text.String()})
		}
		if err := bank.Save(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
	}
	return textBytes
}

func TestSearchesOfManyMemoriesFitAnInstanceOf512MiB(t *testing.T) {
	url := teststores.SQLiteURL(t)
	textBytes := storeMemories(t, url, sessionstore.Key{App: "diary", User: "u"})
	agents := writeFiles(t, map[string]string{"diary/root_agent.yaml": "name: diary\nmodel: gemini-2.5-flash\ninstruction: Help.\n"})
	server := serveCapped(t, emulator.New(t).Env(), "--agents", agents, "--store", url, "--memory", url)
	const path = "/apps/diary/users/u"

	var searches sync.WaitGroup
	for range 3 {
		searches.Go(func() {
			response, err := server.Try("GET", path+"/memory?query=heron+word0+word1+word20+word300", "")
			apitest.Equal(t, "a search's error", err, nil)
			apitest.Contains(t, "a search's reply", response.Body, "heron")
		})
	}
	searches.Wait()
	server.checkPeak(t, fmt.Sprintf("three searches of %d memories, with %d MB of text", *memoryCount, textBytes/1e6))

	export, err := server.Open(t.Context(), "GET", path+"/export", "")
	if err != nil {
		t.Fatal(err)
	}
	defer export.Body.Close()
	exported, err := io.Copy(io.Discard, export.Body)
	apitest.Equal(t, fmt.Sprint("the export is whole, with the error ", err), err == nil && int(exported) > textBytes, true)
	server.checkPeak(t, "and an export")
}
