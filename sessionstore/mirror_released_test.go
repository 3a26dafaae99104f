package sessionstore

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// appendAsReleased appends an event as the first release did: with its whole mirror in a blob.
func appendAsReleased(c *change, event *Event) error {
	if err := c.appendEvents(event); err != nil {
		return err
	}
	stored, err := c.pages[0].entry(c.head.Seq, new(jsonx.Series))
	if err != nil {
		return err
	}
	whole, err := jsonx.Marshal(mirror(event.Delta, c.head.State))
	if err != nil {
		return err
	}
	stored.Mirror, stored.MirrorBlob = nil, c.addBlob(whole)
	lines := c.pages[0].lines
	lines[len(lines)-1], err = jsonx.Marshal(stored)
	return err
}

func TestWholeMirrorsReadAsTheyDidAndAForkLeavesThemBehind(t *testing.T) {
	store, key := New(memstore.New(), Options{}), Key{App: "a", User: "u", ID: "s"}
	if _, err := store.Create(t.Context(), key, Seed{}); err != nil {
		t.Fatal(err)
	}
	note := json.RawMessage(strconv.Quote(strings.Repeat(".", 5000)))
	for range 3 {
		event := &Event{Author: "bot", Delta: Delta{{Kind: OpAppend, Key: "notes", Value: note}}}
		_, err := store.update(t.Context(), key, loadOptions{pages: 1}, func(c *change) error { return appendAsReleased(c, event) })
		if err != nil {
			t.Fatal(err)
		}
	}
	fork, err := store.Fork(t.Context(), key, "", "fork")
	if err != nil {
		t.Fatal(err)
	}

	for key, want := range map[Key][]int{key: {1, 2, 3}, fork.Key: {0, 0, 3}} {
		session, err := store.Get(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		var mirrored []int
		for _, event := range session.Events {
			mirrored = append(mirrored, len(event.mirror["notes"])/len(note))
		}
		if !slices.Equal(mirrored, want) {
			t.Errorf("the events of %s mirror %v notes, want %v", key.ID, mirrored, want)
		}
	}
}
