package cloudtasks

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	api "cloud.google.com/go/cloudtasks/apiv2"
	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// This file tests the stand-in through Google's client.

const (
	location  = "projects/demo/locations/us-central1"
	testQueue = location + "/queues/jobs"
)

// An arrival is a request that the worker holds until the test answers it.
type arrival struct {
	header http.Header
	body   string
	answer chan<- int
}

type rig struct {
	*testing.T
	standIn  *Server
	client   *api.Client
	worker   string
	arrivals chan arrival
}

func newRig(t *testing.T, queue *pb.Queue) *rig {
	t.Parallel()
	r := &rig{T: t, arrivals: make(chan arrival, 10)}
	worker := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(worker.Close)
	r.worker = worker.URL
	r.standIn = New(t)
	options, err := googleapi.EmulatorOptions(r.standIn.Addr())
	r.is(err, codes.OK)
	r.client, err = api.NewClient(t.Context(), options...)
	r.is(err, codes.OK)
	t.Cleanup(func() { _ = r.client.Close() })
	queue.Name = testQueue
	r.is(r.createQueue(queue), codes.OK)
	return r
}

func (r *rig) serve(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	answer := make(chan int, 1)
	r.arrivals <- arrival{header: request.Header, body: string(body), answer: answer}
	select {
	case code := <-answer:
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(code)
	case <-request.Context().Done():
	}
}

func (r *rig) is(err error, want codes.Code) {
	r.Helper()
	if status.Code(err) != want {
		r.Fatalf("got %v, want %v", err, want)
	}
}

func (r *rig) createQueue(queue *pb.Queue) error {
	_, err := r.client.CreateQueue(r.Context(), &pb.CreateQueueRequest{Parent: location, Queue: queue})
	return err
}

// task returns a task whose body is its id.
func (r *rig) task(id string, after time.Duration) *pb.Task {
	return &pb.Task{
		Name:         testQueue + "/tasks/" + id,
		ScheduleTime: timestamppb.New(time.Now().Add(after)),
		MessageType:  &pb.Task_HttpRequest{HttpRequest: &pb.HttpRequest{Url: r.worker + "/work", Body: []byte(id)}},
	}
}

func (r *rig) create(task *pb.Task) error {
	_, err := r.client.CreateTask(r.Context(), &pb.CreateTaskRequest{Parent: testQueue, Task: task})
	return err
}

func (r *rig) add(id string, after time.Duration) {
	r.Helper()
	r.is(r.create(r.task(id, after)), codes.OK)
}

// next waits for a task, which must have this body.
func (r *rig) next(body string) arrival {
	r.Helper()
	select {
	case got := <-r.arrivals:
		apitest.Equal(r.T, "the task that arrived", got.body, body)
		return got
	case <-time.After(time.Minute):
		r.Fatalf("%s did not arrive", body)
		return arrival{}
	}
}

// settle waits until the stand-in has taken in every answer.
func (r *rig) settle() {
	for busy := true; busy; time.Sleep(time.Millisecond) {
		r.standIn.change(func() { busy = r.standIn.queues[testQueue].inFlight > 0 })
	}
}

func (r *rig) answer(body string, code int) arrival {
	r.Helper()
	got := r.next(body)
	got.answer <- code
	r.settle()
	return got
}

// attempts has the dispatcher start what is due, and returns how often each pending task has been sent.
func (r *rig) attempts() string {
	r.standIn.startAllDue(r.Context())
	var counts []int32
	for _, task := range r.standIn.Pending(testQueue) {
		counts = append(counts, task.GetDispatchCount())
	}
	return fmt.Sprint(counts)
}

func withToken(task *pb.Task, url, account string) {
	task.GetHttpRequest().Url = url
	task.GetHttpRequest().AuthorizationHeader = &pb.HttpRequest_OidcToken{OidcToken: &pb.OidcToken{ServiceAccountEmail: account}}
}

