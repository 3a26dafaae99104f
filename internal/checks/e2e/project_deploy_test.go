package e2e

// This file runs a project from "hearth init" with the settings that its own Terraform gives it.

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
)

// onLocalCloud returns the variables of a plan, with those that lead to the local cloud.
func onLocalCloud(t *testing.T, cloud *emulator.Cloud, planned []string) []string {
	// With no topic, a session is saved within the request that ends it.
	env := slices.Concat(planned, vertexai.New(t).Env(), []string{identity(t), "HEARTH_TELEMETRY=off", "HEARTH_TOPIC="})
	env = append(env, cloudtasks.New(t).Env()...) // It has no queue. A test that needs one adds another.
	for _, variable := range cloud.Env() {
		if strings.Contains(variable, "_EMULATOR_HOST=") || strings.Contains(variable, "_BASE_URL=") {
			env = append(env, strings.Replace(variable, "GEMINI", "VERTEX", 1))
		}
	}
	return env
}

// startDeployed starts the project's API with the variables of its plan.
func startDeployed(t *testing.T, dir string, cloud *emulator.Cloud, planned []string) *process {
	return launch(t, command(t, dir+"/server", onLocalCloud(t, cloud, planned)), freePort(t))
}

// remember holds a conversation and ends it. Each kind of bank keeps something different of it.
func remember(server *process, key sessionstore.Key) {
	server.Say(key, "The tide is high. I row.").OK()
	server.Do("POST", client.SessionPath(key)+"/end", "").OK()
}

func memoriesOf(server *process, key sessionstore.Key) string {
	return server.Do("GET", client.UserPath(key.Owner())+"/memory", "").OK().Body
}

func TestANewProjectUsesOneKindOfBankInDevAndDeployed(t *testing.T) {
	dir := newProject(t)
	runIn(t, dir, nil, "go", "build", "-o", "server", "./cmd/server")
	for _, bank := range []struct{ kind, file, keeps string }{
		{"store", "", `"The tide is high. I row."`}, // as "hearth init" wrote it
		{"vertex", "\ufeffvertex\r\n", `"I row."`},
		{"rag", "\xff\xfer\x00a\x00g\x00\r\x00\n\x00", `"user: The tide is high. I row.`}, // as Windows PowerShell's echo writes it
	} {
		if bank.file != "" {
			apitest.Equal(t, "write", os.WriteFile(dir+"/agents/memory-bank.txt", []byte(bank.file), 0o600), nil)
		}
		if bank.kind == "rag" {
			main, err := os.ReadFile(dir + "/terraform/main.tf")
			apitest.Equal(t, "read", err, nil)
			withCorpus := strings.Replace(string(main), `module "hearth" {`, "module \"hearth\" {\nrag_corpus = \"77\"", 1)
			apitest.Equal(t, "write", os.WriteFile(dir+"/terraform/main.tf", []byte(withCorpus), 0o600), nil)
		}
		runIn(t, dir, nil, "go", "build", "-o", "dev", "./cmd/dev")
		cloud := emulator.New(t)
		cloud.NeedFirestore(t)
		key := sessionstore.Key{App: mine.App, User: cloud.Project, ID: "s1"}
		planned := planIn(t, dir+"/terraform", "project_id = "+apitest.Quote(cloud.Project))
		dev := launch(t, command(t, dir+"/dev", nil), freePort(t))
		firestore := []string{"FIRESTORE_EMULATOR_HOST=" + cloud.Proxy.Addr()}
		for name, server := range map[string]*process{
			"deployed":       startDeployed(t, dir, cloud, planned.env("api", nil)),
			"dev":            dev,
			"dev --emulator": launch(t, command(t, dir+"/dev", firestore, "--emulator"), freePort(t)),
			"hearth dev":     launch(t, command(t, binary(t, "cmd/hearth"), nil, "dev", "--agents", dir+"/agents"), freePort(t)),
		} {
			remember(server, key)
			eventually(t, "the save", func() bool { return strings.Contains(memoriesOf(server, key), "I row.") })
			apitest.Contains(t, bank.kind+", "+name, memoriesOf(server, key), bank.keeps)
		}

		apitest.Equal(t, "signal", dev.cmd.Process.Signal(syscall.SIGTERM), nil)
		<-dev.exited
		again := command(t, dir+"/dev", nil)
		again.Dir = dev.cmd.Dir
		apitest.Contains(t, bank.kind+", after a restart", memoriesOf(launch(t, again, freePort(t)), key), bank.keeps)
	}

	output, _ := command(t, dir+"/dev", nil, "--addr=127.0.0.1:0", "--store=vertex://demo/us-central1/1").CombinedOutput()
	apitest.Contains(t, "a real store beside the stand-in", string(output), "name a real bank with --memory")

	apitest.Equal(t, "write", os.WriteFile(dir+"/agents/memory-bank.txt", []byte("vertx"), 0o600), nil)
	runIn(t, dir, nil, "go", "build", "-o", "dev", "./cmd/dev")
	output, _ = command(t, dir+"/dev", nil).CombinedOutput()
	apitest.Contains(t, "a misspelt bank", string(output), `"vertx"; use store`)
	output, _ = command(t, binary(t, "cmd/hearth"), nil, "dev", "--agents", dir+"/agents").CombinedOutput()
	apitest.Contains(t, "a misspelt bank, in hearth dev", string(output), `memory-bank.txt: the memory bank is "vertx"`)
}

