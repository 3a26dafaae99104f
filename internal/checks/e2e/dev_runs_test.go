package e2e

// This file tests runs under "hearth dev" and "hearth doctor".

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

// postRun has a server accept a run that asks for 6 * 7, and returns its path. extra is empty, or more fields after a comma.
func postRun(t *testing.T, server *process, key sessionstore.Key, extra string) string {
	t.Helper()
	path := client.SessionPath(key) + "/runs"
	response := server.Do("POST", path, `{"createSession":true,"newMessage":{"parts":[{"text":"What is 6 * 7?"}]}`+extra+`}`)
	apitest.Equal(t, response.Body, response.Status, http.StatusAccepted)
	var run sessionstore.Run
	apitest.Equal(t, "decoding", json.Unmarshal([]byte(response.Body), &run), nil)
	return path + "/" + run.ID
}

// answerOfRun waits for a run to succeed.
func answerOfRun(t *testing.T, server *process, path string) string {
	t.Helper()
	var run sessionstore.Run
	eventually(t, "the run", func() bool {
		server.Do("GET", path, "").OK().Decode(&run)
		return run.Status == sessionstore.RunSucceeded
	})
	return run.Answer
}

// storeRun puts a run that is due in a SQLite file, and tells no server.
func storeRun(t *testing.T, url string) (*sessionstore.Store, sessionstore.Run) {
	database, err := sqlite.Open(t.Context(), url)
	apitest.Equal(t, "opening the store", err, nil)
	t.Cleanup(func() { _ = database.Close() })
	store := sessionstore.New(database, sessionstore.Options{})
	run, _, err := store.AddRun(t.Context(), sessionstore.RunRequest{Session: research, Create: true, Message: agent.Text("What is 6 * 7?")})
	apitest.Equal(t, "adding the run", err, nil)
	return store, run
}

func TestDevRunsWhatIsDueAfterARestart(t *testing.T) {
	first := dev(t, "--lease=200ms", "--fault-model-delay=1h")
	path := postRun(t, first, research, `,"delaySeconds":1`)
	first.kill()
	again := command(t, binary(t, "cmd/hearth"), nil, "dev")
	again.Dir = first.cmd.Dir
	apitest.Contains(t, "the answer", answerOfRun(t, launch(t, again, freePort(t)), path), "42")
}

func TestDevSweepsUpARunThatAnotherProcessStored(t *testing.T) {
	url := teststores.SQLiteURL(t)
	server := dev(t, "--store", url, "--idle-after=1ms")
	// Once a turn has ended, the server has long since looked for runs at its start.
	server.Say(research, "hello").OK()
	_, run := storeRun(t, url)
	apitest.Contains(t, "the answer", answerOfRun(t, server, client.SessionPath(research)+"/runs/"+run.ID), "42")
}

func TestDevOnTheEmulatorWakesRunsThroughTheQueue(t *testing.T) {
	cloud := exampleCloud(t)
	cloud.NeedPubSub(t)
	// Lend it the emulators that are running, so that it need not start its own.
	_, err := cloud.Topic(t.Context(), emulator.Subscription{})
	apitest.Equal(t, "the topic", err, nil)
	env := slices.DeleteFunc(cloud.Env(), func(variable string) bool { return !strings.Contains(variable, "_EMULATOR_HOST=") })
	server := launch(t, command(t, binary(t, "cmd/hearth"), env, "dev", "--emulator", "--log-level=debug"), freePort(t))
	key := sessionstore.Key{App: "research", User: cloud.Project, ID: "s1"}
	apitest.Contains(t, "the answer", answerOfRun(t, server, postRun(t, server, key, "")), "42")
	eventually(t, "the queue's request", func() bool { return strings.Contains(server.printed(), "/tasks/run") })
}

func TestTheQuickDoctorChecksTheQueueAndStartsNoRun(t *testing.T) {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	url := teststores.SQLiteURL(t)
	store, run := storeRun(t, url)
	const queue = "projects/demo/locations/us-central1/queues/runs"
	tasks := cloudtasks.New(t, queue)
	tasks.Inject(cloudtasks.Fault{Lost: true})
	doctor := func(flags ...string) (string, error) {
		flags = append([]string{"doctor", "--agents", examplesDir(), "--store", url}, flags...)
		return hearth(t, append(cloud.Env(), tasks.Env()...), "", flags...)
	}

	output, err := doctor("--webhook-url=http://127.0.0.1:"+freePort(t), "--webhook-secret=whsec_"+strings.Repeat("A", 32))
	apitest.Equal(t, output, err, nil)
	apitest.Contains(t, "with no queue", output, "ok    webhook")
	run, err = store.GetRun(t.Context(), research, run.ID)
	apitest.Equal(t, "reading the run", err, nil)
	apitest.Equal(t, "the user's run", run.Status, sessionstore.RunScheduled)

	withQueue := []string{"--queue", queue, "--worker-url=http://127.0.0.1:" + freePort(t)}
	output, err = doctor(withQueue...)
	apitest.Equal(t, output, err, nil)
	apitest.Contains(t, "a sound queue", output, "ok    queue: add a task", "ok    queue: it is running")

	tasks.Inject(cloudtasks.Fault{Code: codes.PermissionDenied})
	tasks.Inject(cloudtasks.Fault{Code: codes.PermissionDenied, Method: "GetQueue"})
	output, _ = doctor(withQueue...)
	apitest.Contains(t, "with no grants", output, "FAIL  queue: add", "roles/cloudtasks.enqueuer", "skip  queue: it is running", "1 of the checks")
}
