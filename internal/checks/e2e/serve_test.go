package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

var research = sessionstore.Key{App: "research", User: "u1", ID: "s1"}

func TestConversationOutlivesItsServers(t *testing.T) {
	cloud := exampleCloud(t)
	a, b := serve(t, cloud, examplesDir()), serve(t, cloud, examplesDir())
	a.Say(research, "I prefer Finnish").OK()
	b.Say(research, "Save a note titled Tides: the Bay of Fundy has the highest").OK()
	apitest.Contains(t, "the average", a.Say(research, "What is the average of 12, 15 and 18?").Answer(), "is 15")
	b.Say(research, "Save that as a note").OK()
	a.kill()
	b.kill()

	c := serve(t, cloud, examplesDir())
	apitest.Contains(t, "the notes", c.Say(research, "List my notes").Answer(), "Tides: the Bay of Fundy", "is 15")
	apitest.Contains(t, "a new session", c.Say(sessionstore.Key{App: "research", User: "u1", ID: "s2"}, "Which language do I prefer?").Answer(), "Finnish")
	apitest.Contains(t, "another user", c.Say(sessionstore.Key{App: "research", User: "u2", ID: "s1"}, "How many queries have you had?").Answer(), ": 7.")
}

func startFunction(t *testing.T, env []string, target string) *process {
	t.Helper()
	port := freePort(t)
	env = append(env, "FUNCTION_TARGET="+target, "PORT="+port, "HEARTH_AUTH=iam", "HEARTH_AGENTS="+examplesDir())
	return launch(t, command(t, binary(t, "internal/checks/e2e/testdata/function"), env), port)
}

func TestFunctionServesTheSameAPI(t *testing.T) {
	cloud := exampleCloud(t)
	function := startFunction(t, cloud.Env(), "Hearth")
	stream := function.Do("POST", "/run_sse", apitest.RunBody(research, "Save a note titled Tides: high", `"streaming":true`))
	apitest.Contains(t, "the stream", stream.OK().Body, `"partial":true`)
	apitest.Contains(t, "the notes", serve(t, cloud, examplesDir()).Say(research, "List my notes").Answer(), "Tides: high")

	apitest.Equal(t, "signal", function.cmd.Process.Signal(syscall.SIGTERM), nil)
	<-function.exited
	apitest.Equal(t, "exit status", function.cmd.ProcessState.ExitCode(), 0)

	output, err := command(t, function.cmd.Path, append(cloud.Env(), "FUNCTION_TARGET=Hearth")).CombinedOutput()
	apitest.Equal(t, "started with no auth setting", err == nil, false)
	apitest.Contains(t, "the error", string(output), "HEARTH_AUTH")
}

func TestServeNeverFallsBack(t *testing.T) {
	key := []string{"GOOGLE_API_KEY=unused", "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:1"}
	agents, store := "--agents="+examplesDir(), "--store=memory:"
	broken := writeFiles(t, map[string]string{"a/root_agent.yaml": "name: a\ninstruction: x\ntols: []\n"})
	for _, c := range []struct {
		env, args []string
		want      string
	}{
		{key, []string{agents}, "--store"},
		{key, []string{agents, "--store=redis://user:secret@localhost"}, `no store of the form "redis"`},
		{key, []string{store}, "--agents"},
		{key, []string{store, "--agents=" + broken}, "root_agent.yaml:3"},
		{nil, []string{agents, store}, "GOOGLE_API_KEY"},
		{key, []string{agents, store, "--addr=0.0.0.0:0"}, "--auth"},
		{append(key, "PORT=0"), []string{agents, store}, "--auth"},
		{key, []string{agents, store, "--auth=maybe"}, "--auth"},
		{append(key, "HEARTH_LEASE=soon"), []string{agents, store}, "HEARTH_LEASE"},
	} {
		output, err := hearth(t, c.env, "", append([]string{"serve"}, c.args...)...)
		if err == nil || !strings.Contains(output, c.want) || strings.Contains(output, "secret") {
			t.Errorf("%v %v: %v: %s, want an error about %s", c.env, c.args, err, output, c.want)
		}
	}
}

func dev(t *testing.T, flags ...string) *process {
	t.Helper()
	return launch(t, command(t, binary(t, "cmd/hearth"), nil, append([]string{"dev"}, flags...)...), freePort(t))
}

func TestDevAndChatNeedNothing(t *testing.T) {
	server := dev(t, "--initial_state", `{"city":"Oulu"}`)
	output, err := hearth(t, nil, "What is 6 * 7?\r\n\n/state\n", "chat", "research", "--url", server.URL)
	apitest.Equal(t, "chat", err, nil)
	apitest.Contains(t, "chat", output, "→ calculator", "researcher (scripted): 6 * 7 is 42.\n", `"app:total_queries": 1`, `"city": "Oulu"`)
	apitest.Equal(t, "times answered", strings.Count(output, "is 42"), 1)
	apitest.Contains(t, "the banner", server.printed(), "scripted", "GOOGLE_API_KEY")

	output, _ = hearth(t, nil, "", "chat", "--url", server.URL)
	apitest.Contains(t, "chat with no app", output, "--app", "assistant")
}

func TestDevReadsDotEnvAsPeopleSaveIt(t *testing.T) {
	cloud := exampleCloud(t)
	cmd := command(t, binary(t, "cmd/hearth"), nil, "dev")
	text := "\ufeff\r\n"
	for _, variable := range cloud.Env() {
		name, value, _ := strings.Cut(variable, "=")
		text += "# a comment\rexport " + name + ` = "` + value + "\"\r\n"
	}
	if err := os.WriteFile(filepath.Join(cmd.Dir, ".env"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	launch(t, cmd, freePort(t)).Say(research, "hello").OK()
	apitest.Equal(t, "calls to the model that .env names", cloud.Gemini.Count(), 1)
	apitest.Equal(t, "used the store that .env names", cloud.Proxy.Counts().Writes > 0, true)
}

func TestDevOnTheEmulatorWithFaults(t *testing.T) {
	cloud := exampleCloud(t)
	cmd := command(t, binary(t, "cmd/hearth"), []string{"FIRESTORE_EMULATOR_HOST=" + cloud.Proxy.Addr()},
		"dev", "--emulator", "--fault-store-lost-reply=1")
	server := launch(t, cmd, freePort(t))
	key := sessionstore.Key{App: "research", User: cloud.Project, ID: "s1"}
	apitest.Contains(t, "answer", server.Say(key, "What is 6 * 7?").Answer(), "42")
	apitest.Contains(t, "the banner", server.printed(), "Firestore emulator")
	apitest.Equal(t, "read again after each lost reply", cloud.Proxy.Counts().Calls > 15, true)
}
