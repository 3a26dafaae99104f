package storecopy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/storecopy"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// brittle stops after some commits.
type brittle struct {
	backend.Backend
	left int
	stop func()
}

func (b *brittle) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	b.left--
	if b.left < 0 {
		b.stop()
		return nil, ctx.Err()
	}
	return b.Backend.Commit(ctx, writes)
}

func TestEverythingSurvivesATourOfTheStores(t *testing.T) {
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		ctx, source, middle, last := t.Context(), memstore.New(), kind.Open(t), memstore.New()
		must := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		keys := []sessionstore.Key{{App: "a", User: "u/1", ID: "s"}, {App: "a", User: "u2", ID: "é"}, {App: "b", User: "u2", ID: "s"}}
		keeperOn := func(b backend.Backend) *memorybank.Keeper {
			return &memorybank.Keeper{Store: sessionstore.New(b, sessionstore.Options{}), Bank: builtin.New(b, builtin.Options{})}
		}
		keeper := keeperOn(source)
		for i, key := range keys {
			event := &sessionstore.Event{Author: "user", Content: genai.NewContentFromText("a heron", genai.RoleUser), Artifacts: []sessionstore.Artifact{
				{Name: "user:big", Part: genai.NewPartFromText(strings.Repeat("x", 2<<20))}, {Name: "small", Part: genai.NewPartFromText("y")},
			}}
			event.Delta.Add("app:n", 1)
			event.Delta.Add("user:n", 1)
			event.Delta.Add("n", 1)
			// The first state is in its head, and the others are kept apart.
			state := sessionstore.State{"notes": []byte(`"` + strings.Repeat("n", i*40_000) + `"`)}
			must(keeper.Store.Create(ctx, key, sessionstore.Seed{State: state}))
			must(keeper.Store.Append(ctx, key, event))
			must(keeper.End(ctx, key))
			_, _, err := keeper.Store.AddRun(ctx, sessionstore.RunRequest{Session: key, Message: event.Content, Cron: "0 9 * * *"})
			must(nil, err)
		}
		describe := func(b backend.Backend) string {
			var all []any
			for _, key := range keys {
				k := keeperOn(b)
				session, err := k.Store.Get(ctx, key)
				big, bigErr := k.Store.Artifact(ctx, key, "user:big", 0)
				memories, searchErr := k.Search(ctx, key.Owner(), "heron", 0)
				runs, _, runsErr := k.Store.ListRuns(ctx, sessionstore.Key{App: key.App, User: key.User}, sessionstore.Page{})
				jobs, _, jobsErr := inside.Of(k.Store).DueJobs(ctx, time.Now().Add(48*time.Hour))
				must(nil, errors.Join(err, bigErr, searchErr, runsErr, jobsErr))
				all = append(all, session, len(big.Part.Text), memories[0].Text, runs[0], len(jobs))
			}
			text, err := json.Marshal(all)
			must(nil, err)
			return string(text)
		}

		toMiddle := func(to backend.Backend) storecopy.Copy {
			return storecopy.Copy{From: source, To: to, WholeSessions: kind.Name == "vertex"}
		}
		cut, stop := context.WithCancel(ctx)
		defer stop()
		_, err := toMiddle(&brittle{middle, 2, stop}).Run(cut)
		apitest.Equal(t, "the first run was cut short", err != nil, true)
		must(toMiddle(middle).Run(ctx))
		must(storecopy.Copy{From: middle, To: last}.Run(ctx))
		apitest.Equal(t, "after two copies", describe(last), describe(source))
		again, err := toMiddle(middle).Run(ctx)
		apitest.Equal(t, fmt.Sprint("copied by a third run, with the error ", err), again.Copied, 0)

		must(keeperOn(middle).Store.Append(ctx, keys[0], &sessionstore.Event{Author: "user"}))
		_, err = toMiddle(middle).Run(ctx)
		apitest.Equal(t, "newer data is not replaced", errors.Is(err, storecopy.ErrDiffers), true)

		forced := toMiddle(middle)
		forced.Overwrite = true
		must(forced.Run(ctx))
		session, err := keeperOn(middle).Store.Get(ctx, keys[0])
		must(nil, err)
		apitest.Equal(t, "events after an overwrite", len(session.Events), 1)
	})
}
