// Package proxy is a gRPC proxy in front of Google's Firestore emulator.
//
// It counts what passes, injects faults, refuses what the emulator lets through
// but Firestore does not, and hides half-applied commits from reads. It forwards
// every method except the two-way streams, Listen and Write.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"path"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Config describes a proxy.
type Config struct {
	// Emulator is the host:port to forward to.
	Emulator string
	// Project is the project whose default database Documents lists.
	Project string
	// Indexes is the text of an index file in Firebase's format.
	Indexes string
}

// A Proxy serves Firestore's API on loopback. It is safe for concurrent use.
type Proxy struct {
	addr     string
	project  string
	server   *grpc.Server
	upstream *grpc.ClientConn
	indexes  indexFile
	meter    meter
	faults   faults
	commits  sync.RWMutex // see forwardIsolated
}

// Start starts a proxy on a free port.
func Start(config Config) (*Proxy, error) {
	indexes, err := parseIndexes(config.Indexes)
	if err != nil {
		return nil, err
	}
	upstream, err := grpc.NewClient("passthrough:///"+config.Emulator,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, upstream.Close())
	}
	p := &Proxy{addr: listener.Addr().String(), project: config.Project, upstream: upstream, indexes: indexes}
	p.server = grpc.NewServer(grpc.UnknownServiceHandler(p.serve), grpc.MaxRecvMsgSize(math.MaxInt32))
	go p.server.Serve(listener) //nolint:errcheck // It ends with Close; any other failure shows in the calls.
	return p, nil
}

// Addr is the proxy's host:port, the value for FIRESTORE_EMULATOR_HOST.
func (p *Proxy) Addr() string { return p.addr }

// Close stops the proxy and fails the calls in progress.
func (p *Proxy) Close() error {
	p.server.Stop()
	return p.upstream.Close()
}

// Documents returns every stored document, in order of name. The call is not counted,
// and no fault applies to it.
func (p *Proxy) Documents(ctx context.Context) ([]*pb.Document, error) {
	method, err := findMethod(pb.Firestore_RunQuery_FullMethodName)
	if err != nil {
		return nil, err
	}
	responses, err := p.forwardIsolated(ctx, method, &pb.RunQueryRequest{
		Parent: "projects/" + p.project + "/databases/(default)/documents",
		QueryType: &pb.RunQueryRequest_StructuredQuery{StructuredQuery: &pb.StructuredQuery{
			From: []*pb.StructuredQuery_CollectionSelector{{AllDescendants: true}},
		}},
	})
	if err != nil {
		return nil, fmt.Errorf("list documents: %w", err)
	}
	var documents []*pb.Document
	for _, response := range responses {
		documents = append(documents, documentsIn(response)...)
	}
	return documents, nil
}

func (p *Proxy) serve(_ any, stream grpc.ServerStream) error {
	fullName, _ := grpc.MethodFromServerStream(stream)
	method, err := findMethod(fullName)
	if err != nil {
		return err
	}
	request := method.request.New().Interface()
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	// The call is counted before any reply leaves, so a client never sees stale counts.
	call := p.meter.begin(request)
	defer call.end()
	effect := p.faults.draw(path.Base(fullName))
	if err := effect.before(stream.Context()); err != nil {
		return err
	}
	if err := p.check(request); err != nil {
		return err
	}
	responses, err := p.forwardIsolated(stream.Context(), method, request)
	if err == nil {
		call.answered(request, responses)
	}
	if lost := effect.after(); lost != nil {
		return lost
	}
	if err != nil {
		return err
	}
	call.end()
	for _, response := range responses {
		if err := stream.SendMsg(response); err != nil {
			return err
		}
	}
	return nil
}

// check refuses a request that the emulator would wrongly accept, or hang on.
func (p *Proxy) check(request proto.Message) error {
	if err := checkLimits(request); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	var query *pb.StructuredQuery
	switch request := request.(type) {
	case *pb.RunQueryRequest:
		query = request.GetStructuredQuery()
	case *pb.RunAggregationQueryRequest:
		query = request.GetStructuredAggregationQuery().GetStructuredQuery()
	}
	if err := p.indexes.cover(query); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

// forwardIsolated forwards a call under a lock that keeps reads and commits apart. In Firestore a read
// sees all of a commit or none of it, but the emulator can show half of one, under a later read time.
func (p *Proxy) forwardIsolated(ctx context.Context, method method, request proto.Message) ([]proto.Message, error) {
	transactional, ok := request.(interface{ GetTransaction() []byte })
	if ok && len(transactional.GetTransaction()) > 0 {
		// Take no lock: the transaction holds the emulator's locks, and a commit may be waiting for them.
		return p.forward(ctx, method, request)
	}
	if len(writesIn(request)) == 0 {
		p.commits.RLock()
		defer p.commits.RUnlock()
		return p.forward(ctx, method, request)
	}
	p.commits.Lock()
	defer p.commits.Unlock()
	// Wait for the commit even if its client leaves, because the emulator still applies it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return p.forward(ctx, method, request)
}

func (p *Proxy) forward(ctx context.Context, method method, request proto.Message) ([]proto.Message, error) {
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer owner"))
	defer cancel()
	stream, err := p.upstream.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method.fullName)
	if err != nil {
		return nil, err
	}
	// On EOF the emulator has already answered, and RecvMsg has its reason.
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var responses []proto.Message
	for {
		response := method.response.New().Interface()
		err := stream.RecvMsg(response)
		if errors.Is(err, io.EOF) {
			return responses, nil
		}
		if err != nil {
			return nil, err
		}
		responses = append(responses, response)
	}
}

type method struct {
	fullName          string
	request, response protoreflect.MessageType
}

func findMethod(fullName string) (method, error) {
	name, _ := strings.CutPrefix(fullName, "/google.firestore.v1.Firestore/")
	descriptor := describe(name)
	if descriptor == nil || descriptor.IsStreamingClient() {
		return method{}, status.Errorf(codes.Unimplemented, "Hearth's Firestore proxy does not forward %s", fullName)
	}
	request, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.Input().FullName())
	if err != nil {
		return method{}, err
	}
	response, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.Output().FullName())
	if err != nil {
		return method{}, err
	}
	return method{fullName: fullName, request: request, response: response}, nil
}

// describe returns the Firestore method with the given short name, or nil.
func describe(name string) protoreflect.MethodDescriptor {
	service := pb.File_google_firestore_v1_firestore_proto.Services().ByName("Firestore")
	return service.Methods().ByName(protoreflect.Name(name))
}
