package memorybank_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/genai"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func ExampleKeeper() {
	ctx, database := context.Background(), memstore.New()
	keeper := &memorybank.Keeper{Store: sessionstore.New(database, sessionstore.Options{}), Bank: builtin.New(database, builtin.Options{})}
	key := sessionstore.Key{App: "travel", User: "u1", ID: "s1"}
	said := &sessionstore.Event{Author: sessionstore.UserAuthor, Content: genai.NewContentFromText("My home airport is Oulu.", genai.RoleUser)}
	if _, err := keeper.Store.Create(ctx, key, sessionstore.Seed{Events: []*sessionstore.Event{said}}); err != nil {
		log.Fatal(err)
	}
	if _, err := keeper.End(ctx, key); err != nil {
		log.Fatal(err)
	}
	memories, err := keeper.Search(ctx, key.Owner(), "airports", 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(memories[0].Text)
	// Output: My home airport is Oulu.
}
