package agent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
)

func TestWhatABackendsTurnReadOfAppStateReachesNoEndUsersModelAndNoSummary(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools, r.runner.Window = []agent.Tool{tools.GetSessionState()}, 10
		r.script(calling("get_session_state"))
		r.run(ask("look", "app:margin", "SECRET", "lang", "Finnish"))
		r.wantIn(toJSON(r.lastRequest().Contents), "SECRET")

		earlier := len(r.model.Requests())
		for i := range 8 {
			request := ask(fmt.Sprint("chat ", i))
			request.EndUser = true
			r.run(request)
		}
		r.wantNoSecretSince(earlier)
		r.wantIn(r.shownSince(earlier), "the tool get_session_state returned")
	})
}

func TestAShortenedReadingOfAppStateIsNotShownEither(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools, r.runner.Summaries.Off = []agent.Tool{tools.GetSessionState()}, true
		for i := range 6 {
			r.script(calling("get_session_state"))
			r.run(ask(fmt.Sprint("look ", i), "app:margin", "SECRET", "notes", strings.Repeat("x", 600_000)))
		}
		request := ask("chat")
		request.EndUser = true
		r.run(request)
		shown := toJSON(r.lastRequest().Contents)
		r.equal("a reading was withheld", strings.Contains(shown, "too long to show"), true)
		r.equal("the model was shown the value", strings.Contains(shown, "SECRET"), false)
	})
}

// shownSince returns the histories that models were sent, from one request on.
func (r *rig) shownSince(first int) string {
	var shown strings.Builder
	for _, request := range r.model.Requests()[first:] {
		shown.WriteString(toJSON(request.Contents))
	}
	return shown.String()
}

func (r *rig) wantNoSecretSince(first int) {
	r.Helper()
	shown := r.shownSince(first)
	r.wantIn(shown, `"lang":"Finnish"`)
	r.equal("a model was shown the value", strings.Contains(shown, "SECRET"), false)
}

func TestAnEndUsersApprovalShowsNoAgentWhatABackendsTurnRead(t *testing.T) {
	for name, arrange := range map[string]func(*rig){
		"the root": func(r *rig) {
			r.script(calling("get_session_state"), calling("refund"))
		},
		"one that omits history": func(r *rig) {
			r.bot.OmitHistory = true
			r.script(calling("get_session_state"), calling("refund"))
		},
		"one that is a tool": func(r *rig) {
			r.runner.Agent = r.llm("outer", agent.AsTool(r.bot))
			r.script(calling(`bot {"request":"go"}`), calling("get_session_state"), calling("refund"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.refunds()
				r.bot.Tools = append(r.bot.Tools, tools.GetSessionState())
				arrange(r)
				asked := r.run(ask("look", "app:margin", "SECRET", "lang", "Finnish"))
				earlier := len(r.model.Requests())

				approval := reply(agent.Approve(questions(asked)[0], true))
				approval.EndUser = true
				r.run(approval)
				r.wantNoSecretSince(earlier)
			})
		})
	}
}

func TestAnEndUserWhoResumesABackendsTurnIsNotShownWhatItRead(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.payAndQuote()
		r.bot.Tools = append(r.bot.Tools, tools.GetSessionState())
		r.script()
		r.run(ask("set", "app:margin", "SECRET", "lang", "Finnish"))
		r.script(calling("get_session_state"), calling("pay"))
		ctx, release := context.WithTimeout(r.Context(), time.Second)
		defer release()
		<-r.inBackground(ctx, ask("look"))
		earlier := len(r.model.Requests())

		again := ask("look")
		again.EndUser = true
		r.run(again)
		r.wantNoSecretSince(earlier)
	})
}

func TestAnEndUsersTurnSeesItsOwnLargeReading(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{tools.GetSessionState()}
		r.script(calling("get_session_state"))
		request := ask("look", "app:margin", "SECRET", "lang", "Finnish", "notes", strings.Repeat("x", 300_000))
		request.EndUser = true
		r.run(request)
		shown := toJSON(r.lastRequest().Contents)
		r.equal("the model was shown the state", strings.Contains(shown, "Finnish"), true)
		r.equal("the model was shown the value", strings.Contains(shown, "SECRET"), false)
	})
}
