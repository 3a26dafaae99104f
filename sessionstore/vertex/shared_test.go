package vertex_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/app/storecopy"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/internal/testkit/apitest"
	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file tests user: and app: state, which both Hearth and the service keep.

func adds(key string, n int64) (delta ss.Delta) {
	delta.Add(key, n)
	return delta
}

func TestSharedStateGoesBothWays(t *testing.T) {
	r := newRig(t)
	theirs := r.createForeign(`{"user:lang":"fi","app:motd":"hi"}`)
	first := r.begin(r.store, request(chat, "hello"))
	apitest.Equal(t, "the state of a first turn", r.json(first.State()), `{"app:motd":"hi","user:lang":"fi"}`)
	r.end(first)

	r.set(chat, `{"user:id":9007199254740993}`)
	r.change(chat, adds("app:n", 1))
	r.change(chat, adds("app:n", 1))
	apitest.Equal(t, "what they see", r.serviceState(theirs.ID), `{"app:motd":"hi","app:n":2,"user:id":9007199254740992,"user:lang":"fi"}`)

	r.appendForeign(theirs.ID, time.Now(), foreignText("user", "i", "x", `{"app:n":10,"user:lang":"et","app:motd":null}`))
	r.change(chat, adds("app:n", 1))
	r.create(ss.Key{App: "desk", User: "bob", ID: "desk"}, `{"app:n":0}`) // Now the shop has only its own record to go by.
	r.hasState(chat, `{"app:n":11,"user:id":9007199254740993,"user:lang":"et"}`)
	r.hasState(theirs, `{"app:n":11,"user:id":9007199254740993,"user:lang":"et"}`)
}

func TestACopyTakesWhatAnotherProgramHasSet(t *testing.T) {
	for _, own := range []string{`{}`, `{"app:price":1,"user:order":1}`} {
		r := newRig(t)
		r.create(chat, own)
		r.appendForeign("chat", time.Now(), foreignText("user", "i", "x", `{"app:price":2,"user:order":2}`))
		to := memstore.New()
		r.ok(errOf(storecopy.Copy{From: r.backend.Cold(), To: to}.Run(t.Context())))
		copied, err := ss.New(to, ss.Options{}).Get(t.Context(), chat)
		r.ok(err)
		apitest.Equal(t, "the copy's state after "+own, r.json(copied.State), `{"app:price":2,"user:order":2}`)
	}
}

func TestAppsOnOneEngineKeepTheirOwnState(t *testing.T) {
	r := newRig(t)
	desk := ss.Key{App: "desk", User: "ada", ID: "other"}
	r.create(chat, `{"user:tier":"gold","app:key":"shop's"}`)
	r.create(desk, `{}`)
	r.hasState(desk, `{}`)

	r.set(desk, `{"user:tier":"none"}`)
	r.hasState(chat, `{"app:key":"shop's","user:tier":"gold"}`)
	r.ok(r.store.Erase(t.Context(), desk.Owner(), nil))
	fresh := ss.Key{App: "shop", User: "ada", ID: "fresh"}
	r.create(fresh, `{}`)
	r.hasState(fresh, `{"app:key":"shop's","user:tier":"gold"}`)
}

func TestAForkSendsNoOldSharedValue(t *testing.T) {
	r := newRig(t)
	other := ss.Key{App: chat.App, User: chat.User, ID: "other"}
	r.create(chat, `{}`)
	r.set(chat, `{"user:city":"Oulu"}`)
	r.create(other, `{"user:city":"Tartu"}`)
	source, err := r.store.Get(t.Context(), chat)
	r.ok(err)
	r.ok(errOf(r.store.Create(t.Context(), ss.Key{App: chat.App, User: chat.User, ID: "copy"}, source.Seed())))
	apitest.Equal(t, "the service's state", r.serviceState("copy"), `{"user:city":"Tartu"}`)
}

