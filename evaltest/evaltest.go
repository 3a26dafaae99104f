// Package evaltest runs eval sets under go test, as "hearth eval" runs them. Each case is a subtest.
//
//	func TestEvals(t *testing.T) {
//		evaltest.Run(t, evaltest.Suite{
//			Program: agents.Program(),
//			App:     "shop",
//			Files:   []string{"../evals"},
//			Replay:  "../evals/recordings",
//		})
//	}
package evaltest

import (
	"cmp"
	"testing"

	"github.com/hearth/hearth/internal/app/eval"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/server"
)

// A Suite is the arguments and the flags of "hearth eval".
type Suite struct {
	// Program has the app. Without Replay, its Models answer, or else Gemini: no scripted model takes their place.
	Program server.Program
	// Agents is a directory of YAML apps, which are served beside the program's.
	Agents string
	App    string
	// Files are each an eval file, some of its cases as "FILE:CASE,CASE", or a directory of such files.
	Files []string
	// Config is the file of metrics. The default is the test_config.json beside each eval file.
	Config string
	// Runs is how often each case runs. The default is what the config says, or once.
	Runs int
	// Record is a directory in which to keep each exchange with a model or a tool. Replay is one from which to serve them.
	Record, Replay string
	// Model is that of the agents and judges that name none, and MemoryModel the one that distils facts.
	// Like the other settings of a turn, each defaults to its HEARTH_ variable.
	Model, MemoryModel string
}

// Run runs a suite's cases side by side, and fails the subtest of each that does not pass.
func Run(t *testing.T, suite Suite) {
	t.Helper()
	plan, err := suite.open(t)
	if err != nil {
		t.Fatal(err)
	}
	plan.Each(func(_ int, c *eval.Case) {
		t.Run(c.Name(), func(t *testing.T) {
			if result := plan.Run(t.Context(), c); !result.Passed() {
				t.Error(result.Explain())
			}
		})
	})
	if err := plan.Close(); err != nil {
		t.Error(err)
	}
}

func (s Suite) open(t *testing.T) (*eval.Plan, error) {
	settings, err := server.ParseSettings(nil)
	if err != nil {
		return nil, err
	}
	settings.Agents = s.Agents
	settings.Model = cmp.Or(s.Model, settings.Model)
	settings.MemoryModel = cmp.Or(s.MemoryModel, settings.MemoryModel)
	return eval.Open(t.Context(), eval.Options{
		Program:  s.Program,
		Settings: settings,
		App:      s.App,
		Files:    s.Files,
		Config:   s.Config,
		Runs:     s.Runs,
		Record:   s.Record,
		Replay:   s.Replay,
		Warn:     func(warning string) { t.Log(terminal.OneLine("warning: " + warning)) },
	})
}
