package storetest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// oneCall is the usage of a model call. It spends 110 tokens.
var oneCall = ss.Usage{ModelCalls: 1, InputTokens: 100, OutputTokens: 10, CachedTokens: 40}

// used returns the usage of so many turns, with so many of oneCall.
func used(turns, calls int64) ss.Usage {
	return ss.Usage{Turns: turns, ModelCalls: calls, InputTokens: 100 * calls, OutputTokens: 10 * calls, CachedTokens: 40 * calls}
}

// countsUsage is holds for a rule that applies only to a store that keeps usage. Any other must say that it does not.
func countsUsage(name string, check func(*world)) rule {
	return holds(name, func(w *world) {
		if inside.Of(w.a).CheckCountsUsage() == nil {
			check(w)
			return
		}
		w.fails(errOf(w.a.Usage(w.ctx, w.key.Owner(), epoch, epoch)), ss.ErrUnsupported)
		w.fails(errOf(w.a.Begin(w.ctx, w.budgeted(w.key, 1))), ss.ErrUnsupported)
	})
}

func (w *world) usage(user string) ss.UsageReport {
	w.Helper()
	report, err := w.b.Usage(w.ctx, ss.User{App: w.key.App, ID: user}, epoch, w.now())
	w.ok(err)
	return report
}

// hasUsage checks the totals of the main session's user and of the app.
func (w *world) hasUsage(user, app ss.Usage) {
	w.Helper()
	w.equal("the user's usage", w.usage(w.key.User).Total, user)
	w.equal("the app's usage", w.usage("").Total, app)
}

func (w *world) budgeted(key ss.Key, tokens int64) ss.TurnRequest {
	request := w.request("hi")
	request.Session = key
	request.TokensPerDay = tokens
	return request
}

// spend runs a turn that makes one call.
func (w *world) spend(on *instance, request ss.TurnRequest) {
	w.Helper()
	turn := w.begin(on, request)
	inside.Of(turn).CountUsage(oneCall)
	w.end(turn, ss.Completed, says("bot", "re hi"))
	w.ok(inside.Of(turn).StoreUsage(w.ctx))
}

// loseReplies applies every other commit from now on and reports it as lost, starting with the first.
func (t *tap) loseReplies() {
	t.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
		versions, err := send()
		if err == nil && n%2 == 0 {
			return nil, backend.ErrUnavailable
		}
		return versions, err
	})
}

