//go:build unix

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// evaluate runs "hearth eval", and returns what it printed and its exit status.
func evaluate(t *testing.T, env []string, args ...string) (string, int) {
	t.Helper()
	output, err := hearth(t, env, "", append([]string{"eval"}, args...)...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return output, exit.ExitCode()
	}
	apitest.Equal(t, "running", err, nil)
	return output, 0
}

func exampleSet(app string) string {
	return filepath.Join(examplesDir(), app, "evals", "basics.evalset.json")
}

func TestEvalHasAStatusForEachOutcome(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"wrong.test.json": `[{"query": "Hello", "reference": "Goodbye"}]`,
		"stale.xml":       "<testsuites/>",
		"broken.json":     "{\n  \"eval_set_id\": 's'\n}",
		"judged.json":     `{"criteria": {"final_response_match_v2": 1}}`,
	})
	set, recordings := exampleSet("research"), filepath.Join(examplesDir(), "recordings")
	for _, c := range []struct {
		status int
		want   string
		args   []string
	}{
		{0, "Model: scripted", []string{"research", set, "--junit", dir + "/out/junit.xml"}},
		{0, "[1/1] PASS basics:saves_a_note", []string{"research", set + ":saves_a_note", "--replay", recordings, "--agents", examplesDir()}},
		{1, "expected:   Goodbye", []string{"research", set, dir + "/wrong.test.json"}},
		{2, "broken.json:2:18: not valid JSON", []string{"research", dir + "/broken.json"}},
		{2, `there is no case "nope"`, []string{"research", set + ":nope"}},
		{2, "the judge of final_response_match_v2 failed", []string{"research", set, "--config", dir + "/judged.json"}},
		{2, "unknown flag --junt", []string{"research", set, "--junt", "x"}},
		{2, "--runs must be", []string{"research", set, "--runs=0"}},
		{2, "not a directory", []string{"research", set, "--json", dir + "/broken.json/result.json"}},
		{2, "a report would overwrite", []string{"research", "--json", dir + "/wrong.test.json", set}},
		{2, "a report would overwrite", []string{"research", set, "--junit", dir + "/judged.json"}},
		{2, "no such file", []string{"research", dir + "/none.json", "--junit", dir + "/stale.xml"}},
		{2, "--agents or --url", []string{"research", set, "--agents", dir, "--url", "http://127.0.0.1:" + freePort(t)}},
	} {
		// Neither variable may lead an evaluation to what it names.
		output, status := evaluate(t, []string{"HEARTH_URL=http://127.0.0.1:" + freePort(t), "HEARTH_STORE=sqlite:" + dir + "/real.db"}, c.args...)
		apitest.Contains(t, fmt.Sprint(c.args), output, c.want)
		apitest.Equal(t, fmt.Sprint("the status of ", c.args), status, c.status)
	}
	junit, err := os.ReadFile(dir + "/out/junit.xml")
	apitest.Equal(t, "read", err, nil)
	apitest.Contains(t, "the XML", string(junit), `tests="3" failures="0" errors="0"`)
	_, err = os.Stat(dir + "/stale.xml")
	apitest.Equal(t, "the last run's report is gone", os.IsNotExist(err), true)
	_, err = os.Stat(dir + "/real.db")
	apitest.Equal(t, "the real store was left alone", os.IsNotExist(err), true)
}

func TestAReportReplacesOnlyAReport(t *testing.T) {
	others := map[string]string{
		"camel.json":      `{"evalSetId": "s", "evalCases": []}`,
		"comma.json":      `{"criteria": {},}`,
		"root_agent.yaml": "name: clerk",
	}
	dir := writeFiles(t, others)
	for name, text := range others {
		path := filepath.Join(dir, name)
		output, _ := evaluate(t, nil, "research", exampleSet("research"), "--json", path)
		apitest.Contains(t, name, output, "a report would overwrite")
		kept, err := os.ReadFile(path)
		apitest.Equal(t, "read", err, nil)
		apitest.Equal(t, name, string(kept), text)
	}
	for range 2 {
		output, status := evaluate(t, nil, "research", exampleSet("research"), "--json", dir+"/a.json", "--junit", dir+"/a.xml")
		apitest.Equal(t, "the status after "+output, status, 0)
	}

	evaluate(t, nil, "research", exampleSet("research"), "--json", dir+"/a.json", "--junit", dir+"/root_agent.yaml")
	_, err := os.Stat(dir + "/a.json")
	apitest.Equal(t, "the old report is gone, though the other path is refused", os.IsNotExist(err), true)
}

