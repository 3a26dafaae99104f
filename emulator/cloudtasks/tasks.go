package cloudtasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// This file has the API's methods for tasks.

type task struct {
	*pb.Task
	// due is when the next attempt starts. It is the schedule time, unless a fault makes the task late.
	due time.Time
	// held means that the task waits to be overtaken.
	held     bool
	inFlight bool
	// executions counts the answers other than 5xx.
	executions int
	// lastStatus is the HTTP status of the last attempt, or 0 if that had no answer.
	lastStatus int
}

// view returns a copy of the task. Only the full view has the body.
func (t *task) view(view pb.Task_View) *pb.Task {
	shown := proto.CloneOf(t.Task)
	shown.View = cmp.Or(view, pb.Task_BASIC)
	if view != pb.Task_FULL {
		shown.GetHttpRequest().Body = nil
	}
	return shown
}

func (s service) CreateTask(_ context.Context, request *pb.CreateTaskRequest) (*pb.Task, error) {
	q, err := s.findQueue(request.GetParent())
	if err != nil && s.isBlocked(request.GetParent()) {
		return nil, status.Error(codes.FailedPrecondition, "The queue no longer exists, though a queue with this name existed recently.")
	}
	if err != nil {
		return nil, err
	}
	if err := checkTask(q, request.GetTask(), s.now()); err != nil {
		return nil, err
	}
	t := s.newTask(q, request.GetTask())
	if q.find(t.GetName()) != nil || s.isBlocked(t.GetName()) {
		return nil, status.Error(codes.AlreadyExists, "Requested entity already exists")
	}
	s.addTask(q, t)
	return t.view(request.GetResponseView()), nil
}

// newTask fills in what the caller may leave out, and drops what the caller may not set.
func (s *Server) newTask(q *queue, given *pb.Task) *task {
	now := s.now()
	due := now
	if given.GetScheduleTime().AsTime().After(now) {
		due = given.GetScheduleTime().AsTime()
	}
	due = due.Truncate(time.Microsecond)
	made := &pb.Task{
		Name:             cmp.Or(given.GetName(), q.GetName()+"/tasks/"+rand.Text()),
		MessageType:      given.GetMessageType(),
		ScheduleTime:     timestamppb.New(due),
		CreateTime:       timestamppb.New(now.Truncate(time.Second)),
		DispatchDeadline: cmp.Or(given.GetDispatchDeadline(), durationpb.New(defaultDeadline)),
		RetryConfig:      given.GetRetryConfig(),
	}
	request := made.GetHttpRequest()
	request.HttpMethod = cmp.Or(request.GetHttpMethod(), pb.HttpMethod_POST)
	return &task{Task: made, due: due}
}

// addTask puts a task in its queue, as the faults allow.
func (s *Server) addTask(q *queue, t *task) {
	fault := s.takeTaskFault()
	if fault.Lost {
		s.deleteTask(q, t)
		return
	}
	t.due = t.due.Add(fault.Late)
	t.held = fault.Overtaken
	q.tasks = append(q.tasks, t)
	if fault.Twice {
		q.tasks = append(q.tasks, &task{Task: proto.CloneOf(t.Task), due: t.due, held: t.held})
	}
}

func (q *queue) find(name string) *task {
	for _, t := range q.tasks {
		if t.GetName() == name {
			return t
		}
	}
	return nil
}

func (s *Server) findTask(name string) (*queue, *task, error) {
	parent, _, _ := strings.Cut(name, "/tasks/")
	q, err := s.findQueue(parent)
	if err != nil {
		return nil, nil, err
	}
	if err := checkTaskName(q, name); err != nil {
		return nil, nil, err
	}
	t := q.find(name)
	if t == nil {
		return nil, nil, status.Error(codes.NotFound, "Requested entity was not found.")
	}
	return q, t, nil
}

func (s service) GetTask(_ context.Context, request *pb.GetTaskRequest) (*pb.Task, error) {
	_, t, err := s.findTask(request.GetName())
	if err != nil {
		return nil, err
	}
	return t.view(request.GetResponseView()), nil
}

func (s service) DeleteTask(_ context.Context, request *pb.DeleteTaskRequest) (*emptypb.Empty, error) {
	q, t, err := s.findTask(request.GetName())
	if err != nil {
		return nil, err
	}
	s.deleteTask(q, t)
	return &emptypb.Empty{}, nil
}

// deleteTask ends a task, for whatever reason. Its name stays taken for a time.
func (s *Server) deleteTask(q *queue, t *task) {
	q.tasks = slices.DeleteFunc(q.tasks, func(other *task) bool { return other == t })
	s.blockedUntil[t.GetName()] = s.now().Add(taskNameBlock)
}

// deleteOldTasks deletes each task that is as old as a task may get, whether or not it was ever sent.
func (s *Server) deleteOldTasks() {
	oldest := s.now().Add(-retention)
	for _, q := range s.queues {
		for len(q.tasks) > 0 && q.tasks[0].GetCreateTime().AsTime().Before(oldest) {
			s.deleteTask(q, q.tasks[0])
		}
	}
}
