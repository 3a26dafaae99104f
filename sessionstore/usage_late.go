package sessionstore

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file stores the usage that outlasts its session or its user: a charge that no event could carry, and an erased user's count of the day.

// CheckBudget says whether a model may be called for a user outside any turn. It returns a *BudgetError if
// they have spent tokensPerDay, where 0 means no budget, and ErrErasing if they are being erased.
func (s storeInside) CheckBudget(ctx context.Context, user User, tokensPerDay int64) error {
	if err := user.Validate(); err != nil {
		return err
	}
	b, err := s.newBudget(tokensPerDay)
	if err != nil {
		return err
	}
	now := s.now()
	result, err := s.db.Load(ctx, backend.Query{Keys: append([]backend.Key{user.stateRecord()}, b.records(user, now)...)})
	if err != nil {
		return err
	}
	if err := checkNotErasing(result.Records[0]); err != nil {
		return err
	}
	if spending := result.Records[1:]; len(spending) > 0 {
		if err := b.note(spending, now); err != nil {
			return err
		}
	}
	return b.check(now)
}

// AddUsage counts what was used for a session outside any turn. The session may have been deleted since.
// tokensPerDay is as for CheckBudget. On a store that counts no usage, AddUsage does nothing.
func (s storeInside) AddUsage(ctx context.Context, session Key, usage Usage, tokensPerDay int64) error {
	if err := session.Validate(); err != nil {
		return err
	}
	added := charge{Usage: usage, underBudget: tokensPerDay > 0}
	if added.isEmpty() || s.limits.FewWrites {
		return nil
	}
	late := lateCharge{charge: added, session: session, now: s.now(), id: rand.Text()}
	return s.db.Update(ctx, late.query(), late.writes)
}

// A lateCharge is usage that no event can carry.
type lateCharge struct {
	charge  charge
	session Key
	now     time.Time
	// id names the receipt, by which a lost reply is recognised.
	id string
}

// receiptLife outlasts every retry of a lateCharge.
const receiptLife = time.Hour

func (l lateCharge) query() backend.Query {
	user := l.session.Owner()
	return backend.Query{Keys: []backend.Key{
		usageReceiptRecord(user.App, l.id), user.stateRecord(), user.erasedSpendingRecord(l.now), user.usageAnchorRecord(), l.session.headRecord(),
	}}
}

func (l lateCharge) writes(result backend.Result) ([]backend.Write, error) {
	receipt, state, erased, anchor, head := result.Records[0], result.Records[1], result.Records[2], result.Records[3], result.Records[4]
	if receipt.Version != backend.Absent {
		return nil, nil
	}
	receiptWrite, err := expiringWrite(receipt.Key, backend.Absent, struct{}{}, l.now.Add(receiptLife))
	if err != nil {
		return nil, err
	}
	erasure, err := erasureIn(state)
	if err != nil {
		return nil, err
	}

	// A delete of the session leaves the anchor. With neither that nor the head, the user has been erased.
	witness := anchor
	if witness.Version == backend.Absent {
		witness = head
	}
	user := l.session.Owner()
	if witness.Version != backend.Absent && erasure == "" {
		notErased := []backend.Write{checkWrite(state), checkWrite(witness)}
		return append(append(l.charge.writes(user, l.now), receiptWrite), notErased...), nil
	}

	writes := []backend.Write{receiptWrite, l.charge.countWrite(appUsageRecord(user, l.now))}
	if !l.charge.underBudget {
		return writes, nil
	}
	kept, err := addToErasedSpending(erased, l.charge.tokens(), l.now)
	return append(writes, kept), err
}

// Erasing.

// erasedSpending is what a user had spent in a day when they were erased. It lies in the app's
// partition, under a digest of their id, and the sweep deletes it when the day ends.
type erasedSpending struct {
	Tokens int64 `json:"tokens"`
}

func addToErasedSpending(r backend.Record, tokens int64, now time.Time) (backend.Write, error) {
	var stored erasedSpending
	if err := record.Decode(r, &stored); err != nil {
		return backend.Write{}, err
	}
	stored.Tokens += tokens
	return expiringWrite(r.Key, r.Version, stored, startOfDay(now).AddDate(0, 0, 1))
}

// keepSpending moves today's count out of the user's partition, so that an erase does not reset a budget.
// It also anchors the app's counts, which may be all that is left of the app.
func (e eraser) keepSpending(ctx context.Context) error {
	if e.limits.FewWrites {
		return nil
	}
	now := e.now()
	query := backend.Query{
		Keys:  []backend.Key{e.user.stateRecord(), e.user.usageRecord(now), e.user.erasedSpendingRecord(now)},
		Scans: []backend.Scan{anyUsageScan(e.user)},
	}
	return e.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		mark, today, erased := result.Records[0], result.Records[1], result.Records[2]
		if err := e.checkErasure(mark); err != nil {
			return nil, err
		}
		if len(result.Scans[0]) == 0 {
			return nil, nil
		}
		writes := []backend.Write{checkWrite(mark), usageAnchorWrite(User{App: e.user.App})}
		if today.Counters[underBudgetCounter] == 0 {
			return writes, nil
		}
		kept, err := addToErasedSpending(erased, usageOf(today.Counters).tokens(), now)
		return append(writes, kept, backend.Write{Op: backend.Delete, Key: today.Key, If: today.Version}), err
	})
}