func TestAReportGoesThroughALinkAndAPipe(t *testing.T) {
	dir := writeFiles(t, map[string]string{"target.xml": "<testsuites/>"})
	apitest.Equal(t, "link", os.Symlink("target.xml", dir+"/link.xml"), nil)
	apitest.Equal(t, "pipe", syscall.Mkfifo(dir+"/pipe", 0o600), nil)
	piped := make(chan []byte, 1)
	go func() {
		data, _ := os.ReadFile(dir + "/pipe")
		piped <- data
	}()

	output, status := evaluate(t, nil, "research", exampleSet("research"), "--junit", dir+"/link.xml", "--json", dir+"/pipe")
	apitest.Equal(t, "the status after "+output, status, 0)
	target, err := os.ReadFile(dir + "/target.xml")
	apitest.Equal(t, "read", err, nil)
	apitest.Contains(t, "the link's target", string(target), `tests="3"`)
	apitest.Contains(t, "the pipe", string(<-piped), "eval_case_results")
}

func TestEvalOnAServerLeavesNoUserBehind(t *testing.T) {
	server := dev(t, "--emulator")
	output, status := evaluate(t, nil, "tickets", exampleSet("tickets"), "--url", server.URL)
	apitest.Equal(t, "the status after "+output, status, 0)
	apitest.Contains(t, "the sessions", server.Do("GET", "/apps/tickets/sessions", "").OK().Body, `"sessions":[]`)

	dir := writeFiles(t, map[string]string{
		"shared.json": `[{"name": "a", "data": [{"query": "Hello"}], "initial_session": {"state": {"app:catalogue": []}}}]`,
	})
	for want, args := range map[string][]string{
		"would run its real tools":    {"research", exampleSet("research")},
		"all of the server's users":   {"tutor", dir + "/shared.json"},
		"the server has no app named": {"other", exampleSet("tickets")},
		"they cannot go with --url":   {"tickets", exampleSet("tickets"), "--record", dir},
	} {
		output, status := evaluate(t, nil, append(args, "--url", server.URL)...)
		apitest.Contains(t, "the error", output, want)
		apitest.Equal(t, "the status", status, 2)
	}
}

func TestAnExportedConversationIsACaseThatPasses(t *testing.T) {
	agents := writeFiles(t, map[string]string{"notes/root_agent.yaml": `
name: notes
instruction: Help {name} of {user:city}.
tools:
  - {name: save_note, args: {require_confirmation: true}}
  - name: get_session_state
`})
	server := dev(t, "--agents", agents)
	key := sessionstore.Key{App: "notes", User: "ada", ID: "s1"}
	const path = "/apps/notes/users/ada/sessions"
	server.Do("POST", path+"/other", `{"user:city": "Oulu", "user:api_key": "a-real-credential"}`).OK()
	server.Do("POST", path+"/s1", `{"name": "Ada"}`).OK()
	server.Say(key, `Call get_session_state with {"key": "user:city"}`).OK()
	undone := server.Say(key, "a turn that is rewound").Events()[0].InvocationID
	server.Do("POST", path+"/s1/rewind", `{"beforeInvocationId": "`+undone+`"}`).OK()
	asked := server.Say(key, `Call save_note with {"title": "Tides", "content": "high"}`).Events()
	approval, err := jsonx.Marshal(agent.Approve(asked[len(asked)-1].Calls()[0].ID, true))
	apitest.Equal(t, "encode", err, nil)
	server.Do("POST", "/run", fmt.Sprintf(`{"appName": "notes", "userId": "ada", "sessionId": "s1", "newMessage": %s}`, approval)).OK()
	server.Say(key, `Call get_session_state with {"key": "plan"}`, `"stateDelta": {"plan": "gold"}`).OK()

	export := command(t, binary(t, "cmd/hearth"), nil, "sessions", "export", "s1", "--as-eval", "--user=ada", "--url", server.URL)
	var notes bytes.Buffer
	export.Stderr = &notes
	set, err := export.Output()
	apitest.Equal(t, "the export's error, with "+notes.String(), err, nil)
	apitest.Contains(t, "the notes", notes.String(), `the client changed "plan" after turn 3`, `"user:api_key" is left out`)
	apitest.Equal(t, "it has what was rewound, or the key", strings.Contains(string(set), "rewound") || strings.Contains(string(set), "a-real"), false)

	file := filepath.Join(writeFiles(t, map[string]string{"s1.evalset.json": string(set)}), "s1.evalset.json")
	for _, target := range [][]string{{"--agents", agents}, {"--url", server.URL}} {
		output, status := evaluate(t, nil, append([]string{"notes", file}, target...)...)
		apitest.Equal(t, "the status after "+output, status, 0)
	}
	var counts [3]int
	askADK(t, "counts", file, &counts)
	apitest.Equal(t, "the cases, turns and calls that ADK reads", counts, [3]int{1, 4, 3})
}
