package functions_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// mark is in every value that an end user must not see. It is made of digits so that a number can hold it.
const mark = "773415590286412"

// markedImport has the mark in each place where an imported event can hold an app: or temp: value.
var markedImport = strings.ReplaceAll(`{"sessionId":"s1","events":[{
	"author":"clerk","invocationId":"imported","content":{"role":"model","parts":[{"text":"a fact"}]},
	"actions":{"stateDelta":{"app:set":MARK,"temp:set":MARK,"app:list":[MARK]},"agentState":{"saved":[{"app:deep":MARK,"kept":1}]},"app:member":MARK},
	"options":{"update_context":{"app:early":MARK,"temp:early":MARK}},
	"customMetadata":{"stateOps":[{"op":"append","key":"app:list","value":MARK}],
		"state_ops":[{"op":"add","key":"app:n","value":MARK}],"app:note":MARK}}]}`, "MARK", mark)

// withMarkedState has the shop hold marked values, and quote them in the ways that code does by accident.
func (w *world) withMarkedState(s *setup) {
	s.InitialState = sessionstore.State{"app:margin": []byte(mark + ".5")}
	s.Deliver = func(context.Context, sessionstore.Delivery) error { return errors.New("down") }
	hide := w.tool("hide", func(_ context.Context, call *agent.Call) (string, error) {
		state := call.State
		return "", errors.Join(state.Set("app:a", mark), state.Append("app:b", mark), state.Set("temp:c", mark), state.Append("temp:d", mark))
	})
	misread := w.tool("misread", func(_ context.Context, call *agent.Call) (string, error) {
		_, err := call.State.Get("app:margin", new(int))
		return "", err
	})
	failOnRequest := func(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
		switch request.Contents[len(request.Contents)-1].Parts[0].Text {
		case "fail the model":
			return nil, &agent.ModelError{Model: "m", Status: 500, Err: errors.New("cannot take the prompt " + mark)}
		case "fail the agent":
			return nil, errors.New("the token " + mark + " has expired")
		}
		return nil, nil
	}
	clerk := s.Apps["shop"].(*agent.LLM)
	clerk.Tools = append(clerk.Tools, tools.GetSessionState(), hide, misread)
	clerk.BeforeModel = append(clerk.BeforeModel, failOnRequest)
}

// plantMarks fills the session as a backend would.
func plantMarks(t *testing.T, trusted apitest.API) {
	apitest.Contains(t, "the import", trusted.Do("POST", sessionsPath, markedImport).OK().Body, `"app:early":`+mark, `"app:note":`+mark)
	for _, text := range []string{"use hide", "use get_session_state", "fail the model", "fail the agent"} {
		apitest.Contains(t, "what a backend sees of "+text, trusted.Keyed(text).Say(chat, text).Body, mark)
	}
	byKey := `{"sessionId":"s2","events":[{"author":"clerk","content":{"role":"user","parts":[
		{"functionResponse":{"name":"get_session_state","response":{"key":"app:a","value":"` + mark + `"}}}]}}]}`
	trusted.Do("POST", sessionsPath, byKey).OK()
}

// plantMarkedRuns leaves a run with a marked delta, and one with a marked error, whose id it returns. The news of that stays undelivered.
func plantMarkedRuns(t *testing.T, trusted apitest.API) string {
	createRun(trusted, "later", `"delaySeconds":3600`, `"stateDelta":{"app:a":"`+mark+`"}`)
	failed := createRun(trusted.Keyed("run"), "fail the agent")
	trusted.Do("POST", "/tasks/run", fmt.Sprintf(`{"appName":%q,"userId":%q,"sessionId":%q}`, chat.App, chat.User, chat.ID)).OK()
	apitest.Contains(t, "what a backend sees of a run", getRun(trusted, failed.ID).Error, mark)
	return failed.ID
}

// A visit is an end user's request to a route.
type visit struct {
	// route is as in the route table, and rest follows its path.
	route, rest string
	key, body   string
	// status is the one to expect, so that a refusal cannot pass for a clean reply.
	status int
}

