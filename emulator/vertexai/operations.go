package vertexai

import (
	"context"
	"sync"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// An operation is never done when it begins, nor at the first poll, so a client that does not wait is found out.
type operation struct {
	polls int
	// work takes effect. If it returns neither a result nor an error, the operation is done with neither.
	work func() (proto.Message, error)
	done *longrunningpb.Operation
}

func (s *Server) begin(parent string, work func() (proto.Message, error)) *longrunningpb.Operation {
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
	s *Server
}

func (o *operationService) GetOperation(_ context.Context, r *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	op := o.s.operations[r.GetName()]
	if op == nil {
		return nil, notFound(r.GetName())
	}
	if op.polls++; op.done != nil {
		return op.done, nil
	} else if op.polls == 1 || o.s.holds > 0 {
		return &longrunningpb.Operation{Name: r.GetName()}, nil
	}
	op.done = &longrunningpb.Operation{Name: r.GetName(), Done: true}
	if result, err := op.work(); err != nil {
		op.done.Result = &longrunningpb.Operation_Error{Error: status.Convert(err).Proto()}
	} else if result != nil {
		response, err := anypb.New(result)
		if err != nil {
			return nil, err
		}
		op.done.Result = &longrunningpb.Operation_Response{Response: response}
	}
	return op.done, nil
}
