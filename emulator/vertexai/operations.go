// This file holds long-running operations.

package vertexai

import (
	"context"
	"sync"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// An operation is a long-running call. It finishes at the second poll at the earliest,
// which exposes a client that does not wait for it.
type operation struct {
	name  string
	polls int
	// due is when the operation finishes if nobody polls it. Zero means never.
	due time.Time
	// work applies the call's effect. It may return neither a result nor an error.
	work func() (proto.Message, error)
	// done is the finished operation. It is nil until work has run.
	done *longrunningpb.Operation
}

func (s *Server) beginOperation(parent string, work func() (proto.Message, error)) *longrunningpb.Operation {
	name := parent + "/operations/" + s.newID()
	s.operations[name] = &operation{name: name, work: work}
	return &longrunningpb.Operation{Name: name}
}

// quickDelay is how long an operation on a session, or a write of one memory, takes if nobody polls it.
const quickDelay = time.Second

// beginQuick begins such an operation, which finishes at its first poll or after quickDelay.
// ADK does not poll a deletion, and the service carries it out all the same.
func (s *Server) beginQuick(parent string, work func() (proto.Message, error)) *longrunningpb.Operation {
	begun := s.beginOperation(parent, work)
	op := s.operations[begun.GetName()]
	op.polls++
	op.due = s.now().Add(quickDelay)
	s.unattended = append(s.unattended, op)
	return begun
}

// finishUnattended finishes the operations that are due.
func (s *Server) finishUnattended() {
	for s.holds == 0 && len(s.unattended) > 0 {
		oldest := s.unattended[0]
		if s.now().Before(oldest.due) {
			return
		}
		oldest.finish()
		s.unattended = s.unattended[1:]
	}
}

// finishEarly finishes a quick operation before it is due, for a fault that promises the call's effect.
func (s *Server) finishEarly(op *operation) {
	if s.holds == 0 && !op.due.IsZero() {
		op.finish()
	}
}

// finish does the operation's work, once.
func (op *operation) finish() {
	if op.done != nil {
		return
	}
	op.done = &longrunningpb.Operation{Name: op.name, Done: true}
	result, err := op.work()
	op.work = nil // Let go of the request.
	if err == nil && result != nil {
		var response *anypb.Any
		response, err = vertexpb.Pack(result)
		op.done.Result = &longrunningpb.Operation_Response{Response: response}
	}
	if err != nil {
		op.done.Result = &longrunningpb.Operation_Error{Error: status.Convert(err).Proto()}
	}
}

// Hold keeps every operation running until release is called.
func (s *Server) Hold() (release func()) {
	add := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.holds += n
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

type operationService struct {
	server *Server
}

func (o *operationService) GetOperation(_ context.Context, r *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	op := o.server.operations[r.GetName()]
	if op == nil {
		return nil, notFound(r.GetName())
	}
	op.polls++
	if op.done != nil {
		return op.done, nil
	}
	if op.polls == 1 || o.server.holds > 0 {
		return &longrunningpb.Operation{Name: r.GetName()}, nil
	}
	op.finish()
	return op.done, nil
}
