package vertex

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file makes the calls to the service. Sessions are named by their ids alone,
// since the service may give the project in a full name by its number.

const (
	// pageSize is the most that the service lists at once.
	pageSize = 100
	// readTimeout bounds one read, with its retries.
	readTimeout = 10 * time.Second
	// appendTimeout bounds one try at an append.
	appendTimeout = 30 * time.Second
	// loadTimeout bounds a whole load.
	loadTimeout = 2 * time.Minute
	// quotaWait outlasts the minute for which a quota is counted.
	quotaWait = 90 * time.Second
)

// A service is one engine's sessions.
type service struct {
	client *vertexapi.Client
	engine string
}

func idOf(session *vertexpb.Session) string { return path.Base(session.GetName()) }

func (s service) nameOf(id string) string { return s.engine + "/sessions/" + id }

func unavailable(cause error) error { return fmt.Errorf("%w: %w", backend.ErrUnavailable, cause) }

// withLoadTimeout replaces a context's deadline, and keeps its cancellation. A Store's deadline suits one call to a database,
// but a long log takes a call for each hundred events, and would never be read. Each of those calls has readTimeout.
func withLoadTimeout(parent context.Context) (context.Context, context.CancelFunc) {
	unlimited, stop := withoutDeadline(parent)
	ctx, cancel := context.WithTimeout(unlimited, loadTimeout)
	return ctx, func() {
		cancel()
		stop()
	}
}

// withoutDeadline returns a context that ends only if the parent is cancelled before its deadline.
func withoutDeadline(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		if errors.Is(parent.Err(), context.Canceled) {
			cancel()
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// get returns nil if there is no such session.
func (s service) get(ctx context.Context, id string) (*vertexpb.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	session, err := vertexapi.Call(ctx, s.client.GetSession, &vertexpb.GetSessionRequest{Name: s.nameOf(id)})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	return session, err
}

// equals returns the filter for a field that has a value.
func equals(field, value string) string {
	escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
	return field + `="` + escaped + `"`
}

// list returns the sessions that match a filter and that keep accepts.
func (s service) list(ctx context.Context, filter string, keep func(*vertexpb.Session) bool) ([]*vertexpb.Session, error) {
	// Order by what never changes, so that a session that is written meanwhile stays on its page.
	return readAll(ctx, s.client.Sessions(s.engine, filter, "create_time"), keep)
}

// latest returns the most recently updated session that matches a filter, or nil.
func (s service) latest(ctx context.Context, filter string) (*vertexpb.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	sessions, _, err := s.client.Sessions(s.engine, filter, "update_time desc").Page(ctx, 1, "")
	if err != nil || len(sessions) == 0 {
		return nil, err
	}
	return sessions[0], nil
}

// eventsFrom returns a session's events from a time on, or all of them if that is zero. They lack what Hearth never reads.
func (s service) eventsFrom(ctx context.Context, id string, from time.Time) ([]*vertexpb.SessionEvent, error) {
	filter := ""
	if !from.IsZero() {
		filter = `timestamp>="` + from.UTC().Format(time.RFC3339Nano) + `"`
	}
	return readAll(ctx, s.client.Events(s.nameOf(id), filter), func(event *vertexpb.SessionEvent) bool {
		dropCopies(event)
		return true
	})
}

func keepAll[T any](T) bool { return true }

func readAll[Item any](ctx context.Context, list vertexapi.List[Item], keep func(Item) bool) ([]Item, error) {
	var kept []Item
	token := ""
	for {
		limited, cancel := context.WithTimeout(ctx, readTimeout)
		items, next, err := list.Page(limited, pageSize, token)
		cancel()
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if keep(item) {
				kept = append(kept, item)
			}
		}
		if next == "" {
			return kept, nil
		}
		token = next
	}
}

// errTaken means that a session has the id already. It may be the caller's own, if a call was retried after its reply was lost.
var errTaken = errors.New("the id is taken")

func (s service) create(ctx context.Context, id string, session *vertexpb.Session) error {
	request := &vertexpb.CreateSessionRequest{Parent: s.engine, SessionId: id, Session: session}
	err := vertexapi.Finish(ctx, s.client, s.client.CreateSession, request)
	if status.Code(err) == codes.AlreadyExists {
		return errTaken
	}
	if status.Code(err) != codes.InvalidArgument {
		return err
	}
	// The service calls a taken id an invalid argument. Look, and do not depend on its wording.
	existing, getErr := s.get(ctx, id)
	if getErr == nil && existing != nil {
		return errTaken
	}
	return err
}

// relabel replaces a session's labels, and renews its life.
func (s service) relabel(ctx context.Context, id string, labels map[string]string) error {
	session := keptForGood(&vertexpb.Session{Name: s.nameOf(id), Labels: labels})
	request := &vertexpb.UpdateSessionRequest{Session: session, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels", "ttl"}}}
	_, err := vertexapi.Call(ctx, s.client.UpdateSession, request)
	return err
}

// delete removes a session with its events, if it exists.
func (s service) delete(ctx context.Context, id string) error {
	request := &vertexpb.DeleteSessionRequest{Name: s.nameOf(id)}
	err := vertexapi.Finish(ctx, s.client, s.client.DeleteSession, request)
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// appendOnce adds an event. The service cannot tell a retry from a new event, so after a lost reply it looks before it tries again.
// It does not wait for the quota, since the session may change meanwhile.
func (s service) appendOnce(ctx context.Context, id string, event *vertexpb.SessionEvent) error {
	const maxAttempts = 3
	request := &vertexpb.AppendEventRequest{Name: s.nameOf(id), Event: event}
	pacer := retry.NewPacer(vertexapi.FirstPause, 4*vertexapi.FirstPause)
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, appendTimeout)
		_, err := s.client.AppendEvent(limited, request)
		cancel()
		err = vertexapi.Explain(err)
		inDoubt := errors.Is(err, backend.ErrUnavailable) && !isOverQuota(err)
		if !inDoubt {
			return err
		}
		landed, lookErr := s.hasEvent(ctx, id, event)
		if landed {
			return nil
		}
		if lookErr != nil || attempt == maxAttempts {
			return err
		}
		if pauseErr := pacer.Pause(ctx); pauseErr != nil {
			return err
		}
	}
}

func (s service) hasEvent(ctx context.Context, id string, event *vertexpb.SessionEvent) (bool, error) {
	stored, err := s.eventsFrom(ctx, id, event.GetTimestamp().AsTime())
	if err != nil {
		return false, err
	}
	for _, candidate := range stored {
		sameTime := candidate.GetTimestamp().AsTime().Equal(event.GetTimestamp().AsTime())
		if sameTime && candidate.GetInvocationId() == event.GetInvocationId() && noteOf(candidate) == noteOf(event) {
			return true, nil
		}
	}
	return false, nil
}

func isOverQuota(err error) bool { return status.Code(err) == codes.ResourceExhausted }

// outlastQuota repeats a write for as long as a quota refuses it, up to quotaWait.
func outlastQuota(ctx context.Context, write func() error) error {
	deadline := time.Now().Add(quotaWait)
	pacer := retry.NewPacer(vertexapi.FirstPause, 10*vertexapi.FirstPause)
	mayWait := func(err error) bool { return isOverQuota(err) && !time.Now().After(deadline) }
	return pacer.While(ctx, mayWait, write)
}
