package cloudtasks

import (
	"context"
	"net/http"
	"slices"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// This file decides when each task is sent, and what becomes of it afterwards.

// dispatch starts attempts as they fall due, until ctx ends.
func (s *Server) dispatch(ctx context.Context) {
	for {
		pause := s.startAllDue(ctx)
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-time.After(pause):
		}
	}
}

// startAllDue returns how long it is until another attempt could start.
func (s *Server) startAllDue(ctx context.Context) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteOldTasks()
	pause := day
	for _, q := range s.queues {
		if q.GetState() == pb.Queue_RUNNING {
			pause = min(pause, s.startDue(ctx, q))
		}
	}
	return pause
}

func (s *Server) startDue(ctx context.Context, q *queue) time.Duration {
	waiting := slices.DeleteFunc(slices.Clone(q.tasks), func(t *task) bool { return t.inFlight || t.held })
	slices.SortStableFunc(waiting, func(a, b *task) int { return a.due.Compare(b.due) })
	limits := q.GetRateLimits()
	for _, t := range waiting {
		now := s.now()
		if q.inFlight >= int(limits.GetMaxConcurrentDispatches()) {
			break // The next answer wakes the dispatcher.
		}
		if t.due.After(now) {
			return t.due.Sub(now)
		}
		if !q.pace.AllowN(now, 1) {
			return time.Duration(float64(time.Second) / limits.GetMaxDispatchesPerSecond())
		}
		s.startAttempt(ctx, q, t)
	}
	return day
}

func (s *Server) startAttempt(ctx context.Context, q *queue, t *task) {
	call := s.newCall(q, t)
	now := timestamppb.New(s.now().Truncate(time.Microsecond))
	if t.FirstAttempt == nil {
		t.FirstAttempt = &pb.Attempt{DispatchTime: now}
	}
	t.LastAttempt = &pb.Attempt{ScheduleTime: t.GetScheduleTime(), DispatchTime: now}
	t.DispatchCount++
	t.inFlight = true
	q.inFlight++
	s.running.Go(func() {
		result := call.send(ctx, s.client)
		s.change(func() { s.endAttempt(q, t, result) })
	})
}

func (s *Server) endAttempt(q *queue, t *task, result outcome) {
	t.inFlight = false
	q.inFlight--
	acknowledged := result.httpStatus >= 200 && result.httpStatus <= 299
	if acknowledged {
		s.deleteTask(q, t)
		for _, overtaken := range q.tasks {
			overtaken.held = false
		}
		return
	}

	now := s.now().Truncate(time.Microsecond)
	t.LastAttempt.ResponseTime = timestamppb.New(now)
	t.LastAttempt.ResponseStatus = result.status.Proto()
	t.lastStatus = result.httpStatus
	if result.httpStatus != 0 {
		t.ResponseCount++
		if result.httpStatus < http.StatusInternalServerError {
			t.executions++
		}
	}
	retries := fillRetries(t.GetRetryConfig(), q.GetRetryConfig())
	if t.isSpent(retries, now) {
		s.deleteTask(q, t)
		return
	}
	t.due = now.Add(max(backoff(retries, int(t.GetDispatchCount())), result.retryAfter))
	t.ScheduleTime = timestamppb.New(t.due)
}

// isSpent reports whether a task has reached both of its limits. With no limit of time, the attempts alone decide.
func (t *task) isSpent(retries *pb.RetryConfig, now time.Time) bool {
	limit := retries.GetMaxRetryDuration().AsDuration()
	outOfTime := now.Sub(t.GetFirstAttempt().GetDispatchTime().AsTime()) >= limit
	if retries.GetMaxAttempts() == -1 {
		return limit > 0 && outOfTime
	}
	return t.GetDispatchCount() >= retries.GetMaxAttempts() && outOfTime
}

// backoff returns the pause after a number of failures. It doubles, then grows by its last doubling, and then stays.
func backoff(retries *pb.RetryConfig, failures int) time.Duration {
	longest := retries.GetMaxBackoff().AsDuration()
	pause := retries.GetMinBackoff().AsDuration()
	step := pause
	for earlier := 1; earlier < failures && pause < longest; earlier++ {
		pause += step
		if earlier <= int(retries.GetMaxDoublings()) {
			step = pause
		}
	}
	return min(pause, longest)
}
