package sessionstore_test

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/hearth/hearth/sessionstore"
)

func TestWithLeavesItsInputsAlone(t *testing.T) {
	state := sessionstore.State{"list": append(make([]byte, 0, 64), "[1]"...)}
	delta := sessionstore.Delta{{Kind: sessionstore.OpSet, Key: "new", Value: append(make([]byte, 0, 64), "[0]"...)}}
	if err := errors.Join(delta.Append("list", 2), delta.Append("list", 3), delta.Append("new", 1)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		next, err := state.With(delta)
		if err != nil {
			t.Fatal(err)
		}
		expectJSON(t, next, `{"list":[1,2,3],"new":[0,1]}`)
	}
	expectJSON(t, state, `{"list":[1]}`)
}

func TestManyAppendsDoNotEachCopyTheList(t *testing.T) {
	delta := slices.Repeat(sessionstore.Delta{{Kind: sessionstore.OpAppend, Key: "list", Value: bytes.Repeat([]byte("1"), 79)}}, 10_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := sessionstore.State{}.With(delta)
	runtime.ReadMemStats(&after)
	if !errors.Is(err, sessionstore.ErrTooLarge) {
		t.Errorf("the error is %v, want ErrTooLarge", err)
	}
	// A copy for each append would come to 4 GB.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<30 {
		t.Errorf("allocated %d bytes", allocated)
	}
}
