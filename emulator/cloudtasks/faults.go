package cloudtasks

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

// This file has the faults that a test can ask for.

// A Fault with a Code fails calls. One without hits the tasks that are created while it lasts.
type Fault struct {
	Code codes.Code
	// Method is the call to fail. The default is "CreateTask".
	Method string
	// AfterEffect lets the call take effect, and loses its reply.
	AfterEffect bool

	// Late puts off a task's first attempt.
	Late time.Duration
	// Twice sends a copy of the task beside it. Each is retried until it is acknowledged.
	Twice bool
	// Overtaken holds a task until another in its queue has been acknowledged.
	Overtaken bool
	// Lost accepts a task, and never sends it.
	Lost bool

	// Times, if set, ends the fault after that many hits.
	Times int
}

// Inject adds a fault, and returns a function that removes it. Of several that could hit, the oldest does.
// Inject panics on a method that Cloud Tasks lacks, since a test of that fault would prove nothing.
func (s *Server) Inject(fault Fault) (remove func()) {
	fault.Method = cmp.Or(fault.Method, "CreateTask")
	isNamed := func(method grpc.MethodDesc) bool { return method.MethodName == fault.Method }
	if !slices.ContainsFunc(pb.CloudTasks_ServiceDesc.Methods, isNamed) {
		panic(fmt.Sprintf("cloudtasks: Cloud Tasks has no method %q", fault.Method))
	}
	s.change(func() { s.faults = append(s.faults, &fault) })
	return func() {
		s.change(func() { s.removeFault(&fault) })
	}
}

func (s *Server) removeFault(fault *Fault) {
	s.faults = slices.DeleteFunc(s.faults, func(other *Fault) bool { return other == fault })
}

func (s *Server) takeCallFault(method string) Fault {
	return s.takeFault(func(f *Fault) bool { return f.Code != codes.OK && f.Method == method })
}

func (s *Server) takeTaskFault() Fault {
	return s.takeFault(func(f *Fault) bool { return f.Code == codes.OK })
}

// takeFault counts a hit of the oldest fault that matches. If none does, it returns the zero Fault, which does nothing.
func (s *Server) takeFault(matches func(*Fault) bool) Fault {
	at := slices.IndexFunc(s.faults, matches)
	if at < 0 {
		return Fault{}
	}
	fault := s.faults[at]
	fault.Times-- // A fault with no Times goes below zero, and so never ends.
	if fault.Times == 0 {
		s.removeFault(fault)
	}
	return *fault
}
