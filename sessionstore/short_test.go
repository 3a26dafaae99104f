package sessionstore

import (
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore/memstore"
)

// The first release wrote no short forms.
func TestALargeEventWithNoShortFormStillLeavesTheTextInTheWindow(t *testing.T) {
	store, key := New(memstore.New(), Options{}), Key{App: "a", User: "u", ID: "s"}
	parcel := &Event{Author: UserAuthor, Content: genai.NewContentFromText("parcel 7", genai.RoleUser)}
	if _, err := store.Create(t.Context(), key, Seed{Events: []*Event{parcel}}); err != nil {
		t.Fatal(err)
	}
	photo, err := newDraft(&Event{Author: UserAuthor, Content: &genai.Content{Parts: []*genai.Part{
		{Text: "look"}, genai.NewPartFromBytes(make([]byte, 3_300_000), "image/jpeg"),
	}}})
	if err != nil {
		t.Fatal(err)
	}
	photo.short = nil
	if _, err := store.update(t.Context(), key, loadOptions{pages: 1}, func(c *change) error { return c.append(photo) }); err != nil {
		t.Fatal(err)
	}

	turn, err := store.Begin(t.Context(), TurnRequest{Session: key, Message: parcel.Content})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = turn.End(Completed, Step{}) }()
	window := turn.Window()
	if len(window) != 2 || window[0].Text() != "parcel 7" || window[1].Text() != "look" {
		t.Fatalf("the window has %d events, and lacks some text", len(window))
	}
	if size := len(window[1].Content.Parts[1].InlineData.Data); size != 0 {
		t.Errorf("the window holds %d bytes of the photo", size)
	}
}
