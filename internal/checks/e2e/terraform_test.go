package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// A plan is what the module makes of its inputs, under a mocked provider.
type plan struct {
	t         *testing.T
	resources []resource
}

type resource struct {
	Address   string
	Values    json.RawMessage
	DependsOn []string `json:"depends_on"`
}

// linkModule returns a new directory that holds the module.
func linkModule(t *testing.T) string {
	dir := t.TempDir()
	files, _ := filepath.Glob(filepath.Join(root, "terraform", "*.*"))
	for _, file := range files {
		apitest.Equal(t, "link", os.Symlink(file, filepath.Join(dir, filepath.Base(file))), nil)
	}
	return dir
}

// initTofu readies a directory of Terraform, and returns a function that runs tofu there.
func initTofu(t *testing.T, dir string, env ...string) func(args ...string) string {
	program := apitest.NeedProgram(t, "tofu")
	mirror := apitest.NeedVariable(t, "HEARTH_TEST_PROVIDERS", "a directory of Terraform providers")
	env = append(env, "CHECKPOINT_DISABLE=1")
	tofu := func(args ...string) string { return runIn(t, dir, env, program, args...) }
	tofu("init", "-plugin-dir="+mirror)
	return tofu
}

func planOf(t *testing.T, variables string) plan { return planIn(t, linkModule(t), variables) }

// planIn applies the Terraform in dir, which is the module or calls it.
func planIn(t *testing.T, dir, variables string) plan {
	suite, err := os.ReadFile(filepath.Join(root, "terraform/tests/module.tftest.hcl"))
	apitest.Equal(t, "read", err, nil)
	mocks, _, _ := strings.Cut(string(suite), "\nvariables {")
	apitest.Equal(t, "write", os.WriteFile(filepath.Join(dir, "pair.tftest.hcl"), []byte(mocks+"\nvariables {\n"+variables+"\n}\nrun \"pair\" {}\n"), 0o600), nil)
	tofu := initTofu(t, dir)
	for line := range strings.Lines(tofu("test", "-json", "-verbose")) {
		var message struct {
			State struct {
				Values struct {
					Root struct {
						Resources []resource
						Modules   []struct{ Resources []resource } `json:"child_modules"`
					} `json:"root_module"`
				}
			} `json:"test_state"`
		}
		_ = json.Unmarshal([]byte(line), &message) // Other lines leave it empty.
		resources := message.State.Values.Root.Resources
		for _, module := range message.State.Values.Root.Modules {
			resources = append(resources, module.Resources...)
		}
		if len(resources) > 0 {
			return plan{t, resources}
		}
	}
	t.Fatal("tofu printed no state")
	return plan{}
}

// get decodes an attribute, given as a dotted path.
func (p plan) get(address, attribute string, v any) {
	p.t.Helper()
	for _, r := range p.resources {
		if value, _ := jsonx.Path(strings.Split(attribute, ".")).Lookup(r.Values); strings.TrimPrefix(r.Address, "module.hearth.") == address && json.Unmarshal(value, v) == nil {
			return
		}
	}
	p.t.Fatalf("the plan has no %s of %s", attribute, address)
}

func (p plan) text(address, attribute string) (text string) {
	p.t.Helper()
	p.get(address, attribute, &text)
	return text
}

// env returns the variables of a Cloud Run service as NAME=value. secrets holds the value of each secret, by its id.
func (p plan) env(role string, secrets map[string]string) (env []string) {
	p.t.Helper()
	var variables []struct {
		Name, Value string
		Source      []struct {
			Reference []struct{ Secret string } `json:"secret_key_ref"`
		} `json:"value_source"`
	}
	p.get(fmt.Sprintf("google_cloud_run_v2_service.this[%q]", role), "template.0.containers.0.env", &variables)
	for _, v := range variables {
		if len(v.Source) > 0 {
			v.Value = secrets[v.Source[0].Reference[0].Secret]
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

// queue starts a stand-in for Cloud Tasks, with the queue of the plan, whose tasks reach a worker at workerURL.
func (p plan) queue(workerURL string) *cloudtasks.Server {
	const queue = "google_cloud_tasks_queue.runs"
	name := fmt.Sprintf("projects/%s/locations/%s/queues/%s", p.text(queue, "project"), p.text(queue, "location"), p.text(queue, "name"))
	tasks := cloudtasks.New(p.t, name)
	// This is the URL that Cloud Run gives the worker. The mocked project's number is 1234.
	const grant = "google_cloud_run_v2_service_iam_member.worker"
	tasks.Route(fmt.Sprintf("https://%s-1234.%s.run.app", p.text(grant, "name"), p.text(grant, "location")), workerURL)
	return tasks
}

func (p plan) urlPath(address, attribute string) string {
	return "/" + strings.SplitN(strings.TrimPrefix(p.text(address, attribute), "https://"), "/", 2)[1]
}

// identity stands in for the account that the platform gives a service, so that nothing looks for the metadata server.
func identity(t *testing.T) string {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token":"test","token_type":"Bearer","expires_in":3600}`)
	}))
	t.Cleanup(tokens.Close)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	apitest.Equal(t, "key", err, nil)
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	account := fmt.Sprintf(`{"type":"service_account","client_email":"api@example.com","token_uri":%q,"private_key":%q}`, tokens.URL, private)
	return "GOOGLE_APPLICATION_CREDENTIALS=" + filepath.Join(writeFiles(t, map[string]string{"account.json": account}), "account.json")
}

