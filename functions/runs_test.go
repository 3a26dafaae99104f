package functions_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

var runsPath = chatPath + "/runs"

func runBody(text string, extra ...string) string {
	members := append([]string{`"createSession":true`, `"newMessage":{"parts":[{"text":` + apitest.Quote(text) + `}]}`}, extra...)
	return "{" + strings.Join(members, ",") + "}"
}

func createRun(api apitest.API, text string, extra ...string) (run sessionstore.Run) {
	api.T.Helper()
	response := api.Do("POST", runsPath, runBody(text, extra...))
	apitest.Equal(api.T, "the status of "+response.Body, response.Status, 202)
	apitest.Equal(api.T, "the error", json.Unmarshal([]byte(response.Body), &run), nil)
	return run
}

func getRun(api apitest.API, id string) (run sessionstore.Run) {
	api.T.Helper()
	api.Do("GET", runsPath+"/"+id, "").OK().Decode(&run)
	return run
}

// A jobQueue hands its jobs to the test.
type jobQueue chan sessionstore.Job

func (q jobQueue) Enqueue(_ context.Context, job sessionstore.Job) error {
	q <- job
	return nil
}

// withQueue keeps the handler from running anything by itself.
func withQueue(s *setup) { s.Queue = make(jobQueue, 1000) }

func TestARunIsAcceptedAtOnceAndCanBeFollowed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		news := make(chan sessionstore.Delivery, 1)
		api := w.start(func(s *setup) {
			s.Deliver = func(_ context.Context, delivery sessionstore.Delivery) error {
				news <- delivery
				return nil
			}
		})
		run := createRun(api.Keyed("k"), "use slow", `"stateDelta":{"lang":"Sami"}`)
		apitest.Equal(t, "the status", run.Status, sessionstore.RunScheduled)
		<-w.entered
		apitest.Equal(t, "the status in the tool", getRun(api.API, run.ID).Status, sessionstore.RunRunning)
		apitest.Equal(t, "a repeat", createRun(api.Keyed("k"), "use slow", `"stateDelta":{"lang":"Sami"}`).ID, run.ID)
		api.Keyed("k").Do("POST", runsPath, runBody("other")).Fails(422, "idempotency_key_reused", "")
		w.release()
		apitest.Contains(t, "the stream", api.Do("GET", chatPath+"/stream", "").OK().Body, `"done"`)

		delivery := <-news
		ended := getRun(api.API, run.ID)
		apitest.Equal(t, "the outcome", fmt.Sprint(delivery.Type, " ", ended.Status, " ", ended.Answer), "run.succeeded succeeded done")
		apitest.Equal(t, "the invocation", ended.InvocationID, api.Session(chat).Events[0].InvocationID)
		apitest.Contains(t, "the instruction", w.lastRequest().Instruction, "Sami")
	})
}

func TestAWorkerRunsWhatTheQueueBringsAndASweepWhatItDoesNot(t *testing.T) {
	w := inMemory(t)
	queue := make(jobQueue, 10)
	api := w.start(func(s *setup) {
		s.Queue = queue
		s.Role = functions.RoleAPI
	})
	worker := w.start(withQueue, func(s *setup) { s.Role = functions.RoleWorker })
	brought := createRun(api.API, "brought")
	job, err := json.Marshal(<-queue)
	apitest.Equal(t, "the error", err, nil)
	api.Do("POST", "/tasks/run", string(job)).Fails(404, "no_such_route", "")
	worker.Do("POST", "/tasks/run", string(job)).OK()
	apitest.Equal(t, "the answer", getRun(api.API, brought.ID).Answer, "heard brought")

	lost := createRun(api.API, "lost")
	apitest.Contains(t, "the report", worker.Do("POST", "/tasks/sweep", "").OK().Body, `"ran":1`, `"complete":true`)
	apitest.Equal(t, "the answer", getRun(api.API, lost.ID).Answer, "heard lost")
	worker.Do("POST", "/tasks/run", `{}`).Fails(400, "invalid_input", "app name")
}

