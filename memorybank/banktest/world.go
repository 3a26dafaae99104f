package banktest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

type world struct {
	*testing.T
	bank memorybank.Bank
}

func batchOf(user sessionstore.User, session string, firstSeq int64, texts ...string) memorybank.Batch {
	batch := memorybank.Batch{
		Session:     sessionstore.Key{App: user.App, User: user.ID, ID: session},
		Incarnation: record.Digest(fmt.Appendf(nil, "%q %q", user, session)),
	}
	for i, text := range texts {
		seq := firstSeq + int64(i)
		batch.Entries = append(batch.Entries, memorybank.Entry{
			Seq: seq, EventID: fmt.Sprint("e", seq), Author: sessionstore.UserAuthor, Time: time.Unix(1_790_000_000+seq, 0), Text: text,
		})
	}
	return batch
}

func (w world) save(batch memorybank.Batch) {
	w.Helper()
	w.fails(w.bank.Save(w.Context(), batch), nil)
}

// tell saves each text in a session of its own.
func (w world) tell(user sessionstore.User, texts ...string) {
	w.Helper()
	for i, text := range texts {
		w.save(batchOf(user, fmt.Sprint("told", i), 1, text))
	}
}

func (w world) search(user sessionstore.User, query string, limit int) []memorybank.Memory {
	w.Helper()
	found, err := w.bank.Search(w.Context(), user, query, limit)
	if err != nil {
		w.Fatalf("Search: %v", err)
	}
	return found
}

func (w world) list(user sessionstore.User) (all []memorybank.Memory) {
	w.Helper()
	page := sessionstore.Page{Size: 3}
	for {
		found, next, err := w.bank.List(w.Context(), user, page)
		if err != nil || len(found) > page.Size {
			w.Fatalf("List gave %d memories for a page of %d: %v", len(found), page.Size, err)
		}
		all = append(all, found...)
		if next == "" {
			return all
		}
		page.Token = next
	}
}

// holds wants the user to have each text once, and nothing else.
func (w world) holds(user sessionstore.User, texts ...string) {
	w.Helper()
	all := w.list(user)
	if len(all) != len(texts) || slices.ContainsFunc(texts, func(text string) bool { return count(all, text) != 1 }) {
		w.Errorf("%v has %+v, want %q", user, all, texts)
	}
}

func (w world) fails(got, want error) {
	w.Helper()
	if !errors.Is(got, want) {
		w.Errorf("got the error %v, want %v", got, want)
	}
}

func count(memories []memorybank.Memory, text string) (n int) {
	for _, memory := range memories {
		n += strings.Count(memory.Text, text)
	}
	return n
}
