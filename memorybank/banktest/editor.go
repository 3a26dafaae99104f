package banktest

// This file has the tests of a bank that is also a memorybank.Editor.

import (
	"strings"
	"testing"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

func runEditor(t *testing.T, open func(t *testing.T) memorybank.Bank) {
	for name, test := range map[string]func(editorWorld){
		"finds an added fact":               findsAnAddedFact,
		"a repeated fact adds nothing":      ignoresARepeatedFact,
		"corrects a fact":                   correctsAFact,
		"adds a text that was corrected":    addsACorrectedTextAgain,
		"corrects only a user's own facts":  keepsFactsApart,
		"forgets a fact":                    forgetsAFact,
		"forgets a user's facts":            forgetsAUsersFacts,
		"keeps the text of a fact as it is": keepsAFactsText,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bank := open(t)
			editor, ok := bank.(memorybank.Editor)
			if !ok {
				t.Skip("the bank is not an Editor")
			}
			test(editorWorld{world{t, bank}, editor})
		})
	}
}

type editorWorld struct {
	world
	editor memorybank.Editor
}

func (w editorWorld) add(user sessionstore.User, text string) memorybank.Memory {
	w.Helper()
	added, err := w.editor.AddFact(w.Context(), user, memorybank.NewFact{Text: text})
	if err != nil {
		w.Fatalf("AddFact: %v", err)
	}
	w.isHandWritten(added, text)
	return added
}

func (w editorWorld) correct(user sessionstore.User, id, text string) {
	w.Helper()
	corrected, err := w.editor.CorrectFact(w.Context(), user, id, text)
	if err != nil {
		w.Fatalf("CorrectFact: %v", err)
	}
	w.isHandWritten(corrected, text)
	if corrected.ID != id {
		w.Errorf("a correction changed the id %q to %q", id, corrected.ID)
	}
}

func (w editorWorld) cannotCorrect(user sessionstore.User, id string) {
	w.Helper()
	_, err := w.editor.CorrectFact(w.Context(), user, id, violin)
	w.fails(err, memorybank.ErrNotFound)
}

// isHandWritten wants a fact that holds, has this text, and names no message.
func (w editorWorld) isHandWritten(m memorybank.Memory, text string) {
	w.Helper()
	if m.Text != text || m.ID == "" || m.Time.IsZero() {
		w.Errorf("got %+v, want an id, a time and the text %q", m, text)
	}
	namesMessage := m.SessionID != "" || m.EventID != "" || len(m.Sources()) > 0
	if m.Kind == memorybank.KindMessage || namesMessage || !m.ValidUntil.IsZero() {
		w.Errorf("got %+v, want a fact that holds and names no message", m)
	}
}

// findsFirst wants a search to put one fact first.
func (w editorWorld) findsFirst(query, id, text string) {
	w.Helper()
	found := w.search(owner, query, 2)
	if len(found) == 0 || found[0].ID != id {
		w.Fatalf("searching for %q gave %+v, want %q first", query, found, id)
	}
	w.isHandWritten(found[0], text)
}

func (w editorWorld) neverFinds(query, text string) {
	w.Helper()
	if found := w.search(owner, query, 10); count(found, text) > 0 {
		w.Errorf("searching for %q still gives %+v", query, found)
	}
}

func findsAnAddedFact(w editorWorld) {
	w.tell(owner, sister)
	added := w.add(owner, bees)
	w.add(owner, violin)
	w.holds(owner, sister, bees, violin)
	w.findsFirst("bees", added.ID, bees)
}

func ignoresARepeatedFact(w editorWorld) {
	const similar = "I keep bees on the roof of the school."
	first := w.add(owner, bees)
	w.add(owner, similar)
	if second := w.add(owner, bees); second.ID != first.ID {
		w.Errorf("the same text got the ids %q and %q", first.ID, second.ID)
	}
	w.holds(owner, bees, similar)
}

func correctsAFact(w editorWorld) {
	id := w.add(owner, bees).ID
	w.add(owner, sister)
	w.search(owner, "bees", 1) // Whatever this caches must change too.
	w.correct(owner, id, violin)
	w.correct(owner, id, violin) // A client may send it twice.
	w.holds(owner, violin, sister)
	w.findsFirst("violin", id, violin)
	w.neverFinds("bees", bees)
}

func addsACorrectedTextAgain(w editorWorld) {
	id := w.add(owner, bees).ID
	w.correct(owner, id, violin)
	if again := w.add(owner, violin); again.ID != id {
		w.Errorf("the corrected text got the id %q, want %q", again.ID, id)
	}
	w.add(owner, bees)
	w.holds(owner, bees, violin)
}

func keepsFactsApart(w editorWorld) {
	id := w.add(owner, bees).ID
	for _, other := range otherUsers {
		w.holds(other)
		w.cannotCorrect(other, id)
		w.fails(w.bank.Forget(w.Context(), other, id), memorybank.ErrNotFound)
		w.correct(other, w.add(other, bees).ID, sister)
		w.holds(other, sister)
	}
	for _, absent := range []string{"", "0", "../1", "é", id + "/revisions"} {
		w.cannotCorrect(owner, absent)
	}
	w.holds(owner, bees)
}

func forgetsAFact(w editorWorld) {
	id := w.add(owner, bees).ID
	w.correct(owner, id, sister)
	w.fails(w.bank.Forget(w.Context(), owner, id), nil)
	w.cannotCorrect(owner, id)
	w.holds(owner)
	w.neverFinds("bees", bees)
	w.neverFinds("sister", sister)

	w.add(owner, sister)
	w.holds(owner, sister)
}

func forgetsAUsersFacts(w editorWorld) {
	id := w.add(owner, bees).ID
	w.add(stranger, bees)
	w.fails(w.bank.ForgetUser(w.Context(), owner), nil)
	w.cannotCorrect(owner, id)
	startsEmpty(w.world)
	w.holds(stranger, bees)
}

func keepsAFactsText(w editorWorld) {
	long := strings.Repeat("Åsa rows. ", 199) + "She sails."
	for _, text := range []string{oddText, "Has two lines.\nThis is the second.", "🐈", long} {
		id := w.add(owner, text).ID
		w.add(owner, text)
		w.holds(owner, text)
		w.correct(owner, id, bees)
		w.correct(owner, id, text)
		w.holds(owner, text)
		w.fails(w.bank.Forget(w.Context(), owner, id), nil)
	}
}
