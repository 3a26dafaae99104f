package memorybank_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestASystemsMessageIsNotSavedAndTheReplyIs(t *testing.T) {
	var imported sessionstore.Session
	err := json.Unmarshal([]byte(`{"events": [
		{"author": "user", "content": {"parts": [{"text": "Where is it?"}]}},
		{"author": "user", "content": {"parts": [{"text": "I am depot 4."}]}, "customMetadata": {"trigger": "shipping"}},
		{"author": "bot", "content": {"parts": [{"text": "It has shipped."}]}}]}`), &imported)
	if err != nil {
		t.Fatal(err)
	}
	db := memstore.New()
	keeper := &memorybank.Keeper{Store: sessionstore.New(db, sessionstore.Options{}), Bank: builtin.New(db, builtin.Options{})}
	key := sessionstore.Key{App: "shop", User: "ada", ID: "s"}
	if _, err := keeper.Store.Create(t.Context(), key, sessionstore.Seed{}); err != nil {
		t.Fatal(err)
	}
	for _, event := range imported.Events {
		if _, err := keeper.Store.Append(t.Context(), key, event); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := keeper.End(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	memories, _, err := keeper.Bank.List(t.Context(), key.Owner(), sessionstore.Page{Size: 10})
	var saved []string
	for _, memory := range memories {
		saved = append(saved, memory.Author+": "+memory.Text)
	}
	slices.Sort(saved)
	if err != nil || !slices.Equal(saved, []string{"bot: It has shipped.", "user: Where is it?"}) {
		t.Errorf("the bank has %q, with the error %v", saved, err)
	}
}
