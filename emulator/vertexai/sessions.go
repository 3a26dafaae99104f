// This file holds the calls of Vertex AI Sessions that create, read, update and delete one session.

package vertexai

import (
	"context"
	"path"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// sessionService is the stand-in for Sessions.
type sessionService struct {
	server *Server
}

// A session is what the service keeps under one name.
type session struct {
	// meta has no state. A reply gets a copy, because it is encoded after the server's lock is released.
	meta *vertexpb.Session
	// state holds the keys that no other session shares.
	state state
	// events are in the order of their timestamps, and then of their arrival.
	events []event
}

func (s *session) engine() string { return path.Dir(path.Dir(s.meta.GetName())) }

// with returns the session as a reply that carries the given state.
func (s *session) with(shown state) *vertexpb.Session {
	reply := proto.CloneOf(s.meta)
	reply.SessionState = shown.asStruct()
	return reply
}

// live returns the session of that name, or nil. It deletes a session that has expired.
func (s *Server) live(name string) *session {
	found := s.sessions[name]
	if found == nil {
		return nil
	}
	expired := !s.now().Before(found.meta.GetExpireTime().AsTime())
	if expired {
		s.remove(name)
		return nil
	}
	return found
}

// remove deletes a session with its events. The state that it shared stays.
func (s *Server) remove(name string) {
	delete(s.sessions, name)
	if shortNumber.MatchString(path.Base(name)) {
		s.retired[name] = true
	}
}

// find is live for a name from a request.
func (s *Server) find(name string) (*session, error) {
	if !sessionName.MatchString(name) {
		return nil, invalid("%q is not of the form projects/P/locations/L/reasoningEngines/ID/sessions/ID", name)
	}
	found := s.live(name)
	if found == nil {
		return nil, notFound(name)
	}
	return found, nil
}

func (v *sessionService) CreateSession(_ context.Context, r *vertexpb.CreateSessionRequest) (*longrunningpb.Operation, error) {
	s := v.server
	if err := s.spendSessionWrite(r.GetParent()); err != nil {
		return nil, err
	}
	if err := checkCreation(r); err != nil {
		return nil, err
	}
	now := s.now()
	expiry, err := expiryOf(r.GetSession(), now, now)
	if err != nil {
		return nil, err
	}
	id := r.GetSessionId()
	if id == "" {
		id = s.newID()
	}
	name := r.GetParent() + "/sessions/" + id
	if err := s.checkUnused(name); err != nil {
		return nil, err
	}
	return s.beginQuick(name, func() (proto.Message, error) { return s.create(name, r.GetSession(), expiry) }), nil
}

// checkUnused refuses a name that is taken. The service's code for that is INVALID_ARGUMENT, not ALREADY_EXISTS.
func (s *Server) checkUnused(name string) error {
	if s.live(name) != nil || s.retired[name] {
		return invalid("Session with user-provided ID '%s' already exists.", name)
	}
	return nil
}

// create stores a new session. Its result is incomplete, as the service's is.
func (s *Server) create(name string, given *vertexpb.Session, expiry time.Time) (proto.Message, error) {
	// Check again, because a rival's operation may have finished since the call.
	if err := s.checkUnused(name); err != nil {
		return nil, err
	}
	now := timestamppb.New(s.now())
	created := &session{state: state{}, meta: &vertexpb.Session{
		Name: name, UserId: given.GetUserId(), DisplayName: given.GetDisplayName(), Labels: given.GetLabels(),
		CreateTime: now, UpdateTime: now, Expiration: expiresAt(expiry),
	}}
	s.sessions[name] = created
	s.applyDelta(created, given.GetSessionState())
	return &vertexpb.Session{Name: name, UserId: given.GetUserId()}, nil
}

func (v *sessionService) GetSession(_ context.Context, r *vertexpb.GetSessionRequest) (*vertexpb.Session, error) {
	found, err := v.server.find(r.GetName())
	if err != nil {
		return nil, err
	}
	return found.with(v.server.mergedState(found)), nil
}

func (v *sessionService) UpdateSession(_ context.Context, r *vertexpb.UpdateSessionRequest) (*vertexpb.Session, error) {
	s, given := v.server, r.GetSession()
	if err := s.spendSessionWrite(given.GetName()); err != nil {
		return nil, err
	}
	found, err := s.find(given.GetName())
	if err != nil {
		return nil, err
	}
	next := *found
	next.meta = proto.CloneOf(found.meta)
	next.meta.UpdateTime = timestamppb.New(s.now())
	for _, field := range fieldsToUpdate(r) {
		if err := next.update(field, given); err != nil {
			return nil, err
		}
	}
	*found = next
	return found.with(found.state), nil
}

// fieldsToUpdate returns the fields of a request's mask. Without a mask, every field is updated.
func fieldsToUpdate(r *vertexpb.UpdateSessionRequest) []string {
	if masked := r.GetUpdateMask().GetPaths(); len(masked) > 0 {
		return masked
	}
	given := r.GetSession()
	fields := []string{"display_name", "labels", "user_id"}
	if given.GetTtl() != nil {
		fields = append(fields, "ttl")
	}
	if given.GetExpireTime() != nil {
		fields = append(fields, "expire_time")
	}
	if given.GetSessionState() != nil {
		fields = append(fields, "session_state")
	}
	return fields
}

// update takes one field from the given session. The time of the update is already in meta.
func (s *session) update(field string, given *vertexpb.Session) error {
	switch field {
	case "display_name":
		s.meta.DisplayName = given.GetDisplayName()
		return nil
	case "labels":
		s.meta.Labels = given.GetLabels()
		return checkLabels(given.GetLabels())
	case "ttl", "expire_time":
		return s.updateExpiry(field, given)
	case "user_id":
		if given.GetUserId() != s.meta.GetUserId() {
			return invalid("user_id is required, and cannot be changed")
		}
		return nil
	case "session_state":
		return invalid("Can't update the session state for session %s, you can only update it by appending an event.", s.meta.GetName())
	default:
		return invalid("update_mask names %q, which is not a field that can be updated", field)
	}
}

func (s *session) updateExpiry(field string, given *vertexpb.Session) error {
	hasField := given.GetTtl() != nil
	if field == "expire_time" {
		hasField = given.GetExpireTime() != nil
	}
	if !hasField {
		return invalid("update_mask names %s, which the session lacks", field)
	}
	expiry, err := expiryOf(given, s.meta.GetCreateTime().AsTime(), s.meta.GetUpdateTime().AsTime())
	if err != nil {
		return err
	}
	s.meta.Expiration = expiresAt(expiry)
	return nil
}

func (v *sessionService) DeleteSession(_ context.Context, r *vertexpb.DeleteSessionRequest) (*longrunningpb.Operation, error) {
	s := v.server
	if err := s.spendSessionWrite(r.GetName()); err != nil {
		return nil, err
	}
	found, err := s.find(r.GetName())
	if err != nil {
		return nil, err
	}
	return s.beginQuick(r.GetName(), func() (proto.Message, error) {
		// Spare a later session of the same name, which this call was not about.
		if s.sessions[r.GetName()] == found {
			s.remove(r.GetName())
		}
		return &emptypb.Empty{}, nil
	}), nil
}
