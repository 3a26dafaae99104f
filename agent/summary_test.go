package agent_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

var turnNumber = regexp.MustCompile(`turn (\d+)`)

// counter is a model whose summary says how far the turns that it has been shown run without a gap.
type counter struct {
	t                  testing.TB
	summaries, largest int
	// covered is how far the last request for an answer ran without a gap.
	covered int
	down    bool
}

func (*counter) Name() string { return "counter" }

func (c *counter) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	if err := scripted.CheckHistory(request.Contents); err != nil {
		c.t.Error(err)
	}
	var text strings.Builder
	for _, content := range request.Contents {
		text.WriteString(content.Parts[0].Text + "\n")
	}
	c.largest = max(c.largest, text.Len())
	reached := 0
	if _, rest, ok := strings.Cut(text.String(), "covered up to "); ok {
		_, _ = fmt.Sscan(rest, &reached)
	}
	for _, match := range turnNumber.FindAllStringSubmatch(text.String(), -1) {
		if match[1] == strconv.Itoa(reached+1) {
			reached++
		}
	}
	return func(yield func(*agent.ModelResponse, error) bool) {
		switch {
		case request.Agent == "bot":
			c.covered = reached
			yield(&agent.ModelResponse{Content: said("ok")}, nil)
		case c.down:
			yield(nil, errors.New("down"))
		default:
			c.summaries++
			yield(&agent.ModelResponse{Content: said(fmt.Sprint("covered up to ", reached))}, nil)
		}
	}
}

func TestTwoThousandTurnsAreInTheWindowOrInASummary(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := &counter{t: r}
		r.bot.Model = model
		for i := 1; i <= 2000 && !r.Failed(); i++ {
			r.run(ask(fmt.Sprint("turn ", i)))
			r.equal("the turns that the model knows of", model.covered, i)
		}
		if model.largest > 3000 || model.summaries > 60 {
			r.Errorf("%d summaries, and a request of %d bytes", model.summaries, model.largest)
		}
	})
}

func TestASummaryCatchesUpAfterFailures(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		model := &counter{t: r, down: true}
		r.bot.Model, r.runner.Window = model, 10
		for i := 1; i <= 14; i++ {
			model.down = i < 12
			r.wantEvents(r.run(ask(fmt.Sprint("turn ", i))), "bot: ok")
		}
		r.equal("the turns that the model knows of", model.covered, 14)
		r.wantIn(toJSON(r.stored()), `"compaction":{"startTimestamp":`, `"compactedContent":{"parts":[{"text":"covered up to `)
	})
}

func TestLargeTurnsAreSummarisedByTokensAndABacklogBitByBit(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := &counter{t: r}
		r.bot.Model, r.runner.Summaries = model, agent.Summaries{Off: true, Tokens: 1000}
		turn := func(i int) {
			request := ask(fmt.Sprint("turn ", i))
			request.Message.Parts[0].Text += strings.Repeat(" word", 200)
			r.run(request)
		}
		for i := 1; i <= 30; i++ {
			turn(i)
		}
		r.equal("summaries while they are off", model.summaries, 0)
		r.runner.Summaries.Off = false
		turn(31)
		r.equal("summaries in one turn", model.summaries, 1)
		for i := 32; i <= 60; i++ {
			model.largest = 0
			turn(i)
			r.equal("the turns that the model knows of", model.covered, i)
		}
		r.equal("the request is near the limit", model.largest < 6000, true)
	})
}

func TestNobodyWaitsForASummary(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.Window = 4
		r.run(ask("one"))
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent != "bot" {
				<-ctx.Done()
			}
			return &scripted.Reply{Text: "done"}
		})
		start := time.Now()
		var turns sync.WaitGroup
		for _, text := range []string{"two", "three"} {
			turns.Go(func() {
				for event, err := range r.runner.Run(r.Context(), ask(text)) {
					r.equal("the answer", fmt.Sprint(event.Text(), err, time.Since(start) < time.Second), "done<nil> true")
				}
			})
		}
		turns.Wait()
		r.equal("the summaries were tried, and timed out", time.Since(start).Round(time.Second), 30*time.Second)
	})
}

func TestToolsSaveAndLoadArtifacts(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.Instruction = "Plan: {artifact.plans/today.md?}"
		save := func(call *agent.Call, text string) error {
			return call.SaveArtifact("plans/today.md", genai.NewPartFromBytes([]byte(text), "text/markdown"))
		}
		r.tool("write", func(_ context.Context, call *agent.Call) (any, error) { return "ok", save(call, "swim {far}") })
		r.tool("spoil", func(_ context.Context, call *agent.Call) (any, error) {
			return nil, errors.Join(save(call, "spoilt"), errors.New("no"))
		})
		r.tool("read", func(ctx context.Context, call *agent.Call) (any, error) {
			part, err := call.LoadArtifact(ctx, "plans/today.md", sessionstore.Latest)
			if err != nil {
				return nil, err
			}
			return string(part.InlineData.Data), nil
		})
		r.script(calling("write", "spoil", "read"))
		result := r.run(ask("go"))[1]
		r.wantIn(toJSON(result), `"artifactDelta":{"plans/today.md":0}`, `{"result":"swim {far}"}`)
		r.wantIn(r.lastRequest().Instruction, "Plan: swim {far}")
		r.bot.Instruction = "{artifact.other.txt}"
		r.fail(ask("again"), agent.ErrMissingKey, "artifact.other.txt")
	})
}
