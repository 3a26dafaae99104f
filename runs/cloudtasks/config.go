package cloudtasks

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// This file checks the settings, so that a mistake stops a server from starting and does not wait for the first run.

var (
	queueName    = regexp.MustCompile(`^projects/[A-Za-z0-9:.-]+/locations/[a-z0-9-]+/queues/[A-Za-z0-9-]{1,100}$`)
	accountEmail = regexp.MustCompile(`^[^@\s]+@[^@\s]+\.gserviceaccount\.com$`)
)

// checked returns the settings with no slash after the worker's URL, or an error that names the wrong one.
func (c Config) checked() (Config, error) {
	c.WorkerURL = strings.TrimRight(c.WorkerURL, "/")
	if !queueName.MatchString(c.Name) {
		return c, fmt.Errorf("--queue (HEARTH_QUEUE) is %q; use projects/PROJECT/locations/LOCATION/queues/QUEUE, "+
			"with letters, digits and hyphens in QUEUE", c.Name)
	}
	if c.Account != "" && !accountEmail.MatchString(c.Account) {
		return c, fmt.Errorf("--worker-account (HEARTH_WORKER_ACCOUNT) is %q; use the email of a service account", c.Account)
	}
	if err := c.checkWorkerURL(); err != nil {
		return c, fmt.Errorf("--worker-url (HEARTH_WORKER_URL) %w", err)
	}
	return c, nil
}

// checkWorkerURL never quotes the URL, which may hold a password.
func (c Config) checkWorkerURL() error {
	worker, err := url.Parse(c.WorkerURL)
	isHTTP := err == nil && (worker.Scheme == "https" || worker.Scheme == "http") && worker.Hostname() != ""
	needsToken := c.Account != "" || c.EmulatorHost == ""
	switch {
	case !isHTTP:
		return errors.New("must be the worker's address, such as https://NAME-worker-NUMBER.REGION.run.app")
	case worker.User != nil || strings.ContainsAny(c.WorkerURL, "?#"):
		return errors.New("cannot have a user, a query or a fragment")
	case strings.HasSuffix(worker.Path, "/tasks/run"):
		return errors.New("must leave out /tasks/run, which is added to it")
	case needsToken && worker.Scheme != "https":
		return errors.New("must start with https://, because Cloud Tasks sends no token over http")
	}
	return nil
}
