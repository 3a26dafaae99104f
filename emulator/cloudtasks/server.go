// Package cloudtasks is a stand-in for Cloud Tasks, which has no emulator. Google's own client
// reaches it over gRPC. It refuses what the service is documented or reported to refuse, and on
// request it delivers tasks late, twice, out of order or never.
//
// It sends HTTP tasks to loopback addresses only. It checks no credentials, and its tokens are not signed.
package cloudtasks

import (
	"context"
	"net"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/internal/provider/googleapi"
)

// This file starts and stops the stand-in, and has what a test may do to it besides faults.

// A Server is the stand-in. Its methods are safe for concurrent use.
type Server struct {
	addr   string
	grpc   *grpc.Server
	client *http.Client
	// changed tells the dispatcher to look at the queues again.
	changed chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu is held for the whole of each call.
	mu     sync.Mutex
	queues map[string]*queue
	// blockedUntil holds the names of queues and tasks that are gone, and when each may be used again.
	blockedUntil map[string]time.Time
	routes       map[string]string
	faults       []*Fault
	// ahead is how far the stand-in's clock is from the real one.
	ahead time.Duration
}

// service has the methods of Google's API. Those that it lacks answer UNIMPLEMENTED.
type service struct {
	pb.UnimplementedCloudTasksServer
	*Server
}

// Start serves on a free loopback port, with the named queues. They have the service's
// default settings. The caller must close the server.
func Start(queues ...string) (*Server, error) {
	s := &Server{
		client:       newLoopbackClient(),
		changed:      make(chan struct{}, 1),
		queues:       map[string]*queue{},
		blockedUntil: map[string]time.Time{},
		routes:       map[string]string{},
	}
	for _, name := range queues {
		if _, err := s.addQueue(&pb.Queue{Name: name}); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.addr = listener.Addr().String()
	s.grpc = grpc.NewServer(grpc.UnaryInterceptor(s.intercept))
	pb.RegisterCloudTasksServer(s.grpc, service{Server: s})
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { _ = s.grpc.Serve(listener) }) // Serve returns only when the server is closed.
	s.running.Go(func() { s.dispatch(ctx) })
	return s, nil
}

// New returns a Server with the named queues, which is closed when the test ends.
func New(t testing.TB, queues ...string) *Server {
	t.Helper()
	s, err := Start(queues...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Addr is the host:port to give as an EmulatorHost.
func (s *Server) Addr() string { return s.addr }

// Env returns the NAME=value pairs that send a process's tasks here.
func (s *Server) Env() []string { return []string{googleapi.TasksEmulatorVariable + "=" + s.addr} }

// Close stops the server, and hangs up on the tasks that are being delivered.
func (s *Server) Close() error {
	s.stop()
	s.grpc.Stop()
	s.running.Wait()
	return nil
}

// Advance moves the stand-in's clock on. That clock decides when tasks are sent, retried
// and deleted, how far ahead one may be, and when a name is free again.
func (s *Server) Advance(d time.Duration) {
	s.change(func() { s.ahead += d })
}

// Route sends the tasks for an origin, such as https://worker.run.app, to a server on loopback,
// such as http://127.0.0.1:8081. Only a task with an https URL can have a token.
func (s *Server) Route(origin, to string) {
	s.change(func() { s.routes[origin] = to })
}

// Pending returns the tasks of a queue that have not been acknowledged or deleted, the oldest first.
func (s *Server) Pending(queue string) (tasks []*pb.Task) {
	s.change(func() {
		if q := s.queues[queue]; q != nil {
			for _, t := range q.tasks {
				tasks = append(tasks, t.view(pb.Task_FULL))
			}
		}
	})
	return tasks
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead) }

// change calls edit with the lock held and old tasks gone, and then wakes the dispatcher.
func (s *Server) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteOldTasks()
	edit()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// intercept runs each call under the lock, unless a fault fails it.
func (s *Server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	s.change(func() {
		fault := s.takeCallFault(path.Base(info.FullMethod))
		if fault.Code == codes.OK || fault.AfterEffect {
			reply, err = handle(ctx, request)
		}
		if fault.Code != codes.OK {
			err = status.Error(fault.Code, "an injected fault")
		}
		if err == nil {
			reply = proto.Clone(reply.(proto.Message)) // It is encoded after the lock is released.
		}
	})
	return reply, err
}
