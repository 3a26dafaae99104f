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

// sessionService is the stand-in for Sessions. It has the calls on sessions, but not the calls on their events.
type sessionService struct {
	aiplatformpb.UnimplementedSessionServiceServer
	server *Server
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
	begun := v.server.beginOperation(name, work)
	v.server.operations[begun.GetName()].polls++
	return begun
}

func (v *sessionService) CreateSession(_ context.Context, r *aiplatformpb.CreateSessionRequest) (*longrunningpb.Operation, error) {
	session := r.GetSession()
	if err := checkParent(r.GetParent(), "reasoningEngines"); err != nil {
		return nil, err
	}
	if err := checkLabels(session.GetLabels()); err != nil {
		return nil, err
	}
	validID := r.GetSessionId() == "" || chosenID.MatchString(r.GetSessionId())
	if session.GetUserId() == "" || !validID {
		return nil, invalid("user_id is required, and a session's id is up to 63 of a-z, 0-9 and -, starting with a letter")
	}
	session.Name = r.GetParent() + "/sessions/" + cmp.Or(r.GetSessionId(), v.server.newID())
	return v.beginQuick(session.GetName(), func() (proto.Message, error) {
		if v.server.sessions[session.GetName()] != nil {
			return nil, status.Error(codes.AlreadyExists, session.GetName())
		}
		session.CreateTime, session.UpdateTime = timestamppb.Now(), timestamppb.Now()
		v.server.sessions[session.GetName()] = session
		return &aiplatformpb.Session{Name: session.GetName(), UserId: session.GetUserId()}, nil
	}), nil
}

func (v *sessionService) GetSession(_ context.Context, r *aiplatformpb.GetSessionRequest) (*aiplatformpb.Session, error) {
	if session := v.server.sessions[r.GetName()]; session != nil {
		return session, nil
	}
	return nil, notFound(r.GetName())
}

func (v *sessionService) UpdateSession(_ context.Context, r *aiplatformpb.UpdateSessionRequest) (*aiplatformpb.Session, error) {
	old := v.server.sessions[r.GetSession().GetName()]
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
	next.UpdateTime = timestamppb.Now()
	v.server.sessions[next.GetName()] = next
	return next, nil
}

func (v *sessionService) DeleteSession(_ context.Context, r *aiplatformpb.DeleteSessionRequest) (*longrunningpb.Operation, error) {
	if v.server.sessions[r.GetName()] == nil {
		return nil, notFound(r.GetName())
	}
	return v.beginQuick(r.GetName(), func() (proto.Message, error) {
		delete(v.server.sessions, r.GetName())
		return &emptypb.Empty{}, nil
	}), nil
}

func (v *sessionService) ListSessions(
	_ context.Context, r *aiplatformpb.ListSessionsRequest,
) (*aiplatformpb.ListSessionsResponse, error) {
	filter := labelFilter.FindStringSubmatch(r.GetFilter())
	if filter == nil && r.GetFilter() != "" {
		return nil, invalid("the stand-in filters by one label")
	}
	if err := checkParent(r.GetParent(), "reasoningEngines"); err != nil {
		return nil, err
	}
	var names []string
	for name, session := range v.server.sessions {
		inEngine := strings.HasPrefix(name, r.GetParent()+"/")
		hasLabel := filter == nil || session.GetLabels()[filter[1]] == filter[2]
		// A page's token is the name of the last session on the page before.
		if inEngine && hasLabel && name > r.GetPageToken() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	page, more, err := pageOf(names, r.GetPageSize(), maxPageSize, "")
	if err != nil {
		return nil, err
	}
	response := &aiplatformpb.ListSessionsResponse{}
	for _, name := range page {
		response.Sessions = append(response.Sessions, v.server.sessions[name])
	}
	if more != "" {
		response.NextPageToken = page[len(page)-1]
	}
	return response, nil
}
