package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the tools with which an agent sets, lists and cancels reminders in its own session.
// They are idempotent: a change to the runs commits with the call's result, or not at all.

// scheduleParameters also allows null and text, which models often send for an argument that they do not use.
const scheduleParameters = `{
  "type": "object",
  "properties": {
    "message": {"type": "string",
      "description": "The message that you will get when it is time. Say what to do then, such as: Remind the user to call the dentist."},
    "at": {"type": ["string", "null"], "description": "A date and time, as YYYY-MM-DDTHH:MM. With no offset, it is in time_zone."},
    "delay_seconds": {"type": ["number", "string", "null"], "description": "The number of seconds from now."},
    "cron": {"type": ["string", "null"],
      "description": "To repeat: minute, hour, day of the month, month and day of the week, such as 0 9 * * MON-FRI."},
    "time_zone": {"type": ["string", "null"],
      "description": "An IANA name, such as Europe/Berlin. Leave it out for the user's own zone, or UTC if that is not known."}
  },
  "required": ["message"],
  "additionalProperties": false
}`

// ScheduleRun returns the tool schedule_run(message, at?, delay_seconds?, cron?, time_zone?). When it is time,
// the agent gets the message in the same session, with the trigger "schedule_run".
func ScheduleRun() *agent.Function {
	const description = "Schedule a message to yourself in this conversation, for a reminder or for later work. " +
		"The user gets your reply to it. Give exactly one of at, delay_seconds and cron."
	tool := agent.NewTool("schedule_run", description, scheduleRun, agent.Idempotent())
	tool.Parameters = json.RawMessage(scheduleParameters)
	return tool
}

type scheduleArgs struct {
	Message string `json:"message"`
	when
}

// argumentNames rewords the store's errors, which name the fields of the HTTP API.
var argumentNames = strings.NewReplacer("runAt", "at", "delaySeconds", "delay_seconds", "timeZone", "time_zone")

func scheduleRun(ctx context.Context, call *agent.Call, args scheduleArgs) (shownRun, error) {
	if strings.TrimSpace(args.Message) == "" {
		return shownRun{}, errors.New("message is empty")
	}
	userZone := call.TimeZone()
	zone, err := args.zone(userZone)
	if err != nil {
		return shownRun{}, err
	}
	if userZone == time.UTC {
		userZone = zone // State may name no zone, and the model has often heard it from the user.
	}
	now := time.Now().In(userZone)
	request, err := args.request(now, zone)
	if err != nil {
		return shownRun{}, withPresentTime(err.Error(), now)
	}
	request.Message = agent.Text(args.Message)
	request.Trigger = history.ScheduleTrigger
	run, err := call.ScheduleRun(ctx, request)
	if errors.Is(err, sessionstore.ErrInvalid) {
		return shownRun{}, withPresentTime(argumentNames.Replace(err.Error()), now)
	}
	if err != nil {
		return shownRun{}, err
	}
	return show(run, userZone), nil
}

// withPresentTime makes an error from which a model, which has no clock, can work out the time that it meant.
func withPresentTime(cause string, now time.Time) error {
	return fmt.Errorf("%s; it is now %s, %s (%s)", cause, now.Weekday(), now.Format(time.RFC3339), now.Location())
}

// ListRuns returns the tool list_runs(), which lists the session's scheduled runs, the next first, and gives the present time.
func ListRuns() *agent.Function {
	type list struct {
		Now  string     `json:"now"`
		Runs []shownRun `json:"runs"`
	}
	return agent.NewTool("list_runs", "List the reminders and other messages that are scheduled in this conversation, and get the present time.",
		func(ctx context.Context, call *agent.Call, _ struct{}) (list, error) {
			zone := call.TimeZone()
			runs, err := call.ScheduledRuns(ctx)
			if err != nil {
				return list{}, err
			}
			result := list{Now: time.Now().In(zone).Format(time.RFC3339), Runs: []shownRun{}}
			for _, run := range runs {
				result.Runs = append(result.Runs, show(run, zone))
			}
			return result, nil
		}, agent.Idempotent())
}

// CancelRun returns the tool cancel_run(id), which cancels one of the session's scheduled runs.
func CancelRun() *agent.Function {
	type args struct {
		ID string `json:"id" jsonschema:"The id that schedule_run or list_runs gave."`
	}
	return agent.NewTool("cancel_run", "Cancel a reminder or another message that is scheduled in this conversation.",
		func(ctx context.Context, call *agent.Call, in args) (shownRun, error) {
			zone := call.TimeZone()
			run, err := call.CancelRun(ctx, strings.TrimSpace(in.ID))
			if errors.Is(err, sessionstore.ErrNoRun) {
				return shownRun{}, fmt.Errorf("this conversation has no run with the id %.80q; list_runs gives the ids", in.ID)
			}
			if err != nil {
				return shownRun{}, err
			}
			return show(run, zone), nil
		}, agent.Idempotent())
}

// A shownRun is a run as a model sees it.
type shownRun struct {
	ID     string                 `json:"id"`
	Status sessionstore.RunStatus `json:"status"`
	// Message is the start of the run's message.
	Message string `json:"message"`
	// At is the run's next time. Weekday lets a model notice that it has miscounted the days.
	At      string `json:"at"`
	Weekday string `json:"weekday"`
	// TimeZone is the zone in which Cron is read.
	Cron     string `json:"cron,omitempty"`
	TimeZone string `json:"time_zone,omitempty"`
}

func show(run sessionstore.Run, zone *time.Location) shownRun {
	at := run.RunAt.In(zone)
	return shownRun{
		ID:       run.ID,
		Status:   run.Status,
		Message:  run.Preview,
		At:       at.Format(time.RFC3339),
		Weekday:  at.Weekday().String(),
		Cron:     run.Cron,
		TimeZone: run.TimeZone,
	}
}
