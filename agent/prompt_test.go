package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// filesShown lists the sizes of the files in the model's last request.
func (r *rig) filesShown() (sizes []int) {
	for _, content := range r.lastRequest().Contents {
		for _, part := range content.Parts {
			if part.InlineData != nil {
				sizes = append(sizes, len(part.InlineData.Data))
			}
		}
	}
	return sizes
}

func TestALargePhotoPushesOutNoTextAndCanBeLoaded(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.LoadArtifacts()}
		r.run(ask("parcel 7"))
		r.run(withFile("it came like this", photo("box.jpg", 3_300_000)))
		r.equal("files in its own turn", r.filesShown(), []int{3_300_000})
		r.run(ask("what now?"))
		r.wantHistory("parcel 7", "done",
			`it came like this, [The file "box.jpg" (image/jpeg, 3300000 bytes) is not shown. Its other name is "file-3-1".]`, "done", "what now?")

		r.script(calling(`load_artifacts {"artifact_names":["box.jpg"]}`))
		events := r.run(ask("look again"))
		r.equal("files once it is loaded", r.filesShown(), []int{3_300_000})
		r.equal("it is stored again", len(toJSON(events)) > 10_000, false)
	})
}

func TestLoadArtifactsShowsWhatIsAskedForOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("write", func(_ context.Context, call *agent.Call) (any, error) {
			return "ok", call.SaveArtifact("user:plan.md", genai.NewPartFromText("swim far"))
		})
		r.bot.Tools = append(r.bot.Tools, agent.LoadArtifacts())
		r.run(withFile("first", photo("image.png", 1)))
		r.run(withFile("second", photo("image.png", 2)))

		r.script(calling("write"), calling(`load_artifacts {"artifact_names":["plan.md"]}`))
		r.run(ask("a slip"))
		r.wantIn(r.lastRequest().Instruction, `["user:plan.md"]`)
		r.wantIn(toJSON(r.lastRequest().Results), "nothing is named", "user:plan.md", "image.png")

		r.script(calling(`load_artifacts {"artifact_names":["user:plan.md","file-1-1"]}`))
		r.run(ask("load"))
		r.wantIn(r.shown(), "swim far")
		r.equal("files", r.filesShown(), []int{1, 2, 1})
		r.run(ask("later"))
		r.wantNotIn(r.shown(), "swim far")
	})
}

func TestAFileThatIsLoadedBesideAnApprovalIsShownAfterIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("pay", ok, agent.RequireApproval())
		r.bot.Tools = append(r.bot.Tools, agent.LoadArtifacts())
		r.run(withFile("look", photo("box.jpg", 5)))
		r.script(calling(`load_artifacts {"artifact_names":["box.jpg"]}`, "pay"))
		question := questions(r.run(ask("go")))[0]
		r.run(reply(agent.Approve(question, true)))
		r.wantIn(r.shown(), "as you asked")
	})
}

func TestALoadedFileThatIsRefusedBecomesALine(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("write", func(_ context.Context, call *agent.Call) (any, error) {
			return "ok", call.SaveArtifact("a.zip", genai.NewPartFromBytes([]byte("PK"), "application/zip"))
		})
		r.bot.Tools = append(r.bot.Tools, agent.LoadArtifacts())
		r.model.Refuse(refuseText("application/zip", 400, "Unsupported MIME type"))
		r.script(calling("write"), calling(`load_artifacts {"artifact_names":["a.zip"]}`))
		r.wantAnswered(withFile("go", photo("box.jpg", 5)), 1)
		r.wantIn(r.shown(), "cannot be shown to you")
		r.equal("files", r.filesShown(), []int{5})
	})
}

func (r *rig) parallel(name string, members ...string) *agent.Parallel {
	parallel := &agent.Parallel{Name: name}
	for _, member := range members {
		parallel.Agents = append(parallel.Agents, r.llm(member))
	}
	return parallel
}