func TestBadTasksAreRefused(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	secure := strings.Replace(r.worker, "http:", "https:", 1)
	for want, spoil := range map[string]func(*pb.Task){
		"must begin with":         func(task *pb.Task) { task.Name = location + "/queues/other/tasks/a" },
		"hyphens and underscores": func(task *pb.Task) { task.Name += ".b" },
		"1 to 500":                func(task *pb.Task) { task.Name += strings.Repeat("a", 500) },
		"needs an http_request":   func(task *pb.Task) { task.MessageType = nil },
		"too large":               func(task *pb.Task) { task.GetHttpRequest().Body = make([]byte, 100<<10) },
		"too far in the future":   func(task *pb.Task) { task.ScheduleTime = timestamppb.New(time.Now().Add(30*day + time.Hour)) },
		"valid timestamp":         func(task *pb.Task) { task.ScheduleTime.Nanos = -1 },
		"from 15s":                func(task *pb.Task) { task.DispatchDeadline = durationpb.New(14 * time.Second) },
		"to 30m":                  func(task *pb.Task) { task.DispatchDeadline = durationpb.New(30*time.Minute + time.Second) },
		"max_attempts":            func(task *pb.Task) { task.RetryConfig = &pb.RetryConfig{MaxAttempts: -2} },
		"full URL":                func(task *pb.Task) { task.GetHttpRequest().Url = "/work" },
		"2083":                    func(task *pb.Task) { task.GetHttpRequest().Url += strings.Repeat("é", 400) },
		"may have a body":         func(task *pb.Task) { task.GetHttpRequest().HttpMethod = pb.HttpMethod_GET },
		"not valid HTTP":          func(task *pb.Task) { task.GetHttpRequest().Headers = map[string]string{"A": "b\nc"} },
		"80KB": func(task *pb.Task) {
			task.GetHttpRequest().Headers = map[string]string{"A": strings.Repeat("b", 80<<10)}
		},
		"start with 'https://'":     func(task *pb.Task) { withToken(task, r.worker, "caller@demo.iam.gserviceaccount.com") },
		"of a service account":      func(task *pb.Task) { withToken(task, secure, "ada@example.com") },
		"same project as the queue": func(task *pb.Task) { withToken(task, secure, "caller@other.iam.gserviceaccount.com") },
	} {
		task := r.task("a", time.Hour)
		spoil(task)
		err := r.create(task)
		r.is(err, codes.InvalidArgument)
		apitest.Contains(t, "the refusal", err.Error(), want)
	}
	r.add("a", 30*day)
}

func TestBadQueuesAreRefused(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.is(r.createQueue(&pb.Queue{Name: testQueue}), codes.AlreadyExists)
	for _, queue := range []*pb.Queue{
		{Name: testQueue + "_2"},
		{Name: testQueue + strings.Repeat("a", 100)},
		{Name: "projects/demo/locations/europe-west1/queues/jobs"},
		{Name: testQueue + "2", RateLimits: &pb.RateLimits{MaxDispatchesPerSecond: 501}},
		{Name: testQueue + "2", RateLimits: &pb.RateLimits{MaxConcurrentDispatches: 5001}},
		{Name: testQueue + "2", RetryConfig: &pb.RetryConfig{MinBackoff: durationpb.New(2 * time.Hour)}},
	} {
		r.is(r.createQueue(queue), codes.InvalidArgument)
	}
}

func TestATaskArrivesAtItsTimeWithItsHeadersAndToken(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.standIn.Route("https://worker.invalid", r.worker)
	task := r.task("a", time.Hour)
	withToken(task, "https://worker.invalid/work", "caller@demo.iam.gserviceaccount.com")
	task.GetHttpRequest().Headers = map[string]string{"X-Google-Own": "no", "User-Agent": "mine", "X-Mine": "yes"}
	r.is(r.create(task), codes.OK)
	apitest.Equal(t, "attempts before its time", r.attempts(), "[0]")

	r.standIn.Advance(time.Hour)
	header := r.answer("a", http.StatusNoContent).header
	for name, want := range map[string]string{
		"X-Mine": "yes", "X-Google-Own": "", "User-Agent": "Google-Cloud-Tasks", "Content-Type": "",
		"X-CloudTasks-QueueName": "jobs", "X-CloudTasks-TaskName": "a", "X-CloudTasks-TaskRetryCount": "0",
	} {
		apitest.Equal(t, name, header.Get(name), want)
	}
	apitest.Contains(t, "the ETA", header.Get("X-CloudTasks-TaskETA"), fmt.Sprint(task.GetScheduleTime().GetSeconds(), "."))
	claims, err := base64.RawURLEncoding.DecodeString(strings.Split(header.Get("Authorization"), ".")[1])
	r.is(err, codes.OK)
	apitest.Contains(t, "the token", string(claims), `"aud":"https://worker.invalid/work"`, `"email":"caller@demo.`)
	apitest.Equal(t, "attempts at the end", r.attempts(), "[]")
}

