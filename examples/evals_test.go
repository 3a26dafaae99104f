package examples_test

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/evaltest"
	"github.com/hearth/hearth/examples"
	"github.com/hearth/hearth/internal/app/eval"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/server"
)

// CONTRIBUTING.md says how to record these again.
func TestEachExampleReplays(t *testing.T) {
	scripts, err := fs.Glob(examples.FS, "*/script.yaml")
	apitest.Equal(t, "the examples are found", err == nil && len(scripts) > 0, true)
	for _, script := range scripts {
		app := path.Dir(script)
		t.Run(app, func(t *testing.T) {
			program := server.Program{Apps: examples.Apps}
			evaltest.Run(t, evaltest.Suite{Program: program, App: app, Files: []string{app + "/evals"}, Replay: "recordings"})
		})
	}
}

// failuresOf replays an example's cases on a changed app, and returns the reports of those that fail.
func failuresOf(t *testing.T, app string, apps func(agent.Models) (server.Apps, error)) string {
	settings, err := server.ParseSettings(nil)
	apitest.Equal(t, "settings", err, nil)
	program := server.Program{Apps: apps, Logger: slog.New(slog.DiscardHandler)}
	plan, err := eval.Open(t.Context(), eval.Options{Program: program, Settings: settings, App: app, Files: []string{app + "/evals"}, Replay: "recordings",
		Warn: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer plan.Close()
	var failures strings.Builder
	for _, c := range plan.Cases {
		if result := plan.Run(t.Context(), c); !result.Passed() {
			failures.WriteString(result.Explain())
		}
	}
	return failures.String()
}

func TestAChangeToAnExampleInYAMLFailsItsReplay(t *testing.T) {
	for _, c := range []struct{ app, from, to, shown string }{
		{"assistant", "personal assistant. The", "rude assistant. The", `+    "You are a rude assistant.`},
		{"research", "  - name: get_notes\n", "", `-      "name": "get_notes"`},
		{"support", "Look up one of", "Cancel one of", `+      "description": "Cancel one of`},
		{"support", "/orders/{order}", "/returns/{order}", `+  "endpoint": "GET the path`},
	} {
		file := c.app + "/root_agent.yaml"
		original, err := os.ReadFile(file)
		apitest.Equal(t, "read", err, nil)
		changed := fstest.MapFS{file: {Data: []byte(strings.Replace(string(original), c.from, c.to, 1))}}
		failures := failuresOf(t, c.app, func(models agent.Models) (server.Apps, error) { return config.Loader{Models: models}.Load(changed) })
		apitest.Contains(t, "the failures of "+c.app, failures, c.shown)
	}
}

func TestAChangeToTheCodeOfAnExamplesToolFailsItsReplay(t *testing.T) {
	failures := failuresOf(t, "companion", func(models agent.Models) (server.Apps, error) {
		apps, err := examples.Apps(models)
		rate := apps["companion"].(*agent.LLM).Tools[1].(*agent.Function)
		rate.Run = func(context.Context, *agent.Call) (map[string]any, error) { return map[string]any{"result": 2}, nil }
		return apps, err
	})
	apitest.Contains(t, "the failures", failures, "the call of exchange_rate", `-      "result": 1.25`, `+      "result": 2`)
}
