package doctor

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	api "cloud.google.com/go/cloudtasks/apiv2"
	"cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/agent"
	standin "github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/runs/cloudtasks"
	"github.com/hearth/hearth/server"
)

// This file tests the checks of the queue and the webhook.

const (
	queueName     = "projects/demo/locations/us-central1/queues/runs"
	webhookSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5"
)

// withQueue adds the stand-in for Cloud Tasks, which calls worker.
func (w *world) withQueue(worker http.Handler) *standin.Server {
	w.Settings.Queue = queueName
	w.Settings.WorkerURL = "https://worker.invalid"
	w.Settings.WorkerAccount = "caller@demo.iam.gserviceaccount.com"
	tasks := standin.New(w.T, queueName)
	tasks.Route(w.Settings.WorkerURL, w.serve(worker))
	w.Program.Queue = func(_ context.Context, config runs.QueueConfig) (runs.Queue, error) {
		return cloudtasks.New(cloudtasks.Config{QueueConfig: config, EmulatorHost: tasks.Addr()})
	}
	return tasks
}

func TestALiveWorkerAcceptsTheTaskAndWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.onSQLite()
	checkUnchanged := w.addBystander()
	settings := w.Settings
	settings.Role = "worker"
	settings.Auth = "iam"
	program := w.Program
	program.Apps = func(agent.Models) (server.Apps, error) {
		return server.Apps{"shop": &agent.Sequence{Name: "nothing"}}, nil
	}
	worker, err := program.Open(t.Context(), settings)
	w.must(err)
	defer worker.Close(t.Context())
	w.withQueue(worker)

	var before int
	w.runWith(t.Context(), map[string]func(){
		"topic: not configured":     func() { before = len(w.dump()) },
		"queue: the worker accepts": func() { apitest.Equal(t, "records after the task", len(w.dump()), before) },
	}).passes().says("queue   Cloud Tasks", "ok    queue: it is running", "ok    queue: the worker accepts the task")
	checkUnchanged()
}

func TestEachFaultOfTheQueueHasItsAdvice(t *testing.T) {
	const add = "queue: add a task"
	for name, test := range map[string]struct {
		spoil        func(*world, *standin.Server)
		fails, cause string
	}{
		"a bad URL":       {func(w *world, _ *standin.Server) { w.Settings.WorkerURL = "worker" }, add, "--worker-url (HEARTH_WORKER_URL)"},
		"no such queue":   {func(w *world, _ *standin.Server) { w.Settings.Queue += "-2" }, add, queueAdvice.missing},
		"no grant":        {func(_ *world, s *standin.Server) { s.Inject(standin.Fault{Code: codes.PermissionDenied}) }, add, queueAdvice.denied},
		"a paused queue":  {(*world).pauseQueue, "queue: it is running, and keeps retrying", mendQueue},
		"an older worker": {func(*world, *standin.Server) {}, "queue: the worker accepts the task", "HTTP status code 404"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test.spoil(w, w.withQueue(http.NotFoundHandler()))
			w.run().fails(test.fails).says(test.cause)
		})
	}
}

func (w *world) pauseQueue(tasks *standin.Server) {
	options, err := googleapi.EmulatorOptions(tasks.Addr())
	w.must(err)
	client, err := api.NewClient(w.Context(), options...)
	w.must(err)
	defer client.Close()
	_, err = client.PauseQueue(w.Context(), &cloudtaskspb.PauseQueueRequest{Name: queueName})
	w.must(err)
}

func TestAnAccountThatMayOnlyAddTasksPasses(t *testing.T) {
	w := newWorld(t)
	tasks := w.withQueue(http.NotFoundHandler())
	for _, method := range []string{"GetQueue", "GetTask"} {
		tasks.Inject(standin.Fault{Method: method, Code: codes.PermissionDenied})
	}
	w.run().passes().says("ok    queue: add a task", "skip  queue: the worker accepts the task", "roles/cloudtasks.viewer")
}

func TestTheWebhookGetsNoEvent(t *testing.T) {
	w := newWorld(t)
	methods := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		methods <- r.Method
		w.WriteHeader(http.StatusMethodNotAllowed)
	}))
	defer receiver.Close()
	w.Settings.WebhookURL = receiver.URL + "/hooks/" + private
	w.Settings.WebhookSecret = webhookSecret
	w.run().passes().says("ok    webhook: the receiver can be reached")
	apitest.Equal(t, "the request", <-methods, http.MethodHead)
	apitest.Equal(t, "other requests", len(methods), 0)

	receiver.Close()
	w.run().fails("webhook: the receiver can be reached").says(mendReceiver)
	w.Settings.WebhookSecret = private
	w.run().fails("webhook: the URL and the secret").says("does not start with whsec_")
}