func TestThePlanAndTheCodeWorkAsAPair(t *testing.T) {
	for _, target := range []string{"cloud_run", "functions"} {
		t.Run(target, func(t *testing.T) {
			cloud := emulator.New(t)
			cloud.NeedFirestore(t)
			cloud.NeedPubSub(t)
			cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
				return &scripted.Reply{Text: fmt.Sprint("on Vertex: ", r.Vertex, ", recalled: ", strings.Contains(r.Recalled, "Tromsø"))}
			})
			source := writeFiles(t, map[string]string{"go.mod": "module example.com/x\n", "agents/diary/root_agent.yaml": "name: diarist\ninstruction: Listen.\ntools: [preload_memory]\n"})
			p := planOf(t, fmt.Sprintf(`project_id = %q
				target = %q
				source_dir = %q
				agents_dir = "agents"
				env = { HEARTH_TELEMETRY = "off", HEARTH_IDLE_AFTER = "1ms" }`, cloud.Project, target, source))

			const saves = "google_pubsub_subscription.saves"
			ports := map[string]string{"api": freePort(t), "worker": freePort(t)}
			subscription := emulator.Subscription{
				Topic: p.text(saves, "topic"), Name: "projects/" + cloud.Project + "/subscriptions/" + p.text(saves, "name"),
				PushURL: "http://127.0.0.1:" + ports["worker"] + p.urlPath(saves, "push_config.0.push_endpoint"),
			}
			_, err := cloud.Topic(t.Context(), subscription)
			apitest.Equal(t, "Topic", err, nil)

			// Only the addresses of the services come from outside the plan.
			outside := slices.Concat(vertexai.New(t).Env(), p.queue("http://127.0.0.1:"+ports["worker"]).Env(), []string{identity(t)})
			for _, variable := range cloud.Env() {
				if strings.Contains(variable, "_EMULATOR_HOST=") || strings.Contains(variable, "_BASE_URL=") {
					outside = append(outside, strings.Replace(variable, "GEMINI", "VERTEX", 1))
				}
			}
			start := func(role string) *process {
				env := slices.Clone(outside)
				if target == "cloud_run" {
					env = append(env, p.env(role, nil)...)
					return launch(t, command(t, binary(t, "cmd/hearth-server"), append(env, "HEARTH_AGENTS="+source+"/agents")), ports[role])
				}
				address, variables := fmt.Sprintf("google_cloudfunctions2_function.this[%q]", role), map[string]string{}
				p.get(address, "service_config.0.environment_variables", &variables)
				for name, value := range variables {
					env = append(env, name+"="+value)
				}
				cmd := command(t, binary(t, "internal/checks/e2e/testdata/function"), append(env, "PORT="+ports[role], "FUNCTION_TARGET="+p.text(address, "build_config.0.entry_point")))
				apitest.Equal(t, "link", os.Symlink(source, filepath.Join(cmd.Dir, "serverless_function_source_code")), nil)
				return launch(t, cmd, ports[role])
			}
			api, worker := start("api"), start("worker")

			key := sessionstore.Key{App: "diary", User: "u1", ID: "first"}
			apitest.Equal(t, "at first", api.Say(key, fact).Answer(), "on Vertex: true, recalled: false")
			const sweep = "google_cloud_scheduler_job.sweep"
			eventually(t, "the save", func() bool {
				worker.Do(p.text(sweep, "http_target.0.http_method"), p.urlPath(sweep, "http_target.0.uri"), "").OK()
				time.Sleep(time.Second)
				return strings.Contains(api.Do("GET", client.UserPath(key.Owner())+"/memory", "").Body, "Tromsø")
			})
			key.ID = "second"
			apitest.Equal(t, "later", api.Say(key, "Where does my sister live?").Answer(), "on Vertex: true, recalled: true")
			apitest.Contains(t, "the list", api.Do("GET", client.UserPath(key.Owner())+"/sessions", "").OK().Body, "first", "second")
			apitest.Contains(t, "a run, which only the worker can start", answerOfRun(t, api, postRun(t, api, key, "")), "on Vertex: true")
			worker.Do("GET", client.SessionPath(key), "").Fails(404, "no_such_route", "")
			api.Do("POST", "/tasks/sweep", "").Fails(404, "no_such_route", "")
		})
	}
}
