package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/runs/webhook"
	"github.com/hearth/hearth/sessionstore"
)

// This file checks what runs need outside the store: the queue, its way to the worker, and the webhook.

// An inspector is a queue that can be looked into, as that of Cloud Tasks can.
type inspector interface {
	Check(context.Context) error
	Await(context.Context, sessionstore.Job) error
}

const (
	mendQueue  = "Resume it with: gcloud tasks queues resume QUEUE. Let it retry with: gcloud tasks queues update QUEUE --max-attempts=-1."
	mendWorker = "For 401 or 403, grant --worker-account roles/run.invoker on the worker. " +
		"For 404, --worker-url must be the worker's own URL, and the worker must run this release. " +
		"For 503, the worker may have failed to load the agents. Otherwise read the worker's log."
	mendReceiver = "Check --webhook-url, and the receiver's certificate. A receiver on a private network may be out of reach only from here."
)

func (e *exam) checkQueue(ctx context.Context) {
	p := e.newPart("queue", queueAdvice)
	if e.Settings.Queue == "" {
		p.note(skipped, notConfigured+" (--queue)")
		return
	}
	// The session never exists. A live worker acknowledges such a job, and writes nothing.
	key := sessionOf(e.names.owner(), "absent")
	job := sessionstore.Job{App: key.App, User: key.User, SessionID: key.ID, At: time.Now()}
	var queue runs.Queue
	add := func(ctx context.Context) (err error) {
		queue, err = e.openQueue(ctx)
		if err != nil {
			return err
		}
		return queue.Enqueue(ctx, job)
	}
	if !p.run(ctx, check{name: "add a task", try: add, vital: true}) {
		return
	}
	inspected, ok := queue.(inspector)
	if !ok {
		return
	}
	await := func(ctx context.Context) error { return inspected.Await(ctx, job) }
	p.run(ctx,
		check{name: "it is running, and keeps retrying", try: ifAllowed(inspected.Check), advice: mendQueue, vital: true},
		check{name: "the worker accepts the task", try: ifAllowed(await), advice: mendWorker, deadline: slowDeadline},
	)
}

func (e *exam) openQueue(ctx context.Context) (runs.Queue, error) {
	config := runs.QueueConfig{Name: e.Settings.Queue, WorkerURL: e.Settings.WorkerURL, Account: e.Settings.WorkerAccount}
	queue, err := openWithin(ctx, func(ctx context.Context) (runs.Queue, error) { return e.Program.Queue(ctx, config) })
	if err != nil {
		return nil, err
	}
	e.closeLater(queue)
	return queue, nil
}

// ifAllowed skips a check that may not read the queue. A server's own account may not, and has no need to.
func ifAllowed(try func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := try(ctx)
		if status.Code(err) == codes.PermissionDenied {
			return fmt.Errorf("%w roles/cloudtasks.viewer", errNeeds)
		}
		return err
	}
}

func (e *exam) checkWebhook(ctx context.Context) {
	p := e.newPart("webhook", webhookAdvice)
	if e.Settings.WebhookURL == "" {
		p.note(skipped, notConfigured+" (--webhook-url)")
		return
	}
	parse := func(context.Context) error {
		_, err := webhook.New(e.Settings.WebhookURL, e.Settings.WebhookSecret)
		return err
	}
	p.run(ctx,
		check{name: "the URL and the secret", try: parse, vital: true},
		check{name: "the receiver can be reached", try: e.reachReceiver, advice: mendReceiver},
	)
}

// reachReceiver sends no event, since a receiver might act on one. Any answer will do.
func (e *exam) reachReceiver(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, strings.TrimSpace(e.Settings.WebhookURL), nil)
	if err != nil {
		return err
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err // Leave out the URL, whose path may be a secret.
	}
	if err != nil {
		return err
	}
	return response.Body.Close()
}
