package functions_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

func TestExportHoldsEverythingOfOneUser(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		apitest.Equal(t, "nothing yet", api.Do("GET", userPath+"/export", "").OK().Body,
			`{"appName":"shop","userId":"u1","state":{},"sessions":[],"artifacts":[],"memories":[]}`)
		api.Say(sessionstore.Key{App: "shop", User: "u12", ID: "s1"}, "somebody else")
		api.Say(chat, strings.Repeat("a", 300<<10), `"stateDelta":{"events":[],"user:name":"Ada","app:rate":7}`)
		if _, err := api.store.Create(t.Context(), nextChat, sessionstore.Seed{Events: conversation(150)}); err != nil {
			t.Fatal(err)
		}
		api.Do("POST", client.SessionPath(nextChat)+"/end", "").OK()

		var export struct {
			State    sessionstore.State
			Sessions []*sessionstore.Session
			Memories []memorybank.Memory
		}
		response := api.Do("GET", userPath+"/export", "")
		response.Decode(&export)
		apitest.Equal(t, "export", fmt.Sprint(string(export.State["user:name"]), stateOf(t, export.Sessions[0]), len(export.Sessions),
			len(export.Sessions[0].Events[0].Text()), len(export.Sessions[1].Events), len(export.Memories)), `"Ada"{"events":[]}2 307200 150 150`)
		apitest.Equal(t, "holds another's text", strings.Contains(response.Body, "somebody"), false)
	})
}

// recordsOf lists what the database holds of the user.
func (w *world) recordsOf(user sessionstore.User) (ids []string) {
	scan := backend.Scan{Partition: backend.Partition{App: user.App, User: user.ID}, From: "A", To: "zzz", Limit: 100}
	result, err := w.open().Load(w.t.Context(), backend.Query{Scans: []backend.Scan{scan}})
	if err != nil {
		w.t.Fatal(err)
	}
	for _, r := range result.Scans[0] {
		ids = append(ids, r.Key.ID)
	}
	return ids
}

func TestEraseThatRacesATurnAndASaveLeavesNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		saving, proceed := make(chan struct{}), make(chan struct{})
		worker := w.start((&spyBank{beforeSave: func(context.Context, memorybank.Batch) error {
			close(saving)
			<-proceed
			return nil
		}}).install)
		a, b := w.start(), w.start()
		neighbour := sessionstore.Key{App: "shop", User: "u12", ID: "s1"}
		a.Say(neighbour, "hi", `"stateDelta":{"user:name":"Bo","app:rate":7}`).OK()
		a.Keyed("k").Say(nextChat, strings.Repeat("bees ", 30_000), `"stateDelta":{"user:name":"Ada"}`).OK()
		save := later(func() apitest.Response { return worker.Do("POST", client.SessionPath(nextChat)+"/end", "") })
		<-saving
		turn := w.startSlow(a.API)

		erase := later(func() apitest.Response { return b.Do("DELETE", userPath, "") })
		turn().Fails(404, "session_not_found", "s1")
		a.Say(chat, "back so soon").Fails(409, "user_being_erased", "erased")
		close(proceed)
		save()
		apitest.Equal(t, "erase", erase().OK().Body, `{"erased":true}`)

		apitest.Equal(t, "records", fmt.Sprint(w.recordsOf(chat.Owner())), "[]")
		apitest.Equal(t, "memories", len(memoriesAt(worker, userPath+"/memory?query=bees")), 0)
		apitest.Equal(t, "the neighbour", stateOf(t, a.Session(neighbour)), `{"app:rate":7,"user:name":"Bo"}`)
		apitest.Equal(t, "a fresh start", stateOf(t, a.Do("POST", chatPath, "").Session()), `{"app:rate":7}`)
	})
}

func TestEraseAmidTrafficLeavesNothingFromBefore(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		var traffic sync.WaitGroup
		for i := range 6 {
			key := sessionstore.Key{App: "shop", User: "u1", ID: fmt.Sprint(i)}
			a.Do("POST", client.SessionPath(key), "").OK()
			body := strings.Replace(apitest.RunBody(key, "use order", `"stateOps":[{"op":"add","key":"user:n","value":1}]`), `"createSession":true,`, "", 1)
			traffic.Go(func() {
				for a.Do("POST", "/run", body).Status == 200 {
					a.Do("POST", client.SessionPath(key)+"/end", "")
				}
			})
		}
		for w.ran("order") < 12 {
			time.Sleep(time.Millisecond)
		}
		apitest.Equal(t, "erase", b.Do("DELETE", userPath, "").OK().Body, `{"erased":true}`)
		traffic.Wait()
		apitest.Equal(t, "records", fmt.Sprint(w.recordsOf(chat.Owner())), "[]")
	})
}

type unforgetting struct{ memorybank.Bank }

func (unforgetting) ForgetUser(context.Context, sessionstore.User) error {
	return sessionstore.ErrUnavailable
}

func TestSweepFinishesAnErase(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		sick := w.start(func(s *setup) { s.keeper = func(k *memorybank.Keeper) { k.Bank = unforgetting{k.Bank} } })
		sick.Say(chat, "I keep bees")
		sick.Do("POST", chatPath+"/end", "").OK()
		accepted := sick.Do("DELETE", userPath, "")
		apitest.Equal(t, "erase", fmt.Sprint(accepted.Status, accepted.Body), `202{"erased":false}`)
		apitest.Equal(t, "sweep", sweep(w.start()), sessionstore.SweepReport{Erased: 1, Complete: true})
		apitest.Equal(t, "records", fmt.Sprint(w.recordsOf(chat.Owner())), "[]")
	})
}
