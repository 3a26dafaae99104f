package agent_test

import (
	"fmt"
	"strings"
	"testing"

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
		var shown strings.Builder
		for _, request := range r.model.Requests()[earlier:] {
			shown.WriteString(toJSON(request.Contents))
		}
		r.wantIn(shown.String(), `"lang":"Finnish"`, "the tool get_session_state returned")
		r.equal("a model was shown the value", strings.Contains(shown.String(), "SECRET"), false)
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
