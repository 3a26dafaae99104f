package tools_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

const teaInAnHour = `schedule_run {"message": "tea", "delay_seconds": 3600}`

func TestAReminderComesOnTimeAsASystemsMessage(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		s.set("user:time_zone", "America/Lima")
		const run = `{"at":"1999-12-31T20:00:00-05:00","message":"tea","status":"scheduled","weekday":"Friday"}`
		apitest.Equal(t, "the result", s.say(teaInAnHour), run)
		apitest.Equal(t, "the list", s.say("list_runs {}"), `{"now":"1999-12-31T19:00:00-05:00","runs":[`+run+`]}`)
		apitest.Equal(t, "the deliveries", s.after(24*time.Hour), "Jan 1 01:00 heard tea")

		session, err := s.runner.Store.Get(s.t.Context(), chat, sessionstore.Recent(2))
		must(t, err)
		apitest.Equal(t, "the trigger", session.Events[0].Trigger(), "schedule_run")
		apitest.Contains(t, "the list afterwards", s.say("list_runs {}"), `"runs":[]`)
		apitest.Contains(t, "a late cancel", s.say(`cancel_run {"id": "LAST"}`), "error: ", "succeeded")
	})
}

func TestTheWaysThatModelsWriteATime(t *testing.T) {
	const oslo, now = "Europe/Oslo", "; it is now Saturday, 2000-01-01T01:00:00+01:00 (Europe/Oslo)"
	for _, c := range []struct{ zone, args, want string }{
		{oslo, `"at": "2000-07-01T09:00"`, `"at":"2000-07-01T09:00:00+02:00"`},
		{oslo, `"at": " 2000-01-02 09:00:30.5 "`, `"at":"2000-01-02T09:00:30+01:00"`},
		{oslo, `"at": "2000-01-02T09:00Z"`, `"at":"2000-01-02T10:00:00+01:00"`},
		{oslo, `"at": "2000-01-02T09:00:00-05:00", "time_zone": "Asia/Tokyo"`, `"at":"2000-01-02T15:00:00+01:00"`},
		{oslo, `"at": "2000-01-02T09:00", "time_zone": "Asia/Tokyo"`, `"at":"2000-01-02T01:00:00+01:00"`},
		{"", `"at": "2000-01-02T09:00", "time_zone": "Asia/Tokyo"`, `"at":"2000-01-02T09:00:00+09:00"`},
		{"", `"at": "2000-01-02T09:00"`, `"at":"2000-01-02T09:00:00Z"`},
		{"the moon", `"at": "2000-01-02T09:00"`, `"at":"2000-01-02T09:00:00Z"`},
		{oslo, `"at": "2000-01-02T09:00", "delay_seconds": 0, "cron": "", "time_zone": ""`, `"at":"2000-01-02T09:00:00+01:00"`},
		{oslo, `"at": null, "delay_seconds": "90", "cron": null, "time_zone": "Europe/Oslo"`, `"at":"2000-01-01T01:01:30+01:00"`},
		{oslo, `"at": "", "delay_seconds": "", "cron": "0 9 * * MON"`, `"at":"2000-01-03T09:00:00+01:00","cron":"0 9 * * MON"`},
		{oslo, `"cron": "0 9 * * MON", "time_zone": "UTC"`, `"at":"2000-01-03T10:00:00+01:00"`},
		{"", `"cron": "0 9 * * MON"`, `"time_zone":"UTC"`},

		{oslo, `"at": "", "delay_seconds": 0`, "error: give one of at, delay_seconds and cron" + now},
		{oslo, `"at": "2000-01-01T00:30"`, "error: at is 2000-01-01T00:30:00+01:00, which has passed" + now},
		{oslo, `"at": "2000-01-02"`, "must be a date with a time of day, as YYYY-MM-DDTHH:MM" + now},
		{oslo, `"at": "2002-01-02T09:00"`, "at is 2002-01-02T09:00:00+01:00, which is more than a year ahead" + now},
		{oslo, `"at": "2000-01-02T09:00", "delay_seconds": 5`, "at most one of at, delay_seconds and cron"},
		{oslo, `"delay_seconds": -5`, `delay_seconds is "-5", and must be a positive number`},
		{oslo, `"delay_seconds": "NaN"`, "must be a positive number"},
		{oslo, `"delay_seconds": 1e300`, "delay_seconds is more than a year"},
		{oslo, `"cron": "0 25 * * *"`, "hour"},
		{oslo, `"cron": "0 9 * * *", "time_zone": "Oslo"`, `error: time_zone: "Oslo" is not an IANA time zone`},
		{oslo, `"message": " ", "delay_seconds": 5`, "error: message is empty"},
	} {
		withScheduler(t, func(s *scheduler) {
			s.set("user:time_zone", c.zone)
			apitest.Contains(t, c.args, s.say(`schedule_run {"message": "tea", `+c.args+"}"), c.want)
		})
	}
}

func TestARunIsDroppedWithItsResult(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		refuse := func(context.Context, *agent.Call, map[string]any) (map[string]any, error) {
			return nil, errors.New("not today")
		}
		s.runner.Agent.(*agent.LLM).AfterTool = []agent.AfterToolCallback{refuse}
		apitest.Equal(t, "the result", s.say(teaInAnHour), "error: not today")
		apitest.Equal(t, "the deliveries", s.after(2*time.Hour), "")
	})
}