func TestTheDoctorRunsWithANewProjectsVariables(t *testing.T) {
	dir := newProject(t) + "/terraform"
	tofu := initTofu(t, dir, withAPIsOff(t)...)
	_, outputs, _ := strings.Cut(tofu("plan", "-no-color", "-var=project_id=demo-project"), "Changes to Outputs:")
	apitest.Contains(t, "the outputs", outputs, "+ env ", "HEARTH_STORE")

	cloud := emulator.New(t)
	cloud.NeedFirestore(t)
	planned := planIn(t, dir, "project_id = "+apitest.Quote(cloud.Project))
	workerEnv := append(onLocalCloud(t, cloud, planned.env("worker", nil)), "HEARTH_AGENTS="+examplesDir())
	worker := launch(t, command(t, binary(t, "cmd/hearth-server"), workerEnv), freePort(t))
	env := append(onLocalCloud(t, cloud, planned.env("api", nil)), planned.queue(worker.URL).Env()...)
	report, err := hearth(t, env, "", "doctor", "--full")
	apitest.Equal(t, "the doctor, which printed "+report, err, nil)
	apitest.Contains(t, "its report", report, "Firestore", "ok    memory: save", "ok    queue: the worker accepts")
}

func TestANewProjectRefusesAMisspeltField(t *testing.T) {
	dir := newProject(t) + "/terraform"
	initTofu(t, dir)
	for input, want := range map[string]string{
		`secrets={A={secret="a",service=["api"]}}`:                              "Each secret has the fields",
		`vpc={network="shop",subnet="agents"}`:                                  "vpc has the fields",
		`cloud_sql={instance="demo:us-central1:main",url_secret="u",version=2}`: "cloud_sql has the fields",
		`webhook={url="https://shop.example",secret="key",version=2}`:           "webhook has the fields",
	} {
		plan := command(t, apitest.NeedProgram(t, "tofu"), withAPIsOff(t), "-chdir="+dir, "plan", "-no-color", "-var=project_id=demo-project", "-var="+input)
		output, err := plan.CombinedOutput()
		apitest.Equal(t, input+" is refused", err != nil, true)
		apitest.Contains(t, input, string(output), want)
	}
}

func TestANewProjectRunsOnCloudSQL(t *testing.T) {
	stores := []string{teststores.PostgresURL(t), teststores.MySQLURL(t)}
	dir := newProject(t)
	runIn(t, dir, nil, "go", "build", "-o", "server", "./cmd/server")
	planned := planIn(t, dir+"/terraform", `project_id = "demo-project"
		cloud_sql = { instance = "demo-project:us-central1:main", url_secret = "store-url" }
		secrets = { CRM_TOKEN = { secret = "crm", version = 3 } }
		vpc = { network = "shop" }
		min_instances = 1`)
	const api = `google_cloud_run_v2_service.this["api"]`
	var warm int
	planned.get(api, "scaling.0.min_instance_count", &warm)
	apitest.Equal(t, "min_instances", warm, 1)
	apitest.Equal(t, "vpc", planned.text(api, "template.0.vpc_access.0.network_interfaces.0.network"), "shop")

	for _, url := range stores {
		// A secret that is made from a file has that file's line end.
		env := planned.env("api", map[string]string{"store-url": url + "\n", "crm": "hush"})
		apitest.Equal(t, "the secret is set", slices.Contains(env, "CRM_TOKEN=hush"), true)
		cloud := emulator.New(t, emulator.Options{InMemory: true})
		remember(startDeployed(t, dir, cloud, env), mine)
		apitest.Contains(t, "what another instance recalls", memoriesOf(startDeployed(t, dir, cloud, env), mine), "I row.")
	}
}
