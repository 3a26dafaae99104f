package cloudtasks

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// This file has the API's methods for queues.

type queue struct {
	*pb.Queue
	// tasks has the oldest first.
	tasks []*task
	// inFlight counts the attempts that have not been answered.
	inFlight int
	pace     *rate.Limiter
}

// defaultRetries is what the service gives a queue that sets none.
var defaultRetries = &pb.RetryConfig{
	MaxAttempts:  100,
	MinBackoff:   durationpb.New(100 * time.Millisecond),
	MaxBackoff:   durationpb.New(time.Hour),
	MaxDoublings: 16,
}

// fillRetries takes each setting that given lacks from fallback.
func fillRetries(given, fallback *pb.RetryConfig) *pb.RetryConfig {
	return &pb.RetryConfig{
		MaxAttempts:      cmp.Or(given.GetMaxAttempts(), fallback.GetMaxAttempts()),
		MaxRetryDuration: cmp.Or(given.GetMaxRetryDuration(), fallback.GetMaxRetryDuration()),
		MinBackoff:       cmp.Or(given.GetMinBackoff(), fallback.GetMinBackoff()),
		MaxBackoff:       cmp.Or(given.GetMaxBackoff(), fallback.GetMaxBackoff()),
		MaxDoublings:     cmp.Or(given.GetMaxDoublings(), fallback.GetMaxDoublings()),
	}
}

func (s service) CreateQueue(_ context.Context, request *pb.CreateQueueRequest) (*pb.Queue, error) {
	if !strings.HasPrefix(request.GetQueue().GetName(), request.GetParent()+"/queues/") {
		return nil, invalid("The queue's name must begin with the parent, %q.", request.GetParent())
	}
	return s.addQueue(request.GetQueue())
}

func (s *Server) addQueue(given *pb.Queue) (*pb.Queue, error) {
	made := proto.CloneOf(given)
	made.State = pb.Queue_RUNNING
	made.RetryConfig = fillRetries(given.GetRetryConfig(), defaultRetries)
	perSecond := cmp.Or(given.GetRateLimits().GetMaxDispatchesPerSecond(), maxDispatchRate)
	made.RateLimits = &pb.RateLimits{
		MaxDispatchesPerSecond:  perSecond,
		MaxBurstSize:            int32(math.Ceil(perSecond)),
		MaxConcurrentDispatches: cmp.Or(given.GetRateLimits().GetMaxConcurrentDispatches(), 1000),
	}
	if err := checkQueue(made); err != nil {
		return nil, err
	}
	if s.queues[made.GetName()] != nil {
		return nil, status.Error(codes.AlreadyExists, "Queue already exists")
	}
	// With a name that is still blocked, the call appears to succeed and makes nothing.
	if !s.isBlocked(made.GetName()) {
		pace := rate.NewLimiter(rate.Limit(perSecond), int(made.GetRateLimits().GetMaxBurstSize()))
		s.queues[made.GetName()] = &queue{Queue: made, pace: pace}
	}
	return made, nil
}

func (s *Server) isBlocked(name string) bool { return s.now().Before(s.blockedUntil[name]) }

func (s *Server) findQueue(name string) (*queue, error) {
	if err := checkQueueName(name); err != nil {
		return nil, err
	}
	q := s.queues[name]
	if q == nil {
		return nil, status.Error(codes.NotFound, "Queue does not exist.")
	}
	return q, nil
}

// editQueue applies edit to a queue, and returns the queue.
func (s *Server) editQueue(name string, edit func(*queue)) (*pb.Queue, error) {
	q, err := s.findQueue(name)
	if err != nil {
		return nil, err
	}
	edit(q)
	return q.Queue, nil
}

func (s service) GetQueue(_ context.Context, request *pb.GetQueueRequest) (*pb.Queue, error) {
	q, err := s.findQueue(request.GetName())
	if err != nil {
		return nil, err
	}
	return q.Queue, nil
}

func (s service) PauseQueue(_ context.Context, request *pb.PauseQueueRequest) (*pb.Queue, error) {
	return s.editQueue(request.GetName(), func(q *queue) { q.State = pb.Queue_PAUSED })
}

func (s service) ResumeQueue(_ context.Context, request *pb.ResumeQueueRequest) (*pb.Queue, error) {
	return s.editQueue(request.GetName(), func(q *queue) { q.State = pb.Queue_RUNNING })
}

func (s service) PurgeQueue(_ context.Context, request *pb.PurgeQueueRequest) (*pb.Queue, error) {
	return s.editQueue(request.GetName(), func(q *queue) {
		q.PurgeTime = timestamppb.New(s.now().Truncate(time.Microsecond))
		for _, t := range slices.Clone(q.tasks) {
			s.deleteTask(q, t)
		}
	})
}

func (s service) DeleteQueue(_ context.Context, request *pb.DeleteQueueRequest) (*emptypb.Empty, error) {
	if _, err := s.findQueue(request.GetName()); err != nil {
		return nil, err
	}
	delete(s.queues, request.GetName())
	s.blockedUntil[request.GetName()] = s.now().Add(queueNameBlock)
	return &emptypb.Empty{}, nil
}
