package functions_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func stateOf(t *testing.T, session *sessionstore.Session) string {
	t.Helper()
	data, err := json.Marshal(session.State)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestInfoRoutes(t *testing.T) {
	api := inMemory(t).start()
	apitest.Equal(t, "health", api.Do("GET", "/health", "").OK().Body, `{"status":"ok"}`)
	apitest.Contains(t, "version", api.Do("GET", "/version", "").OK().Body, `"language":"go"`, `"language_version":"1.`)
	apitest.Equal(t, "apps", api.Do("GET", "/list-apps?relative_path=./", "").OK().Body, `["shop"]`)
	apitest.Contains(t, "details", api.Do("GET", "/list-apps?detailed=true", "").OK().Body, `{"apps":[{"name":"shop","rootAgentName":"clerk"`)
	api.Do("GET", "/nowhere", "").Fails(404, "no_such_route", "Not Found")
	apitest.Equal(t, "Allow", api.Do("GET", "/run", "").Fails(405, "method_not_allowed", "POST").Header.Get("Allow"), "POST")
}

func TestSessionLifeInADKShapes(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		apitest.Equal(t, "empty list", api.Do("GET", sessionsPath, "").OK().Body, "[]")
		api.Do("GET", chatPath, "").Fails(404, "session_not_found", "Session not found")
		api.Do("PATCH", chatPath, `{"stateDelta":{}}`).Fails(404, "session_not_found", "s1")

		created := api.Do("POST", sessionsPath, `{"session_id":"s1","state":{"a":"<b>","user:b":9007199254740993,"temp:c":3}}`)
		apitest.Contains(t, "created", created.OK().Body,
			`{"id":"s1","appName":"shop","userId":"u1","state":{"a":"<b>","user:b":9007199254740993},"events":[],"lastUpdateTime":1`)
		api.Do("POST", chatPath, "").Fails(409, "session_exists", "Session already exists: s1")

		patched := api.Do("PATCH", chatPath,
			`{"stateDelta":{"n":null},"stateOps":[{"op":"append","key":"l","value":1},{"op":"delete","key":"a"},{"op":"add","key":"app:t","value":2}]}`)
		apitest.Equal(t, "state", stateOf(t, patched.Session()), `{"app:t":2,"l":[1],"n":null,"user:b":9007199254740993}`)
		apitest.Contains(t, "event", patched.Body, `"invocationId":"p-`, `"stateDelta":{"a":null,"l":[1],"n":null}`, `"seq":1`, `"op":"add"`)
		apitest.Contains(t, "list", api.Do("GET", sessionsPath, "").Body, `"state":{"l":[1],"n":null},"events":[]`)

		for range 2 {
			apitest.Equal(t, "delete", api.Do("DELETE", chatPath, "").OK().Body, "null")
		}
		again := api.Do("POST", chatPath, "").Session()
		apitest.Equal(t, "a new session with the old id", apitest.Outline(again.Events)+stateOf(t, again), `{"app:t":2,"user:b":9007199254740993}`)
	})
}

func TestCreateByIDTakesAStateOrAnEnvelope(t *testing.T) {
	api := inMemory(t).start(func(s *setup) { s.InitialState = sessionstore.State{"a": []byte("0")} })
	for i, c := range [][2]string{
		{``, `{"a":0}`},
		{`null`, `{"a":0}`},
		{"\ufeff{\"a\":1}\r\n", `{"a":1}`},
		{`{"state":{"a":1}}`, `{"a":1}`},
		{`{"state":null,"events":[{"author":"user","actions":{"state_delta":{"b":2}}}]}`, `{"a":0,"b":2}`},
		{`{"state":"Ohio"}`, `{"a":0,"state":"Ohio"}`},
		{`{"state":{"a":1},"b":2}`, `{"a":0,"b":2,"state":{"a":1}}`},
	} {
		apitest.Equal(t, c[0], stateOf(t, api.Do("POST", fmt.Sprint(sessionsPath, "/", i), c[0]).Session()), c[1])
	}
}

