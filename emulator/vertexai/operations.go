package vertexai

import (
	"context"
	"sync"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// An operation is a long-running call. It finishes at the second poll at the earliest,
// which exposes a client that does not wait for it.
type operation struct {
	polls int
	// work applies the call's effect. It may return neither a result nor an error.
	work func() (proto.Message, error)
	// done is the finished operation. It is nil until work has run.
	done *longrunningpb.Operation
}

func (s *Server) beginOperation(parent string, work func() (proto.Message, error)) *longrunningpb.Operation {
	name := parent + "/operations/" + s.newID()
	s.operations[name] = &operation{work: work}
	return &longrunningpb.Operation{Name: name}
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
	longrunningpb.UnimplementedOperationsServer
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
	op.done = &longrunningpb.Operation{Name: r.GetName(), Done: true}
	result, err := op.work()
	if err != nil {
		op.done.Result = &longrunningpb.Operation_Error{Error: status.Convert(err).Proto()}
		return op.done, nil
	}
	if result != nil {
		response, err := anypb.New(result)
		if err != nil {
			return nil, err
		}
		op.done.Result = &longrunningpb.Operation_Response{Response: response}
	}
	return op.done, nil
}
