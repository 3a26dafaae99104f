package vertex

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file tests the rules that would take a day, or 64 MiB, to reach through a Store.

func TestASweepSkipsOnlyWhatHasSettledAndIsNotDue(t *testing.T) {
	r := &reading{query: backend.Query{Scans: []backend.Scan{{Order: backend.ByDue, From: "u", To: "v"}}}}
	longAgo := time.Now().Add(-2 * day)
	recently := time.Now().Add(-time.Hour)
	for name, test := range map[string]struct {
		header  header
		updated time.Time
		read    bool
	}{
		"saved long ago":               {header{Due: "x0", Written: longAgo}, longAgo.Add(time.Second), false},
		"saved long ago, and added to": {header{Due: "x0", Written: longAgo}, longAgo.Add(time.Hour), true},
		"saved recently":               {header{Due: "x0", Written: recently}, recently, true},
		"due since long ago":           {header{Due: "u0", Written: longAgo}, longAgo, true},
		"never saved":                  {header{}, longAgo, true},
	} {
		session := &vertexpb.Session{UpdateTime: timestamppb.New(test.updated)}
		if read := r.mayBeDue(session, test.header); read != test.read {
			t.Errorf("%s: read is %v, want %v", name, read, test.read)
		}
	}
}

type sized struct {
	journal.Conversation
	bytes int
}

func (s sized) Bytes() int { return s.bytes }

func TestTheCacheLetsGoOfWhatWasUsedLongestAgo(t *testing.T) {
	c := newCache(5 << 20)
	put := func(id string, bytes int) {
		c.keep(&conversation{key: journal.Key{Session: id}, Conversation: sized{bytes: bytes}})
	}
	holds := func(want string) {
		t.Helper()
		got := ""
		for _, id := range []string{"b", "a", "c", "d"} {
			if c.Get(journal.Key{Session: id}) != nil {
				got += id
			}
		}
		if got != want {
			t.Errorf("the cache holds %q, want %q", got, want)
		}
	}
	put("a", 2<<20)
	put("b", 2<<20)
	put("a", 2<<20)
	holds("ba")
	put("c", 2<<20)
	holds("ac")
	put("d", 9<<20)
	holds("d")
}
