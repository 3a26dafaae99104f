// This file serves Vertex AI Sessions over REST, which Google's Python SDK uses. Each route calls the gRPC method.

package vertexai

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
)

const restRoot = "/v1beta1/"

var listParameters = []string{"filter", "orderBy", "pageSize", "pageToken"}

// addREST adds the routes of Sessions. Each says how a path and a body make up the method's request.
func (s *Server) addREST(routes *http.ServeMux) {
	const all = restRoot + "projects/{project}/locations/{location}/reasoningEngines/{engine}/sessions"
	const one = all + "/{session}"
	sessions, operations := &sessionService{server: s}, &operationService{server: s}

	routes.Handle("POST "+all, rest(s, "CreateSession", sessions.CreateSession, func(c restCall) (*vertexpb.CreateSessionRequest, error) {
		r := &vertexpb.CreateSessionRequest{Parent: strings.TrimSuffix(c.path, "/sessions"), Session: &vertexpb.Session{}}
		return r, c.decode(r, r.Session, "sessionId")
	}))
	routes.Handle("GET "+all, rest(s, "ListSessions", sessions.ListSessions, func(c restCall) (*vertexpb.ListSessionsRequest, error) {
		r := &vertexpb.ListSessionsRequest{Parent: strings.TrimSuffix(c.path, "/sessions")}
		return r, c.decode(r, nil, listParameters...)
	}))
	routes.Handle("GET "+one, rest(s, "GetSession", sessions.GetSession, func(c restCall) (*vertexpb.GetSessionRequest, error) {
		r := &vertexpb.GetSessionRequest{Name: c.path}
		return r, c.decode(r, nil)
	}))
	routes.Handle("PATCH "+one, rest(s, "UpdateSession", sessions.UpdateSession, func(c restCall) (*vertexpb.UpdateSessionRequest, error) {
		r := &vertexpb.UpdateSessionRequest{Session: &vertexpb.Session{}}
		err := c.decode(r, r.Session, "updateMask")
		r.Session.Name = c.path
		return r, err
	}))
	routes.Handle("DELETE "+one, rest(s, "DeleteSession", sessions.DeleteSession, func(c restCall) (*vertexpb.DeleteSessionRequest, error) {
		r := &vertexpb.DeleteSessionRequest{Name: c.path}
		return r, c.decode(r, nil)
	}))
	appendEvent := rest(s, "AppendEvent", sessions.AppendEvent, func(c restCall) (*vertexpb.AppendEventRequest, error) {
		r := &vertexpb.AppendEventRequest{Name: strings.TrimSuffix(c.path, ":appendEvent"), Event: &vertexpb.SessionEvent{}}
		return r, c.decode(r, r.Event)
	})
	routes.Handle("POST "+one, withSuffix(":appendEvent", appendEvent))
	routes.Handle("GET "+one+"/events", rest(s, "ListEvents", sessions.ListEvents, func(c restCall) (*vertexpb.ListEventsRequest, error) {
		r := &vertexpb.ListEventsRequest{Parent: strings.TrimSuffix(c.path, "/events")}
		return r, c.decode(r, nil, listParameters...)
	}))
	poll := rest(s, "GetOperation", operations.GetOperation, func(c restCall) (*longrunningpb.GetOperationRequest, error) {
		r := &longrunningpb.GetOperationRequest{Name: c.path}
		return r, c.decode(r, nil)
	})
	routes.Handle("GET "+one+"/operations/{operation}", poll)
	routes.HandleFunc(restRoot, noRoute)
}

// rest serves a method with the faults, the quota and the counts that it has over gRPC.
func rest[Request any, Response proto.Message](
	s *Server, method string, handle func(context.Context, Request) (Response, error), read func(restCall) (Request, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Read before taking the lock, so that a slow client holds up nobody.
		request, unreadable := read(restCall{request: r, path: strings.TrimPrefix(r.URL.Path, restRoot)})
		response, err := s.call(method, func() (any, error) {
			if unreadable != nil {
				return nil, unreadable
			}
			return handle(r.Context(), request)
		})
		if err != nil {
			writeError(w, err)
			return
		}
		body, err := protojson.MarshalOptions{Resolver: vertexpb.Resolver}.Marshal(response.(proto.Message))
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // It fails only if the client has gone.
	}
}

// withSuffix picks out a custom method, because a ServeMux pattern cannot match part of a segment.
func withSuffix(suffix string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			noRoute(w, r)
			return
		}
		handler(w, r)
	}
}

// noRoute does not answer 404, which a client would take for a missing session.
func noRoute(w http.ResponseWriter, r *http.Request) {
	writeError(w, status.Errorf(codes.Unimplemented, "the stand-in has no route for %s %s", r.Method, r.URL.Path))
}

// otherStatuses holds the HTTP statuses of the codes that googleapi.StatusOf leaves at 500.
var otherStatuses = map[codes.Code]int{
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.OutOfRange:         http.StatusBadRequest,
	codes.AlreadyExists:      http.StatusConflict,
	codes.Aborted:            http.StatusConflict,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// writeError answers in the shape of Google's errors.
func writeError(w http.ResponseWriter, err error) {
	type details struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Status  string `json:"status"`
	}
	failure := status.Convert(err)
	httpStatus := cmp.Or(otherStatuses[failure.Code()], googleapi.StatusOf(failure.Code()))
	body := map[string]details{"error": {httpStatus, failure.Message(), code.Code(failure.Code()).String()}}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
