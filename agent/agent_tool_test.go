package agent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// A studio has an agent, called as a tool, that starts a render and charges once it has news of that.
type studio struct {
	*rig
	inner   *agent.LLM
	charges int
	// seen is the history that inner was last shown.
	seen string
}

func newStudio(r *rig) *studio {
	s := &studio{rig: r}
	r.runner.Window = 20
	r.tool("charge", func(context.Context, *agent.Call) (any, error) {
		s.charges++
		return fmt.Sprintf("receipt %02d", s.charges), nil
	})
	r.tool("render", reportNothing, agent.LongRunning())
	r.tool("ship", reportNothing, agent.RequireApproval())
	s.inner = r.llm("inner", r.bot.Tools[0], r.bot.Tools[1])
	return s
}

// answer is a model that takes each step which its history does not show.
func (s *studio) answer(_ context.Context, request *scripted.Request) *scripted.Reply {
	isFirst := request.User == "go" && len(request.Contents) == 1
	switch {
	case isFirst && request.Agent == "right":
		return calling("ship")
	case isFirst && request.Agent != "inner":
		return calling(`inner {"request":"do"}`)
	case request.Agent != "inner":
		return &scripted.Reply{Text: "ok"}
	}
	s.seen = toJSON(request.Contents)
	switch {
	case !strings.Contains(s.seen, "render"):
		return calling("render")
	case !strings.Contains(s.seen, "receipt"):
		return calling("charge")
	}
	return &scripted.Reply{Text: "ok"}
}

func (s *studio) chatPastTheWindow() {
	for i := range s.runner.Window {
		s.run(ask(fmt.Sprint("chat ", i)))
	}
}

func TestAnAgentToolRemembersWhatItDidAboutAReport(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		r.model.Respond(s.answer)
		render := askedBy(r.run(ask("go")), "inner")
		r.run(renderReport(render, true, map[string]any{"percent": 50}))
		s.chatPastTheWindow()
		r.run(renderReport(render, false, map[string]any{"file": "film.mp4"}))
		r.wantIn(s.seen, "film.mp4")
		r.equal("charges", s.charges, 1)
	})
}

func TestAnAgentToolRemembersItsCallHoweverMuchItDoesAboutReports(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		reports := 0
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent == "inner" && s.charges < reports {
				return calling("charge")
			}
			return s.answer(ctx, request)
		})
		render := askedBy(r.run(ask("go")), "inner")
		for reports < 60 {
			reports++
			r.run(renderReport(render, true, map[string]any{"percent": reports}))
		}
		s.chatPastTheWindow()
		r.run(renderReport(render, false, map[string]any{"file": "film.mp4"}))
		r.wantIn(s.seen, "film.mp4", "receipt 11", "receipt 60")
		r.equal("the earliest are shown", strings.Contains(s.seen, "receipt 10"), false)
	})
}

func TestAnAgentToolRemembersATurnThatFailed(t *testing.T) {
	for name, chargesAtFailure := range map[string]int{"at once": 0, "after a call": 1} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				s := newStudio(r)
				var failure error
				s.inner.BeforeModel = append(s.inner.BeforeModel, func(context.Context, *agent.Turn, *agent.ModelRequest) (*agent.ModelResponse, error) {
					if s.charges == chargesAtFailure {
						return nil, failure
					}
					return nil, nil
				})
				branches := []agent.Agent{r.llm("left", agent.AsTool(s.inner)), r.llm("right", r.bot.Tools[2])}
				r.runner.Agent = &agent.Parallel{Name: "fan", Agents: branches}
				r.model.Respond(s.answer)
				asked := r.run(ask("go"))

				failure = errListing
				r.fail(renderReport(askedBy(asked, "inner"), false, map[string]any{"file": "film.mp4"}), errListing)
				failure = nil
				s.chatPastTheWindow()
				r.run(reply(agent.Approve(askedBy(asked, "right"), true)))

				r.wantIn(s.seen, "film.mp4", "receipt 01")
				r.equal("charges", s.charges, 1)
			})
		})
	}
}

func TestAnAgentToolRemembersItsStepsHoweverLongItWaits(t *testing.T) {
	for _, meanwhile := range []string{"reports", "other turns"} {
		t.Run(meanwhile, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.runner.Window = 8
				r.tool("charge", func(context.Context, *agent.Call) (any, error) { return "receipt 7", nil })
				r.tool("render", reportNothing, agent.LongRunning())
				r.tool("ship", reportNothing, agent.RequireApproval())
				r.bot.Tools = []agent.Tool{agent.AsTool(r.llm("inner", r.bot.Tools...))}
				// Like a real model, it takes each step that its history does not show.
				var seen string
				r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
					if request.Agent == "bot" && request.User == "go" && len(request.Contents) == 1 {
						return calling(`inner {"request":"do"}`)
					}
					if request.Agent != "inner" {
						return &scripted.Reply{Text: "ok"}
					}
					seen = toJSON(request.Contents)
					switch {
					case !strings.Contains(seen, "receipt 7"):
						return calling("charge")
					case !strings.Contains(seen, "render"):
						return calling("render")
					case strings.Contains(seen, "film.mp4") && !strings.Contains(seen, "ship"):
						return calling("ship")
					}
					return &scripted.Reply{Text: "ok"}
				})
				render := questions(r.run(ask("go")))[0]
				for i := range 10 {
					if meanwhile == "reports" {
						r.run(renderReport(render, true, map[string]any{"percent": i}))
					} else {
						r.run(ask(fmt.Sprint("before ", i)))
					}
				}
				ship := questions(r.run(renderReport(render, false, map[string]any{"file": "film.mp4"})))[0]
				for i := range 10 {
					r.run(ask(fmt.Sprint("after ", i)))
				}
				r.run(reply(agent.Approve(ship, true)))

				r.wantIn(seen, "film.mp4")
				var calls []string
				for _, event := range r.stored().Events {
					for _, call := range event.Calls() {
						calls = append(calls, call.Name)
					}
				}
				r.equal("calls", calls, []string{"inner", "charge", "render", "ship", sessionstore.ConfirmationCall})
			})
		})
	}
}