func TestInitialStateSetsASharedKeyOnlyIfItIsMissing(t *testing.T) {
	api := inMemory(t).start(func(s *setup) {
		s.InitialState = sessionstore.State{"step": []byte("1"), "user:city": []byte(`"Oulu"`), "app:mode": []byte(`"calm"`)}
	})
	apitest.Equal(t, "the first session", stateOf(t, api.Do("POST", chatPath, "").Session()), `{"app:mode":"calm","step":1,"user:city":"Oulu"}`)
	api.Do("PATCH", chatPath, `{"stateDelta":{"step":2,"user:city":"Tartu","app:mode":null}}`).OK()

	for way, create := range map[string]func(sessionstore.Key){
		"create": func(key sessionstore.Key) { api.Do("POST", client.SessionPath(key), "").OK() },
		"import": func(key sessionstore.Key) {
			api.Do("POST", client.SessionPath(key), `{"events":[{"author":"user"}]}`).OK()
		},
		"turn": func(key sessionstore.Key) { api.Say(key, "hi").OK() },
		"run": func(key sessionstore.Key) {
			api.Do("POST", client.SessionPath(key)+"/runs", `{"createSession":true,"delaySeconds":3600,"newMessage":{"parts":[{"text":"hi"}]}}`)
		},
	} {
		key := chat
		key.ID = way
		create(key)
		state := stateOf(t, api.Do("GET", client.SessionPath(key), "").Session())
		apitest.Contains(t, "a session from a "+way, state, `"app:mode":null`, `"step":1`, `"user:city":"Tartu"`)
	}

	own := api.Do("POST", sessionsPath+"/own", `{"user:city":"Riga"}`).Session()
	apitest.Contains(t, "a session with a city of its own", stateOf(t, own), `"user:city":"Riga"`)
}

func TestAnyLegalIDSurvivesThePath(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		for _, id := range []string{"/", "a/b", ".", "..", "%2F", "100%", "a b?c#d", "__x__", "stream", "Ünï 語", strings.Repeat("é", 128)} {
			key := sessionstore.Key{App: "shop", User: id, ID: id}
			apitest.Equal(t, "created", api.Do("POST", client.SessionPath(key), "").Session().Key, key)
			api.Say(key, "hi").OK()
			apitest.Equal(t, id, apitest.Outline(api.Session(key).Events), "user:hi clerk:heard hi")
		}
		for id, cause := range map[string]string{"a%00": "control", "%20a": "space", "%FF": "UTF-8", strings.Repeat("x", 257): "256"} {
			api.Do("POST", sessionsPath+"/"+id, "").Fails(400, "invalid_input", cause)
		}
	})
}

func TestEventFiltersAndPages(t *testing.T) {
	api := inMemory(t).start()
	for _, id := range []string{"s1", "s2", "s3"} {
		api.Do("POST", sessionsPath+"/"+id, "").OK()
	}
	api.Say(chat, "one", `"stateDelta":{"plan":1}`)
	api.Say(chat, "two")
	for query, want := range map[string]string{"recent=1": "clerk:heard two", "recent=0": "", "after=2": "user:two clerk:heard two", "after=9": ""} {
		session := api.Do("GET", chatPath+"?"+query, "").Session()
		apitest.Equal(t, query, apitest.Outline(session.Events)+stateOf(t, session), want+`{"plan":1}`)
	}
	var order []string
	for token, more := "", true; more; more = token != "" {
		var page []sessionstore.Session
		response := api.Do("GET", sessionsPath+"?pageSize=2&pageToken="+token, "")
		response.Decode(&page)
		for _, session := range page {
			order = append(order, session.Key.ID)
		}
		order, token = append(order, "|"), response.Header.Get("X-Next-Page-Token")
	}
	apitest.Equal(t, "pages", strings.Join(order, " "), "s1 s3 | s2 |")
	api.Do("GET", chatPath+"?recent=-1", "").Fails(400, "invalid_input", "recent")
	api.Do("GET", sessionsPath+"?pageSize=x", "").Fails(400, "invalid_input", "pageSize")
	api.Do("GET", sessionsPath+"?pageToken=x", "").Fails(400, "invalid_input", "page token")
}

