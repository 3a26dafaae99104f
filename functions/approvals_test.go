package functions_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// withRefunds adds tools that ask: refund and waive ask staff, and buy asks the user. Each says whose rights it ran with.
func (w *world) withRefunds(s *setup) {
	rights := func(_ context.Context, call *agent.Call) (string, error) {
		return fmt.Sprint("endUser=", call.EndUser), nil
	}
	refund := w.tool("refund", rights).(*agent.Function)
	refund.RequireStaffApproval = true
	buy := w.tool("buy", rights).(*agent.Function)
	buy.RequireApproval = true
	waived := w.tool("waived", rights).(*agent.Function)
	waive := agent.NewTool("waive", "Waive a fee.", func(ctx context.Context, call *agent.Call, _ struct{}) (map[string]any, error) {
		if !call.ApprovedByStaff() {
			return nil, agent.AskStaffApproval("Waive the fee?")
		}
		return waived.Run(ctx, call)
	}, agent.RequireApproval())
	clerk := s.Apps["shop"].(*agent.LLM)
	clerk.Tools = append(clerk.Tools, refund, buy, waive)
}

// A desk is a shop with a customer and a member of staff. Its runs wait until the test has them done.
type desk struct {
	*world
	instance
	user, staff apitest.API
}

func (w *world) openDesk(adjust ...func(*setup)) desk {
	api := w.start(append([]func(*setup){signIn, withQueue, w.withRefunds}, adjust...)...)
	return desk{world: w, instance: api, user: api.With("Who", chat.User), staff: api.With("Who", "backend")}
}

func (d desk) doRuns() {
	d.staff.Do("POST", "/tasks/run", fmt.Sprintf(`{"appName":%q,"userId":%q,"sessionId":%q}`, chat.App, chat.User, chat.ID)).OK()
}

type listedApproval struct {
	sessionstore.Approval
	UserID string `json:"userId"`
}

func (d desk) queue() []listedApproval {
	d.T.Helper()
	var list struct{ Approvals []listedApproval }
	d.staff.Do("GET", "/apps/shop/approvals", "").OK().Decode(&list)
	return list.Approvals
}

// ask has the user ask for a tool, and returns the id of the question about it.
func (d desk) ask(tool string) string {
	d.T.Helper()
	return questionIn(d.user.Say(chat, "use "+tool).Events())
}

func questionIn(events []*sessionstore.Event) (id string) {
	for _, event := range events {
		for _, call := range event.Calls() {
			if call.Name == sessionstore.ConfirmationCall {
				id = call.ID
			}
		}
	}
	return id
}

func approvalPath(id string) string { return chatPath + "/approvals/" + id }

// approving is a body for /run, /run_sse or a run, whose message says yes to a question.
func approving(id string) string {
	message, _ := json.Marshal(agent.Approve(id, true))
	return fmt.Sprintf(`{"appName":"shop","userId":"u1","sessionId":"s1","newMessage":%s}`, message)
}

func accepted(response apitest.Response) (run sessionstore.Run) {
	response.T.Helper()
	apitest.Equal(response.T, "the status of "+response.Body, response.Status, 202)
	apitest.Equal(response.T, "the error", json.Unmarshal([]byte(response.Body), &run), nil)
	return run
}

func (w *world) lastResult() string {
	result, _ := json.Marshal(w.lastRequest().Contents)
	return string(result)
}

