package cloudtasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	standin "github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// This file tests the queue against the stand-in.

const day = 24 * time.Hour

var settings = runs.QueueConfig{
	Name:      "projects/demo/locations/us-central1/queues/runs",
	WorkerURL: "https://worker.invalid",
	Account:   "caller@demo.iam.gserviceaccount.com",
}

type rig struct {
	*testing.T
	standIn *standin.Server
	queue   *Queue
	// jobs has what the worker received. It refuses the session "refused".
	jobs chan sessionstore.Job
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, jobs: make(chan sessionstore.Job, 100)}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /tasks/run", func(w http.ResponseWriter, request *http.Request) {
		var job sessionstore.Job
		err := json.NewDecoder(request.Body).Decode(&job)
		if err != nil || request.Header.Get("Content-Type") != "application/json" || job.SessionID == "refused" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		r.jobs <- job
	})
	worker := httptest.NewServer(routes)
	t.Cleanup(worker.Close)
	r.standIn = standin.New(t, settings.Name)
	r.standIn.Route(settings.WorkerURL, worker.URL)
	r.queue = r.open(Config{QueueConfig: settings, EmulatorHost: r.standIn.Addr()})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(config Config) *Queue {
	queue, err := New(config)
	r.must(err)
	r.Cleanup(func() { r.must(queue.Close()) })
	return queue
}

func (r *rig) pending() []*pb.Task { return r.standIn.Pending(settings.Name) }

func jobIn(d time.Duration) sessionstore.Job {
	return sessionstore.Job{App: "shop", User: `ada "ü"/`, SessionID: "s1", At: time.Now().Add(d).UTC()}
}

func TestAJobReachesTheWorkerAtItsTime(t *testing.T) {
	r := newRig(t)
	t.Setenv(googleapi.TasksEmulatorVariable, r.standIn.Addr())
	withSlash := settings
	withSlash.WorkerURL += "/"
	queue, err := Open(t.Context(), withSlash)
	r.must(err)
	defer queue.(*Queue).Close()
	job := jobIn(time.Hour)
	job.At = job.At.Truncate(time.Second).Add(time.Nanosecond)
	r.must(queue.Enqueue(t.Context(), job))

	task := r.pending()[0]
	apitest.Equal(t, "the task's time, after the job's", task.GetScheduleTime().AsTime().Sub(job.At), 999*time.Nanosecond)
	apitest.Equal(t, "the account", task.GetHttpRequest().GetOidcToken().GetServiceAccountEmail(), settings.Account)
	apitest.Equal(t, "the audience", task.GetHttpRequest().GetOidcToken().GetAudience(), settings.WorkerURL)
	r.standIn.Advance(time.Hour)
	r.must(r.queue.Await(t.Context(), job))
	apitest.Equal(t, "the job", <-r.jobs, job)
}

func TestTheSameJobAtTheSameTimeIsOneTask(t *testing.T) {
	r := newRig(t)
	job := jobIn(time.Hour)
	elsewhere, later, delivery := job, job, job
	elsewhere.At = job.At.In(time.FixedZone("east", 3600))
	later.At = job.At.Add(time.Millisecond)
	delivery.DeliveryID = "d1"
	for _, each := range []sessionstore.Job{job, job, elsewhere, later, delivery} {
		r.must(r.queue.Enqueue(t.Context(), each))
	}
	apitest.Equal(t, "tasks", len(r.pending()), 3)
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	r := newRig(t)
	r.standIn.Inject(standin.Fault{Code: codes.Unavailable, Times: 1})
	r.standIn.Inject(standin.Fault{Code: codes.DeadlineExceeded, AfterEffect: true, Times: 1})
	r.must(r.queue.Enqueue(t.Context(), jobIn(time.Hour)))
	apitest.Equal(t, "tasks", len(r.pending()), 1)

	r.standIn.Inject(standin.Fault{Code: codes.PermissionDenied, Times: 1})
	apitest.Equal(t, "a refusal", status.Code(r.queue.Enqueue(t.Context(), jobIn(time.Hour))), codes.PermissionDenied)
	r.standIn.Inject(standin.Fault{Code: codes.Unavailable})
	apitest.Equal(t, "an outage", status.Code(r.queue.Enqueue(t.Context(), jobIn(time.Hour))), codes.Unavailable)
}

func TestHopsLeadToAJobAYearAhead(t *testing.T) {
	r := newRig(t)
	job := jobIn(365 * day)
	var elapsed time.Duration
	// The worker's clock is a minute behind the service's.
	r.queue.now = func() time.Time { return time.Now().Add(elapsed - time.Minute) }
	wakes := 0
	for woken := (sessionstore.Job{}); woken != job; wakes++ {
		r.must(r.queue.Enqueue(t.Context(), job))
		tasks := r.pending()
		wait := time.Until(tasks[len(tasks)-1].GetScheduleTime().AsTime()) - elapsed
		if wait < time.Hour {
			t.Fatalf("no later task was made after %d wakes", wakes)
		}
		elapsed += wait
		r.standIn.Advance(wait)
		woken = <-r.jobs
	}
	apitest.Equal(t, "wakes", wakes, 13)
}