func TestANameIsTakenUntilADayAfterItsTaskEnds(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.add("a", 0)
	r.is(r.create(r.task("a", 0)), codes.AlreadyExists)
	r.answer("a", http.StatusOK)
	r.standIn.Advance(23 * time.Hour)
	r.is(r.create(r.task("a", 0)), codes.AlreadyExists)
	r.standIn.Advance(time.Hour)
	r.add("a", 0)
}

func TestOnly2xxAcknowledges(t *testing.T) {
	r := newRig(t, &pb.Queue{RetryConfig: &pb.RetryConfig{MinBackoff: durationpb.New(time.Hour)}})
	r.add("a", 0)
	for _, code := range []int{http.StatusNotFound, http.StatusInternalServerError} {
		r.answer("a", code)
		r.standIn.Advance(time.Hour)
	}
	header := r.answer("a", http.StatusServiceUnavailable).header
	apitest.Equal(t, "retries", header.Get("X-CloudTasks-TaskRetryCount"), "2")
	apitest.Equal(t, "executions", header.Get("X-CloudTasks-TaskExecutionCount"), "1")
	apitest.Equal(t, "the previous response", header.Get("X-CloudTasks-TaskPreviousResponse"), "500")

	r.standIn.Advance(23 * time.Hour)
	apitest.Equal(t, "attempts within Retry-After", r.attempts(), "[3]")
	r.standIn.Advance(time.Hour)
	r.answer("a", http.StatusAccepted)
	apitest.Equal(t, "attempts at the end", r.attempts(), "[]")
}

func TestBackoffIsThatOfGooglesExample(t *testing.T) {
	retries := &pb.RetryConfig{MinBackoff: durationpb.New(10 * time.Second), MaxBackoff: durationpb.New(300 * time.Second), MaxDoublings: 3}
	var pauses []float64
	for failures := 1; failures <= 8; failures++ {
		pauses = append(pauses, backoff(retries, failures).Seconds())
	}
	apitest.Equal(t, "the pauses", fmt.Sprint(pauses), "[10 20 40 80 160 240 300 300]")
}

func TestRetriesStopOnlyAtBothLimits(t *testing.T) {
	retries := &pb.RetryConfig{MaxAttempts: 1, MaxRetryDuration: durationpb.New(time.Hour), MinBackoff: durationpb.New(time.Hour)}
	r := newRig(t, &pb.Queue{RetryConfig: retries})
	r.add("a", 0)
	r.answer("a", http.StatusBadRequest)
	apitest.Equal(t, "out of attempts", r.attempts(), "[1]")
	r.standIn.Advance(time.Hour)
	r.answer("a", http.StatusBadRequest)
	apitest.Equal(t, "out of time too", r.attempts(), "[]")
}

func TestAPausedQueueKeepsTasksFor31Days(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	_, err := r.client.PauseQueue(t.Context(), &pb.PauseQueueRequest{Name: testQueue})
	r.is(err, codes.OK)
	r.add("old", 0)
	r.standIn.Advance(30 * day)
	r.add("new", 0)
	apitest.Equal(t, "attempts while paused", r.attempts(), "[0 0]")
	r.standIn.Advance(day + time.Second)
	_, err = r.client.ResumeQueue(t.Context(), &pb.ResumeQueueRequest{Name: testQueue})
	r.is(err, codes.OK)
	r.answer("new", http.StatusOK)
	apitest.Equal(t, "attempts at the end", r.attempts(), "[]")
}