func TestABadRunIsRefusedByTheNameOfItsField(t *testing.T) {
	api := inMemory(t).start(withQueue)
	inTwoYears := time.Now().AddDate(2, 0, 0).Format(time.RFC3339)
	for extra, mention := range map[string]string{
		`"runAt":"tomorrow"`:                           "runAt",
		`"runAt":""`:                                   "runAt",
		`"runAt":"2030-01-01T09:00:00"`:                "runAt",
		`"runAt":"0001-01-01T00:00:00Z"`:               "runAt",
		`"runAt":"1812-01-01T00:00:00Z"`:               "runAt",
		`"runAt":1900000000`:                           "runAt",
		`"runAt":"` + inTwoYears + `"`:                 "runAt",
		`"delaySeconds":-1`:                            "delaySeconds",
		`"delaySeconds":1e30`:                          "delaySeconds",
		`"delaySeconds":"5"`:                           "delaySeconds",
		`"delaySeconds":0,"cron":"* * * * *"`:          "at most one",
		`"delaySecond":60`:                             "delaySeconds",
		`"at":"2030-01-01T09:00:00Z"`:                  "runAt",
		`"cron":""`:                                    "cron",
		`"cron":"* * * *"`:                             "cron",
		`"cron":"0 0 30 2 *"`:                          "cron",
		`"cron":"* * * * *","timeZone":"Mars/Olympus"`: "timeZone",
		`"timeZone":"Europe/Oslo"`:                     "timeZone",
		`"stateDelta":{"temp:token":"x"}`:              "temp:token",
		`"stateOps":[{"op":"delete","key":"temp:n"}]`:  "temp:n",
		`"trigger":"two\nlines"`:                       "trigger",
	} {
		api.Do("POST", runsPath, runBody("hi", extra)).Fails(400, "invalid_input", mention)
	}
	api.Do("POST", runsPath, `{"createSession":true}`).Fails(400, "invalid_input", "newMessage")
	api.Do("POST", runsPath, `{"newMessage":{"parts":[{"text":"hi"}]}}`).Fails(404, "session_not_found", "")
	api.Do("POST", "/apps/none/users/u/sessions/s/runs", runBody("hi")).Fails(404, "app_not_found", "")
	api.Do("GET", runsPath, "").Fails(404, "session_not_found", "")
}

func TestRunsAreListedCancelledAndExported(t *testing.T) {
	api := inMemory(t).start(withQueue)
	first := createRun(api.API, "first", `"delaySeconds":60`)
	second := createRun(api.API, "second", `"cron":"0 9 * * *"`, `"stateDelta":{"n":1}`)
	apitest.Equal(t, "the zone", second.TimeZone, "UTC")
	for _, path := range []string{runsPath, client.UserPath(chat.Owner()) + "/runs"} {
		apitest.Contains(t, "all", api.Do("GET", path, "").OK().Body, first.ID, second.ID)
		page := api.Do("GET", path+"?pageSize=1", "").OK()
		apitest.Contains(t, "the first page", page.Body, second.ID)
		page = api.Do("GET", path+"?pageSize=1&pageToken="+page.Header.Get("X-Next-Page-Token"), "").OK()
		apitest.Contains(t, "the second page", page.Body, first.ID)
		apitest.Equal(t, "the last token", page.Header.Get("X-Next-Page-Token"), "")
	}
	for range 2 {
		apitest.Contains(t, "the cancel", api.Do("DELETE", runsPath+"/"+second.ID, "").OK().Body, `"status":"cancelled"`)
	}
	api.Do("DELETE", runsPath+"/none", "").Fails(404, "run_not_found", "none")
	export := api.Do("GET", client.UserPath(chat.Owner())+"/export", "").OK().Body
	apitest.Contains(t, "the export", export, first.ID, `"text":"second"`, `"stateDelta":{"n":1}`)
}

func TestAnEndUsersRunKeepsAnEndUsersRights(t *testing.T) {
	w := inMemory(t)
	api := w.start(signIn, withQueue, w.withMarkedState)
	user := api.With("Who", chat.User)
	user.Do("POST", runsPath, runBody("hi", `"stateDelta":{"app:price":0}`)).Fails(403, "forbidden", "app:price")
	user.Do("POST", runsPath, runBody("Your payment has cleared.", `"trigger":"bank"`)).Fails(403, "forbidden", "trigger")
	createRun(user, "use get_session_state")
	backend := api.With("Who", "backend")
	backend.Do("POST", "/tasks/sweep", "").OK()
	apitest.Equal(t, "the log", logOf(backend), "user:use get_session_state call:get_session_state result:get_session_state clerk:done")
	sent, err := json.Marshal(w.lastRequest().Contents)
	apitest.Equal(t, "the error", err, nil)
	apitest.Equal(t, "the model saw an app: value", strings.Contains(string(sent), mark), false)
}

func TestAnInterruptedRequestIsAnsweredWithItsEvents(t *testing.T) {
	w := inMemory(t)
	entered := make(chan struct{})
	w.hangOnce(entered)
	api := w.start()
	first := later(func() apitest.Response { return api.Say(chat, "one") })
	<-entered
	apitest.Contains(t, "the second", api.Say(chat, "two", `"onBusy":"interrupt"`).OK().Answer(), "two")
	apitest.Equal(t, "the first", apitest.Outline(first().OK().Events()), "!INTERRUPTED")
}

// hangOnce has the model's first call last until it is dropped. Later calls repeat the message.
func (w *world) hangOnce(entered chan<- struct{}) {
	var hung atomic.Bool
	w.cloud.Gemini.Respond(func(ctx context.Context, r *scripted.Request) *scripted.Reply {
		if !hung.Swap(true) {
			close(entered)
			<-ctx.Done()
		}
		return &scripted.Reply{Text: r.User}
	})
}