func TestAnEraseClearsWhatTheServiceKeepsOfAUser(t *testing.T) {
	r := newRig(t)
	theirs := r.createForeign(`{"user:allergy":"peanuts"}`)
	r.ok(r.store.Delete(t.Context(), theirs))
	r.ok(r.store.Erase(t.Context(), chat.Owner(), nil))
	r.create(chat, `{"user:city":"Oulu"}`)
	r.hasState(chat, `{"user:city":"Oulu"}`)
	r.createForeign(`{}`)
	r.ok(r.store.Erase(t.Context(), chat.Owner(), nil))

	apitest.Equal(t, "sessions left", len(r.sessions("")), 0)
	stored, err := r.standIn.Snapshot()
	r.ok(err)
	for _, word := range []string{"peanuts", "Oulu"} {
		apitest.Equal(t, "the service still holds "+word, strings.Contains(string(stored), word), false)
	}
	r.create(chat, `{}`)
	r.hasState(chat, `{}`)
}

func TestAChangeWhoseRecordWasNotWrittenReachesItsOwnAppAndNoOther(t *testing.T) {
	for _, initial := range []string{`{}`, `{"user:old":1,"app:old":1}`} {
		r := newRig(t)
		desk := ss.Key{App: "desk", User: "ada", ID: "desk"}
		r.create(desk, `{}`)
		r.create(chat, initial)
		crash := vertexai.Fault{Method: "AppendEvent", Code: codes.PermissionDenied}
		crashOnce := sync.OnceFunc(func() { r.standIn.Inject(crash, crash) })
		r.onReply(func(any) {
			if len(r.events("chat")) > 0 {
				crashOnce()
			}
		})
		_, err := r.store.Append(t.Context(), chat, &ss.Event{Author: "user", Delta: r.state(`{"user:n":1,"app:n":1}`).Delta()})
		apitest.Equal(t, "the append failed", err != nil, true)
		r.hasState(desk, `{}`)
		r.each(chat, func(who string, session *ss.Session) {
			apitest.Contains(t, who+" state", r.json(session.State), `"user:n":1`, `"app:n":1`)
		})
	}
}

func TestAValueThatAnotherProgramSetsAgainIsAdopted(t *testing.T) {
	r := newRig(t)
	r.create(chat, `{"user:a":1,"app:a":1}`)
	r.set(chat, `{"user:b":1,"app:b":1}`)
	r.create(ss.Key{App: chat.App, User: chat.User, ID: "other"}, `{"user:a":2,"user:b":2,"app:a":2,"app:b":2}`)
	r.appendForeign("other", time.Now(), foreignText("user", "i", "x", `{"user:a":1,"user:b":1,"app:a":1,"app:b":1}`))
	r.hasState(chat, `{"app:a":1,"app:b":1,"user:a":1,"user:b":1}`)
}

// Google does not document that a session shows another's changes, so Hearth's own state must not depend on it.
func TestNoChangeIsUndoneByAServiceThatSharesNothing(t *testing.T) {
	r := newRig(t)
	r.editSessions(showOwnStateOnly)
	r.create(chat, `{"user:a":1,"app:a":1}`)
	r.set(chat, `{"user:b":1,"app:b":1}`)
	r.create(ss.Key{App: chat.App, User: chat.User, ID: "other"}, `{"user:a":2,"user:b":2,"app:a":2,"app:b":2}`)
	r.hasState(chat, `{"app:a":2,"app:b":2,"user:a":2,"user:b":2}`)
}

// showOwnStateOnly makes the session "chat" show the values that were sent through it, and a record's session no shared key.
func showOwnStateOnly(session *vertexpb.Session) {
	fields := session.GetSessionState().GetFields()
	for key := range fields {
		if strings.HasSuffix(session.GetName(), "/chat") {
			fields[key] = structpb.NewNumberValue(1)
		} else if fields["hearth"] != nil && key != "hearth" {
			delete(fields, key)
		}
	}
}

func TestAnEraseRemovesWhatAFailedOneLeft(t *testing.T) {
	r := newRig(t)
	r.create(chat, `{"user:city":"Oulu"}`)
	r.standIn.Inject(vertexai.Fault{Method: "DeleteSession", Code: codes.PermissionDenied})
	apitest.Equal(t, "the first erase failed", r.store.Erase(t.Context(), chat.Owner(), nil) != nil, true)
	r.ok(r.store.Erase(t.Context(), chat.Owner(), nil))
	apitest.Equal(t, "sessions left", len(r.sessions("")), 0)
}
