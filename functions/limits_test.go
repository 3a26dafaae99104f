package functions_test

// This file tries limits from both sides. At the limit a request works. One past it, the error names the cause and nothing is lost.

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// onNewYearsDay stops the store's clock at the start of a leap year.
func onNewYearsDay(s *setup) {
	s.Now = func() time.Time { return time.Date(2032, 1, 1, 0, 0, 0, 0, time.UTC) }
}

func (w *world) replyWith(reply *scripted.Reply) {
	w.cloud.Gemini.Respond(func(context.Context, *scripted.Request) *scripted.Reply { return reply })
}

func countRuns(api apitest.API) int {
	var list struct{ Runs []json.RawMessage }
	api.Do("GET", runsPath, "").Decode(&list)
	return len(list.Runs)
}

func TestTheTimeOfARunAtItsLimits(t *testing.T) {
	api := inMemory(t).start(withQueue, onNewYearsDay).API
	const year = 366 * 24 * 60 * 60
	cronOf := func(length int) string { return fmt.Sprintf(`"cron":"%-*s"`, length, "0 9 * * *") }
	limits := []struct{ at, past, cause string }{
		{`"runAt":"2033-01-01T00:00:00Z"`, `"runAt":"2033-01-01T00:00:01Z"`, "more than a year"},
		{`"runAt":"1970-01-01T00:00:00Z"`, `"runAt":"1969-12-31T23:59:59Z"`, "before 1970"},
		{fmt.Sprint(`"delaySeconds":`, year), fmt.Sprint(`"delaySeconds":`, year+1), "more than a year"},
		{`"delaySeconds":0`, `"delaySeconds":-1`, "negative"},
		{cronOf(512), cronOf(513), "512 bytes"},
	}
	for _, limit := range limits {
		createRun(api, "hi", limit.at)
		api.Do("POST", runsPath, runBody("hi", limit.past)).Fails(400, "invalid_input", limit.cause)
	}
	apitest.Equal(t, "the runs", countRuns(api), len(limits))
}

func TestASessionHoldsAThousandOpenRuns(t *testing.T) {
	t.Parallel()
	api := inMemory(t).start(func(s *setup) { s.Queue = make(jobQueue, 2000) }).API
	first := createRun(api.Keyed("first"), "hi")
	for range 999 {
		createRun(api, "hi")
	}
	api.Do("POST", runsPath, runBody("hi")).Fails(409, "session_busy", "1000 runs")
	apitest.Equal(t, "a repeat at the limit", createRun(api.Keyed("first"), "hi").ID, first.ID)
	apitest.Equal(t, "the runs", countRuns(api), 1000)

	api.Do("DELETE", runsPath+"/"+first.ID, "").OK()
	createRun(api, "hi")
}

func TestARunsAnswerIsWholeUpToItsLimit(t *testing.T) {
	w := inMemory(t)
	d := w.openDesk()
	answerTo := func(text string) string {
		w.replyWith(&scripted.Reply{Text: text})
		run := createRun(d.staff, "hi")
		d.doRuns()
		events := d.staff.Session(chat).Events
		apitest.Equal(t, "the session has it whole", events[len(events)-1].Text() == text, true)
		return getRun(d.staff, run.ID).Answer
	}
	longest := "<" + strings.Repeat("x", 256<<10-2) + ">"
	apitest.Equal(t, "at the limit it is whole", answerTo(longest) == longest, true)
	apitest.Contains(t, "one past it, it lacks its middle", answerTo(longest+">"), "<xxx", "x […] x", "xxx>>")
}

func TestAnApprovalAtItsLimits(t *testing.T) {
	w := inMemory(t)
	d := w.openDesk(func(s *setup) {
		upload := &agent.Function{ToolSpec: agent.ToolSpec{Name: "upload"}, RequireStaffApproval: true}
		upload.Run = func(context.Context, *agent.Call) (map[string]any, error) { return nil, nil }
		s.Apps["shop"].(*agent.LLM).Tools = []agent.Tool{upload}
	})
	for _, size := range []int{256 << 10, 256<<10 + 1} {
		args := map[string]any{"a": strings.Repeat("x", size-len(`{"a":""}`))}
		w.replyWith(&scripted.Reply{Calls: []scripted.Call{{Name: "upload", Args: args}}})
		d.ask("upload")
	}
	queue := d.queue()
	apitest.Equal(t, "the arguments at the limit", len(queue[0].Args), 256<<10)
	apitest.Equal(t, "those past it", string(queue[1].Args), "null")

	w.replyWith(&scripted.Reply{Text: "ok"})
	reason := strings.Repeat("ä", 2048)
	d.staff.Do("POST", approvalPath(queue[1].ID), `{"confirmed":false,"reason":"x`+reason+`"}`).Fails(400, "invalid_input", "4096")
	accepted(d.staff.Do("POST", approvalPath(queue[1].ID), `{"confirmed":false,"reason":"`+reason+`"}`))
	d.doRuns()

	// Arguments this large start a summary, so the clerk's request need not be the last.
	var shown []byte
	for _, request := range w.cloud.Gemini.Requests() {
		if request.Agent == "clerk" {
			shown, _ = json.Marshal(request.Contents) // They were decoded from JSON.
		}
	}
	apitest.Contains(t, "what the clerk was shown", string(shown), reason)
}

