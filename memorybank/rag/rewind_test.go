package rag_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"
	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/rag"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestAFailedUploadThatIsThenRewoundOrForkedKeepsEachMessageOnce(t *testing.T) {
	for _, landed := range []bool{true, false} {
		for _, then := range []string{"rewind", "undo", "fork"} {
			t.Run(fmt.Sprint(then, " landed ", landed), func(t *testing.T) {
				ctx, server := t.Context(), vertexai.New(t)
				store := sessionstore.New(memstore.New(), sessionstore.Options{})
				keeper := &memorybank.Keeper{Store: store, Bank: open(t, server, rag.Config{})}
				end := func(key sessionstore.Key, want memorybank.Status) {
					t.Helper()
					status, err := keeper.End(ctx, key)
					apitest.Equal(t, "End", err, nil)
					apitest.Equal(t, "its status", status, want)
				}
				var seed sessionstore.Seed
				for i, word := range []string{"bees", "boats"} {
					seed.Events = append(seed.Events, &sessionstore.Event{
						InvocationID: word, Author: "user", Time: time.Unix(int64(1e9+i), 0), Content: genai.NewContentFromText(word, genai.RoleUser),
					})
				}
				key := sessionstore.Key{App: "a", User: "u", ID: "s"}
				_, err := store.Create(ctx, key, seed)
				apitest.Equal(t, "Create", err, nil)
				server.Inject(vertexai.Fault{Method: "UploadRagFile", Code: codes.Unavailable, AfterEffect: landed})
				end(key, memorybank.Deferred)

				if then == "fork" {
					fork, err := store.Fork(ctx, key, "boats", "f")
					apitest.Equal(t, "Fork", err, nil)
					end(fork.Key, memorybank.Saved)
				} else {
					rewind, err := store.Rewind(ctx, key, "boats")
					apitest.Equal(t, "Rewind", err, nil)
					end(key, memorybank.Saved)
					if then == "undo" {
						_, err = store.Rewind(ctx, key, rewind.InvocationID)
						apitest.Equal(t, "the undo", err, nil)
					}
				}
				end(key, memorybank.Saved)

				files, _, err := keeper.List(ctx, key.Owner(), sessionstore.Page{})
				apitest.Equal(t, "List", err, nil)
				wantBoats := 1
				if then == "rewind" && !landed {
					wantBoats = 0
				}
				apitest.Equal(t, "bees", strings.Count(fmt.Sprint(files), "bees"), 1)
				apitest.Equal(t, "boats", strings.Count(fmt.Sprint(files), "boats"), wantBoats)
			})
		}
	}
}
