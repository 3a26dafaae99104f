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
