package sessionstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file counts what a turn uses, exactly once, and keeps the turn within its user's budget.
//
// Usage waits in the turn's meter for the next commit that has an event, and goes in that commit. So it costs no round trip,
// and a lost reply is recognised by the event. What is left when a turn has lost its session is stored apart: see usage_late.go.

// A BudgetError is ErrBudget with the particulars.
type BudgetError struct {
	// Tokens is the budget.
	Tokens int64
	// RetryAfter is the time until the next day begins, in UTC.
	RetryAfter time.Duration
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("%v: it is %d tokens, and starts afresh at 00:00 UTC", ErrBudget, e.Tokens)
}

func (e *BudgetError) Unwrap() error { return ErrBudget }

// A budget is how many tokens a user may spend in a day, and what is known of their spending.
type budget struct {
	// tokens is 0 if there is no budget.
	tokens int64
	// spent is what the user has spent on day.
	day   time.Time
	spent int64
	// keepsExact makes the turn's commits keep snapshot.spending exact, so that the next turn need not read it first.
	keepsExact bool
}

func (s *Store) newBudget(tokens int64) (budget, error) {
	if tokens <= 0 {
		return budget{}, nil
	}
	return budget{tokens: tokens}, inside.Of(s).CheckCountsUsage()
}

// records names those that hold a user's spending. With no budget there are none to read.
func (b budget) records(user User, now time.Time) []backend.Key {
	if b.tokens <= 0 {
		return nil
	}
	return []backend.Key{user.usageRecord(now), user.erasedSpendingRecord(now)}
}

// spendingRecords are those that budget.records names.
type spendingRecords struct{ usage, erased backend.Record }

// note takes the user's spending from the records that were named for a time.
func (b *budget) note(records []backend.Record, now time.Time) error {
	var erased erasedSpending
	if err := record.Decode(records[1], &erased); err != nil {
		return err
	}
	b.day = startOfDay(now)
	b.spent = usageOf(records[0].Counters).tokens() + erased.Tokens
	return nil
}

// readFrom takes the user's spending from a change, whose snapshot should have the records.
func (b *budget) readFrom(c *change) error {
	var records []backend.Record
	for _, key := range b.records(c.key.Owner(), c.now) {
		r, err := c.readRecord(key)
		if err != nil {
			return err
		}
		records = append(records, r)
	}
	c.spending = nil
	if len(records) == 0 {
		return nil
	}
	if b.keepsExact {
		c.spending = &spendingRecords{usage: records[0], erased: records[1]}
	}
	return b.note(records, c.now)
}

// guardSpending makes the add to the user's count conditional, or another turn's add could hide behind its new version.
// If one has come, the commit is tried again on a new snapshot, which guards nothing.
func (c *change) guardSpending(own *backend.Write) {
	if c.spending != nil && c.spending.usage.Key == own.Key {
		own.If = c.spending.usage.Version
	}
}

// noteSpending takes in a Count that has been committed.
func (c *change) noteSpending(w backend.Write, version backend.Version) {
	if c.spending == nil || c.spending.usage.Key != w.Key {
		return
	}
	usage := backend.Record{Key: w.Key, Version: version, Counters: record.Count(c.spending.usage.Counters, w)}
	c.spending = &spendingRecords{usage: usage, erased: c.spending.erased}
}

func (b *budget) spend(tokens int64, now time.Time) {
	if today := startOfDay(now); today.After(b.day) {
		b.day = today
		b.spent = 0
	}
	b.spent += tokens
}

// check returns a *BudgetError if nothing is left for today.
func (b budget) check(now time.Time) error {
	tomorrow := b.day.AddDate(0, 0, 1)
	if b.tokens <= 0 || b.spent < b.tokens || !now.Before(tomorrow) {
		return nil
	}
	return &BudgetError{Tokens: b.tokens, RetryAfter: tomorrow.Sub(now)}
}

// A meter holds a turn's usage until it is stored.
type meter struct {
	mu sync.Mutex
	// unstored is part of budget.spent already.
	unstored Usage
	budget   budget
}

// take removes what is to be stored. The caller has locked the turn's commits.
func (m *meter) take() charge {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := charge{Usage: m.unstored, underBudget: m.budget.tokens > 0}
	m.unstored = Usage{}
	return taken
}