var usageRules = []rule{
	countsUsage("UsageIsCountedByUserAndByDay", func(w *world) {
		w.spend(w.a, w.request("hi"))
		w.spend(w.b, w.budgeted(w.sessionOf("bob"), 0))
		w.advance(48 * time.Hour)
		w.spend(w.b, w.request("hi"))
		w.equal("the user's days", w.usage(w.key.User).Days, []ss.DayUsage{
			{Date: "2030-03-01", Usage: used(1, 1)},
			{Date: "2030-03-03", Usage: used(1, 1)},
		})
		w.equal("the app's days", w.usage("").Days, []ss.DayUsage{
			{Date: "2030-03-01", Usage: used(2, 2)},
			{Date: "2030-03-03", Usage: used(1, 1)},
		})
		firstDay, err := w.a.Usage(w.ctx, ss.User{App: w.key.App}, epoch, epoch)
		w.ok(err)
		w.equal("the first day alone", firstDay.Total, used(2, 2))
	}),
	countsUsage("RacingTurnsLoseNoUsage", func(w *world) {
		w.ok(errors.Join(race(8, func(i int) error {
			turn, err := w.either(i).Begin(w.ctx, w.budgeted(w.session(fmt.Sprint("s", i)), 0))
			if err != nil {
				return err
			}
			inside.Of(turn).CountUsage(oneCall)
			return errOf(turn.End(ss.Completed, step(says("bot", "re hi"))))
		})...))
		w.hasUsage(used(8, 8), used(8, 8))
	}),
	countsUsage("ALostReplyCountsNoUsageTwice", func(w *world) {
		for _, last := range []struct {
			name    string
			outcome ss.Outcome
			events  []*ss.Event
		}{
			{"WithAnAnswer", ss.Completed, []*ss.Event{says("bot", "re hi")}},
			{"WithNoEvent", ss.Suspended, nil},
			{"WithANotice", ss.Cancelled, nil},
		} {
			w.run(last.name, func(w *world) {
				turn := w.begin(w.a, w.request("hi"))
				w.a.loseReplies()
				inside.Of(turn).CountUsage(oneCall)
				w.commit(turn, says("bot", "a step"))
				w.a.loseReplies()
				inside.Of(turn).CountUsage(oneCall)
				w.end(turn, last.outcome, last.events...)
				w.a.loseReplies()
				w.ok(inside.Of(turn).StoreUsage(w.ctx))
				w.hasUsage(used(1, 2), used(1, 2))
			})
		}
	}),
	countsUsage("ACommitOfUnknownOutcomeIsNotCountedAgain", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		w.a.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
			if n > 0 {
				return send()
			}
			w.ok(errOf(send()))
			w.ok(w.b.Delete(w.ctx, w.key))
			return nil, backend.ErrUnavailable
		})
		inside.Of(turn).CountUsage(oneCall)
		w.fails(errOf(turn.Commit(step(says("bot", "a step")))), ss.ErrNotFound)
		w.ok(inside.Of(turn).StoreUsage(w.ctx))
		w.hasUsage(used(1, 1), used(1, 1))
	}),
	countsUsage("AResumedOrAbandonedTurnCountsOnce", func(w *world) {
		keyed := w.request("hi")
		keyed.IdempotencyKey = "k"
		w.end(w.begin(w.a, keyed), ss.Suspended)
		w.spend(w.b, keyed)
		w.hasUsage(used(1, 1), used(1, 1))

		w.begin(w.a, w.request("this one crashes"))
		w.spend(w.later(), w.request("hi"))
		w.hasUsage(used(3, 2), used(3, 2))
	}),
	countsUsage("NeitherARewindNorADeleteTakesUsageBack", func(w *world) {
		w.spend(w.a, w.request("hi"))
		w.ok(errOf(w.a.Rewind(w.ctx, w.key, w.get(w.key).Events[0].InvocationID)))
		w.ok(errOf(w.a.Fork(w.ctx, w.key, "", "fork")))
		w.ok(w.a.Delete(w.ctx, w.key))
		w.hasUsage(used(1, 1), used(1, 1))
	}),
	countsUsage("ACallCountsThoughItsSessionWasDeletedMeanwhile", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		inside.Of(turn).CountUsage(oneCall)
		w.ok(w.b.Delete(w.ctx, w.key))
		w.fails(errOf(turn.End(ss.Completed, step(says("bot", "re hi")))), ss.ErrNotFound)
		w.ok(inside.Of(turn).StoreUsage(w.ctx))
		w.hasUsage(used(0, 1), used(0, 1))
	}),
	countsUsage("ASpentBudgetRefusesANewTurnUntilTheNextDay", func(w *world) {
		keyed := w.budgeted(w.key, 110)
		keyed.IdempotencyKey = "k"
		w.spend(w.a, keyed)

		w.b.crashAfter(0)
		_, err := w.b.Begin(w.ctx, w.budgeted(w.session("other"), 110))
		w.fails(err, ss.ErrBudget, "110 tokens")
		spent, _ := errors.AsType[*ss.BudgetError](err)
		w.equal("the wait", spent.RetryAfter.Round(time.Hour), 12*time.Hour)
		w.fails(errOf(w.b.Begin(w.ctx, keyed)), ss.ErrReplayed)
		_, _, err = w.b.AddRun(w.ctx, ss.RunRequest{Session: w.key, Message: keyed.Message, TokensPerDay: 110})
		w.fails(err, ss.ErrBudget)

		w.spend(w.a, w.budgeted(w.sessionOf("bob"), 110))
		w.advance(12 * time.Hour)
		w.spend(w.a, w.budgeted(w.key, 110))
	}),
	countsUsage("ARunningTurnKnowsItsOwnSpending", func(w *world) {
		w.spend(w.b, w.budgeted(w.session("other"), 330))
		turn := w.begin(w.a, w.budgeted(w.key, 330))
		inside.Of(turn).CountUsage(oneCall)
		w.commit(turn, says("bot", "a step"))
		w.ok(inside.Of(turn).CheckBudget())
		inside.Of(turn).CountUsage(oneCall)
		w.fails(inside.Of(turn).CheckBudget(), ss.ErrBudget)
		w.advance(12 * time.Hour)
		w.ok(inside.Of(turn).CheckBudget())
	}),
	countsUsage("AnEraseKeepsOnlyTodaysCountOfABudget", func(w *world) {
		w.spend(w.a, w.budgeted(w.key, 220))
		late := w.begin(w.a, w.budgeted(w.key, 220))
		inside.Of(late).CountUsage(oneCall)
		w.b.loseReplies()
		w.ok(w.b.Erase(w.ctx, w.key.Owner(), nil))
		w.fails(errOf(late.End(ss.Completed, step(says("bot", "re hi")))), ss.ErrNotFound)
		w.ok(inside.Of(late).StoreUsage(w.ctx))

		w.hasUsage(ss.Usage{}, used(1, 2))
		w.equal("the user's records", len(w.allRecords(w.key.User)), 0)
		for _, r := range w.allRecords("") {
			w.equal("a record names the user", strings.Contains(r.Key.ID+string(r.Data), `"`+w.key.User), false)
		}
		w.fails(errOf(w.a.Begin(w.ctx, w.budgeted(w.key, 220))), ss.ErrBudget)
		w.begin(w.a, w.budgeted(w.key, 221))
	}),
	countsUsage("AnEraseKeepsNoCountOfAUserWithNoBudget", func(w *world) {
		w.spend(w.a, w.request("hi"))
		w.ok(w.b.Erase(w.ctx, w.key.Owner(), nil))
		w.equal("the app's other records", len(w.records("")), 0)
		w.hasUsage(ss.Usage{}, used(1, 1))
	}),
}