// wantHeard checks whose words each agent was last shown, of all the agents that are named.
func (r *rig) wantHeard(want map[string]string) {
	r.Helper()
	for reader, heard := range want {
		shown := toJSON(r.requestOf(reader).Contents)
		for speaker := range want {
			r.equal(reader+" hears "+speaker, strings.Contains(shown, "I am "+speaker), strings.Contains(heard, speaker))
		}
	}
}

func TestABranchSeesAllButTheBranchesBesideIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.byAgent(nil)
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.parallel("first", "A", "B"), r.parallel("second", "C", "D")}}
		r.run(ask("one"))
		r.wantHeard(map[string]string{"A": "", "B": "", "C": "AB", "D": "AB"})
		r.run(ask("two"))
		r.wantHeard(map[string]string{"A": "ACD", "B": "BCD", "C": "ABC", "D": "ABD"})

		inner := &agent.Sequence{Name: "steps", Agents: []agent.Agent{r.parallel("inner", "E", "F"), r.llm("G")}}
		r.runner.Agent = &agent.Parallel{Name: "outer", Agents: []agent.Agent{inner, r.llm("H")}}
		r.run(ask("three"))
		r.run(ask("four"))
		r.wantHeard(map[string]string{"E": "EG", "F": "FG", "G": "EFG", "H": "H"})
	})
}

func TestASummaryShowsABranchOnlyWhatItCouldSee(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.runner.Window = 12
		r.runner.Agent = r.parallel("fan", "A", "B")
		turn := 0
		r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent == "history summarizer" {
				return &scripted.Reply{Text: request.User}
			}
			return &scripted.Reply{Text: fmt.Sprintf("I am %s in turn %d.", request.Agent, turn)}
		})
		for turn = range 8 {
			r.run(ask(fmt.Sprint("message ", turn)))
			r.wantNotIn(toJSON(r.requestOf("A").Contents), "I am B")
			r.wantNotIn(toJSON(r.requestOf("B").Contents), "I am A")
		}
		r.wantIn(toJSON(r.requestOf("A").Contents[0]), "summary", "message 0", "I am A in turn 0.")

		r.runner.Agent = r.llm("merge")
		r.run(ask("sum up"))
		r.wantIn(toJSON(r.requestOf("merge").Contents[0]), "I am A in turn 0.", "I am B in turn 0.")
	})
}

func TestTheRunOfAWorkflowsNodeIsShown(t *testing.T) {
	inBubble(t, func(r *rig) {
		var imported sessionstore.Session
		r.equal("reading", json.Unmarshal([]byte(`{"events": [
			{"author": "user", "content": {"parts": [{"text": "find it"}]}},
			{"author": "finder", "branch": "finder@1", "content": {"parts": [{"text": "in shed 4"}]}}]}`), &imported), nil)
		_, err := r.runner.Store.Create(r.Context(), session, imported.Seed())
		r.equal("importing", err, nil)
		r.equal("it is an answer", imported.Events[1].Final(), true)
		r.run(ask("where?"))
		r.wantHistory("find it", "For context, finder said: in shed 4", "where?")

		r.runner.Agent = r.parallel("fan", "A", "B")
		r.run(ask("and you?"))
		r.wantIn(r.shown(), "in shed 4")
	})
}

func TestAStaticInstructionStaysTheSameAndTheRestGoesBeforeTheMessage(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.StaticInstruction = &genai.Content{Parts: []*genai.Part{{Text: "Rules for {all}."}, photo("map.jpg", 3)}}
		r.bot.Instruction = "Serve {name}."
		r.run(ask("one", "name", "Ada"))
		r.run(ask("two", "name", "Bob"))
		r.equal("the instruction", r.lastRequest().Instruction, "You are the agent \"bot\".\n\nRules for {all}.")
		r.wantHistory("", "one", "done", "Your instruction continues here:\nServe Bob.", "two")
		r.equal("files", r.filesShown(), []int{3})
	})
}
