package agent

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"

	"github.com/hearth/hearth/agent/internal/private"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// This file tells the operator of failures, and marks the errors whose words are not for end users.

// logFailure writes the line that an alert counts, unless the error is the caller's own doing.
// It is here, and not in a route, so that a turn counts however it was started.
func (r *Runner) logFailure(ctx context.Context, request Request, cause error) {
	failure, began := errors.AsType[*TurnError](cause)
	notAFault := stoppedOnPurpose(cause) || ctx.Err() != nil || errors.Is(cause, sessionstore.ErrBudget)
	sessionWasTaken := errors.Is(cause, sessionstore.ErrNotFound) || errors.Is(cause, sessionstore.ErrLeaseLost)
	if notAFault || sessionWasTaken || !began && isRefusal(cause) {
		return
	}
	log := r.logger().With("app", request.Session.App, "code", errorCode(cause), "error", cause.Error())
	if began {
		log = log.With("invocation", failure.InvocationID)
	}
	if due := request.run(); due != nil {
		log = log.With("run", inside.Of(due).Run.ID)
	}
	observe.WithRequestID(ctx, log).ErrorContext(ctx, "a turn failed")
}

// isRefusal reports whether a request was turned down for what it asks, and not for a fault.
func isRefusal(err error) bool {
	if _, byPlugin := errors.AsType[*RefusalError](err); byPlugin {
		return true
	}
	for _, kind := range []error{
		sessionstore.ErrInvalid, sessionstore.ErrTooLarge, sessionstore.ErrBusy, sessionstore.ErrKeyReused, sessionstore.ErrRewound,
		sessionstore.ErrErasing, sessionstore.ErrForbidden, sessionstore.ErrAnswered,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// privateIfFault marks an error of a store or a memory bank. It leaves alone nil, and an error that only says what the caller got wrong.
func privateIfFault(err error) error {
	if err == nil || isRefusal(err) || errors.Is(err, sessionstore.ErrNoArtifact) || errors.Is(err, sessionstore.ErrNoRun) {
		return err
	}
	return private.Mark(err)
}

// isPrivate reports whether a tool's error has the words of a provider, a store, the network or a panic.
func isPrivate(err error) bool {
	marked := private.IsMarked(err)
	_, ofModel := errors.AsType[*ModelError](err)
	_, ofNetwork := errors.AsType[net.Error](err)
	return marked || ofModel || ofNetwork || errors.Is(err, sessionstore.ErrUnavailable) || errors.Is(err, sessionstore.ErrFormat)
}

// keepPrivate notes an error that the call's result will have, and logs it, since an end user cannot report its words.
func (c *Call) keepPrivate(ctx context.Context, err error) {
	c.privateWords = err.Error()
	log := observe.WithRequestID(ctx, c.Logger())
	log.WarnContext(ctx, "a tool call failed", "app", c.Session.App, "invocation", c.InvocationID, "tool", c.Name, "error", c.privateWords)
}

// markPrivateError lists the call in its result's event, if the after-tool callbacks have left a private error in the result.
func (c *Call) markPrivateError(event *sessionstore.Event) {
	text, _ := c.result["error"].(string)
	if c.privateWords == "" || !strings.Contains(text, strings.ToValidUTF8(c.privateWords, "\uFFFD")) {
		return
	}
	ids := append(enduser.PrivateErrors(event), c.ID)
	encoded, _ := json.Marshal(ids) // Strings always encode.
	event.Metadata = map[string]json.RawMessage{enduser.PrivateErrorsKey: encoded}
}
