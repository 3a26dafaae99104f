package vertexai

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// sessionService has the calls on sessions, and not those on their events.
type sessionService struct {
	aiplatformpb.UnimplementedSessionServiceServer
	s *Server
}

var (
	chosenID    = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelText   = regexp.MustCompile(`^[a-z0-9_-]{1,63}$`)
	labelFilter = regexp.MustCompile(`^labels\.([\w-]+)="([^"]*)"$`)
)

func checkLabels(labels map[string]string) error {
	for key, value := range labels {
		if !labelText.MatchString(key) || !labelText.MatchString(value) {
			return invalid("a label has up to 63 lower-case letters, digits, _ and -")
		}
	}
	return nil
}

// beginQuick begins an operation that takes effect at its first poll.
func (v *sessionService) beginQuick(name string, work func() (proto.Message, error)) *longrunningpb.Operation {
	begun := v.s.begin(name, work)
	v.s.operations[begun.GetName()].polls++
	return begun
}

func (v *sessionService) CreateSession(_ context.Context, r *aiplatformpb.CreateSessionRequest) (*longrunningpb.Operation, error) {
	session := r.GetSession()
	if err := cmp.Or(checkParent(r.GetParent(), "reasoningEngines"), checkLabels(session.GetLabels())); err != nil {
		return nil, err
	} else if session.GetUserId() == "" || r.GetSessionId() != "" && !chosenID.MatchString(r.GetSessionId()) {
		return nil, invalid("user_id is required, and a session's id is up to 63 of a-z, 0-9 and -, starting with a letter")
	}
	session.Name = r.GetParent() + "/sessions/" + cmp.Or(r.GetSessionId(), v.s.newID())
	return v.beginQuick(session.GetName(), func() (proto.Message, error) {
		if v.s.sessions[session.GetName()] != nil {
			return nil, status.Error(codes.AlreadyExists, session.GetName())
		}
		session.CreateTime, session.UpdateTime = timestamppb.Now(), timestamppb.Now()
		v.s.sessions[session.GetName()] = session
		return &aiplatformpb.Session{Name: session.GetName(), UserId: session.GetUserId()}, nil
	}), nil
}

func (v *sessionService) GetSession(_ context.Context, r *aiplatformpb.GetSessionRequest) (*aiplatformpb.Session, error) {
	if session := v.s.sessions[r.GetName()]; session != nil {
		return session, nil
	}
	return nil, notFound(r.GetName())
}

func (v *sessionService) UpdateSession(_ context.Context, r *aiplatformpb.UpdateSessionRequest) (*aiplatformpb.Session, error) {
	old := v.s.sessions[r.GetSession().GetName()]
	if old == nil {
		return nil, notFound(r.GetSession().GetName())
	}
	next := proto.CloneOf(old)
	for _, field := range r.GetUpdateMask().GetPaths() {
		switch field {
		case "labels":
			next.Labels = r.GetSession().GetLabels()
		case "session_state":
			next.SessionState = r.GetSession().GetSessionState()
		default:
			return nil, invalid("the stand-in cannot update %s", field)
		}
	}
	if err := checkLabels(next.GetLabels()); err != nil {
		return nil, err
	}
	next.UpdateTime, v.s.sessions[next.GetName()] = timestamppb.Now(), next
	return next, nil
}

func (v *sessionService) DeleteSession(_ context.Context, r *aiplatformpb.DeleteSessionRequest) (*longrunningpb.Operation, error) {
	if v.s.sessions[r.GetName()] == nil {
		return nil, notFound(r.GetName())
	}
	return v.beginQuick(r.GetName(), func() (proto.Message, error) {
		delete(v.s.sessions, r.GetName())
		return &emptypb.Empty{}, nil
	}), nil
}

func (v *sessionService) ListSessions(_ context.Context, r *aiplatformpb.ListSessionsRequest) (*aiplatformpb.ListSessionsResponse, error) {
	filter := labelFilter.FindStringSubmatch(r.GetFilter())
	if filter == nil && r.GetFilter() != "" {
		return nil, invalid("the stand-in filters by one label")
	}
	var names []string
	for name, session := range v.s.sessions {
		if (filter == nil || session.GetLabels()[filter[1]] == filter[2]) && name > r.GetPageToken() && strings.HasPrefix(name, r.GetParent()+"/") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	page, more, err := pageOf(names, r.GetPageSize(), 100, "")
	response := &aiplatformpb.ListSessionsResponse{}
	for _, name := range page {
		if response.Sessions = append(response.Sessions, v.s.sessions[name]); more != "" {
			response.NextPageToken = name
		}
	}
	return response, cmp.Or(checkParent(r.GetParent(), "reasoningEngines"), err)
}
