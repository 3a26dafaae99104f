package sessionstore

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestArtifactNamesComeInOrderOverAnyNumberOfPasses(t *testing.T) {
	store, key := New(memstore.New(), Options{}), Key{App: "a", User: "u", ID: "s"}
	if _, err := store.Create(t.Context(), key, Seed{}); err != nil {
		t.Fatal(err)
	}
	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprint("a", i), fmt.Sprint("user:", i), fmt.Sprint("z", i))
	}
	for _, name := range slices.Concat(want, want) {
		event := &Event{Author: UserAuthor, Artifacts: []Artifact{{Name: name, Part: genai.NewPartFromText("x")}}}
		if _, err := store.Append(t.Context(), key, event); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(want)
	for _, perPass := range []int{1, 4, 15, 30, 31} {
		names, err := collect(store.artifactNames(t.Context(), key, perPass))
		if err != nil || !slices.Equal(names, want) {
			t.Errorf("%d to a pass: got %v and %v", perPass, names, err)
		}
	}
}
