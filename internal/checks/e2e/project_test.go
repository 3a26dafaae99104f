package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/scaffold"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// runIn runs a tool with this process's environment, held to what is already downloaded.
func runIn(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), []string{"GOPROXY=off"}, env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v: %.3000s", name, args, err, output)
	}
	return string(output)
}

func newProject(t *testing.T, flags ...string) string {
	dir := filepath.Join(t.TempDir(), "my-agent")
	if output, err := hearth(t, nil, "", append([]string{"init", dir}, flags...)...); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir
}

var mine = sessionstore.Key{App: "my-agent", User: "u1", ID: "s1"}

// checkTheBuildReplays runs the step of cloudbuild.yaml that replays the first eval set: as it is, and with another instruction in agentFile.
func checkTheBuildReplays(t *testing.T, dir, agentFile string) {
	build := readBuild(t, dir, nil)
	apitest.Equal(t, "the replay comes before the push", build.indexOf("eval") < build.indexOf("push"), true)
	step := build.args("eval")
	apitest.Contains(t, "the replay", runIn(t, dir, nil, step[0], step[1:]...), "1 passed, 0 failed")

	path := filepath.Join(dir, agentFile)
	original, err := os.ReadFile(path)
	apitest.Equal(t, "read", err, nil)
	apitest.Equal(t, "write", os.WriteFile(path, bytes.Replace(original, []byte("Help the user"), []byte("Tease the user"), 1), 0o600), nil)
	output := runIn(t, dir, nil, "sh", append([]string{"-c", `! "$@"`, "sh"}, step...)...)
	apitest.Contains(t, "the replay of a change", output, `+    "Tease the user`, "0 passed, 1 failed")
	apitest.Equal(t, "write", os.WriteFile(path, original, 0o600), nil)
}

func TestANewProjectInGoRunsAsAFunction(t *testing.T) {
	// A clone has only what is committed, so the copy that is cloned is made from the files here.
	origin := filepath.Join(newProject(t), "third_party/hearth")
	runIn(t, origin, nil, "sh", "-c", "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm Hearth")
	dir := newProject(t, "--lang=go", "--from=file://"+origin)
	runIn(t, dir, nil, "go", "vet", "./...")
	apitest.Contains(t, "its test", runIn(t, dir, nil, "go", "test", "-vet=off", "./..."), "ok  \texample.com/my-agent/agents")
	checkTheBuildReplays(t, dir, "agents/agents.go")

	// As the buildpack does: it wants one package in the root, which imports the framework, and adds a main within the module.
	for _, module := range []string{dir, root} {
		apitest.Contains(t, "the root package", runIn(t, module, nil, "go", "list", "-f", "{{.Imports}} {{.TestGoFiles}}{{.XTestGoFiles}}", "."), "functions-framework-go/functions", " [][]")
	}
	generated, err := os.ReadFile("testdata/function/main.go")
	apitest.Equal(t, "read", err, nil)
	apitest.Equal(t, "mkdir", os.MkdirAll(dir+"/functions.local/app", 0o755), nil)
	apitest.Equal(t, "write", os.WriteFile(dir+"/functions.local/app/main.go", bytes.Replace(generated, []byte(scaffold.Module), []byte("example.com/my-agent"), 1), 0o600), nil)
	runIn(t, dir, nil, "go", "build", "-o", "built", "./functions.local/app")

	scripts, err := scripted.LoadFS(os.DirFS(dir + "/agents"))
	apitest.Equal(t, "scripts", err, nil)
	cloud, port := emulator.New(t, emulator.Options{Scripts: scripts}), freePort(t)
	function := launch(t, command(t, dir+"/built", append(cloud.Env(), "FUNCTION_TARGET=Hearth", "HEARTH_AUTH=iam", "PORT="+port)), port)
	apitest.Equal(t, "answer", function.Say(mine, "Note that it rains").Answer(), "I saved that.")
}

func TestANewProjectInYAMLAnswersInDev(t *testing.T) {
	dir := newProject(t)
	apitest.Contains(t, "its test", runIn(t, dir, nil, "go", "test", "-vet=off", "./..."), "ok  \texample.com/my-agent/agents")
	runIn(t, dir, nil, "go", "build", "-o", "dev", "./cmd/dev")
	apitest.Equal(t, "answer", launch(t, command(t, dir+"/dev", nil), freePort(t)).Say(mine, "Note that it rains").Answer(), "I saved that.")
	checkTheBuildReplays(t, dir, "agents/my-agent/root_agent.yaml")

	for want, args := range map[string][]string{"in the way": {dir}, "lower-case": {"My Agent"}, "go.mod": {"other", "--from", t.TempDir()}, "example.com": {"other", "--module=other"}} {
		output, err := hearth(t, nil, "", append([]string{"init"}, args...)...)
		apitest.Equal(t, "failed", err != nil, true)
		apitest.Contains(t, "the error", output, want)
	}

	tofu := initTofu(t, dir+"/terraform")
	tofu("validate")
	tofu("fmt", "-check")
	apitest.Equal(t, "what gofmt would change", runIn(t, dir, nil, "gofmt", "-l", "agents", "cmd", "function.go"), "")
}

func TestCloudBuildMakesAnImageThatAnswers(t *testing.T) {
	crane, project, port := apitest.NeedProgram(t, "crane"), newProject(t), freePort(t)
	registry := launch(t, command(t, crane, nil, "registry", "serve", "--address=127.0.0.1:"+port), port)
	host, private := strings.TrimPrefix(registry.URL, "http://"), []string{"DOCKER_CONFIG=" + t.TempDir()}
	runIn(t, project, nil, "tar", "-cf", "base.tar", "README.md")
	runIn(t, project, private, crane, "append", "--oci-empty-base", "-f", "base.tar", "-t", host+"/base")

	for dir, key := range map[string]sessionstore.Key{project: mine, project + "/third_party/hearth": research} {
		image := host + "/" + key.App
		build := readBuild(t, dir, map[string]string{"_BASE": host + "/base", "_IMAGE": image, "_REGION": runRegion})
		apitest.Equal(t, "the binary is static, as its base needs", slices.Contains(build.Options.Env, "CGO_ENABLED=0"), true)
		runIn(t, dir, nil, "bash", build.args("build")...)
		runIn(t, dir, private, crane, build.args("push")...)

		var made struct {
			Config struct {
				Entrypoint, Env []string
				User            string
			}
		}
		apitest.Equal(t, "config", json.Unmarshal([]byte(runIn(t, dir, private, crane, "config", image)), &made), nil)
		apitest.Equal(t, "user", made.Config.User, "65532:65532")
		files := t.TempDir()
		runIn(t, files, private, "sh", "-c", `"$0" export "$1" - | tar -x`, crane, image)
		env := append(emulator.New(t).Env(), "HEARTH_AUTH=iam")
		for _, variable := range made.Config.Env {
			env = append(env, strings.Replace(variable, "=/", "="+files+"/", 1))
		}
		server := launch(t, command(t, files+made.Config.Entrypoint[0], env), freePort(t))
		apitest.Contains(t, "answer", server.Say(key, "hello").Answer(), "scripted")

		services := newCloudRun(t, build.Substitutions["_NAME"])
		services.images[image] = proxyTo(t, server)
		build.path = services.tools(t)
		if passed := build.release(); !passed {
			t.Fatalf("the build failed:\n%s", build.log)
		}
		apitest.Equal(t, "the image that serves", services.api().serving().image, image)
	}
}
