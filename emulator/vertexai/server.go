// Package vertexai is a stand-in for Vertex AI's Memory Bank, RAG Engine and
// Sessions, which have no emulator. Google's own clients reach it over gRPC, and reach
// Sessions over REST too. It refuses what the services are documented or reported to
// refuse. Every engine and corpus exists.
//
// It has no model: a fact is a sentence in which the user says "I" or "my", and
// similarity is shared words. It never merges memories, so a repeated save is visible.
package vertexai

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/emulator/embeddings"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
)

const (
	maxRequestBytes = 10 << 20
	maxPageSize     = 100
)

// A Server is the stand-in. Its methods are safe for concurrent use.
type Server struct {
	addr string
	http *http.Server

	// mu is held for the whole of each call.
	mu         sync.Mutex
	lastID     int
	operations map[string]*operation
	// holds counts the calls of Hold that have not been released.
	holds       int
	faults      []Fault
	generations int
	memories    []*vertexpb.Memory
	revisions   []memoryRevision
	files       []*ragFile
	sessionData
	// unattended holds the operations that will finish without a poll, oldest first.
	unattended []*operation
	// ahead is how far the stand-in's clock is from the real one.
	ahead time.Duration
	calls map[string]int
	quota Quota
	// spent holds the times of the last minute's calls.
	spent map[meter][]time.Time
}

// A Fault makes one call fail.
type Fault struct {
	// Method is the call's name, such as "GenerateMemories" or "UploadRagFile".
	Method string
	Code   codes.Code
	// AfterEffect lets the call take effect, and loses its reply.
	AfterEffect bool
	// InOperation accepts the call, and fails the operation that it begins.
	InOperation bool
}

// Start serves on a free loopback port. The caller must close the server.
func Start() (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		addr:        listener.Addr().String(),
		sessionData: newSessionData(),
		calls:       map[string]int{},
		quota:       defaultQuota,
		spent:       map[meter][]time.Time{},
		operations:  map[string]*operation{},
	}
	routes := http.NewServeMux()
	memories := &memoryService{server: s}
	memories.addRoutes(routes)
	routes.HandleFunc("POST /upload/v1/projects/{project}/locations/{location}/ragCorpora/{corpus}/ragFiles:upload", s.upload)
	s.addREST(routes)
	routes.Handle("/", s.newGRPCServer())
	s.http = &http.Server{Handler: routes, Protocols: new(http.Protocols), ReadHeaderTimeout: 10 * time.Second}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = s.http.Serve(listener) }() // Serve returns only when the server is closed.
	return s, nil
}

// Addr is the host:port to give as an EmulatorHost.
func (s *Server) Addr() string { return s.addr }

// Env returns the NAME=value pairs that send a process's vertex:// and rag:// URLs here.
func (s *Server) Env() []string { return []string{vertexapi.EmulatorVariable + "=" + s.addr} }

// Close stops the server.
func (s *Server) Close() error { return s.http.Close() }

// Inject queues faults. Each fault fails the next call of its method, once.
func (s *Server) Inject(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, faults...)
}

// Advance moves the stand-in's clock on. That clock sets a session's times, and decides the quota and when sessions and revisions expire.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead += d
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }

// Calls counts the calls so far by method, such as "AppendEvent". It includes those that failed.
func (s *Server) Calls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}

var errTooLarge = invalid("Request payload size exceeds the limit: %d bytes", maxRequestBytes)

// call runs a handler under the lock, and applies the next fault that is queued for its method.
func (s *Server) call(method string, handle func() (any, error)) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[method]++
	s.finishUnattended()
	at := slices.IndexFunc(s.faults, func(f Fault) bool { return f.Method == method })
	if at < 0 {
		return handle()
	}
	fault := s.faults[at]
	s.faults = slices.Delete(s.faults, at, at+1)
	failure := status.Error(fault.Code, "injected fault")
	if !fault.AfterEffect && !fault.InOperation {
		return nil, failure
	}
	response, err := handle()
	if err != nil {
		return nil, failure
	}
	begun, isOperation := response.(*longrunningpb.Operation)
	if fault.InOperation && isOperation {
		s.operations[begun.GetName()].work = func() (proto.Message, error) { return nil, failure }
		return response, nil
	}
	if isOperation {
		s.finishEarly(s.operations[begun.GetName()])
	}
	return nil, failure
}

func (s *Server) newID() string {
	s.lastID++
	return strconv.Itoa(7_000_000_000 + s.lastID)
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(name string) error { return status.Errorf(codes.NotFound, "%s does not exist", name) }

var parentPattern = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/(reasoningEngines|ragCorpora)/[^/]+$`)

func checkParent(name, collection string) error {
	if match := parentPattern.FindStringSubmatch(name); match == nil || match[1] != collection {
		return invalid("%q is not of the form projects/P/locations/L/%s/ID", name, collection)
	}
	return nil
}

// pageOf cuts a page from a list. A size of 0 means defaultSize, and no page has more than maxPageSize items.
func pageOf[T any](items []T, size, defaultSize int32, token string) (page []T, next string, err error) {
	start := 0
	_, err = fmt.Sscanf(cmp.Or(token, "page-0"), "page-%d", &start)
	validToken := err == nil && start >= 0
	if !validToken || size < 0 {
		return nil, "", invalid("bad page size or token")
	}
	size = min(cmp.Or(size, defaultSize), maxPageSize)
	start = min(start, len(items))
	end := min(start+int(size), len(items))
	if end < len(items) {
		next = fmt.Sprint("page-", end)
	}
	return slices.Clone(items[start:end]), next, nil
}

// distance is the cosine distance of two texts, from 0 to 1.
func distance(a, b string) float64 {
	const dimensions = 768
	other := embeddings.Vector(b, dimensions)
	cosine := 0.0
	for i, x := range embeddings.Vector(a, dimensions) {
		cosine += float64(x * other[i])
	}
	return max(1-cosine, 0)
}
