package emulator

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/sessionstore/backend"
)

// create writes one fixed record through a new backend, if it is not there yet.
func create(t *testing.T, cloud *Cloud) ([]backend.Version, error) {
	return cloud.Backend().Commit(t.Context(), []backend.Write{{Key: backend.Key{ID: "a"}, If: backend.Absent}})
}

func mustCreate(t *testing.T, cloud *Cloud) {
	t.Helper()
	if _, err := create(t, cloud); err != nil {
		t.Fatal(err)
	}
}

func TestCloudsShareNothing(t *testing.T) {
	first, second := New(t), New(t)
	mustCreate(t, first)
	mustCreate(t, second)
	if _, err := create(t, first); !errors.Is(err, backend.ErrConflict) {
		t.Errorf("two backends of one Cloud do not share their data: %v", err)
	}
}

func TestCloseClearsOnlyARandomProject(t *testing.T) {
	random := New(t)
	random.NeedFirestore(t)
	if !slices.Contains(random.Env(), "FIRESTORE_EMULATOR_HOST="+random.Proxy.Addr()) {
		t.Errorf("Env = %q", random.Env())
	}
	named := New(t, Options{Project: random.Project + "-named"})
	for cloud, want := range map[*Cloud]error{random: nil, named: backend.ErrConflict} {
		mustCreate(t, cloud)
		if err := cloud.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := create(t, New(t, Options{Project: cloud.Project})); !errors.Is(err, want) {
			t.Errorf("creating again in %s = %v, want %v", cloud.Project, err, want)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	New(t).NeedFirestore(t)
	for cause, options := range map[string]Options{"not a project id": {Project: "My Project"}, "index file": {Indexes: "{"}} {
		if _, err := Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Start = %v, want %q", err, cause)
		}
	}
}