// settle takes back an update's charge if it is certain that no commit has stored it.
// If that is in doubt the charge is dropped, so that nothing is ever counted twice.
func (m *meter) settle(u *update) {
	if len(u.placed) > 0 || u.inDoubt {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unstored.add(u.charge.Usage)
}

// CountUsage adds to what the turn has used. The turn's next commit of an event stores that.
func (t turnInside) CountUsage(usage Usage) {
	if t.store.limits.FewWrites {
		return
	}
	now := t.store.now()
	t.meter.mu.Lock()
	defer t.meter.mu.Unlock()
	t.meter.unstored.add(usage)
	t.meter.budget.spend(usage.tokens(), now)
}

// CheckBudget returns a *BudgetError once the user has spent TurnRequest.TokensPerDay. It makes no round trip.
// What the user's other turns spend meanwhile is seen within about a second of their commits.
func (t turnInside) CheckBudget() error {
	now := t.store.now()
	t.meter.mu.Lock()
	defer t.meter.mu.Unlock()
	return t.meter.budget.check(now)
}

// loadHeadAndSpending reads the head, and in the same round trip what the user has spent. The caller has locked commits.
func (t *Turn) loadHeadAndSpending(ctx context.Context) (head, error) {
	now := t.store.now()
	t.meter.mu.Lock()
	spending := t.meter.budget.records(t.poller.key.Owner(), now)
	t.meter.mu.Unlock()
	h, records, err := t.poller.look(ctx, spending...)
	if err != nil {
		return head{}, err
	}
	if len(spending) > 0 {
		if err := t.meter.noteSpending(records, now); err != nil {
			return head{}, err
		}
	}
	return h, nil
}

func (m *meter) noteSpending(records []backend.Record, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.budget.note(records, now); err != nil {
		return err
	}
	m.budget.spent += m.unstored.tokens()
	return nil
}

// countTurn counts the session's latest turn, unless that has been done. The head's flag makes this safe to repeat.
// A turn is not counted with its message, which would cost two more writes than counting it with its first tokens.
func (c *change) countTurn() {
	if c.head.Turn.Uncounted {
		c.head.Turn.Uncounted = false
		c.charge.Turns++
	}
}

// StoreUsage stores what was counted and has gone in no commit, as when the session was deleted
// during a model call. Call it after End. If there is nothing to store, it makes no round trip.
func (t turnInside) StoreUsage(ctx context.Context) error {
	t.lockCommits()
	defer t.unlockCommits()
	left := t.meter.take()
	if left.isEmpty() {
		return nil
	}
	late := lateCharge{charge: left, session: t.latest().key, now: t.store.now(), id: rand.Text()}
	return t.store.db.Update(ctx, late.query(), late.writes)
}

// The stored form. A record of counters has no data to carry a format version, so each name starts with that.

// underBudgetCounter is positive if any of a user's day was counted under a budget. Only then does an erase keep the count.
const underBudgetCounter = "v1_underBudget"

// fields returns each count by the name of its counter.
func (u *Usage) fields() map[string]*int64 {
	return map[string]*int64{
		"v1_turns":     &u.Turns,
		"v1_calls":     &u.ModelCalls,
		"v1_input":     &u.InputTokens,
		"v1_output":    &u.OutputTokens,
		"v1_cached":    &u.CachedTokens,
		"v1_estimated": &u.EstimatedTokens,
	}
}

func usageOf(counters map[string]int64) Usage {
	var usage Usage
	for name, count := range usage.fields() {
		*count = counters[name]
	}
	return usage
}

func (u *Usage) add(other Usage) {
	u.Turns += other.Turns
	u.ModelCalls += other.ModelCalls
	u.InputTokens += other.InputTokens
	u.OutputTokens += other.OutputTokens
	u.CachedTokens += other.CachedTokens
	u.EstimatedTokens += other.EstimatedTokens
}

// tokens returns what counts toward a budget.
func (u Usage) tokens() int64 { return u.InputTokens + u.OutputTokens + u.EstimatedTokens }

// countWrite returns the write that adds to a record of counters.
func (u Usage) countWrite(key backend.Key) backend.Write {
	w := backend.Write{Op: backend.Count, Key: key, If: backend.Any, Add: map[string]int64{}}
	for name, count := range u.fields() {
		if *count != 0 {
			w.Add[name] = *count
		}
	}
	return w
}

// A charge is usage on its way to the store.
type charge struct {
	Usage
	// underBudget says that the turn had a budget.
	underBudget bool
}

func (c charge) isEmpty() bool { return c.Usage == Usage{} }

// writes adds the charge to the user's count, and then to the app's. They have no condition, so they must
// share a commit with something by which a lost reply is recognised.
func (c charge) writes(user User, now time.Time) []backend.Write {
	own := c.countWrite(user.usageRecord(now))
	if c.underBudget {
		own.Add[underBudgetCounter] = 1
	}
	return []backend.Write{own, c.countWrite(appUsageRecord(user, now))}
}
