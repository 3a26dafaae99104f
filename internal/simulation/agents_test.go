package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// A shape is a kind of agent, with what a whole turn of it leaves behind.
type shape struct {
	name  string
	build func(*instance) agent.Agent
	// speakers are the authors of the turn's texts, in order.
	speakers []string
	// marks are those that it makes outside tools.
	marks []string
	// unordered says that the speakers may come in any order.
	unordered bool
}

var shapes = []shape{
	{name: "one LLM", speakers: []string{"bot"}, build: func(in *instance) agent.Agent { return in.llm("bot") }},
	{
		name: "callbacks", speakers: []string{"bot"}, marks: []string{"before", "after"},
		build: func(in *instance) agent.Agent {
			bot := in.llm("bot")
			bot.BeforeAgent, bot.AfterAgent = marking("before"), marking("after")
			return bot
		},
	},
	{
		name: "a custom agent", speakers: []string{"relay", "first", "second"}, marks: []string{"begun", "halfway"},
		build: func(in *instance) agent.Agent { return relay{in.llm("first"), in.llm("second")} },
	},
	{name: "a sequence with a loop", speakers: []string{"first", "again", "again"}, build: func(in *instance) agent.Agent {
		return &agent.Sequence{Name: "all", Agents: []agent.Agent{in.llm("first"), &agent.Loop{Name: "twice", MaxIterations: 2, Agents: []agent.Agent{in.llm("again")}}}}
	}},
	{name: "parallel agents", speakers: []string{"left", "right"}, unordered: true, build: func(in *instance) agent.Agent {
		return &agent.Parallel{Name: "fan", Agents: []agent.Agent{in.llm("left"), in.llm("right")}}
	}},
	{name: "a transfer", speakers: []string{"desk"}, build: func(in *instance) agent.Agent {
		front, desk := in.llm(transferrer), in.llm("desk")
		front.SubAgents, desk.NoTransferToParent, desk.NoTransferToPeers = []agent.Agent{desk}, true, true
		return front
	}},
	{name: "an agent as a tool", speakers: []string{"bot"}, build: func(in *instance) agent.Agent {
		bot := in.llm("bot")
		bot.Tools = append(bot.Tools, agent.AsTool(in.llm(innerAgent)))
		return bot
	}},
	{name: "approvals", speakers: []string{"first", "second"}, build: func(in *instance) agent.Agent {
		first := in.llm("first")
		first.Tools = append(first.Tools, agent.NewTool(gatedTool, "", in.runTool, agent.RequireApproval()))
		return &agent.Sequence{Name: "all", Agents: []agent.Agent{first, in.llm("second")}}
	}},
}

var scopes = []sessionstore.Scope{sessionstore.SessionScope, sessionstore.UserScope, sessionstore.AppScope}

// markOf is the only change that is made to state: in every scope, count one and list a label that is used once.
func markOf(label string) sessionstore.Delta {
	var delta sessionstore.Delta
	for _, scope := range scopes {
		delta.Add(string(scope)+"count", 1)
		_ = delta.Append(string(scope)+"list", label) // A string is always JSON.
	}
	return delta
}

// mark makes markOf's change within a turn.
func mark(turn *agent.Turn, label string) (err error) {
	for _, scope := range scopes {
		err = errors.Join(err, turn.State.Add(string(scope)+"count", 1), turn.State.Append(string(scope)+"list", label))
	}
	return err
}

func markStep(turn *agent.Turn, step string) error {
	return mark(turn, turn.Message.Parts[0].Text+"/"+step)
}

func marking(step string) []agent.Callback {
	return []agent.Callback{func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
		return nil, markStep(turn, step)
	}}
}

// relay speaks and then runs two agents.
type relay struct{ first, second agent.Agent }

func (r relay) Describe() agent.Info {
	return agent.Info{Name: "relay", SubAgents: []agent.Agent{r.first, r.second}}
}

func (r relay) Run(ctx context.Context, inv *agent.Invocation) error {
	if err := markStep(&inv.Turn, "begun"); err != nil {
		return err
	}
	if err := inv.Emit(ctx, &sessionstore.Event{Content: genai.NewContentFromText("On it.", genai.RoleModel)}); err != nil {
		return err
	}
	if err := inv.Run(ctx, r.first); err != nil {
		return err
	}
	if err := markStep(&inv.Turn, "halfway"); err != nil {
		return err
	}
	return inv.Run(ctx, r.second)
}

