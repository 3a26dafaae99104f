package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/runs/webhook"
	"github.com/hearth/hearth/sessionstore"
)

// This file opens what runs need: the queue that wakes them (--queue), and the receiver of their news (--webhook-url).

// addRuns puts the queue and the receiver in config, as far as there are any.
func (s *Service) addRuns(ctx context.Context, p Program, settings Settings, config *functions.Config) error {
	var err error
	config.Deliver, err = p.deliverer(settings)
	if err != nil {
		return err
	}
	config.Queue, err = s.openQueue(ctx, p, settings)
	return err
}

// openQueue opens --queue, or returns nil if there is none to open.
func (s *Service) openQueue(ctx context.Context, p Program, settings Settings) (runs.Queue, error) {
	if settings.Queue == "" {
		return nil, nil
	}
	if p.Queue == nil {
		// This is no error, because the Terraform module sets the flag for programs that were written without runs too.
		s.Logger.WarnContext(ctx, "--queue (HEARTH_QUEUE) is not used, since this program was built without a Queue; "+
			"runs depend on timers and the sweep, and may start minutes late")
		return nil, nil
	}
	queue, err := p.Queue(ctx, runs.QueueConfig{Name: settings.Queue, WorkerURL: settings.WorkerURL, Account: settings.WorkerAccount})
	if err != nil {
		return nil, fmt.Errorf("opening the queue: %w", err)
	}
	s.addPart(queue)
	return queue, nil
}

// deliverer returns what gives news to the webhook and to the program, or nil if neither wants it.
func (p Program) deliverer(settings Settings) (func(context.Context, sessionstore.Delivery) error, error) {
	if settings.WebhookURL == "" {
		return p.Deliver, nil
	}
	sender, err := webhook.New(settings.WebhookURL, settings.WebhookSecret)
	if err != nil {
		return nil, fmt.Errorf("--webhook-url (HEARTH_WEBHOOK_URL) and --webhook-secret (HEARTH_WEBHOOK_SECRET): %w", err)
	}
	if p.Deliver == nil {
		return sender.Deliver, nil
	}
	return func(ctx context.Context, delivery sessionstore.Delivery) error {
		// Call them side by side, so that a slow one does not use up the other's time.
		posted := make(chan error, 1)
		go func() { posted <- sender.Deliver(ctx, delivery) }()
		ownErr := p.Deliver(ctx, delivery)
		return errors.Join(ownErr, <-posted)
	}, nil
}