// visits are made in order. A new route needs one, which has it send all that it can.
func visits() []visit {
	const user = "/apps/{app}/users/{user}"
	const session = user + "/sessions/{session}"
	all := []visit{
		{route: "GET /health", status: 200},
		{route: "GET /version", status: 200},
		{route: "GET /openapi.json", status: 200},
		{route: "GET /list-apps", rest: "?detailed=true", status: 200},
		{route: "POST /tasks/save-memory", status: 403},
		{route: "POST /tasks/sweep", status: 403},
		{route: "POST /tasks/run", status: 403},
	}
	for _, route := range []string{"POST /run", "POST /run_sse"} {
		for _, text := range []string{"use hide", "use get_session_state"} {
			replay := visit{route: route, key: text, body: apitest.RunBody(chat, text), status: 200}
			all = append(all, replay, visit{route: route, body: replay.body, status: 200})
		}
		all = append(all,
			visit{route: route, body: apitest.RunBody(chat, "use misread", `"streaming":true`), status: 200},
			visit{route: route, body: apitest.RunBody(chat, "fail the model"), status: 502},
			visit{route: route, body: apitest.RunBody(chat, "fail the agent"), status: 500},
		)
	}
	return append(all, []visit{
		{route: "POST " + session + "/runs", key: "run", body: runBody("fail the agent"), status: 202},
		{route: "GET " + session + "/runs", status: 200},
		{route: "GET " + user + "/runs", status: 200},
		{route: "GET " + session + "/runs/{run}", status: 200},
		{route: "DELETE " + session + "/runs/{run}", status: 200},
		{route: "GET /apps/{app}/approvals", status: 403},
		{route: "GET /apps/{app}/sessions", status: 403},
		{route: "GET /apps/{app}/feedback", status: 403},
		{route: "GET /apps/{app}/usage", status: 403},
		{route: "POST " + session + "/approvals/{approval}", body: `{"confirmed":true}`, status: 404},
		{route: "PUT " + session + "/feedback/{invocation}", body: `{"score":1}`, status: 200},
		{route: "GET " + session + "/feedback", status: 200},
		{route: "GET " + user + "/usage", status: 200},
		{route: "POST " + session + "/fork", status: 200},
		{route: "GET " + session + "/stream", status: 200},
		{route: "POST " + session + "/cancel", status: 200},
		{route: "GET " + session, status: 200},
		{route: "POST " + session, rest: "-new", status: 200},
		{route: "PATCH " + session, key: "patch", body: `{"stateDelta":{"n":1}}`, status: 200},
		{route: "PATCH " + session, key: "patch", body: `{"stateDelta":{"n":1}}`, status: 200},
		{route: "POST " + user + "/sessions", status: 200},
		{route: "GET " + user + "/sessions", status: 200},
		{route: "POST " + session + "/artifacts", body: `{"filename":"a","artifact":{"text":"b"}}`, status: 200},
		{route: "GET " + session + "/artifacts", status: 200},
		{route: "GET " + session + "/artifacts/{name...}", status: 200},
		{route: "GET " + session + "/artifacts/{name...}", rest: "/versions/metadata", status: 200},
		{route: "POST " + session + "/end", status: 200},
		{route: "PATCH " + user + "/memory", body: `{"sessionId":"s2"}`, status: 200},
		{route: "POST " + user + "/memory", body: `{"text":"A fact."}`, status: 200},
		{route: "PUT " + user + "/memory/{memory}", body: `{"text":"A fact."}`, status: 404},
		{route: "POST /apps/{app}/memory/distil", status: 403},
		{route: "GET " + user + "/memory", status: 200},
		{route: "GET " + user + "/memory", rest: "?query=fact", status: 200},
		{route: "GET " + session + "/export", status: 200},
		{route: "GET " + user + "/export", status: 200},
		{route: "DELETE " + session + "/artifacts/{name...}", status: 200},
		{route: "POST " + session + "/rewind", body: `{"beforeInvocationId":"imported"}`, status: 200},
		{route: "DELETE " + user + "/memory/{memory}", status: 404},
		{route: "DELETE " + session, status: 200},
		{route: "DELETE " + user, status: 200},
	}...)
}

func TestNoRouteShowsAnEndUserAppOrTempValues(t *testing.T) {
	for _, route := range functions.Routes() {
		name := route[0] + " " + route[1]
		if !slices.ContainsFunc(visits(), func(v visit) bool { return v.route == name }) {
			t.Errorf("%s has no visit", name)
		}
	}
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start(signIn, withQueue, w.withMarkedState)
		plantMarks(t, api.With("Who", "backend"))
		run := plantMarkedRuns(t, api.With("Who", "backend"))
		fill := strings.NewReplacer("{app}", chat.App, "{user}", chat.User, "{session}", chat.ID, "{name...}", "a", "{memory}", "none", "{run}", run,
			"{approval}", "none", "{invocation}", "imported")
		for _, v := range visits() {
			method, path, _ := strings.Cut(fill.Replace(v.route)+v.rest, " ")
			response := api.With("Who", chat.User).Keyed(v.key).Do(method, path, v.body)
			keepsNoUsage := strings.HasSuffix(path, "/usage") && inside.Of(api.store).CheckCountsUsage() != nil
			if response.Status != v.status && !keepsNoUsage {
				t.Errorf("%s %s: status %d, want %d: %.300s", method, path, response.Status, v.status, response.Body)
			}
			sent := fmt.Sprint(response.Header, response.Body)
			if before, _, found := strings.Cut(sent, mark); found {
				t.Errorf("%s %s shows a marked value after %s", method, path, before[max(0, len(before)-80):])
			}
		}
	})
}

func TestAnEndUserIsNotShownTheTextOfAnErrorThatWrapsALimit(t *testing.T) {
	api := inMemory(t).start(signIn, func(s *setup) {
		clerk := s.Apps["shop"].(*agent.LLM)
		clerk.BeforeModel = append(clerk.BeforeModel, func(context.Context, *agent.Turn, *agent.ModelRequest) (*agent.ModelResponse, error) {
			return nil, fmt.Errorf("auditing with the token %s: %w", mark, sessionstore.ErrTooLarge)
		})
	})
	user := api.With("Who", chat.User)
	for _, body := range []string{user.Say(chat, "hi").Body, user.Do("GET", chatPath, "").Body} {
		apitest.Contains(t, "the reply", body, agent.CodeLimit, "reached a limit")
		apitest.Equal(t, "it holds the token", strings.Contains(body, mark), false)
	}
	apitest.Contains(t, "what a backend sees", api.With("Who", "backend").Do("GET", chatPath, "").Body, mark)
}

func TestEndUsersStillSeeWhatLiesBesideHiddenValues(t *testing.T) {
	w := inMemory(t)
	api := w.start(signIn, w.withMarkedState)
	trusted, user := api.With("Who", "backend"), api.With("Who", chat.User)
	plantMarks(t, trusted)
	apitest.Contains(t, "the session", user.Do("GET", chatPath, "").Body, `"agentState":{"saved":[{"kept":1}]}`, `"errorCode":"MODEL_ERROR"`)
	apitest.Contains(t, "a tool's error", user.Say(chat, "use misread").Body, "app:margin")
	user.Say(chat, "fail the model").Fails(502, "model_failed", "model")
	apitest.Contains(t, "what a backend sees afterwards", trusted.Do("GET", chatPath, "").Body, `"app:deep":`+mark, "the token "+mark)
}
