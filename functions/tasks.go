package functions

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

const (
	// pushTimeout is within the 540 s of an event function, and Pub/Sub's longest ack deadline.
	pushTimeout = 8 * time.Minute
	// sweepTimeout is within Cloud Scheduler's default deadline of 3 minutes.
	sweepTimeout = 150 * time.Second
)

// SaveMemory handles one delivery from Pub/Sub: the body of a push, which is also
// the data of a CloudEvent. An error asks for it to be delivered again. A message
// that can never succeed is logged and is not an error, since failures slow the
// whole subscription.
func (h *Handler) SaveMemory(ctx context.Context, delivery []byte) error {
	if h.memory == nil {
		return agent.ErrNoMemory
	}
	leave, err := h.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	ctx, release := h.drain.bind(ctx)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	var envelope struct {
		Message struct {
			Data []byte `json:"data"`
		} `json:"message"`
	}
	if json.Unmarshal(delivery, &envelope) != nil {
		envelope.Message.Data = nil // Receive logs it as what it is: not a notice.
	}
	return h.memory.Receive(ctx, envelope.Message.Data)
}

func (h *Handler) saveMemory(x *exchange) error {
	delivery, err := x.body()
	if err != nil && !errors.Is(err, sessionstore.ErrTooLarge) {
		return err
	}
	if err := h.SaveMemory(x.ctx, delivery); err != nil {
		return err
	}
	return x.reply(gate.Null())
}

func (h *Handler) sweep(x *exchange) error {
	ctx, cancel := context.WithTimeout(x.ctx, sweepTimeout)
	defer cancel()
	report, err := h.memory.Sweep(ctx)
	if err != nil {
		return err
	}
	return x.reply(gate.Plain(report))
}
