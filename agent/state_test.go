package agent_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

func TestParallelCallsChangeStateInCallOrder(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		riceStarted := make(chan struct{})
		r.bot.Tools = []agent.Tool{agent.NewTool("add", "",
			func(_ context.Context, call *agent.Call, args struct{ Item string }) (int, error) {
				if args.Item == "tea" {
					<-riceStarted
				} else {
					close(riceStarted)
				}
				var cart []string
				if _, err := call.State.Get("cart", &cart); err != nil {
					return 0, err
				}
				return len(cart) + 1, call.State.Set("cart", append(cart, args.Item))
			})}
		r.script(calling(`add {"Item":"tea"}`, `add {"Item":"rice"}`))
		r.wantEvents(r.run(ask("shop")), "bot: add(), add()", `bot: add={"result":1}, add={"result":2}`, "bot: done")
		r.wantState(`{"cart":["tea","rice"]}`)
	})
}

// spy fails the test if a write holds one of its words.
type spy struct {
	backend.Backend
	t     *testing.T
	words []string
}

func (s spy) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	for _, write := range writes {
		for _, word := range s.words {
			if bytes.Contains(write.Data, []byte(word)) {
				s.t.Errorf("%q was written to %s", word, write.Key.ID)
			}
		}
	}
	return s.Backend.Commit(ctx, writes)
}

func TestTempKeysAreSeenAndNeverStored(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.backend = spy{r.backend, r.T, []string{"temp:", "open sesame", "bearer secret"}}
		r.runner.Store = r.newStore()
		pipe := make(chan int)
		r.tool("enter", func(_ context.Context, call *agent.Call) (any, error) {
			state := call.State
			return "in", errors.Join(state.Set("temp:pass", "open sesame"), state.Set("temp:pipe", pipe), state.Set("step", 2))
		})
		r.tool("look", func(_ context.Context, call *agent.Call) (any, error) {
			var got chan int
			_, err := call.State.Get("temp:pipe", &got)
			return []any{got == pipe, call.State.Stored()}, err
		})
		r.bot.Instruction = "[{temp:token?}|{temp:pass?}]"
		r.script(calling("enter"), calling("look"))

		events := r.run(ask("go", "temp:token", "bearer secret"))
		r.wantEvents(events[3:], `bot: look={"result":[true,{"step":2}]}`, "bot: done")
		r.wantIn(r.lastRequest().Instruction, "[bearer secret|open sesame]")
		r.wantIn(toJSON(events[1]), `"temp:pass":"open sesame"`)
		if live := toJSON(events); strings.Contains(live, "temp:token") || strings.Contains(live, "temp:pipe") {
			r.Errorf("the live events show too much: %s", live)
		}
		r.wantState(`{"step":2}`)

		r.run(ask("again"))
		r.wantIn(r.lastRequest().Instruction, "[|]")
	})
}

func TestResumeTakesTempKeysFromTheNewRequestAndExplainsLostOnes(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("draft", func(_ context.Context, call *agent.Call) (any, error) {
			r.model.Inject(scripted.Fault{Status: http.StatusServiceUnavailable, Times: 1})
			return "ok", call.State.Add("temp:score", 5)
		})
		r.tool("bump", func(_ context.Context, call *agent.Call) (any, error) { return "ok", call.State.Add("temp:score", 1) })
		r.tool("reset", func(_ context.Context, call *agent.Call) (any, error) {
			return "ok", errors.Join(call.State.Delete("temp:score"), call.State.Add("temp:score", 1))
		})
		r.script(calling("draft"), calling("bump", "reset"))
		r.fail(ask("go", "temp:token", "old"), nil, "503")

		r.bot.Instruction = "{temp:score}"
		r.fail(ask("go"), agent.ErrMissingKey, "temp:score", "do not survive a resume")

		r.bot.Instruction = "[{temp:token}|{temp:score?}]"
		r.run(ask("go", "temp:token", "new"))
		r.wantIn(toJSON(r.lastRequest().Results[0]), "do not survive a resume")
		r.wantIn(r.lastRequest().Instruction, "[new|1]")
	})
}