func TestAnAgentToolRemembersAWaitingCallHoweverManyStepsFollow(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		s.inner.Tools = r.bot.Tools
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		const shipments = 110
		shipped := 0
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent != "inner" || shipped == shipments {
				return s.answer(ctx, request)
			}
			shipped++
			if shipped == 1 {
				return calling("render", "charge", "ship")
			}
			return calling("ship")
		})
		asked := questions(r.run(ask("go")))
		render, approvals := asked[0], asked[1:]
		for range shipments {
			approvals = questions(r.run(reply(agent.Approve(approvals[0], true))))
		}
		s.chatPastTheWindow()
		r.run(renderReport(render, false, map[string]any{"file": "film.mp4"}))
		r.wantIn(s.seen, "film.mp4", "receipt 01")
		r.equal("charges", s.charges, 1)
	})
}

func TestAnAgentToolRemembersWorkThatItBeganOnAReport(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		r.tool("upload", func(context.Context, *agent.Call) (any, error) { return "job 77", nil }, agent.LongRunning())
		s.inner.Tools = r.bot.Tools
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		reports := 0
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			switch {
			case request.Agent != "inner" || s.charges == reports:
				return s.answer(ctx, request)
			case reports == 1:
				return calling("charge", "upload")
			}
			return calling("charge")
		})
		render := askedBy(r.run(ask("go")), "inner")
		for reports < 60 {
			reports++
			r.run(renderReport(render, true, map[string]any{"percent": reports}))
		}
		r.run(renderReport(render, false, map[string]any{"file": "film.mp4"}))
		r.wantIn(s.seen, "film.mp4", "job 77", "receipt 01")
		r.equal("a call looks interrupted", strings.Contains(s.seen, "interrupted"), false)
	})
}

func TestAnAgentToolRemembersAnAgentThatItCalledOnAReport(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		charge, render := r.bot.Tools[0], r.bot.Tools[1]
		s.inner.Tools = []agent.Tool{render, agent.AsTool(r.llm("deep", charge, render))}
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		reports := 0
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			shown := toJSON(request.Contents)
			switch {
			case request.Agent == "bot":
				return s.answer(ctx, request)
			case !strings.Contains(shown, "render"):
				return calling("render")
			case request.Agent == "deep" && s.charges < reports:
				return calling("charge")
			case request.Agent == "deep":
				return &scripted.Reply{Text: "the trailer is cut"}
			case !strings.Contains(shown, "deep"):
				return calling(`deep {"request":"cut a trailer"}`)
			}
			s.seen = shown
			return &scripted.Reply{Text: "ok"}
		})
		film := askedBy(r.run(ask("go")), "inner")
		trailer := askedBy(r.run(renderReport(film, true, map[string]any{"percent": 1})), "deep")
		for reports < 60 {
			reports++
			r.run(renderReport(trailer, true, map[string]any{"percent": reports}))
		}
		r.run(renderReport(trailer, false, map[string]any{"file": "trailer.mp4"}))
		r.wantIn(s.seen, "cut a trailer", "the trailer is cut")
		r.equal("it is told to wait", strings.Contains(s.seen, "has not run yet"), false)
	})
}

func TestAnAgentToolIsToldThatACallEndedIfItsResultHasNoRoom(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		scans := 0
		r.tool("scan", func(context.Context, *agent.Call) (any, error) {
			scans++
			return fmt.Sprint("page ", scans, strings.Repeat(".", 700_000)), nil
		})
		s.inner.Tools = r.bot.Tools
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent == "inner" && scans < 7 {
				return calling("scan")
			}
			return s.answer(ctx, request)
		})
		render := askedBy(r.run(ask("go")), "inner")
		s.chatPastTheWindow()
		r.run(renderReport(render, false, map[string]any{"file": "film.mp4"}))
		r.equal("the newest is shown", strings.Contains(s.seen, "page 7"), true)
		r.equal("results left out", strings.Count(s.seen, "its result cannot be shown"), 2)
		r.equal("a call looks interrupted", strings.Contains(s.seen, "interrupted"), false)
	})
}

func TestAnAgentToolIsNotToldThatAWaitingCallEnded(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := newStudio(r)
		uploads := 0
		r.tool("upload", func(context.Context, *agent.Call) (any, error) {
			uploads++
			return strings.Repeat(".", 700_000), nil
		}, agent.LongRunning())
		s.inner.Tools = r.bot.Tools
		r.bot.Tools = []agent.Tool{agent.AsTool(s.inner)}
		r.model.Respond(func(ctx context.Context, request *scripted.Request) *scripted.Reply {
			if request.Agent == "inner" && uploads < 7 {
				return calling("upload")
			}
			return s.answer(ctx, request)
		})
		asked := questions(r.run(ask("go")))
		s.chatPastTheWindow()
		r.run(renderReport(asked[len(asked)-1], false, map[string]any{"file": "film.mp4"}))
		r.equal("the result is shown", strings.Contains(s.seen, "film.mp4"), true)
		r.equal("a call is said to have ended", strings.Contains(s.seen, "this call has ended"), false)
		r.equal("a call looks interrupted", strings.Contains(s.seen, "interrupted"), false)
	})
}
