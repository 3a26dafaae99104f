package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func clientsDir() string { return filepath.Join(root, "internal/checks/e2e/testdata/clients") }

// shop serves an agent whose tool needs approval.
func shop(t *testing.T) *process {
	return dev(t, "--agents", writeFiles(t, map[string]string{
		"shop/root_agent.yaml": "name: clerk\ninstruction: Serve {shop}.\ntools:\n- name: save_note\n  args: {require_confirmation: true}",
		"shop/script.yaml":     "rules:\n- {user: refund, call: save_note, args: {title: Refund, content: Lamp}}",
	}))
}

func runNode(t *testing.T, file string, env ...string) {
	_, err := os.Stat(filepath.Join(clientsDir(), "node_modules"))
	apitest.Need(t, err == nil, "npm ci, in internal/checks/e2e/testdata/clients")
	env = append(env, "CHROMIUM="+apitest.NeedProgram(t, "chromium"), "HEARTH_TEST_SCREENSHOTS="+os.Getenv("HEARTH_TEST_SCREENSHOTS"))
	cmd := command(t, apitest.NeedProgram(t, "node"), env, "--test", "--test-reporter=spec", file)
	cmd.Dir = clientsDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// Each file starts its own servers, since some tests restart them or change their files.
func TestTheConsoleInChromium(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(clientsDir(), "console", "*.test.js"))
	apitest.Equal(t, "there are tests", len(files) > 0, true)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".test.js"), func(t *testing.T) {
			t.Parallel()
			runNode(t, file, "HEARTH_PROGRAM="+binary(t, "cmd/hearth"))
		})
	}
}

func TestADKsJavaScriptClientAndWebUI(t *testing.T) {
	ui := "http://127.0.0.1:" + freePort(t)
	runNode(t, "adk.test.js", "HEARTH_URL="+dev(t, "--cors-origins", ui).URL, "UI_URL="+ui)
}

func runPython(t *testing.T, args ...string) string { return runScript(t, "adk_models.py", args...) }

func runScript(t *testing.T, script string, args ...string) string {
	python := apitest.NeedVariable(t, "HEARTH_TEST_PYTHON", "a Python that has internal/checks/e2e/testdata/clients/requirements.txt")
	output, err := command(t, python, nil, append([]string{filepath.Join(clientsDir(), script)}, args...)...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v\n%s", err, failure.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return string(output)
}

func TestADKPythonReadsWhatHearthSends(t *testing.T) {
	examples := dev(t, "--window=8")
	store := shop(t)
	var streams, sessions string
	converse := func(server *process, app string, messages ...string) {
		key, first := sessionstore.Key{App: app, User: "u", ID: "s"}, ""
		for _, text := range messages {
			response := server.Do("POST", "/run_sse", apitest.RunBody(key, text, `"streaming":true,"stateDelta":{"shop":null}`)).OK()
			streams += response.Body
			first = cmp.Or(first, response.Events()[0].InvocationID)
		}
		sessions += server.Do("POST", client.SessionPath(key)+"/rewind", `{"beforeInvocationId":"`+first+`"}`).OK().Body + "\n"
	}
	converse(examples, "tutor", "Teach me planets", "My answer is Jupiter", "Teach me rivers")
	converse(examples, "research", "Search for tides", "Save a note titled A: b")
	converse(examples, "companion", "Search for herons")
	converse(store, "shop", "refund")
	failed := sessionstore.Key{App: "shop", User: "u", ID: "failed"}
	store.Say(failed, "hi").Fails(500, "missing_state_key", "shop")
	sessions += store.Do("GET", client.SessionPath(failed), "").OK().Body
	dir := writeFiles(t, map[string]string{"streams.txt": streams, "sessions.jsonl": sessions, "openapi.json": examples.Do("GET", "/openapi.json", "").OK().Body})
	apitest.Equal(t, "the kinds of event that ADK read", runPython(t, "check", dir), "partial rewind summary artifact approval sources error\n")
}

func TestASessionOfADKPythonIsImportedAndContinued(t *testing.T) {
	made, server := runPython(t, "make"), dev(t)
	output, err := hearth(t, nil, made, "sessions", "import", "-", "--url", server.URL)
	apitest.Equal(t, fmt.Sprint("importing, with the error ", err), output, "made\n")
	key := sessionstore.Key{App: "tutor", User: "py", ID: "made"}
	apitest.Equal(t, "the next turn", server.Say(key, "My answer is the Amazon").Answer(), "You scored **100**.")
	apitest.Contains(t, "the session", server.Do("GET", client.SessionPath(key), "").Body, `"level":2`, `"data":"+/8="`, `"thoughtSignature":"+/8="`, "Rivers it is.")
}

func TestDevReloadsAgentsAndKeepsTheLastGoodOnes(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a/root_agent.yaml": "name: first\ninstruction: Greet {name}.", "a/script.yaml": "rules: [{say: '{{find `Greet (.+)` .Instruction}}'}]",
	})
	server, key := dev(t, "--agents", dir, "--initial_state", `{"name":"Ada"}`), sessionstore.Key{App: "a", User: "u", ID: "s"}
	for _, step := range [][3]string{
		{"name: second\ninstruction: Greet {name}!", "second:Ada!", `"problem":""`},
		{"name: third\ninstructions: Greet {name}?", "second:Ada!", "root_agent.yaml:2"},
		{"name: fourth\ninstruction: Greet {name}…", "fourth:Ada…", `"problem":""`},
	} {
		apitest.Equal(t, "saving", os.WriteFile(filepath.Join(dir, "a/root_agent.yaml"), []byte(step[0]), 0o600), nil)
		apitest.Equal(t, "the answer", apitest.Outline(server.Say(key, "hi").Events()), step[1])
		apitest.Contains(t, "what the console is told", server.Do("GET", "/dev/info", "").Body, step[2])
	}
	apitest.Contains(t, "the policy", server.Do("GET", "/", "").OK().Header.Get("Content-Security-Policy"), "default-src 'none'")
	server.With("Host", "other.example").Do("GET", "/dev/traces/x", "").Fails(403, "forbidden", "--hosts")
}
