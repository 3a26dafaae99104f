// This file serves the services over gRPC. A method that is not listed here is answered with Unimplemented.

package vertexai

import (
	"context"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

func (s *Server) newGRPCServer() *grpc.Server {
	// Let a large request reach its method, because gRPC's own refusal has the code of a spent quota.
	services := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32))
	register := func(service string, methods ...grpc.MethodDesc) {
		services.RegisterService(&grpc.ServiceDesc{ServiceName: service, Methods: methods}, nil)
	}

	operations := &operationService{server: s}
	register("google.longrunning.Operations", rpc(s, "GetOperation", operations.GetOperation))

	sessions := &sessionService{server: s}
	register(vertexpb.SessionService,
		rpc(s, "CreateSession", sessions.CreateSession),
		rpc(s, "GetSession", sessions.GetSession),
		rpc(s, "ListSessions", sessions.ListSessions),
		rpc(s, "UpdateSession", sessions.UpdateSession),
		rpc(s, "DeleteSession", sessions.DeleteSession),
		rpc(s, "AppendEvent", sessions.AppendEvent),
		rpc(s, "ListEvents", sessions.ListEvents))

	memories := &memoryService{server: s}
	register(vertexpb.MemoryBankService,
		rpc(s, "CreateMemory", memories.CreateMemory),
		rpc(s, "GetMemory", memories.GetMemory),
		rpc(s, "UpdateMemory", memories.UpdateMemory),
		rpc(s, "DeleteMemory", memories.DeleteMemory),
		rpc(s, "GenerateMemories", memories.GenerateMemories),
		rpc(s, "RetrieveMemories", memories.RetrieveMemories))

	files := &ragFileService{server: s}
	register(vertexpb.VertexRagDataService,
		rpc(s, "GetRagFile", files.GetRagFile),
		rpc(s, "ListRagFiles", files.ListRagFiles),
		rpc(s, "DeleteRagFile", files.DeleteRagFile))

	retrieval := &retrievalService{server: s}
	register(vertexpb.VertexRagService, rpc(s, "RetrieveContexts", retrieval.RetrieveContexts))
	return services
}

// rpc serves a method with its faults, its count and the limit on a request's size.
func rpc[Request, Response any](s *Server, method string, handle func(context.Context, *Request) (Response, error)) grpc.MethodDesc {
	serve := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return s.call(method, func() (any, error) {
			if proto.Size(any(request).(proto.Message)) > maxRequestBytes {
				return nil, errTooLarge
			}
			return handle(ctx, request)
		})
	}
	return grpc.MethodDesc{MethodName: method, Handler: serve}
}
