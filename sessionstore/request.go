package sessionstore

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/internal/core/record"
)

// OnBusy says what a turn does when another holds its session.
type OnBusy string

const (
	// Enqueue waits its turn, for up to Options.MaxWait. It is the default.
	Enqueue OnBusy = "enqueue"
	// Reject fails at once with ErrBusy.
	Reject OnBusy = "reject"
)

// DefaultWindow is how many earlier events a turn is given: 200.
const DefaultWindow = defaults.Window

// A TurnRequest asks to start a turn.
type TurnRequest struct {
	Session Key
	// Message is what the user says. A function response in it must answer an open call.
	// The turn shares the bytes of its files, so do not change those until it ends.
	Message *genai.Content
	// Delta is committed with the message.
	Delta Delta
	// IdempotencyKey makes the request safe to repeat, for as long as the session lasts.
	IdempotencyKey string
	OnBusy         OnBusy
	// Create makes the session, with InitialState, if it is missing.
	Create       bool
	InitialState State
	// Window is the most earlier events to load. Zero means DefaultWindow.
	Window int
	// Replay receives the events that earlier requests with the same key stored,
	// as they are stored. An error from it ends Begin. It may be nil.
	Replay func(*Event) error
}

// messageDraft checks the request and returns its event.
func (r TurnRequest) messageDraft() (*draft, error) {
	switch {
	case r.OnBusy != "" && r.OnBusy != Enqueue && r.OnBusy != Reject:
		return nil, invalid("onBusy is %.40q; use %q or %q", r.OnBusy, Enqueue, Reject)
	case len(r.IdempotencyKey) > MaxKeyBytes:
		return nil, invalid("the idempotency key has %d bytes and the limit is %d", len(r.IdempotencyKey), MaxKeyBytes)
	case r.Window < 0:
		return nil, invalid("the window cannot be negative")
	}
	if err := cmp.Or(r.Session.Validate(), checkMessage(r.Message)); err != nil {
		return nil, err
	}
	message, err := newDraft(&Event{
		InvocationID: "e-" + uuid.NewString(), Author: UserAuthor, Delta: r.Delta,
		Content: &genai.Content{Role: genai.RoleUser, Parts: r.Message.Parts},
	})
	if err == nil && message.split != nil {
		message.split.lent = true
	}
	return message, err
}

// checkMessage refuses what a model would refuse, since a stored message is sent with every later turn.
func checkMessage(message *genai.Content) error {
	switch {
	case message == nil:
		return invalid("newMessage is required")
	case message.Role != "" && message.Role != genai.RoleUser:
		return invalid("newMessage.role is %.40q and must be %q", message.Role, genai.RoleUser)
	case len(message.Parts) == 0:
		return invalid("newMessage.parts is empty")
	}
	for i, part := range message.Parts {
		switch {
		case part == nil:
			return invalid("newMessage.parts[%d] is null", i)
		case reflect.ValueOf(*part).IsZero():
			return invalid("newMessage.parts[%d] is empty", i)
		case part.FunctionCall != nil:
			return invalid("newMessage.parts[%d] is a functionCall, which only a model can make", i)
		case part.InlineData != nil && (part.InlineData.MIMEType == "" || len(part.InlineData.Data) == 0):
			return invalid("newMessage.parts[%d].inlineData needs a mimeType and data", i)
		case part.FileData != nil && part.FileData.FileURI == "":
			return invalid("newMessage.parts[%d].fileData needs a fileUri", i)
		}
	}
	return nil
}

// fingerprint tells requests apart by meaning: the order of an object's keys does not count.
func fingerprint(message *draft) (string, error) {
	delta := slices.Clone(message.event.Delta)
	slices.SortStableFunc(delta, func(a, b Op) int { return strings.Compare(a.Key, b.Key) })
	var sorted any
	if err := jsonx.Convert(delta, &sorted); err != nil {
		return "", err
	}
	var digest string
	err := jsonx.Lend([]any{message.event.Content, sorted}, func(data []byte) { digest = record.Digest(data) })
	return digest, err
}
