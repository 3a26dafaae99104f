package membudget

import (
	"cmp"
	"slices"
)

// A waiter is a change to an account that there was no room for.
type waiter struct {
	account *account
	change  func(*holdings)
	served  chan struct{}
	// overtaken is how many bytes went to those behind it.
	overtaken int64
}

func (w *waiter) cost() int64 {
	after := w.account.holdings
	w.change(&after)
	return after.cost()
}

// giveUp takes a waiter out of the line and returns why, unless it has just been served.
func (p *Pool) giveUp(w *waiter, why error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.waiters, w) {
		return nil
	}
	p.remove(w)
	p.serve()
	return why
}

func (p *Pool) remove(w *waiter) {
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
}

// serve gives room to each waiter that can have it.
//
// One that fits may go ahead of one that does not, so a small request is not stuck
// behind a large one. That ends after a roomful, so the large one does not starve.
func (p *Pool) serve() {
	var blocked *waiter
	for _, w := range slices.SortedStableFunc(slices.Values(p.waiters), p.byPriority) {
		a := w.account
		mustYield := blocked != nil && blocked.overtaken >= p.room.size
		if mustYield && !p.isInside(a) && !a.closed {
			continue
		}
		before := a.charged
		verdict := p.admit(w)
		if verdict == lacksRoom && blocked == nil {
			blocked = w
		}
		if verdict != admitted {
			continue
		}
		if blocked != nil {
			blocked.overtaken += a.charged - before
		}
		p.leaveLobby(a)
		w.change(&a.holdings)
		p.remove(w)
		close(w.served)
	}
}

// byPriority puts first the requests that hold room, which they free by finishing, and then the users who have least.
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

type verdict int

const (
	admitted verdict = iota
	lacksRoom
	// lacksShare and lacksPass keep nobody else waiting.
	lacksShare
	lacksPass
)

// admit lets a waiter in if it can: by a charge, or failing that with the pass.
func (p *Pool) admit(w *waiter) verdict {
	a, cost := w.account, w.cost()
	if a.closed || p.pass == a || cost <= a.charged {
		return admitted
	}
	// A request that is larger than a share is charged a share, and needs the pass for the rest.
	charge := min(cost, p.entryLimit()/2)
	found := p.findRoom(a, charge)
	if found == admitted && charge == cost {
		p.charge(a, charge)
		return admitted
	}
	if found != admitted && !p.mayOverdraw(a, found) {
		return found
	}

	if p.pass != nil && found == admitted {
		return lacksPass
	}
	if p.pass != nil {
		return found
	}
	p.pass = a
	if found == admitted {
		p.charge(a, max(charge, a.charged))
	}
	return admitted
}

// findRoom says whether the account could be charged so much, and changes nothing.
func (p *Pool) findRoom(a *account, charge int64) verdict {
	limit := p.entryLimit()
	if p.isInside(a) {
		limit = p.room.size
	}
	more := charge - a.charged
	if !p.room.inShare(a.user, more, limit) {
		return lacksShare
	}
	if p.room.used+more > limit {
		return lacksRoom
	}
	return admitted
}

// entryLimit is how full new requests may make the room. The rest lets those that are in it grow, and so finish.
func (p *Pool) entryLimit() int64 { return p.room.size / 8 * 7 }

// mayOverdraw reports whether the pass may make up for what an account lacks.
// For a share it does so only if none of the user's requests could otherwise finish.
func (p *Pool) mayOverdraw(a *account, lack verdict) bool {
	return p.isInside(a) && (lack == lacksRoom || p.allWait(a.user))
}

// isInside reports whether room comes free when the account finishes: its own, or that of turns which may be waiting for its session.
func (p *Pool) isInside(a *account) bool {
	return a.charged > 0 || a.queued && p.anyParked(a.user)
}

func (p *Pool) anyParked(user string) bool {
	for a := range p.holders {
		if a.user == user && a.parked {
			return true
		}
	}
	return false
}

// allWait reports whether each of the user's requests that holds room waits, for more or for a session.
func (p *Pool) allWait(user string) bool {
	for a := range p.holders {
		if a.user != user || a.parked {
			continue
		}
		if !slices.ContainsFunc(p.waiters, func(w *waiter) bool { return w.account == a }) {
			return false
		}
	}
	return true
}
