package builtin_test

import (
	"context"
	"flag"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var recordRanking = flag.Bool("record-ranking", false, "rewrite testdata/ranking.txt, after a deliberate change to the ranking")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scatter gives each text a direction of its own, so that no two cosines tie.
type scatter struct{ dimensions int }

func (scatter) Name() string { return "scatter" }

func (s scatter) Embed(_ context.Context, texts []string, _ bool) (vectors [][]float32, _ error) {
	for _, text := range texts {
		random := rand.New(rand.NewPCG(crc64.Checksum([]byte(text), crc64.MakeTable(crc64.ISO)), 1))
		vector := make([]float32, s.dimensions)
		for i := range vector {
			vector[i] = random.Float32() - 0.5
		}
		vectors = append(vectors, vector)
	}
	return vectors, nil
}

// fillUnevenly saves about 3 MB in sessions that take turns, so that neighbours lie in different records.
// It returns the event ids in the order that they were saved.
func fillUnevenly(t *testing.T, bank memorybank.Bank) (events []string) {
	random := rand.New(rand.NewPCG(3, 4))
	words := rand.NewZipf(random, 1.1, 2, 3000)
	authors := []string{"user", "Caro", "Mel"}
	endings := []string{".", "?", " yesterday.", ", Caro.", " painting fences.", " 東京に住んでいます"}
	const saves, perSave = 30, 25
	for round := range saves {
		b := batch(fmt.Sprint("s", random.IntN(7)), round*perSave+1, make([]string, perSave)...)
		for i := range b.Entries {
			var text strings.Builder
			for range 1 + random.IntN(40) {
				fmt.Fprint(&text, " word", words.Uint64())
			}
			text.WriteString(endings[random.IntN(len(endings))])
			text.WriteString(strings.Repeat(" ", random.IntN(7000)))
			e := &b.Entries[i]
			e.Text = text.String()
			e.Author = authors[random.IntN(len(authors))]
			e.Time = time.Date(2023, time.January, 1+10*round, 12, 0, 0, 0, time.UTC)
			events = append(events, e.EventID)
		}
		save(t, bank, b)
	}
	save(t, bank, batch("s1", saves*perSave+1, "word7 and word90 are in the tail"))
	return append(events, fmt.Sprint("e", saves*perSave+1))
}

func listAll(t *testing.T, bank memorybank.Bank, size int) (all []memorybank.Memory) {
	t.Helper()
	page := sessionstore.Page{Size: size}
	for {
		memories, next, err := bank.List(t.Context(), user, page)
		must(t, err)
		all = append(all, memories...)
		if next == "" {
			return all
		}
		apitest.Equal(t, "memories on a page that is not the last", len(memories), size)
		page.Token = next
	}
}

func ranking(t *testing.T, bank memorybank.Bank) string {
	t.Helper()
	var long strings.Builder
	for i := range 60 {
		fmt.Fprint(&long, "word", i*7, " ")
	}
	var out strings.Builder
	for _, query := range []string{
		"word0", "word7 word90 word90", "word2500 unheard", "what did Caro paint?", "Caro", "Mel's word3", "my word12",
		"when was word5", "word20 in May 2023", "2 March 2023", "東京 word44", "the of", long.String(),
	} {
		found, err := bank.Search(t.Context(), user, query, 8)
		must(t, err)
		fmt.Fprintf(&out, "%.24s:", query)
		for _, m := range found {
			fmt.Fprintf(&out, " %s=%.3f", m.EventID, m.Score)
		}
		out.WriteString("\n")
	}
	return out.String()
}

// The file was recorded from a bank that ranked all of a user's memories in one index.
func TestBatchesRankAsTheWholeDoes(t *testing.T) {
	const file = "testdata/ranking.txt"
	onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
		database, embedder := open(t), scatter{16}
		writer := builtin.New(database, builtin.Options{Embedder: embedder})
		want := fillUnevenly(t, writer)
		slices.Reverse(want)
		for i, m := range listAll(t, writer, memorybank.MaxLimit) {
			if i%150 == 1 {
				must(t, writer.Forget(t.Context(), user, m.ID))
				want = slices.DeleteFunc(want, func(event string) bool { return event == m.EventID })
			}
		}
		var listed []string
		for _, m := range listAll(t, writer, 37) {
			listed = append(listed, m.EventID)
		}
		apitest.Equal(t, "the list", cmp.Diff(want, listed), "")

		caches := map[string]int{"all cached": 0}
		if _, inMemory := database.(*memstore.Backend); inMemory { // It is slow, and the same on every store.
			caches["some cached"] = 100 << 10
		}
		for name, cacheBytes := range caches {
			byWords := ranking(t, builtin.New(database, builtin.Options{CacheBytes: cacheBytes}))
			byMeaning := ranking(t, builtin.New(database, builtin.Options{CacheBytes: cacheBytes, Embedder: embedder}))
			got := "# By words\n" + byWords + "# By words and meaning\n" + byMeaning
			if *recordRanking {
				must(t, os.WriteFile(file, []byte(got), 0o644))
			}
			recorded, err := os.ReadFile(file)
			must(t, err)
			apitest.Equal(t, name, cmp.Diff(string(recorded), got), "")
		}
	})
}