func TestOnlyStaffApproveARefund(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		d := w.openDesk(func(s *setup) {
			s.Deliver = func(context.Context, sessionstore.Delivery) error { return errors.New("down") }
		})
		id := d.ask("refund")
		queued := d.queue()[0]
		apitest.Equal(t, "the approval", fmt.Sprint(queued.ID, queued.UserID, queued.SessionID, queued.Tool, queued.Approver, string(queued.Args)), id+"u1s1refundstaff{}")
		apitest.Contains(t, "the news", d.staff.Do("GET", userPath+"/export", "").Body, `"approval.requested"`, `"approver":"staff","createTime"`)

		before := logOf(d.staff)
		d.user.Do("POST", approvalPath(id), `{"confirmed":true}`).Fails(403, "forbidden", "only staff")
		d.user.Do("POST", approvalPath(id), `{"confirmed":false}`).Fails(403, "forbidden", "only staff")
		for _, path := range []string{"/run", "/run_sse", runsPath} {
			d.user.Do("POST", path, approving(id)).Fails(403, "forbidden", "only staff")
		}
		apitest.Equal(t, "the log", logOf(d.staff), before)

		const yes = `{"confirmed":true,"reason":"The parcel was lost."}`
		run := accepted(d.staff.Keyed("k").Do("POST", approvalPath(id), yes))
		apitest.Equal(t, "a repeat", accepted(d.staff.Keyed("k").Do("POST", approvalPath(id), yes)).ID, run.ID)
		apitest.Equal(t, "the queue while the run waits", len(d.queue()), 0)
		d.staff.Do("POST", approvalPath(id), `{"confirmed":false}`).Fails(409, "already_answered", "")
		d.staff.Do("POST", "/run", approving(id)).Fails(409, "already_answered", "")

		d.doRuns()
		apitest.Equal(t, "the run", getRun(d.user, run.ID).Status, sessionstore.RunSucceeded)
		apitest.Equal(t, "refunds", w.ran("refund"), 1)
		apitest.Contains(t, "what the model was shown", w.lastResult(), "The parcel was lost.", "endUser=true")
		apitest.Equal(t, "the queue at the end", len(d.queue()), 0)
		d.staff.Do("POST", approvalPath(id), yes).Fails(409, "already_answered", "")
		d.staff.Do("POST", approvalPath("other"), yes).Fails(404, "approval_not_found", "other")

		apitest.Contains(t, "what staff see", d.staff.Do("GET", chatPath, "").Body, `"answeredBy":{"id":"backend","staff":true}`)
		export := d.user.Do("GET", userPath+"/export", "").OK().Body
		apitest.Contains(t, "what the user sees", export, `"answeredBy":{"staff":true}`)
		apitest.Equal(t, "the user learns who it was", strings.Contains(export, "backend"), false)
	})
}

func TestStaffsRefusalReachesTheModelWithItsReason(t *testing.T) {
	d := inMemory(t).openDesk()
	id := d.ask("refund")
	d.staff.Do("POST", approvalPath(id), `{"reason":"no"}`).Fails(400, "invalid_input", "confirmed")
	d.staff.Do("POST", approvalPath(id), `{"confirmed":false,"answeredBy":"another"}`).Fails(403, "forbidden", "answeredBy")
	d.staff.Do("POST", approvalPath(id), `{"confirmed":false,"reason":"`+strings.Repeat("x", 4097)+`"}`).Fails(400, "invalid_input", "4096")
	accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":false,"reason":"Worn twice."}`))
	d.doRuns()
	apitest.Contains(t, "what the model was shown", d.lastResult(), "staff declined", "Worn twice.")
	apitest.Equal(t, "refunds", d.ran("refund"), 0)
}

func TestABackendCanNameWhoAnswered(t *testing.T) {
	w := inMemory(t)
	api := w.start(withQueue, w.withRefunds)
	d := desk{world: w, instance: api, user: api.API, staff: api.API}
	accepted(api.Do("POST", approvalPath(d.ask("refund")), `{"confirmed":true,"answeredBy":"desk-7"}`))
	d.doRuns()
	apitest.Contains(t, "the session", api.Do("GET", chatPath, "").Body, `"answeredBy":{"id":"desk-7","staff":true}`, "endUser=false")
}

func TestAUsersOwnYesIsNotThatOfStaff(t *testing.T) {
	d := inMemory(t).openDesk()
	own := d.ask("waive")
	apitest.Equal(t, "who is asked first", d.queue()[0].Approver, "user")
	// A backend that passes on the user's click is trusted, but the question was not put to staff.
	forStaff := questionIn(d.staff.Do("POST", "/run", approving(own)).Events())
	apitest.Equal(t, "who is asked next", d.queue()[0].Approver+" "+d.queue()[0].Hint, "staff Waive the fee?")
	d.user.Do("POST", "/run", approving(forStaff)).Fails(403, "forbidden", "waive")
	apitest.Equal(t, "waivers so far", d.ran("waived"), 0)

	apitest.Contains(t, "the turn", d.staff.Do("POST", "/run", approving(forStaff)).OK().Body, "endUser=true")
	apitest.Equal(t, "waivers", d.ran("waived"), 1)
}

