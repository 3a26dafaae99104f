package membudget

import (
	"context"
	"math"
	"runtime/debug"
	"sync"
	"time"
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

// An account is one request's part of a pool, whose mutex guards it.
type account struct {
	pool *Pool
	// user is empty until it is known.
	user     string
	holdings holdings
	// charged is what it has of the pool's room, and arriving what it has of the lobby.
	charged, arriving int64
	// queued says that it has joined a session's line, so others may be parked behind it.
	queued bool
	// parked says that it waits for another request's turn, and leads that it has its own.
	parked, leads bool
	// urgent says that it never waits for room, and hasSpare that it has the pool's spare instead.
	urgent, hasSpare bool
	closed           bool
}

type accountKey struct{}

func accountOf(ctx context.Context) *account {
	a, _ := ctx.Value(accountKey{}).(*account)
	return a
}

// Open gives a request its account. Call release when the request ends.
func (p *Pool) Open(ctx context.Context) (_ context.Context, release func()) {
	a := &account{pool: p}
	return context.WithValue(ctx, accountKey{}, a), func() { p.close(a) }
}

func (p *Pool) close(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.closed = true // Whatever outlives the request is not charged.
	p.apply(a, func(h *holdings) { *h = holdings{} })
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

func (p *Pool) giveBack(a *account, change func(*holdings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply(a, change)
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

func (p *Pool) queue(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.queued = true
}

func (p *Pool) lead(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.leads = true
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

func (p *Pool) takeSpare(ctx context.Context, a *account) error {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case p.spare <- struct{}{}:
	case <-timeout.C:
		return ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a.hasSpare = true
	return nil
}

func (p *Pool) endUrgency(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.hasSpare {
		<-p.spare
	}
	a.urgent, a.hasSpare = false, false
}
