package cloudtasks

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// This file has the service's limits, and refuses what breaks them. They come from the
// comments of google.cloud.tasks.v2, and from the service's page of quotas and limits.

const (
	day = 24 * time.Hour

	furthestSchedule = 30 * day
	retention        = 31 * day
	// A name is blocked for "up to" this long. The stand-in takes all of it.
	taskNameBlock  = day
	queueNameBlock = 3 * day

	minDeadline     = 15 * time.Second
	defaultDeadline = 10 * time.Minute
	maxDeadline     = 30 * time.Minute

	// The page of limits allows a task of 1 MB, and the API's comment only this.
	maxTaskBytes   = 100 << 10
	maxHeaderBytes = 80 << 10
	maxURLLength   = 2083

	maxDispatchRate = 500
	maxInFlight     = 5000
)

var (
	queueName = regexp.MustCompile(`^projects/([A-Za-z0-9:.-]+)/locations/[a-z0-9-]+/queues/[A-Za-z0-9-]{1,100}$`)
	taskID    = regexp.MustCompile(`^[\w-]{1,500}$`)
	// accountEmail captures the project of an account that a user made. Google's default accounts name none.
	accountEmail = regexp.MustCompile(`^[^@\s]+@(?:([a-z0-9-]+)\.iam|[a-z0-9.-]+)\.gserviceaccount\.com$`)
	projectID    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func unsupported(what string) error {
	return status.Errorf(codes.Unimplemented, "The stand-in has no %s.", what)
}

func checkQueueName(name string) error {
	if !queueName.MatchString(name) {
		return invalid("%q is not projects/PROJECT/locations/LOCATION/queues/QUEUE, with up to 100 letters, digits and hyphens in QUEUE.", name)
	}
	return nil
}

func checkTaskName(q *queue, name string) error {
	id, inQueue := strings.CutPrefix(name, q.GetName()+"/tasks/")
	if !inQueue {
		return invalid("The task's name must begin with %s/tasks/.", q.GetName())
	}
	if !taskID.MatchString(id) {
		return invalid("A task's id has 1 to 500 letters, digits, hyphens and underscores.")
	}
	return nil
}

// checkQueue checks a queue whose defaults are filled in.
func checkQueue(q *pb.Queue) error {
	if err := checkQueueName(q.GetName()); err != nil {
		return err
	}
	perSecond := q.GetRateLimits().GetMaxDispatchesPerSecond()
	inFlight := q.GetRateLimits().GetMaxConcurrentDispatches()
	switch {
	case perSecond < 0 || perSecond > maxDispatchRate:
		return invalid("max_dispatches_per_second must be from 0 to %d.", maxDispatchRate)
	case inFlight < 0 || inFlight > maxInFlight:
		return invalid("max_concurrent_dispatches must be from 0 to %d.", maxInFlight)
	case q.GetHttpTarget() != nil:
		return unsupported("http_target on a queue")
	}
	return checkRetries(q.GetRetryConfig())
}

func checkRetries(retries *pb.RetryConfig) error {
	shortest := retries.GetMinBackoff().AsDuration()
	switch {
	case retries.GetMaxAttempts() < -1:
		return invalid("max_attempts must be -1 or more.")
	case retries.GetMaxDoublings() < 0 || shortest < 0 || retries.GetMaxRetryDuration().AsDuration() < 0:
		return invalid("max_doublings, min_backoff and max_retry_duration cannot be negative.")
	case shortest > retries.GetMaxBackoff().AsDuration():
		return invalid("min_backoff cannot be more than max_backoff.")
	}
	return nil
}

func checkTask(q *queue, t *pb.Task, now time.Time) error {
	if t.GetName() != "" {
		if err := checkTaskName(q, t.GetName()); err != nil {
			return err
		}
	}
	at := t.GetScheduleTime()
	deadline := t.GetDispatchDeadline()
	switch {
	case t.GetAppEngineHttpRequest() != nil:
		return unsupported("App Engine tasks")
	case t.GetHttpRequest() == nil:
		return invalid("The task needs an http_request.")
	case proto.Size(t) > maxTaskBytes:
		return invalid("Task size too large")
	case at != nil && !at.IsValid():
		return invalid("schedule_time is not a valid timestamp.")
	case at.AsTime().After(now.Add(furthestSchedule)):
		return invalid("schedule_time is too far in the future. It may be at most 720h ahead.")
	case deadline != nil && (deadline.AsDuration() < minDeadline || deadline.AsDuration() > maxDeadline):
		return invalid("dispatch_deadline must be from %v to %v.", minDeadline, maxDeadline)
	}
	if err := checkRetries(fillRetries(t.GetRetryConfig(), q.GetRetryConfig())); err != nil {
		return err
	}
	if err := checkRequest(t.GetHttpRequest()); err != nil {
		return err
	}
	return checkToken(q, t.GetHttpRequest())
}

var methodsWithBody = []pb.HttpMethod{
	pb.HttpMethod_HTTP_METHOD_UNSPECIFIED, pb.HttpMethod_POST, pb.HttpMethod_PUT, pb.HttpMethod_PATCH,
}

func checkRequest(request *pb.HttpRequest) error {
	hasScheme := strings.HasPrefix(request.GetUrl(), "http://") || strings.HasPrefix(request.GetUrl(), "https://")
	target, err := url.Parse(request.GetUrl())
	switch {
	case !hasScheme || err != nil || target.Hostname() == "":
		return invalid("HttpRequest.url must be a full URL that starts with http:// or https://.")
	case len(target.String()) > maxURLLength:
		return invalid("HttpRequest.url may have at most %d characters once it is encoded.", maxURLLength)
	case len(request.GetBody()) > 0 && !slices.Contains(methodsWithBody, request.GetHttpMethod()):
		return invalid("Only POST, PUT and PATCH may have a body.")
	}
	size := 0
	for name, value := range request.GetHeaders() {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return invalid("The header %q is not valid HTTP.", name)
		}
		size += len(name) + len(value)
	}
	if size >= maxHeaderBytes {
		return invalid("The headers must be less than 80KB.")
	}
	return nil
}

func checkToken(q *queue, request *pb.HttpRequest) error {
	switch {
	case request.GetAuthorizationHeader() == nil:
		return nil
	case !strings.HasPrefix(request.GetUrl(), "https://"):
		return invalid("HttpRequest.url must start with 'https://' for request with HttpRequest.authorization_header")
	case request.GetOauthToken() != nil:
		return unsupported("OAuth tokens")
	}
	account := accountEmail.FindStringSubmatch(request.GetOidcToken().GetServiceAccountEmail())
	if account == nil {
		return invalid("service_account_email must be the email of a service account.")
	}
	// Compare only ids. The stand-in cannot tell which project a number stands for.
	project := queueName.FindStringSubmatch(q.GetName())[1]
	canCompare := account[1] != "" && projectID.MatchString(project)
	if canCompare && account[1] != project {
		return invalid("The service account must be in the same project as the queue.")
	}
	return nil
}