const (
	// unsafeTool must never run twice for one call. safeTool may.
	unsafeTool = "pay"
	safeTool   = "look"
	// gatedTool is as unsafe, and needs approval too.
	gatedTool = "refund"

	transferrer = "front"
	innerAgent  = "inner"
)

func (in *instance) llm(name string) *agent.LLM {
	return &agent.LLM{Name: name, Model: in, Tools: []agent.Tool{
		agent.NewTool(unsafeTool, "", in.runTool), agent.NewTool(safeTool, "", in.runTool, agent.Idempotent()),
	}}
}

type toolArgs struct {
	Label string `json:"label"`
}

// runTool can fail after it has marked state, which must then be taken back.
func (in *instance) runTool(ctx context.Context, call *agent.Call, args toolArgs) (toolArgs, error) {
	ctx = as(ctx, actorOf(ctx)+" "+args.Label)
	step := func(at boundary) error {
		dice := in.dice(args.Label, at)
		sleep(ctx, upTo(dice, oneOf(dice, time.Millisecond, 50*time.Millisecond, lease/4)))
		switch f, err := in.cross(ctx, at); f {
		case panics:
			panic("injected")
		case failure:
			return errors.New("injected")
		default:
			return err
		}
	}
	if err := step(beforeTool); err != nil {
		return args, err
	}
	in.note(actorOf(ctx), "%s takes effect on %v", call.Name, in)
	in.locked(func() { in.effects = append(in.effects, effect{call.Name, args.Label, call.Key}) })
	if err := mark(&call.Turn, args.Label); err != nil {
		return args, err
	}
	return args, step(afterTool)
}

func (in *instance) Name() string { return "simulated" }

func (in *instance) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		if err := scripted.CheckHistory(request.Contents); err != nil {
			in.t.Errorf("%s: %s sent the model a bad history: %v", poisonsNothing, actorOf(ctx), err)
		}
		reply := in.reply(request)
		ctx := as(ctx, actorOf(ctx)+" "+request.Agent+request.Contents[0].Parts[0].Text)
		for _, at := range []boundary{beforeModel, midReply} {
			sleep(ctx, upTo(in.dice(actorOf(ctx), time.Now().UnixNano()), 100*time.Millisecond))
			f, err := in.cross(ctx, at)
			if status := map[boundary]int{beforeModel: http.StatusTooManyRequests}[at]; f == failure {
				err = &agent.ModelError{Model: in.Name(), Status: status, Err: errors.New("injected")}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			piece := &agent.ModelResponse{Partial: true, Content: genai.NewContentFromText("…", genai.RoleModel)}
			if request.Stream && !yield(piece, nil) {
				return
			}
		}
		yield(&agent.ModelResponse{Content: reply}, nil)
	}
}

// reply depends on the history alone, so a step that is asked for twice has the same labels.
func (in *instance) reply(request *agent.ModelRequest) *genai.Content {
	var messages []string
	round := 0
	for _, content := range request.Contents {
		if text := content.Parts[0].Text; content.Role == genai.RoleModel {
			round++
		} else if strings.HasPrefix(text, messagePrefix) {
			messages, round = append(messages, text), 0
		}
	}
	if request.Agent != innerAgent {
		in.locked(func() { in.histories = append(in.histories, messages) })
	}

	step := fmt.Sprintf("%s/%s/%d", messages[len(messages)-1], request.Agent, round)
	dice := in.dice(step)
	if done := dice.IntN(4) <= round; done && request.Agent == transferrer {
		return genai.NewContentFromFunctionCall("transfer_to_agent", map[string]any{"agent_name": "desk", "label": step}, genai.RoleModel)
	} else if done {
		return genai.NewContentFromText("Done.", genai.RoleModel)
	}
	reply := &genai.Content{Role: genai.RoleModel}
	for i := range 1 + dice.IntN(3) {
		tool := oneOf(dice, request.Tools...).Name
		argument := cmp.Or(map[string]string{innerAgent: "request"}[tool], "label")
		if tool == "transfer_to_agent" {
			tool = safeTool
		}
		reply.Parts = append(reply.Parts, &genai.Part{ThoughtSignature: []byte("signed"), FunctionCall: &genai.FunctionCall{
			// Some models give no ids, and some use the same ones in every reply.
			ID: oneOf(dice, "", fmt.Sprint("call_", i)), Name: tool,
			Args: map[string]any{argument: fmt.Sprintf("%s.%d", step, i)},
		}})
	}
	return reply
}
