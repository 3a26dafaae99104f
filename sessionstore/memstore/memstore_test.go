package memstore_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/sessionstore/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) backend.Backend { return memstore.New() })
}

func key(id string) backend.Key { return backend.Key{Partition: backend.Partition{App: "app"}, ID: id} }

func TestRefusesWhatTheContractForbids(t *testing.T) {
	type writes = []backend.Write
	repeat := func(n int, prefix string, data []byte) (many writes) {
		for i := range n {
			many = append(many, backend.Write{Key: key(fmt.Sprint(prefix, i)), Data: data})
		}
		return many
	}
	one := map[string]int64{"n": 1}
	for cause, bad := range map[string]writes{
		"start with a letter": {{Key: key("1a")}},
		"more than letters":   {{Key: key("a/b")}},
		"has 1001 bytes":      {{Key: key(strings.Repeat("a", backend.MaxIDBytes+1))}},
		"partition name":      {{Key: backend.Key{Partition: backend.Partition{App: "\xff"}, ID: "a"}}},
		"written twice":       {{Key: key("a")}, {Op: backend.Check, Key: key("a")}},
		"holds 1024001 bytes": repeat(1, "a", make([]byte, backend.MaxRecordBytes+1)),
		"commit holds":        repeat(4, "a", make([]byte, backend.MaxRecordBytes)),
		"with its names":      repeat(5000, strings.Repeat("a", 900), nil),
		"not ASCII":           {{Key: key("a"), Rank: "é"}},
		"only a Put":          {{Op: backend.Delete, Key: key("a"), Due: "x"}},
		"only a Count":        {{Key: key("a"), Add: one}},
		"counter name":        {{Op: backend.Count, Key: key("a"), If: backend.Any, Reset: []string{"a`b"}}},
		"never both":          {{Key: key("shard"), If: backend.Any, Data: []byte("x")}},
		"unknown operation":   {{Op: 9, Key: key("a")}},
	} {
		t.Run(cause, func(t *testing.T) {
			b := memstore.New()
			if _, err := b.Commit(t.Context(), writes{{Op: backend.Count, Key: key("shard"), If: backend.Any, Add: one}}); err != nil {
				t.Fatal(err)
			}
			_, err := b.Commit(t.Context(), append(writes{{Key: key("good")}}, bad...))
			if err == nil || errors.Is(err, backend.ErrConflict) || !strings.Contains(err.Error(), cause) {
				t.Errorf("Commit = %v", err)
			}
			got, err := b.Load(t.Context(), backend.Query{Keys: []backend.Key{key("good")}})
			if err != nil || got.Records[0].Version != backend.Absent {
				t.Errorf("after the refusal, Load = %v, %v", got, err)
			}
		})
	}
	for cause, bad := range map[string]backend.Query{
		"start with a letter": {Keys: []backend.Key{key("")}},
		"not positive":        {Scans: []backend.Scan{{To: "z"}}},
		"unknown order":       {Scans: []backend.Scan{{Order: 9, Limit: 1}}},
	} {
		if _, err := memstore.New().Load(t.Context(), bad); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Load = %v, want %q", err, cause)
		}
	}
}

// BenchmarkScan reads ten records from stores of growing size.
func BenchmarkScan(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			store := memstore.New()
			for i := range size {
				if _, err := store.Commit(b.Context(), []backend.Write{{Key: key(fmt.Sprint("a", i))}}); err != nil {
					b.Fatal(err)
				}
			}
			query := backend.Query{Scans: []backend.Scan{{Partition: key("").Partition, From: "a5", To: "b", Limit: 10}}}
			for b.Loop() {
				if _, err := store.Load(b.Context(), query); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
