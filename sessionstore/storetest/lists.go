package storetest

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	ss "github.com/hearth/hearth/sessionstore"
)

// A lister reads one page of a list that spans an app's users.
type lister[T any] func(ss.Page) (iter.Seq2[T, error], ss.PageInfo, error)

// everyPage reads a whole list in pages of a size, and returns a name for each item.
func everyPage[T any](w *world, size int, list lister[T], nameOf func(T) string) []string {
	w.Helper()
	names := []string{}
	page := ss.Page{Size: size}
	for {
		items, info, err := list(page)
		w.ok(err)
		for item, err := range items {
			w.ok(err)
			names = append(names, nameOf(item))
		}
		if info.Next == "" {
			return names
		}
		page.Token = info.Next
	}
}

func (w *world) usersWith(query ss.SessionQuery, size int) []string {
	w.Helper()
	query.App = w.key.App
	list := func(page ss.Page) (iter.Seq2[ss.AppSession, error], ss.PageInfo, error) {
		return w.b.ListApp(w.ctx, query, page)
	}
	return everyPage(w, size, list, func(listed ss.AppSession) string { return listed.Session.Key.User })
}

func (w *world) queue() []string {
	w.Helper()
	list := func(page ss.Page) (iter.Seq2[ss.Approval, error], ss.PageInfo, error) {
		return w.b.Approvals(w.ctx, w.key.App, page)
	}
	return everyPage(w, 2, list, func(a ss.Approval) string { return fmt.Sprint(a.User, " ", a.ID, " ", a.Approver, " ", string(a.Args)) })
}

// askStaff runs a turn that pauses on a question for staff.
func (w *world) askStaff(key ss.Key, id string) {
	w.Helper()
	guarded := &genai.FunctionCall{ID: "call", Name: "refund", Args: map[string]any{"euros": 5}}
	question := &genai.FunctionCall{
		ID: id, Name: ss.ConfirmationCall, Args: map[string]any{"originalFunctionCall": guarded, "approver": ss.ApproverStaff},
	}
	content := genai.NewContentFromParts([]*genai.Part{{FunctionCall: question}}, genai.RoleModel)
	last := step(&ss.Event{Author: "bot", Content: content, LongRunningToolIDs: []string{id}})
	last.Checkpoint = []byte("{}")
	w.ok(errOf(w.begin(w.a, w.budgeted(key, 0)).End(ss.Paused, last)))
}

func (w *world) answer(on *instance, answer ss.Answer) error {
	request, err := answer.RunRequest()
	if err != nil {
		return err
	}
	_, _, err = on.AddRun(w.ctx, request)
	return err
}

var listRules = []rule{
	holds("AnAppsSessionsAreListedLatestFirstInPagesOfAnySize", func(w *world) {
		if inside.Of(w.a).CheckCountsUsage() != nil {
			_, _, err := w.a.ListApp(w.ctx, ss.SessionQuery{App: w.key.App}, ss.Page{})
			w.fails(err, ss.ErrUnsupported)
			return
		}
		var latestFirst []string
		for i := range 30 {
			user := fmt.Sprint("u", i)
			w.create(w.sessionOf(user), "{}")
			latestFirst = slices.Insert(latestFirst, 0, user)
		}
		for _, size := range []int{1, 7, 30, 0} {
			w.equal(fmt.Sprint("pages of ", size), w.usersWith(ss.SessionQuery{}, size), latestFirst)
		}

		w.advance(time.Hour)
		since := w.now()
		w.end(w.begin(w.a, w.budgeted(w.sessionOf("u3"), 0)), ss.Failed, says(ss.SystemAuthor, "oops"))
		w.askStaff(w.sessionOf("u4"), "q")
		w.askStaff(w.sessionOf("u5"), "q")
		w.end(w.begin(w.a, w.budgeted(w.sessionOf("u5"), 0)), ss.Failed, says(ss.SystemAuthor, "oops"))
		w.equal("since", w.usersWith(ss.SessionQuery{UpdatedAfter: since}, 2), []string{"u5", "u4", "u3"})
		w.equal("failed", w.usersWith(ss.SessionQuery{Status: ss.SessionFailed}, 1), []string{"u5", "u3"})
		w.equal("waiting", w.usersWith(ss.SessionQuery{Status: ss.SessionWaiting}, 1), []string{"u5", "u4"})

		w.spend(w.a, w.budgeted(w.sessionOf("u3"), 0))
		w.ok(w.a.Delete(w.ctx, w.sessionOf("u5")))
		w.equal("failed, in the end", w.usersWith(ss.SessionQuery{Status: ss.SessionFailed}, 1), []string{})
	}),
	holds("TheQueueHasEachOpenApprovalOldestFirst", func(w *world) {
		for _, user := range []string{"cy", "ada", "bob"} {
			w.askStaff(w.sessionOf(user), "q-"+user)
		}
		w.equal("the queue", w.queue(), []string{`cy q-cy staff {"euros":5}`, `ada q-ada staff {"euros":5}`, `bob q-bob staff {"euros":5}`})

		answer := ss.Answer{Session: w.sessionOf("ada"), ID: "q-ada", EndUser: true}
		w.fails(w.answer(w.a, answer), ss.ErrForbidden, "refund")
		answer.EndUser = false
		w.ok(w.answer(w.a, answer))
		w.fails(w.answer(w.b, answer), ss.ErrAnswered)
		answer.ID = "another"
		w.fails(w.answer(w.b, answer), ss.ErrNoApproval)
		w.ok(w.a.Delete(w.ctx, w.sessionOf("cy")))
		w.equal("what is left", w.queue(), []string{`bob q-bob staff {"euros":5}`})
	}),
	holds("OfRacingAnswersOneIsAccepted", func(w *world) {
		w.askStaff(w.key, "q")
		errs := race(6, func(i int) error {
			return w.answer(w.either(i), ss.Answer{Session: w.key, ID: "q", Confirmed: i%2 == 0})
		})
		errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, ss.ErrAnswered) })
		w.equal("the answers that were not refused", errs, []error{nil})
	}, OneTurnAtATime),
	holds("TheLatestFeedbackOnATurnStands", func(w *world) {
		for _, user := range []string{"ada", "bob"} {
			key := w.sessionOf(user)
			w.ok(converse(w.ctx, w.a, w.budgeted(key, 0)))
			w.ok(errOf(w.a.PutFeedback(w.ctx, key, w.get(key).Events[0].InvocationID, 1, "good")))
		}
		w.a.loseReplies()
		ada := w.sessionOf("ada")
		w.ok(errOf(w.a.PutFeedback(w.ctx, ada, w.get(ada).Events[0].InvocationID, -1, "bad")))
		w.fails(errOf(w.b.PutFeedback(w.ctx, ada, "nothing", 1, "")), ss.ErrNoInvocation)

		scored := func(score int) []string {
			list := func(page ss.Page) (iter.Seq2[ss.Feedback, error], ss.PageInfo, error) {
				return w.b.AppFeedback(w.ctx, w.key.App, score, page)
			}
			return everyPage(w, 1, list, func(f ss.Feedback) string { return f.User + " " + f.Comment })
		}
		w.equal("all", scored(0), []string{"ada bad", "bob good"})
		w.equal("the good", scored(1), []string{"bob good"})
		w.ok(w.b.Delete(w.ctx, ada))
		w.equal("after a delete", scored(0), []string{"bob good"})
	}),
}
