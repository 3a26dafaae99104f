package cloudtasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"cloud.google.com/go/auth/credentials"
	api "cloud.google.com/go/cloudtasks/apiv2"
	"cloud.google.com/go/compute/metadata"

	"github.com/hearth/hearth/internal/provider/googleapi"
)

// This file connects to the service. That waits for the first call, because finding
// credentials can ask the metadata server, and most instances never enqueue anything.

// A link is a client, and the account that its tasks call the worker as.
type link struct {
	client  *api.Client
	account string
}

// connect returns the queue's link. After a failure, the next call tries again.
func (q *Queue) connect(ctx context.Context) (*link, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, errors.New("cloudtasks: the queue is closed")
	}
	if q.link == nil {
		made, err := newLink(ctx, q.config)
		if err != nil {
			return nil, fmt.Errorf("cloudtasks: %w", err)
		}
		q.link = made
	}
	return q.link, nil
}

// Close releases the connection.
func (q *Queue) Close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	isOpen := q.link != nil && !q.closed
	q.closed = true
	if !isOpen {
		return nil
	}
	return q.link.client.Close()
}

func newLink(ctx context.Context, config Config) (*link, error) {
	account := config.Account
	if account == "" && config.EmulatorHost == "" {
		own, err := ownAccount(ctx)
		if err != nil {
			return nil, fmt.Errorf("--worker-account (HEARTH_WORKER_ACCOUNT) is not set, and this process's own account is not known: %w", err)
		}
		account = own
	}
	options, err := googleapi.EmulatorOptions(config.EmulatorHost)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", googleapi.TasksEmulatorVariable, err)
	}
	// The client outlives the request that makes it.
	client, err := api.NewClient(context.WithoutCancel(ctx), append(options, config.ClientOptions...)...)
	if err != nil {
		return nil, err
	}
	return &link{client: client, account: account}, nil
}

// ownAccount returns the service account of the default credentials.
func ownAccount(ctx context.Context) (string, error) {
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: api.DefaultAuthScopes()})
	if err != nil {
		return "", err
	}
	fromPlatform := len(found.JSON()) == 0
	if fromPlatform {
		return metadata.EmailWithContext(ctx, "default")
	}
	var key struct {
		Email string `json:"client_email"`
	}
	if err := json.Unmarshal(found.JSON(), &key); err != nil {
		return "", err
	}
	if key.Email == "" {
		return "", errors.New("its credentials are not a service account's key")
	}
	return key.Email, nil
}