func TestAHopIsInTheFutureAndWithin30Days(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 1000 {
		at := now.Add(time.Duration(random.Int64N(int64(366 * day))))
		first := withinReach(at, now)
		if first.Before(now) || first.Sub(now) > 30*day-time.Hour || at.Sub(first)%hop != 0 {
			t.Fatalf("the first task for %v is at %v", at, first)
		}
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(*runs.QueueConfig){
		`--queue (HEARTH_QUEUE) is "runs"`:               func(c *runs.QueueConfig) { c.Name = "runs" },
		"letters, digits and hyphens":                    func(c *runs.QueueConfig) { c.Name += "_2" },
		"--worker-account":                               func(c *runs.QueueConfig) { c.Account = "ada@example.com" },
		"--worker-url (HEARTH_WORKER_URL) must be":       func(c *runs.QueueConfig) { c.WorkerURL = "" },
		"the worker's address":                           func(c *runs.QueueConfig) { c.WorkerURL = "worker.invalid" },
		"--worker-url (HEARTH_WORKER_URL) cannot have a": func(c *runs.QueueConfig) { c.WorkerURL += "?" },
		"leave out /tasks/run":                           func(c *runs.QueueConfig) { c.WorkerURL += "/tasks/run" },
		"must start with https://":                       func(c *runs.QueueConfig) { c.WorkerURL = "http://worker.invalid" },
	} {
		config := settings
		spoil(&config)
		_, err := Open(t.Context(), config)
		apitest.Contains(t, "the error", fmt.Sprint(err), want)
	}
}

func TestWithNoAccountTheProcessesOwnIsUsed(t *testing.T) {
	const own = "api@demo.iam.gserviceaccount.com"
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, own) }))
	defer platform.Close()
	t.Setenv("GCE_METADATA_HOST", platform.Listener.Addr().String())
	// Hide the credentials of whoever runs the test.
	for _, name := range []string{"HOME", "APPDATA", "CLOUDSDK_CONFIG"} {
		t.Setenv(name, t.TempDir())
	}
	for name, test := range map[string]struct{ file, want string }{
		"on Cloud Run": {want: own},
		"with a key":   {file: `{"type":"service_account","client_email":"key@demo.iam.gserviceaccount.com","private_key":"unused"}`, want: "key@demo."},
		"as a person":  {file: `{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"c"}`, want: "--worker-account"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			path := ""
			if test.file != "" {
				path = filepath.Join(t.TempDir(), "credentials.json")
				r.must(os.WriteFile(path, []byte(test.file), 0o600))
			}
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
			options, err := googleapi.EmulatorOptions(r.standIn.Addr())
			r.must(err)
			config := Config{QueueConfig: settings, ClientOptions: options}
			config.Account = ""
			err = r.open(config).Enqueue(t.Context(), jobIn(time.Hour))
			apitest.Contains(t, "the outcome", fmt.Sprint(err, r.pending()), test.want)
		})
	}
}

func TestAwaitReportsARefusalAndRemovesTheTask(t *testing.T) {
	r := newRig(t)
	job := jobIn(0)
	job.SessionID = "refused"
	r.must(r.queue.Enqueue(t.Context(), job))
	err := r.queue.Await(t.Context(), job)
	apitest.Equal(t, fmt.Sprint(err), errors.Is(err, errUndelivered), true)
	apitest.Contains(t, "the error", err.Error(), "403")
	apitest.Equal(t, "tasks", len(r.pending()), 0)
}

func TestCheckFindsAQueueThatIsPausedOrGivesUp(t *testing.T) {
	r := newRig(t)
	r.must(r.queue.Check(t.Context()))
	client := r.queue.link.client
	_, err := client.PauseQueue(t.Context(), &pb.PauseQueueRequest{Name: settings.Name})
	r.must(err)
	apitest.Contains(t, "a paused queue", fmt.Sprint(r.queue.Check(t.Context())), "PAUSED")

	config := r.queue.config
	config.Name += "-2"
	hasty := &pb.Queue{Name: config.Name, RetryConfig: &pb.RetryConfig{MaxAttempts: 3}}
	_, err = client.CreateQueue(t.Context(), &pb.CreateQueueRequest{Parent: "projects/demo/locations/us-central1", Queue: hasty})
	r.must(err)
	apitest.Contains(t, "a hasty queue", fmt.Sprint(r.open(config).Check(t.Context())), "at attempt 3")
}