func TestAnEndUserAnswersTheirOwnQuestionByTheSameRoute(t *testing.T) {
	d := inMemory(t).openDesk()
	accepted(d.user.Do("POST", approvalPath(d.ask("buy")), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "purchases", d.ran("buy"), 1)
	apitest.Contains(t, "the session", d.user.Do("GET", chatPath, "").Body, `"answeredBy":{"id":"u1","staff":false}`)

	answeredInChat := d.ask("buy")
	d.user.Do("POST", "/run", approving(answeredInChat)).OK()
	d.staff.Do("POST", approvalPath(answeredInChat), `{"confirmed":false}`).Fails(409, "already_answered", "")
}

func TestTheQueueFollowsCancelsRewindsAndForks(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		d := w.openDesk()
		id := d.ask("refund")
		run := accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":false}`))
		d.user.Do("DELETE", runsPath+"/"+run.ID, "").Fails(403, "forbidden", "staff")
		d.staff.Do("DELETE", runsPath+"/"+run.ID, "").OK()
		apitest.Equal(t, "the queue once the answer's run is cancelled", len(d.queue()), 1)

		d.user.Do("POST", chatPath+"/fork", `{"sessionId":"copy"}`).OK()
		apitest.Equal(t, "the queue after a fork", len(d.queue()), 1)
		d.user.Do("POST", "/run", strings.Replace(approving(id), `"s1"`, `"copy"`, 1)).Fails(400, "invalid_input", "no open call")

		run = accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
		d.doRuns()
		d.user.Do("POST", chatPath+"/rewind", `{"beforeInvocationId":"`+getRun(d.user, run.ID).InvocationID+`"}`).OK()
		apitest.Equal(t, "the rewound question is marked", d.queue()[0].Reopened, true)
		apitest.Equal(t, "the answer that was undone", *d.queue()[0].LastAnswer, sessionstore.LastAnswer{
			Confirmed: true, AnsweredBy: sessionstore.Answerer{ID: "backend", Staff: true},
		})
		d.user.Do("POST", "/run", approving(id)).Fails(403, "forbidden", "only staff")
		apitest.Equal(t, "refunds", w.ran("refund"), 1)

		d.user.Do("DELETE", userPath, "").OK()
		apitest.Equal(t, "the queue after an erase", len(d.queue()), 0)
	})
}

func TestAnApprovalWhoseTurnFailsBeforeTheToolGoesBackInTheQueue(t *testing.T) {
	isDown := false
	w := inMemory(t)
	d := w.openDesk(func(s *setup) {
		s.Plugins, _ = agent.NewPlugins(agent.Plugin{Name: "outage", BeforeTurn: failsWhile(&isDown)})
	})
	id := d.ask("refund")
	isDown = true
	accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "the queue after a run", len(d.queue()), 1)
	d.staff.Do("POST", "/run", approving(id)).Fails(500, "agent_failed", "")
	d.doRuns()
	apitest.Equal(t, "the queue after a turn", len(d.queue()), 1)
	d.user.Do("POST", runsPath, approving(id)).Fails(403, "forbidden", "only staff")

	isDown = false
	accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "refunds", w.ran("refund"), 1)
}

func TestANestedAgentsRefundWaitsForStaffToo(t *testing.T) {
	w := inMemory(t)
	d := w.openDesk(func(s *setup) {
		inner := s.Apps["shop"].(*agent.LLM)
		s.Apps["shop"] = &agent.LLM{Name: "front", Model: inner.Model, Tools: []agent.Tool{agent.AsTool(inner), tools.GetSessionState()}}
	})
	w.cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return &scripted.Reply{Text: "done"}
		}
		if r.Agent == "front" {
			return &scripted.Reply{Calls: []scripted.Call{{Name: "clerk", Args: map[string]any{"request": "refund"}}}}
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "refund"}}}
	})
	id := d.ask("clerk")
	d.user.Do("POST", "/run", approving(id)).Fails(403, "forbidden", "only staff")
	run := accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "the answer", getRun(d.user, run.ID).Answer, "done")
	apitest.Equal(t, "refunds", w.ran("refund"), 1)
}