func TestACrashAtAnyCommitLeavesOneRunAfterTheResume(t *testing.T) {
	// The commits are of the message, the call, the result and the answer.
	for commits := range 4 {
		synctest.Test(t, func(t *testing.T) {
			db := memstore.New()
			request := message(`schedule_run {"message": "tea", "at": "2000-01-01T01:00"}`)
			request.IdempotencyKey = "once"
			first := newScheduler(t, &dyingBackend{Backend: db, commitsLeft: commits})
			if _, err := first.try(request); err == nil {
				t.Fatalf("the turn ended with %d commits", commits)
			}
			first.stop()

			second := newScheduler(t, db)
			stored, _, err := second.runner.Store.ListRuns(t.Context(), sessionstore.Key{App: chat.App, User: chat.User}, sessionstore.Page{})
			must(t, err)
			apitest.Equal(t, fmt.Sprintf("after %d commits, a run is stored", commits), len(stored) > 0, commits == 3)
			apitest.Contains(t, "the resumed turn", second.run(request).Text(), `"status":"scheduled"`)
			apitest.Equal(t, fmt.Sprintf("after %d commits, the deliveries", commits), second.after(2*time.Hour), "Jan 1 01:00 heard tea")
		})
	}
}

func TestARewindCancelsOnlyTheRunsThatItPasses(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		s.say(teaInAnHour)
		second := s.run(message(`schedule_run {"message": "cake", "delay_seconds": 1800}`))
		_, err := s.runner.Store.Rewind(s.t.Context(), chat, second.InvocationID)
		must(t, err)
		apitest.Equal(t, "cake is listed", strings.Contains(s.say("list_runs {}"), "cake"), false)
		apitest.Equal(t, "the deliveries", s.after(2*time.Hour), "Jan 1 01:00 heard tea")
	})
}

func TestTheHundredAndFirstRunIsRefusedEvenWithinOneReply(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		elsewhere := sessionstore.Key{App: chat.App, User: chat.User, ID: "elsewhere"}
		for range 99 {
			_, err := s.dispatcher.Create(s.t.Context(), sessionstore.RunRequest{Session: elsewhere, Message: agent.Text("x"), Delay: time.Hour, Create: true})
			must(t, err)
		}
		hundredth, refused, _ := strings.Cut(s.say(teaInAnHour+"\n"+teaInAnHour), "\n")
		apitest.Contains(t, "the hundredth", hundredth, `"status":"scheduled"`)
		apitest.Contains(t, "the next", refused, "error: ", "100 scheduled runs")
		_, replacement, _ := strings.Cut(s.say(`cancel_run {"id": "LAST"}`+"\n"+teaInAnHour), "\n")
		apitest.Contains(t, "one that follows a cancel", replacement, `"status":"scheduled"`)
	})
}

func TestAnEndUsersReminderHasAnEndUsersRights(t *testing.T) {
	for _, endUser := range []bool{false, true} {
		withScheduler(t, func(s *scheduler) {
			s.set("app:margin", "forty")
			request := message(`schedule_run {"message": "get_session_state {}", "delay_seconds": 60}`)
			request.EndUser = endUser
			s.run(request)
			delivered := s.after(time.Hour)
			apitest.Contains(t, "the delivery", delivered, `{"state":`)
			apitest.Equal(t, "it shows app: state", strings.Contains(delivered, "forty"), !endUser)
		})
	}
}

func TestACronRunCanCancelItself(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		s.say(`schedule_run {"message": "cancel_run {\"id\": \"LAST\"}", "cron": "0 9 * * *"}`)
		delivered := s.after(72 * time.Hour)
		apitest.Contains(t, "the delivery", delivered, "Jan 1 09:00", `"status":"cancelled"`)
		apitest.Equal(t, "the number of deliveries", strings.Count(delivered, "Jan "), 1)
		apitest.Contains(t, "the list", s.say("list_runs {}"), `"runs":[]`)
	})
}

func TestTheCallsOfOneReplyActInOrder(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		s.say(teaInAnHour)
		results := strings.Split(s.say(`schedule_run {"message": "soup", "delay_seconds": 7200}
schedule_run {"message": "cake", "delay_seconds": 1800}
cancel_run {"id": "LAST"}
cancel_run {"id": "LAST"}
list_runs {}`), "\n")
		apitest.Contains(t, "a second cancel", results[3], `"status":"cancelled"`)
		apitest.Equal(t, "the list", results[4], `{"now":"2000-01-01T00:00:00Z","runs":[`+results[1]+","+results[0]+"]}")
		apitest.Equal(t, "the deliveries", s.after(3*time.Hour), "Jan 1 00:30 heard cake\nJan 1 02:00 heard soup")
	})
}

func TestOnlyTheSessionsOwnRunsCanBeCancelled(t *testing.T) {
	withScheduler(t, func(s *scheduler) {
		request := message(teaInAnHour)
		request.Session.ID = "elsewhere"
		s.run(request)
		for _, id := range []string{"LAST", "", "my tea/../reminder", strings.Repeat("x", 2000)} {
			apitest.Contains(t, "cancelling "+id, s.say(`cancel_run {"id": "`+id+`"}`), "error: this conversation has no run with the id")
		}
		apitest.Equal(t, "the deliveries", s.after(2*time.Hour), "Jan 1 01:00 heard tea")
	})
}
