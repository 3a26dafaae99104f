package record_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestOnlyThisFormatIsRead(t *testing.T) {
	data, err := record.Encode(7)
	if err != nil {
		t.Fatal(err)
	}
	var n int
	if err := record.Decode(backend.Record{Version: 1, Data: data}, &n); err != nil {
		t.Fatal(err)
	}
	if err := record.Decode(backend.Record{}, &n); err != nil {
		t.Fatal(err)
	}
	if n != 7 {
		t.Fatalf("got %d; want 7", n)
	}
	for data, want := range map[string]string{"hearth/10\n7": "upgrade", "7": "no format version", "": "no format version", record.Header + "{": "JSON"} {
		err := record.Decode(backend.Record{Version: 1, Data: []byte(data)}, &n)
		if !errors.Is(err, record.ErrFormat) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave the error %v, want ErrFormat and %q", data, err, want)
		}
	}
}

func TestEscapedNamesAreReversibleAndKeepApart(t *testing.T) {
	scan := record.Prefix(backend.Partition{}, "s.a.", 1)
	for c := range 256 {
		name := string([]byte{'a', byte(c)})
		escaped := record.Escape(name)
		if back, err := url.PathUnescape(escaped); err != nil || back != name {
			t.Errorf("%q came back as %q, %v", name, back, err)
		}
		if id := "s." + escaped + ".log"; scan.From <= id && id < scan.To {
			t.Errorf("%s is in the scan of another name", id)
		}
		if after := record.After("a"); after <= "a" || after > escaped {
			t.Errorf("%q is not between \"a\" and %q", after, escaped)
		}
	}
}

// failing answers its first loads with err or, if that is nil, not at all.
type failing struct {
	backend.Backend
	failures int
	err      error
}

func (f *failing) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	f.failures--
	if f.failures < 0 {
		return f.Backend.Load(ctx, query)
	}
	if f.err != nil {
		return backend.Result{}, f.err
	}
	<-ctx.Done()
	return backend.Result{}, ctx.Err()
}

func TestReadsRideOutAShortOutageOnly(t *testing.T) {
	denied := errors.New("permission denied")
	for name, test := range map[string]struct {
		failures  int
		err, want error
	}{
		"a short outage":   {3, backend.ErrUnavailable, nil},
		"a lasting outage": {1000, backend.ErrUnavailable, backend.ErrUnavailable},
		"one hang":         {1, nil, nil},
		"lasting hangs":    {1000, nil, backend.ErrUnavailable},
		"a refusal":        {1, denied, denied},
	} {
		synctest.Test(t, func(t *testing.T) {
			db := record.DB{Backend: &failing{memstore.New(), test.failures, test.err}}
			if _, err := db.Get(t.Context(), backend.Key{Partition: backend.Partition{App: "a"}, ID: "r"}); !errors.Is(err, test.want) {
				t.Errorf("%s gave the error %v, want %v", name, err, test.want)
			}
		})
	}
}

func TestEndlessConflictsEndAsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var err error
		start := time.Now()
		attempts := record.NewAttempts()
		for err == nil {
			err = attempts.Again(t.Context(), backend.ErrConflict)
		}
		if took := time.Since(start); !errors.Is(err, backend.ErrUnavailable) || took < 45*time.Second || took > time.Minute {
			t.Errorf("gave up after %v with %v", took, err)
		}
	})
}

func TestAllStartsAgainForEachIteration(t *testing.T) {
	db := record.DB{Backend: memstore.New()}
	partition := backend.Partition{App: "app", User: "user"}
	for _, id := range []string{"r.1", "r.2", "r.3"} {
		key := backend.Key{Partition: partition, ID: id}
		if _, err := db.Commit(t.Context(), backend.Write{Op: backend.Put, Key: key, If: backend.Absent, Data: []byte(record.Header)}); err != nil {
			t.Fatal(err)
		}
	}
	all := db.All(t.Context(), record.Prefix(partition, "r.", 2))
	for iteration := range 2 {
		var ids []string
		for r, err := range all {
			if err != nil {
				t.Fatal(err)
			}
			ids = append(ids, r.Key.ID)
		}
		if got := strings.Join(ids, " "); got != "r.1 r.2 r.3" {
			t.Errorf("iteration %d gave %q", iteration, got)
		}
	}
}
