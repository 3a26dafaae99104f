package membudget

import (
	"cmp"
	"slices"
)

// This file decides which waiting request goes next. Whenever a request asks for room or frees some,
// serve goes through the waiters in order of priority, and admit decides about each.
// All methods but giveUp need Pool.mu held.

// A waiter is a change to an account's holdings that waits for room.
type waiter struct {
	account *account
	change  func(*holdings)
	// served is closed once the change has been made.
	served chan struct{}
	// overtaken is how many bytes have gone to the waiters behind this one.
	overtaken int64
}

// cost is what the account would cost after the change.
func (w *waiter) cost() int64 {
	after := w.account.holdings
	w.change(&after)
	return after.cost()
}

// giveUp removes a waiter and returns why. If the waiter has just been served, it returns nil.
func (p *Pool) giveUp(w *waiter, why error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.waiters, w) {
		return nil
	}
	p.removeWaiter(w)
	p.serve()
	return why
}

func (p *Pool) removeWaiter(w *waiter) {
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
}

// serve gives room to each waiter that can have it.
//
// A waiter that fits may overtake one that does not, so a small request is not stuck behind a large one.
// Once as many bytes have overtaken it as the room holds, new requests stop overtaking, so the large one does not starve.
func (p *Pool) serve() {
	var blocked *waiter // the first waiter that lacks room
	for _, w := range slices.SortedStableFunc(slices.Values(p.waiters), p.byPriority) {
		a := w.account
		overtakingEnded := blocked != nil && blocked.overtaken >= p.room.size
		if overtakingEnded && !p.isUnderWay(a) && !a.closed {
			continue
		}
		chargedBefore := a.charged
		verdict := p.admit(w)
		if verdict == lacksRoom && blocked == nil {
			blocked = w
		}
		if verdict != admitted {
			continue
		}
		if blocked != nil {
			blocked.overtaken += a.charged - chargedBefore
		}
		p.leaveLobby(a)
		w.change(&a.holdings)
		p.removeWaiter(w)
		close(w.served)
	}
}

// byPriority orders waiters. Those that hold room come first, since they free it by finishing.
// Among the rest, the user who has least comes first.
func (p *Pool) byPriority(first, second *waiter) int {
	a, b := first.account, second.account
	switch {
	case a.charged > 0 && b.charged > 0:
		return 0
	case a.charged > 0:
		return -1
	case b.charged > 0:
		return 1
	}
	return cmp.Compare(p.room.byUser[a.user], p.room.byUser[b.user])
}

// A verdict says that a waiter may go ahead, or what it lacks.
type verdict int

const (
	admitted verdict = iota
	// lacksRoom is the only verdict that can make the waiters behind wait too.
	lacksRoom
	lacksShare
	lacksOverdraft
)

// admit decides about one waiter. If it admits the waiter, it charges the account, gives it the overdraft, or both.
func (p *Pool) admit(w *waiter) verdict {
	a := w.account
	cost := w.cost()
	if a.closed || p.overdraft == a || cost <= a.charged {
		return admitted
	}

	share := p.entryLimit() / 2
	charge := min(cost, share)
	if lack := p.findRoom(a, charge); lack != admitted {
		if p.overdraft != nil || !p.mayOverdraw(a, lack) {
			return lack
		}
		p.overdraft = a
		return admitted
	}
	if cost <= share {
		p.charge(a, cost)
		return admitted
	}

	// A request that is larger than a share is charged a share, and needs the overdraft for the rest.
	if p.overdraft != nil {
		return lacksOverdraft
	}
	p.overdraft = a
	p.charge(a, max(share, a.charged))
	return admitted
}

// findRoom says whether the account could be charged so much in all. It changes nothing.
func (p *Pool) findRoom(a *account, charge int64) verdict {
	limit := p.entryLimit()
	if p.isUnderWay(a) {
		limit = p.room.size
	}
	more := charge - a.charged
	if !p.room.fitsShare(a.user, more, limit) {
		return lacksShare
	}
	if p.room.used+more > limit {
		return lacksRoom
	}
	return admitted
}

// entryLimit is how full new requests may make the room. The last eighth lets those that are under way grow and finish.
func (p *Pool) entryLimit() int64 { return p.room.size / 8 * 7 }

// mayOverdraw reports whether the overdraft may make up for what an account lacks. A new request never gets it
// for that. One that lacks a share gets it only if none of the user's requests could otherwise finish.
func (p *Pool) mayOverdraw(a *account, lack verdict) bool {
	if !p.isUnderWay(a) {
		return false
	}
	return lack == lacksRoom || p.allWait(a.user)
}

// isUnderWay reports whether letting the request finish would free room: its own, or that of parked
// requests which may be waiting for its session.
func (p *Pool) isUnderWay(a *account) bool {
	if a.charged > 0 {
		return true
	}
	return a.queued && p.anyParked(a.user)
}

// anyParked reports whether one of the user's requests holds room while it is parked.
func (p *Pool) anyParked(user string) bool {
	for a := range p.holders {
		if a.user == user && a.parked {
			return true
		}
	}
	return false
}

// allWait reports whether all of the user's requests that hold room are waiting, for more room or for a session.
func (p *Pool) allWait(user string) bool {
	for a := range p.holders {
		if a.user != user || a.parked {
			continue
		}
		waitsForRoom := slices.ContainsFunc(p.waiters, func(w *waiter) bool { return w.account == a })
		if !waitsForRoom {
			return false
		}
	}
	return true
}