func TestStateWritePastTheLimitIsRefusedWhole(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		half := strings.Repeat("x", sessionstore.MaxStateBytes/2)
		r.tool("hoard", func(_ context.Context, call *agent.Call) (any, error) {
			return "ok", errors.Join(call.State.Add("user:tries", 1), call.State.Set("a", half), call.State.Set("b", half))
		})
		r.tool("note", func(_ context.Context, call *agent.Call) (any, error) { return "ok", call.State.Set("c", 1) })
		r.script(calling("hoard", "note"))
		r.run(ask("go"))
		r.wantIn(toJSON(r.lastRequest().Results[0]), "session state", "768 KiB")
		r.wantEvents(r.run(ask("again")), "bot: done")
		r.wantState(`{"c":1}`)
	})
}

func TestLargeImageReachesTheModelIntactInALaterTurn(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		image := bytes.Repeat([]byte{0, 1, 0xff}, 1<<19)
		request := ask("look")
		request.Message.Parts = append(request.Message.Parts, genai.NewPartFromBytes(image, "image/png"))
		r.run(request)
		r.run(ask("again"))
		if !bytes.Equal(r.lastRequest().Contents[0].Parts[1].InlineData.Data, image) {
			r.Error("the image changed")
		}
	})
}

func TestLargeIntegerKeepsItsDigitsInTheInstruction(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.run(ask("order", "order_no", int64(9007199254740993)))
		r.runner.Store, r.bot.Instruction = r.newStore(), "Order {order_no}."
		r.run(ask("which?"))
		r.wantIn(r.lastRequest().Instruction, "Order 9007199254740993.")
	})
}

func TestInstructionFillsSlotsAndLeavesOtherBraces(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.Instruction = `Hi {name}. Output {"ok":true}. Keep {{slot}} and ${HOME}. {nick?}`
		r.run(ask("hi", "name", "Ada"))
		r.equal("the instruction", r.lastRequest().Instruction,
			"You are the agent \"bot\".\n\n"+`Hi Ada. Output {"ok":true}. Keep {slot} and ${HOME}.`)
	})
}

func TestTemplates(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.run(ask("set", "user:name", "Åsa <b>", "app:n", 1.5, "trap", "{user:name} $1", "none", nil, "a.b", "dotted",
			"trip", map[string]any{"to": "Oulu", "legs": []int{4, 7}}, "名前", "値"))
		for template, want := range map[string]string{
			"{user:name}|{ app:n }|{名前}":         "Åsa <b>|1.5|値",
			"{trap}":                             "{user:name} $1",
			"{none}":                             "null",
			"{trip}":                             `{"legs":[4,7],"to":"Oulu"}`,
			"{trip.to}|{trip.legs.1}|{a.b}":      "Oulu|7|dotted",
			"{trip.from?}|{gone.x?}|{trap.x?}":   "||",
			"{{user:name}}|{{nick?}}":            "{user:name}|{nick?}",
			`{}|{1}|{a b}|{"a":{"b":1}}|{other:`: `{}|{1}|{a b}|{"a":{"b":1}}|{other:`,
			`{"to":{"city":{trip.to}}}`:          `{"to":{"city":Oulu}}`,
		} {
			r.bot.Instruction = "<" + template + ">"
			r.run(ask(template))
			r.wantIn(r.lastRequest().Instruction, "<"+want+">")
		}
		for _, name := range []string{"user:city", "trip.from", "gone.x"} {
			r.bot.Instruction = "{" + name + "}"
			r.fail(ask(name), agent.ErrMissingKey, `"`+name+`"`)
		}
	})
}

func TestOutputKeyTakesOnlyTheFinalAnswer(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.OutputKey = "note"
		r.tool("read", func(_ context.Context, call *agent.Call) (any, error) {
			var note string
			_, err := call.State.Get("note", &note)
			return note, err
		})
		step := calling("read")
		step.Text = "let me look"
		r.script(step, &scripted.Reply{Thought: "hmm", Text: "done"})
		r.wantEvents(r.run(ask("go", "note", "gate 12"))[1:2], `bot: read={"result":"gate 12"}`)
		r.wantState(`{"note":"done"}`)

		r.model.Inject(scripted.Fault{Block: true})
		if blocked := r.run(ask("again")); len(blocked) != 1 || blocked[0].ErrorCode == "" {
			r.Errorf("a blocked reply gave %s", toJSON(blocked))
		}
		r.wantState(`{"note":"done"}`)
	})
}