func TestPatchWithAKeyIsAppliedOnce(t *testing.T) {
	api := inMemory(t).start()
	api.Do("POST", chatPath, "")
	for range 2 {
		apitest.Equal(t, "state", stateOf(t, api.Keyed("k").Do("PATCH", chatPath, `{"stateOps":[{"op":"add","key":"n","value":1}]}`).Session()), `{"n":1}`)
	}
	api.Keyed("k").Do("PATCH", chatPath, `{"stateOps":[{"op":"add","key":"n","value":2}]}`).Fails(422, "idempotency_key_reused", "key")
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	api.Do("POST", chatPath, `{"word":"x"}`).OK()
	run := func(members string) string { return `{"appName":"shop","userId":"u1","sessionId":"s1"` + members + `}` }
	hi := `,"newMessage":{"parts":[{"text":"hi"}]}`
	for _, c := range [][2]string{
		{run(`,"newMessage":{"parts":[null]}`), "newMessage.parts[0] is null"},
		{run(``), "newMessage is required"},
		{run(hi) + " and more", "text after the JSON"},
		{run(hi)[:30], "ends too early"},
		{`[]`, "want an object"},
		{`{"userId":"u1"}`, "appName is required"},
		{run(`,"newMessage":{"parts":[{"text":1}]}`), "newMessage.parts[0].text: want a string"},
		{run(`,"newMessage":{"parts":[{"txt":"hi"}]}`), "newMessage.parts[0].txt is not a known field"},
		{run(`,"newMessage":{"parts":[{"text":""}]}`), "parts[0] is empty"},
		{run(`,"newMessage":{"parts":[{"text":"` + "\xff" + `"}]}`), "UTF-8"},
		{run(`,"newMessage":{"role":"model","parts":[{"text":"hi"}]}`), "newMessage.role"},
		{run(`,"newMessage":{"parts":[{"inlineData":{"mimeType":"image/png","data":"!"}}]}`), "inlineData.data"},
		{run(`,"newMessage":{"parts":[{"functionResponse":{"id":"x","name":"order"}}]}`), "no open call"},
		{run(hi + `,"onBusy":"barge"`), "onBusy"},
		{run(hi + `,"stateDelta":[1]`), "stateDelta: want an object"},
		{run(hi + `,"stateOps":[{"op":"double","key":"n","value":1}]`), "unknown op"},
		{run(hi + `,"stateOps":[{"op":"add","key":"n","value":1.5}]`), "integer"},
		{run(hi + `,"stateDelta":{"ok":1},"stateOps":[{"op":"add","key":"word","value":1}]`), `"word"`},
		{run(hi + `,"stateDelta":{"` + strings.Repeat("k", 513) + `":1}`), "512"},
		{run(hi + `,"stateDelta":{"deep":` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + `}`), "nesting"},
	} {
		for _, route := range []string{"/run", "/run_sse"} {
			api.Do("POST", route, c[0]).Fails(400, "invalid_input", c[1])
		}
	}
	api.Say(chat, "hi", `"stateDelta":{"big":"`+strings.Repeat("x", 768<<10)+`"}`).Fails(413, "too_large", "768 KiB")
	api.Say(chat, strings.Repeat("x", 16<<20)).Fails(413, "too_large", "16 MiB")
	api.Do("PATCH", chatPath, `{}`).Fails(400, "invalid_input", "stateDelta")
	api.Do("POST", sessionsPath, `{"events":[{"author":"user"},{"author":7}]}`).Fails(400, "invalid_input", "events[1]: author")
	api.Say(sessionstore.Key{App: "shoe", User: "u1", ID: "s1"}, "hi").Fails(404, "app_not_found", "shoe")
	api.Do("POST", "/run_sse", strings.Replace(run(hi), "s1", "s2", 1)).Fails(404, "session_not_found", "Session not found: s2")

	session := api.Session(chat)
	apitest.Equal(t, "the session", apitest.Outline(session.Events)+stateOf(t, session), `{"word":"x"}`)
	apitest.Equal(t, "sessions", strings.Count(api.Do("GET", sessionsPath, "").Body, `"id"`), 1)
	apitest.Equal(t, "model calls", w.cloud.Gemini.Count(), 0)
}
