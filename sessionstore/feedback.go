package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file stores what users think of their turns, and lists that for a session and for an app.

// A Feedback is a user's verdict on one turn.
type Feedback struct {
	User         string `json:"userId"`
	SessionID    string `json:"sessionId"`
	InvocationID string `json:"invocationId"`
	// Score is 1 or -1.
	Score int `json:"score"`
	// Comment has up to MaxReasonBytes, and may be empty.
	Comment    string    `json:"comment"`
	CreateTime time.Time `json:"createTime"`
}

// PutFeedback stores a verdict on one of a session's turns, in place of any earlier one. It works while a turn runs.
func (s *Store) PutFeedback(ctx context.Context, key Key, invocation string, score int, comment string) (Feedback, error) {
	if err := key.Validate(); err != nil {
		return Feedback{}, err
	}
	if err := checkID("invocation id", invocation); err != nil {
		return Feedback{}, err
	}
	list, err := feedbackList(key.App, score)
	if err != nil {
		return Feedback{}, err
	}
	if len(comment) > MaxReasonBytes {
		return Feedback{}, invalid("the comment has %d bytes and the limit is %d", len(comment), MaxReasonBytes)
	}
	if !utf8.ValidString(comment) {
		return Feedback{}, invalid("the comment is not valid UTF-8")
	}

	feedback := Feedback{User: key.User, SessionID: key.ID, InvocationID: invocation, Score: score, Comment: comment, CreateTime: s.now()}
	w, err := putWrite(key.feedbackRecord(invocation), backend.Any, feedback)
	if err != nil {
		return Feedback{}, err
	}
	w.Due = list.dueValue(w.Key, latestFirst(feedback.CreateTime))
	_, err = s.update(ctx, key, loadOptions{pages: 2}, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		if err := s.checkHasInvocation(ctx, &c.snapshot, invocation); err != nil {
			return err
		}
		c.head.Touches++ // A delete that has listed the session's records must list them again.
		c.otherWrites = append(c.otherWrites, w)
		return nil
	})
	return feedback, err
}

func feedbackList(app string, score int) (appIndex, error) {
	switch score {
	case 1:
		return appIndex{class: listOfFeedback, app: app, part: 'p'}, nil
	case -1:
		return appIndex{class: listOfFeedback, app: app, part: 'n'}, nil
	}
	return appIndex{}, invalid("score is %d and must be 1 or -1", score)
}

// checkHasInvocation looks at the pages at hand first, since most feedback is on a recent turn.
func (s *Store) checkHasInvocation(ctx context.Context, snap *snapshot, invocation string) error {
	firstAtHand := snap.head.Seq + 1
	if len(snap.pages) > 0 {
		firstAtHand = snap.pages[len(snap.pages)-1].first
	}
	for _, span := range (spans{{firstAtHand, snap.head.Seq}, {1, firstAtHand - 1}}) {
		for e, err := range s.entries(ctx, snap, span[0], span[1]) {
			if err != nil {
				return err
			}
			if e.Invocation == invocation {
				return nil
			}
		}
	}
	return fmt.Errorf("%w: %s", ErrNoInvocation, invocation)
}

func decodeFeedback(r backend.Record) (Feedback, error) {
	var feedback Feedback
	err := record.Decode(r, &feedback)
	return feedback, err
}

// SessionFeedback yields the feedback on a session's turns, in no set order. A session that does not exist has none.
func (s *Store) SessionFeedback(ctx context.Context, key Key) iter.Seq2[Feedback, error] {
	if err := key.Validate(); err != nil {
		return func(yield func(Feedback, error) bool) { yield(Feedback{}, err) }
	}
	scan := record.Prefix(key.Owner().partition(), key.record(feedbackPrefix).ID, listBatch)
	return mapStream(s.scanRecords(ctx, scan), decodeFeedback)
}

// AppFeedback returns a page of the feedback of all of an app's users, latest first. The score is 1, -1, or 0 for both.
func (s *Store) AppFeedback(ctx context.Context, app string, score int, page Page) (iter.Seq2[Feedback, error], PageInfo, error) {
	wanted, err := page.ofIndex(app)
	if err != nil {
		return nil, PageInfo{}, err
	}
	scores := []int{score}
	if score == 0 {
		scores = []int{1, -1}
	}
	var lists []appIndex
	for _, score := range scores {
		list, err := feedbackList(app, score)
		if err != nil {
			return nil, PageInfo{}, err
		}
		lists = append(lists, list)
	}
	records, next, err := s.readIndex(ctx, lists, wanted, endOfIndex)
	if err != nil {
		return nil, PageInfo{}, err
	}
	each := streamOf(func(yield func(backend.Record) bool) error {
		for _, r := range records {
			if !yield(r) {
				break
			}
		}
		return nil
	})
	return mapStream(each, decodeFeedback), PageInfo{Next: next}, nil
}
