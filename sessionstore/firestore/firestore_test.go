package firestore_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/firestore"
)

var ada = backend.Partition{App: "app", User: "ada"}

func key(id string) backend.Key { return backend.Key{Partition: ada, ID: id} }

func commit(t *testing.T, b backend.Backend, writes ...backend.Write) []backend.Version {
	t.Helper()
	versions, err := b.Commit(t.Context(), writes)
	if err != nil {
		t.Fatal(err)
	}
	return versions
}

func load(t *testing.T, b backend.Backend, query backend.Query) backend.Result {
	t.Helper()
	result, err := b.Load(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestOpen(t *testing.T) {
	cloud := newCloud(t)
	t.Setenv("FIRESTORE_EMULATOR_HOST", cloud.Proxy.Addr())
	version := commit(t, cloud.Backend(), backend.Write{Key: key("a")})[0]
	for suffix, want := range map[string]backend.Version{"": version, "/(default)": version, "/other": backend.Absent} {
		b, err := firestore.Open(t.Context(), cloud.StoreURL()+suffix)
		if err != nil {
			t.Fatal(err)
		}
		if got := load(t, b, backend.Query{Keys: []backend.Key{key("a")}}).Records[0].Version; got != want {
			t.Errorf("database %q: version %d, want %d", suffix, got, want)
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestOpenRefusesBadSettings(t *testing.T) {
	t.Setenv("FIRESTORE_EMULATOR_HOST", "http://127.0.0.1")
	for url, cause := range map[string]string{
		"firestore:p":          "not of the form",
		"firestore://p/":       "not of the form",
		"firestore://":         "not a project id",
		"firestore://My Proj":  "not a project id",
		"firestore://p?db=x":   "not a project id",
		"firestore://p/db/foo": "not a database id",
		"firestore://p":        "want host:port",
	} {
		if b, err := firestore.Open(t.Context(), url); b != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Open(%q) = %v, %v; want %q", url, b, err, cause)
		}
	}
}

// Deployed data depends on these paths.
func TestLayout(t *testing.T) {
	cloud := newCloud(t)
	b := cloud.Backend()
	commit(t, b,
		backend.Write{Key: backend.Key{Partition: backend.Partition{App: "app"}, ID: "state"}},
		backend.Write{Key: backend.Key{Partition: backend.Partition{App: "app", User: "a/b"}, ID: "head"}})
	if _, err := b.Commit(t.Context(), []backend.Write{{Key: key("a/b/c")}}); err == nil {
		t.Error("an id with slashes was accepted")
	}
	documents, err := cloud.Proxy.Documents(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, document := range documents {
		_, path, _ := strings.Cut(document.GetName(), "/documents/")
		got = append(got, path)
	}
	if diff := cmp.Diff([]string{"hearth/@app/records/state", "hearth/@app/users/@a%2Fb/records/head"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLoadAndCommitAreOneRoundTripEach(t *testing.T) {
	cloud := newCloud(t)
	b := cloud.Backend()
	got := cloud.Proxy.Measure(func() {
		commit(t, b, backend.Write{Key: key("a")}, backend.Write{Op: backend.Count, Key: key("shard"), If: backend.Any, Add: map[string]int64{"n": 1}})
		load(t, b, backend.Query{Keys: []backend.Key{key("a"), key("missing")}, Scans: []backend.Scan{
			{Partition: ada, To: "z", Limit: 9},
			{Order: backend.ByDue, To: "z", Limit: 9},
		}})
	})
	if got.RequestBytes == 0 || got.ResponseBytes == 0 {
		t.Errorf("no bytes were counted: %+v", got)
	}
	got.RequestBytes, got.ResponseBytes = 0, 0
	if want := (proxy.Counts{Calls: 4, RoundTrips: 2, Reads: 5, CounterReads: 1, Writes: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLoadRepeatsOnlyTheStalePart(t *testing.T) {
	for _, want := range []struct {
		mayLead, mayTear bool
		keyData          string
		calls            int
	}{{keyData: "new", calls: 4}, {mayLead: true, keyData: "old", calls: 3}, {mayTear: true, keyData: "old", calls: 3}} {
		cloud := newCloud(t)
		b := cloud.Backend()
		write := func(data string) error {
			_, err := b.Commit(t.Context(), []backend.Write{
				{Key: key("head"), If: backend.Any, Data: []byte(data)}, {Key: key("page"), If: backend.Any, Data: []byte(data)},
			})
			return err
		}
		if err := write("old"); err != nil {
			t.Fatal(err)
		}
		cloud.Proxy.Reset()
		// The scan waits while the key is read and both records change.
		release := cloud.Proxy.Inject(proxy.Fault{Method: "RunQuery", Delay: time.Hour})
		written := make(chan error, 1)
		go func() {
			defer release()
			for counts := cloud.Proxy.Counts(); (counts.Reads == 0 || counts.Calls < 2) && t.Context().Err() == nil; counts = cloud.Proxy.Counts() {
				time.Sleep(time.Millisecond)
			}
			written <- write("new")
		}()
		got := load(t, b, backend.Query{
			Keys:  []backend.Key{key("head")},
			Scans: []backend.Scan{{Partition: ada, From: "p", To: "q", Limit: 1, MayLead: want.mayLead}},

			MayTear: want.mayTear,
		})
		if err := <-written; err != nil {
			t.Fatal(err)
		}
		head, page, calls := string(got.Records[0].Data), string(got.Scans[0][0].Data), cloud.Proxy.Counts().Calls
		if head != want.keyData || page != "new" || calls != want.calls || got.OneInstant == want.mayTear {
			t.Errorf("head %q and page %q in %d calls, at one instant: %t; want %+v", head, page, calls, got.OneInstant, want)
		}
	}
}

func TestFailedCommitIsNotRetried(t *testing.T) {
	for failure, want := range map[proxy.Failure]int64{proxy.Refuse: 0, proxy.LoseReply: 1} {
		cloud := newCloud(t)
		b := cloud.Backend()
		cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Fail: failure, Times: 1})
		_, err := b.Commit(t.Context(), []backend.Write{{Op: backend.Count, Key: key("shard"), If: backend.Any, Add: map[string]int64{"n": 1}}})
		got := load(t, b, backend.Query{Keys: []backend.Key{key("shard")}}).Records[0].Counters["n"]
		if !errors.Is(err, backend.ErrUnavailable) || got != want {
			t.Errorf("failure %d: Commit = %v and the counter is %d, want ErrUnavailable and %d", failure, err, got, want)
		}
	}
}

func TestErrorsCanBeToldApart(t *testing.T) {
	cloud := newCloud(t)
	b := cloud.Backend()
	writes := []backend.Write{{Key: key("a"), If: commit(t, b, backend.Write{Key: key("a")})[0]}}
	for code, cause := range map[codes.Code]string{
		codes.Aborted: "", codes.Unavailable: "", codes.DeadlineExceeded: "", codes.ResourceExhausted: "", codes.Internal: "",
		codes.NotFound: "was not found", codes.PermissionDenied: "roles/datastore.user", codes.Unauthenticated: "credentials",
		codes.FailedPrecondition: "FailedPrecondition", codes.InvalidArgument: "InvalidArgument",
	} {
		remove := cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse, Code: code})
		_, commitErr := b.Commit(t.Context(), writes)
		_, loadErr := b.Load(t.Context(), backend.Query{Keys: []backend.Key{key("a")}})
		remove()
		// A database may also refuse commits alone.
		cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse, Code: code, Times: 1})
		_, onlyCommitErr := b.Commit(t.Context(), writes)
		for _, err := range []error{commitErr, loadErr, onlyCommitErr} {
			if err == nil || errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrUnavailable) != (cause == "") || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s became %v", code, err)
			}
		}
	}

	commit(t, b, backend.Write{Key: key("a"), If: backend.Any, Data: []byte("changed")})
	cloud.Proxy.Reset()
	if _, err := b.Commit(t.Context(), writes); !errors.Is(err, backend.ErrConflict) || cloud.Proxy.Counts().Calls != 1 {
		t.Errorf("a conflict gave %v in %d calls", err, cloud.Proxy.Counts().Calls)
	}
	cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse, Code: codes.FailedPrecondition, Times: 1})
	if _, err := b.Commit(t.Context(), writes); !errors.Is(err, backend.ErrConflict) {
		t.Errorf("a conflict in unknown words gave %v", err)
	}
}

func TestAbandonedCommitHasAnUnknownOutcome(t *testing.T) {
	cloud := newCloud(t)
	b := cloud.Backend()
	cloud.Proxy.Inject(proxy.Fault{Delay: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for cloud.Proxy.Counts().Calls == 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	if _, err := b.Commit(ctx, []backend.Write{{Key: key("a")}}); !errors.Is(err, backend.ErrUnavailable) || !errors.Is(err, context.Canceled) {
		t.Errorf("Commit = %v", err)
	}
}

func TestMissingIndexIsNamed(t *testing.T) {
	b := newCloud(t, emulator.Options{Indexes: "{}"}).Backend()
	_, err := b.Load(t.Context(), backend.Query{Scans: []backend.Scan{{Order: backend.ByDue, To: "z", Limit: 1}}})
	if err == nil || errors.Is(err, backend.ErrUnavailable) || !strings.Contains(err.Error(), "firestore.indexes.json") {
		t.Errorf("Load = %v", err)
	}
}