func TestTheFirstAnswerStandsByWhicheverRouteItCame(t *testing.T) {
	d := inMemory(t).openDesk()
	id := d.ask("refund")
	first := accepted(d.staff.Do("POST", runsPath, strings.Replace(approving(id), "true", "false", 1)))
	apitest.Equal(t, "the queue after a no", len(d.queue()), 0)
	d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`).Fails(409, "already_answered", id)
	d.staff.Do("POST", runsPath, approving(id)).Fails(409, "already_answered", id)
	d.doRuns()
	apitest.Equal(t, "the first answer's run", getRun(d.staff, first.ID).Status, sessionstore.RunSucceeded)
	apitest.Equal(t, "refunds", d.ran("refund"), 0)
}

func TestAPluginsOwnReplyDoesNotUseAnApprovalUp(t *testing.T) {
	isClosed := false
	answerWhenClosed := func(context.Context, *agent.Turn) (*genai.Content, error) {
		if isClosed {
			return genai.NewContentFromText("We are closed.", genai.RoleModel), nil
		}
		return nil, nil
	}
	d := inMemory(t).openDesk(func(s *setup) {
		s.Plugins, _ = agent.NewPlugins(agent.Plugin{Name: "hours", BeforeTurn: answerWhenClosed})
	})
	id := d.ask("refund")
	isClosed = true
	accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "refunds", d.ran("refund"), 1)
}

func TestAModelCannotMakeUpARequestForApproval(t *testing.T) {
	w := inMemory(t)
	d := w.openDesk(func(s *setup) {
		s.Deliver = func(context.Context, sessionstore.Delivery) error { return errors.New("the receiver is down") }
	})
	w.cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return &scripted.Reply{Text: "done"}
		}
		madeUp := map[string]any{"originalFunctionCall": map[string]any{"name": "refund"}, "approver": "staff"}
		return &scripted.Reply{Calls: []scripted.Call{{Name: sessionstore.ConfirmationCall, Args: madeUp}}}
	})
	d.user.Say(chat, "hi").OK()
	export := d.staff.Do("GET", userPath+"/export", "").OK().Body
	apitest.Equal(t, "a delivery waits", strings.Contains(export, "approval.requested"), false)
	apitest.Equal(t, "the queue", len(d.queue()), 0)
}

func TestTheModelIsToldThatItWaitsForStaff(t *testing.T) {
	d := inMemory(t).openDesk()
	d.ask("refund")
	apitest.Contains(t, "the session", d.user.Do("GET", chatPath, "").OK().Body, "waiting for staff")
}

func TestAnEndUserIsNotShownWhoAnswered(t *testing.T) {
	d := inMemory(t).openDesk()
	accepted(d.staff.Do("POST", approvalPath(d.ask("refund")), `{"confirmed":true}`))
	for _, when := range []string{"before the run", "after the run"} {
		for _, path := range []string{userPath + "/export", runsPath, chatPath} {
			apitest.Equal(t, path+" "+when, strings.Contains(d.user.Do("GET", path, "").OK().Body, "backend"), false)
		}
		d.doRuns()
	}
}

func TestRewindsDoNotHideTheLastAnswer(t *testing.T) {
	d := inMemory(t).openDesk()
	asking := d.user.Say(chat, "use refund").Events()
	run := accepted(d.staff.Do("POST", approvalPath(questionIn(asking)), `{"confirmed":false,"reason":"fraud"}`))
	d.doRuns()
	answering := getRun(d.staff, run.ID).InvocationID
	for _, before := range []string{answering, asking[0].InvocationID, answering} {
		d.user.Do("POST", chatPath+"/rewind", `{"beforeInvocationId":"`+before+`"}`).OK()
	}
	apitest.Contains(t, "the queue", d.staff.Do("GET", "/apps/shop/approvals", "").Body, `"reason":"fraud"`)
}

func TestAnAnswerThatFailedHoldsBackNoOtherWhenItsRunGoesOn(t *testing.T) {
	isDown := false
	w := inMemory(t)
	d := w.openDesk(func(s *setup) {
		s.Plugins, _ = agent.NewPlugins(agent.Plugin{Name: "outage", BeforeTurn: failsWhile(&isDown)})
	})
	w.cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return &scripted.Reply{Text: "done"}
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "refund"}, {Name: "buy"}}}
	})
	d.user.Say(chat, "go").OK()
	questionOf := map[string]string{}
	for _, approval := range d.queue() {
		questionOf[approval.Tool] = approval.ID
	}
	isDown = true
	accepted(d.staff.Do("POST", approvalPath(questionOf["refund"]), `{"confirmed":true}`))
	d.doRuns()
	isDown = false
	d.user.Do("POST", "/run", approving(questionOf["buy"])).OK()

	apitest.Equal(t, "the queue", len(d.queue()), 1)
	accepted(d.staff.Do("POST", approvalPath(questionOf["refund"]), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "refunds", w.ran("refund"), 1)
}

func TestARunThatFailedAndWasRewoundGivesNoStepsTextAsItsAnswer(t *testing.T) {
	isDown := false
	overloaded := func(context.Context, *agent.Turn) (*genai.Content, error) {
		if isDown {
			return nil, &agent.ModelError{Status: 503, Err: errors.New("overloaded"), RetryAfter: time.Minute}
		}
		return nil, nil
	}
	d := inMemory(t).openDesk(func(s *setup) { s.Apps["shop"].(*agent.LLM).AfterAgent = []agent.Callback{overloaded} })
	id := d.ask("refund")
	isDown = true
	run := accepted(d.staff.Do("POST", approvalPath(id), `{"confirmed":true}`))
	d.doRuns()
	d.user.Do("POST", chatPath+"/rewind", `{"beforeInvocationId":"`+getRun(d.staff, run.ID).InvocationID+`"}`).OK()
	d.doRuns()
	run = getRun(d.staff, run.ID)
	apitest.Equal(t, "the status", run.Status, sessionstore.RunWaiting)
	apitest.Equal(t, "the answer", run.Answer, "")
}
