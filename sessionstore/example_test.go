package sessionstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func ExampleStore_Rewind() {
	ctx, store := context.Background(), sessionstore.New(memstore.New(), sessionstore.Options{})
	session, err := store.Create(ctx, sessionstore.Key{App: "shop", User: "u1"}, sessionstore.Seed{})
	if err != nil {
		log.Fatal(err)
	}
	var last *sessionstore.Event
	for range 3 {
		event := &sessionstore.Event{Author: sessionstore.UserAuthor}
		event.Delta.Add("clicks", 1)
		event.Delta.Add("user:clicks", 1)
		last, err = store.Append(ctx, session.Key, event)
		if err != nil {
			log.Fatal(err)
		}
	}
	if _, err := store.Rewind(ctx, session.Key, last.InvocationID); err != nil {
		log.Fatal(err)
	}
	session, err = store.Get(ctx, session.Key)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s in the session, %s for the user\n", session.State["clicks"], session.State["user:clicks"])
	// Output: 2 in the session, 3 for the user
}
