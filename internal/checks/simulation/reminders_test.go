package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the tools that schedule and cancel runs, and checks that their changes go with their results.

var (
	remindTool   = agent.NewTool("remind", "", withRunChange(remind), agent.Idempotent())
	unremindTool = agent.NewTool("unremind", "", withRunChange(unremind), agent.Idempotent())
)

// reminderPrefix starts the label of a run that a tool made. Such a run makes no more, or a seed might never end.
const reminderPrefix = messagePrefix + "r-"

// A runChange returns the id of the run that it changes, or "" if it finds none.
type runChange func(ctx context.Context, call *agent.Call, label string) (id string, err error)

type reminderResult struct {
	Label string `json:"label"`
	Run   string `json:"run"`
}

// withRunChange makes the change first, so that any fault of an ordinary tool can follow it.
func withRunChange(change runChange) func(context.Context, *agent.Call, toolArgs) (reminderResult, error) {
	return func(ctx context.Context, call *agent.Call, args toolArgs) (reminderResult, error) {
		changing := asPart(ctx, args.Label)
		time.Sleep(upTo(actorOf(ctx).instance.dice(args.Label, "change"), time.Millisecond))
		id, err := change(changing, call, args.Label)
		if err != nil {
			return reminderResult{}, err
		}
		_, err = runTool(ctx, call, args)
		return reminderResult{Label: args.Label, Run: id}, err
	}
}

func remind(ctx context.Context, call *agent.Call, label string) (string, error) {
	in := actorOf(ctx).instance
	label = reminderPrefix + label
	request := sessionstore.RunRequest{Message: agent.Text(label), Delta: markOf(label)}
	dice := in.dice(label)
	switch dice.IntN(8) {
	case 0:
		request.Cron = everyMinute
	case 1:
		// It is due at once.
	default:
		request.Delay = upTo(dice, 5*lease)
	}
	in.noteOrder(request)
	scheduled, err := call.ScheduleRun(ctx, request)
	return scheduled.ID, err
}

func unremind(ctx context.Context, call *agent.Call, label string) (string, error) {
	scheduled, err := call.ScheduledRuns(ctx)
	dice := actorOf(ctx).instance.dice(label, "choice")
	// Spare most runs, or few would live to start.
	if err != nil || len(scheduled) == 0 || !oneIn(dice, 3) {
		return "", err
	}
	chosen := oneOf(dice, scheduled...)
	_, err = call.CancelRun(ctx, chosen.ID)
	return chosen.ID, err
}

// toolsFor returns the tools that the model picks from, when it answers a message.
func (w *world) toolsFor(offered []agent.ToolSpec, message string) []agent.ToolSpec {
	return slices.DeleteFunc(slices.Clone(offered), func(tool agent.ToolSpec) bool {
		if tool.Name == remindTool.Name {
			return !w.theme.runs || strings.HasPrefix(message, reminderPrefix)
		}
		return tool.Name == unremindTool.Name && !w.theme.runs
	})
}

// noteRunChange takes in the result of a tool that succeeded.
func (r *reader) noteRunChange(result *genai.FunctionResponse, event *sessionstore.Event) {
	id, _ := result.Response["run"].(string)
	if id == "" {
		return
	}
	changed, at := r.runWithID(id), r.storedAt[event.Seq-1]
	switch {
	case changed == nil || changed.accepted() > at || result.Name == remindTool.Name && changed.accepted() != at:
		r.t.Errorf("%s: the result of %s is stored without its run", getsDone, labelOf(result.Response))
	case result.Name == remindTool.Name:
		r.scheduledBy[id] = int(event.Seq)
		r.reach(scheduledByTool)
	case !changed.asOf(at).Status.Ended():
		r.t.Errorf("%s: the result of %s is stored, and the run %s is not cancelled", staysCancelled, labelOf(result.Response), changed.label)
	default:
		r.cancelledBy[id] = append(r.cancelledBy[id], at)
	}
}

// checkReminder wants a run that a tool made to have that tool's result, and to end when a rewind takes that away.
func (w *world) checkReminder(r *run) {
	l := r.life
	made := l.scheduledBy[r.id]
	if made == 0 {
		w.t.Errorf("%s: the run %s is stored without the result of its tool", getsDone, r.label)
		return
	}
	for seq := made; seq <= len(l.Events); seq++ {
		if !l.after[seq].isLive(made) && !r.asOf(l.storedAt[seq-1]).Status.Ended() {
			w.t.Errorf("%s: the tool that made the run %s was rewound, and the run goes on", staysCancelled, r.label)
			return
		}
	}
}