func TestFeedbackAndReportsAtTheirLimits(t *testing.T) {
	api := inMemory(t).start(onNewYearsDay)
	path := chatPath + "/feedback/" + api.Say(chat, "hi").Events()[0].InvocationID
	comment := strings.Repeat("ä", 2048)
	api.Do("PUT", path, `{"score":1,"comment":"`+comment+`"}`).OK()
	api.Do("PUT", path, `{"score":-1,"comment":"x`+comment+`"}`).Fails(400, "invalid_input", "4096")
	apitest.Contains(t, "the feedback", api.Do("GET", chatPath+"/feedback", "").Body, `"score":1`, `"`+comment+`"`)

	for _, list := range []string{"/apps/shop/sessions", "/apps/shop/approvals", "/apps/shop/feedback"} {
		api.Do("GET", list+"?pageSize=1000", "").OK()
		api.Do("GET", list+"?pageSize=1001", "").Fails(400, "invalid_input", "1000")
	}
	for _, usage := range []string{"/apps/shop/usage", userPath + "/usage"} {
		apitest.Equal(t, "the turns in 366 days", usageAt(api.API, usage+"?from=2032-01-01&to=2032-12-31").Turns, 1)
		api.Do("GET", usage+"?from=2032-01-01&to=2033-01-01", "").Fails(400, "invalid_input", "366")
	}
}

// A small change to a large state is kept in the head, and must count toward the limit all the same.
func TestAStateThatIsKeptApartAtItsLimit(t *testing.T) {
	api := inMemory(t).start()
	notes := strings.Repeat("x", sessionstore.MaxStateBytes-len(`{"n":8,"notes":""}`))
	api.Do("POST", chatPath, `{"n":8,"notes":"`+notes+`"}`).OK()
	const addOne = `"stateOps":[{"op":"add","key":"n","value":1}]`
	api.Say(chat, "hi", addOne).OK()
	api.Say(chat, "one digit more", addOne).Fails(413, "too_large", fmt.Sprint(sessionstore.MaxStateBytes))

	session := api.Session(chat)
	apitest.Equal(t, "the log", apitest.Outline(session.Events), "user:hi clerk:heard hi")
	apitest.Equal(t, "the state", fmt.Sprintf("%s %d", session.State["n"], len(session.State["notes"])), fmt.Sprint(9, len(notes)+2))
}

func TestTheAnswerForFactsAtItsLimits(t *testing.T) {
	factsFrom := func(answer string) int {
		w := inMemory(t)
		w.replyWith(&scripted.Reply{Text: answer})
		api := w.start(w.withFacts)
		confide(api, "first", "I live in Oulu.")
		apitest.Contains(t, "the messages", textsAt(api, "?kind=message&query=Oulu"), "I live in Oulu.")
		return len(memoriesAt(api, userPath+"/memory?kind=fact&limit=1"))
	}
	answerOf := func(text string, proposals int) string {
		fact := `{"text":"` + text + `","sources":["m1"]}`
		return `{"facts":[` + strings.Repeat(fact+",", proposals-1) + fact + `]}`
	}
	padded := func(size int) string {
		answer := answerOf("Lives in Oulu.", 1)
		return "{" + strings.Repeat(" ", size-len(answer)) + answer[1:]
	}
	for name, limit := range map[string]struct{ at, past string }{
		"bytes":         {padded(256 << 10), padded(256<<10 + 1)},
		"proposals":     {answerOf("Lives in Oulu.", 500), answerOf("Lives in Oulu.", 501)},
		"a fact's text": {answerOf(strings.Repeat("x", 4096), 1), answerOf(strings.Repeat("x", 4097), 1)},
	} {
		apitest.Equal(t, "facts at the limit of "+name, factsFrom(limit.at), 1)
		apitest.Equal(t, "facts past the limit of "+name, factsFrom(limit.past), 0)
	}
}

// A reply within the model's limit can outgrow an event's, since JSON takes two bytes for a line break.
func TestALargeReplyThatNoEventCanHoldEndsOnlyItsTurn(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	w.replyWith(&scripted.Reply{Text: "a" + strings.Repeat("\n", sessionstore.MaxEventBytes/2)})
	apitest.Equal(t, "the events", apitest.Outline(api.Say(chat, "hi").Events()), "!LIMIT_EXCEEDED")
	w.replyWith(&scripted.Reply{Text: "ok"})
	apitest.Equal(t, "the next turn", api.Say(chat, "hi").Answer(), "ok")
}

func TestAnEventKeepsItsMirrorUpToItsLimit(t *testing.T) {
	mirrorsOf := func(size int) int {
		api := inMemory(t).start()
		api.Do("POST", chatPath, "{}").OK()
		item := strings.Repeat("x", size-len(`{"list":[""]}`))
		for _, value := range []string{item, "last"} {
			api.Do("PATCH", chatPath, `{"stateOps":[{"op":"append","key":"list","value":"`+value+`"}]}`).OK()
		}
		read := api.Do("GET", chatPath, "").Body
		apitest.Contains(t, "the last event", read, `"stateDelta":{"list":["`+item+`","last"]}`)
		return strings.Count(read, `"stateDelta":{"list"`)
	}
	apitest.Equal(t, "the events with the list, at the limit", mirrorsOf(4096), 2)
	apitest.Equal(t, "one past it", mirrorsOf(4097), 1)
}
