package membudget

import (
	"cmp"
	"math"
	"runtime/debug"
	"slices"
	"sync"
)

// assumedLimit suits an instance of 512 MiB.
const assumedLimit = 400 << 20

// A Pool is the memory that one server's large requests share.
type Pool struct {
	// encoder admits one large request to OneAtATime.
	encoder chan struct{}
	// spare admits one Urgent request to a large state.
	spare chan struct{}

	mu sync.Mutex
	// lobby holds the bodies that are still arriving, and room all else.
	lobby, room space
	// holders are the accounts that have some of the room.
	holders map[*account]bool
	// pass is the one account that may hold more than it is charged. It never
	// waits, so the largest request fits and no two wait for each other.
	// Only admit gives it, and only apply takes it back.
	pass *account
	// waiters are in the order in which they came.
	waiters []*waiter
}

// NewPool sizes a pool by GOMEMLIMIT or, without that, for an instance of 512 MiB.
func NewPool() *Pool {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		limit = assumedLimit
	}
	// The rest is for small requests, caches, the pass, the encoder, the spare and garbage.
	return &Pool{
		lobby: newSpace(limit / 10), room: newSpace(limit / 8 * 5),
		holders: map[*account]bool{}, encoder: make(chan struct{}, 1), spare: make(chan struct{}, 1),
	}
}

// A space counts bytes in all and by user.
type space struct {
	size, used int64
	byUser     map[string]int64
}

func newSpace(size int64) space { return space{size: size, byUser: map[string]int64{}} }

func (s *space) add(user string, bytes int64) {
	s.used += bytes
	if user == "" {
		return
	}
	s.byUser[user] += bytes
	if s.byUser[user] == 0 {
		delete(s.byUser, user)
	}
}

// inShare reports whether the user would have at most half of the limit.
func (s *space) inShare(user string, more, limit int64) bool { return s.byUser[user]+more <= limit/2 }

// entryLimit is how full new requests may make the room. The rest lets those that are in it grow, and so finish.
func (p *Pool) entryLimit() int64 { return p.room.size / 8 * 7 }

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

// enterLobby reports whether so many bytes of the account's body have a place, and never waits.
func (p *Pool) enterLobby(a *account, bytes int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.closed || bytes <= a.holdings.working[Body] {
		return true
	}
	more := max(bytes-FreeBytes, 0) - a.arriving
	if p.lobby.used+more > p.lobby.size || !p.lobby.inShare(a.user, more, p.lobby.size) {
		return false
	}
	p.lobby.add(a.user, more)
	a.arriving += more
	return true
}

func (p *Pool) leaveLobby(a *account) {
	p.lobby.add(a.user, -a.arriving)
	a.arriving = 0
}

// ask makes the change at once and returns nil, or returns its place in the line.
func (p *Pool) ask(a *account, change func(*holdings)) *waiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &waiter{account: a, change: change}
	if w.cost() <= a.charged || a.closed {
		p.apply(a, change)
		return nil
	}
	w.served = make(chan struct{})
	p.waiters = append(p.waiters, w)
	p.serve()
	return w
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

func (p *Pool) giveBack(a *account, change func(*holdings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply(a, change)
}

func (p *Pool) close(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.closed = true // Whatever outlives the request is not charged.
	p.apply(a, func(h *holdings) { *h = holdings{} })
}

func (p *Pool) park(a *account) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.parked = true
	p.apply(a, func(h *holdings) {
		h.dropBlobs()
		h.working[stateKeys] = 0
		h.resting = true
	})
	if p.pass == a {
		a.parked = false
		return ErrFull
	}
	p.serve() // It may be the last of its user's requests to wait.
	return nil
}

func (p *Pool) unpark(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.parked = false
}

func (p *Pool) lead(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.leads = true
}

func (p *Pool) queue(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.queued = true
}

// apply makes a change that needs no more room, and passes on what it frees.
func (p *Pool) apply(a *account, change func(*holdings)) {
	p.leaveLobby(a)
	change(&a.holdings)
	cost := a.holdings.cost()
	if a.closed {
		cost = 0
	}
	if p.pass == a && p.canDoWithoutPass(a, cost) {
		p.pass = nil
		p.charge(a, cost)
		p.serve()
		return
	}
	if cost < a.charged {
		p.charge(a, cost)
		p.serve()
	}
}

// canDoWithoutPass reports whether the account that has the pass could be charged all of a cost instead.
func (p *Pool) canDoWithoutPass(a *account, cost int64) bool {
	more := cost - a.charged
	if more <= 0 {
		return true
	}
	inRoom := p.room.used+more <= p.room.size
	// A client may read for minutes. Its request had better exceed the user's share than keep the pass from everyone.
	isSending := a.holdings.resting && !a.parked
	return inRoom && (isSending || p.room.inShare(a.user, more, p.room.size))
}

func (p *Pool) charge(a *account, bytes int64) {
	p.room.add(a.user, bytes-a.charged)
	a.charged = bytes
	if bytes > 0 {
		p.holders[a] = true
	} else {
		delete(p.holders, a)
	}
}

func (p *Pool) assign(a *account, user string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.user == user {
		return nil
	}
	if a.charged > 0 && !p.room.inShare(user, a.charged, p.room.size) {
		return ErrFull
	}
	p.room.add(a.user, -a.charged)
	p.lobby.add(a.user, -a.arriving)
	a.user = user
	p.room.add(a.user, a.charged)
	p.lobby.add(a.user, a.arriving)
	return nil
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
