package eval

import (
	"context"
	"io"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// A target is where an app runs: in this process, or on a server.
type target interface {
	// check returns an error if the target cannot run a case.
	check(*Case) error
	// admit gives one run of a case a user of its own.
	admit(ctx context.Context, user string) (visit, error)
	io.Closer
}

// A visit is one user's dealings with a target. The user has one session at a time.
type visit interface {
	// begin starts a session. The target may choose another id.
	begin(ctx context.Context, id string, seed sessionstore.Seed) error
	// send runs a turn that has some temp: keys, and passes each of its events to see. A failure of the agent's own is an *agentError.
	send(ctx context.Context, message *genai.Content, temp sessionstore.Delta, see func(*sessionstore.Event)) error
	// remember saves the session to memory, and returns when it can be recalled.
	remember(ctx context.Context) error
	session(ctx context.Context) (*sessionstore.Session, error)
	// leave removes all that the visit has stored.
	leave(ctx context.Context) error
}

// An agentError fails a case. Any other error means that the case could not be run.
type agentError struct{ error }

func (e *agentError) Unwrap() error { return e.error }