func TestADeletedQueueCannotComeBackForThreeDays(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.is(r.client.DeleteQueue(t.Context(), &pb.DeleteQueueRequest{Name: testQueue}), codes.OK)
	r.is(r.createQueue(&pb.Queue{Name: testQueue}), codes.OK)
	r.is(r.create(r.task("a", 0)), codes.FailedPrecondition)
	r.standIn.Advance(3 * day)
	r.is(r.create(r.task("a", 0)), codes.NotFound)
	r.is(r.createQueue(&pb.Queue{Name: testQueue}), codes.OK)
	r.add("a", 0)
}

func TestDeletedAndPurgedTasksAreGone(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.add("a", time.Hour)
	r.add("b", time.Hour)
	shown, err := r.client.GetTask(t.Context(), &pb.GetTaskRequest{Name: testQueue + "/tasks/a"})
	r.is(err, codes.OK)
	apitest.Equal(t, "the body in the basic view", string(shown.GetHttpRequest().GetBody()), "")
	r.is(r.client.DeleteTask(t.Context(), &pb.DeleteTaskRequest{Name: shown.GetName()}), codes.OK)
	r.is(r.client.DeleteTask(t.Context(), &pb.DeleteTaskRequest{Name: shown.GetName()}), codes.NotFound)
	_, err = r.client.PurgeQueue(t.Context(), &pb.PurgeQueueRequest{Name: testQueue})
	r.is(err, codes.OK)
	apitest.Equal(t, "attempts", r.attempts(), "[]")
	r.is(r.create(r.task("b", 0)), codes.AlreadyExists)
}

func TestAQueueKeepsToItsLimits(t *testing.T) {
	for name, limits := range map[string]*pb.RateLimits{
		"at once":  {MaxConcurrentDispatches: 1},
		"a second": {MaxDispatchesPerSecond: 0.001},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, &pb.Queue{RateLimits: limits})
			r.add("a", 0)
			r.add("b", 0)
			apitest.Equal(t, "attempts", r.attempts(), "[1 0]")
			r.next("a").answer <- http.StatusOK
			r.standIn.Advance(time.Hour)
			r.answer("b", http.StatusOK)
		})
	}
}

func TestFaultsOfTasks(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.standIn.Inject(Fault{Lost: true, Times: 1})
	r.standIn.Inject(Fault{Late: time.Hour, Times: 1})
	r.standIn.Inject(Fault{Overtaken: true, Times: 1})
	for _, id := range []string{"lost", "late", "first"} {
		r.add(id, 0)
	}
	apitest.Equal(t, "attempts", r.attempts(), "[0 0]")
	r.is(r.create(r.task("lost", 0)), codes.AlreadyExists)
	r.add("second", 0)
	r.next("second").answer <- http.StatusOK
	r.answer("first", http.StatusOK)
	r.standIn.Advance(time.Hour)
	r.answer("late", http.StatusOK)

	remove := r.standIn.Inject(Fault{Twice: true})
	r.add("twice", 0)
	r.next("twice").answer <- http.StatusOK
	r.answer("twice", http.StatusOK)
	remove()
	r.add("once", day)
	apitest.Equal(t, "attempts at the end", r.attempts(), "[0]")
}

func TestFaultsOfCalls(t *testing.T) {
	r := newRig(t, &pb.Queue{})
	r.standIn.Inject(Fault{Code: codes.PermissionDenied, Times: 1})
	r.standIn.Inject(Fault{Code: codes.Unavailable, AfterEffect: true, Times: 1})
	for _, want := range []codes.Code{codes.PermissionDenied, codes.Unavailable, codes.AlreadyExists} {
		r.is(r.create(r.task("a", time.Hour)), want)
	}
}

func TestWhatCountsAsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true, "localhost:80": true,
		"192.0.2.1:80": false, "localhost.invalid:80": false, "0.0.0.0:80": false, "": false,
	} {
		apitest.Equal(t, address, isLoopback(address), want)
	}
}
