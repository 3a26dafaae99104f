package membudget

import (
	"context"
	"math"
	"runtime/debug"
	"sync"
	"time"
)

// This file keeps the books: how much of the lobby and the room each account and each user has.
// A method that request.go calls takes Pool.mu itself. The others need it held.

// defaultLimit stands in for GOMEMLIMIT when that is not set. It suits an instance of 512 MiB.
const defaultLimit = 400 << 20

// A Pool is the memory that one server's large requests share.
type Pool struct {
	// encoderSlot is held by the one large request that is inside OneAtATime.
	encoderSlot chan struct{}
	// urgentSlot is held by the one Urgent request that may decode a large state.
	urgentSlot chan struct{}

	mu sync.Mutex
	// lobby is for the bodies that are still arriving, and room is for all else.
	lobby, room space
	// holders are the accounts that have some of the room.
	holders map[*account]bool
	// overdraft is the one account that may hold more than it is charged, or nil. That account
	// never waits, so the largest request fits and no two requests wait for each other.
	// Only admit gives the overdraft, and only apply takes it back.
	overdraft *account
	// waiters are the changes that wait for room, oldest first.
	waiters []*waiter
}

// NewPool sizes a pool by GOMEMLIMIT or, without that, for an instance of 512 MiB.
func NewPool() *Pool {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		limit = defaultLimit
	}
	// What the lobby and the room leave is for small requests, caches, the overdraft, the two slots and garbage.
	return &Pool{
		encoderSlot: make(chan struct{}, 1),
		urgentSlot:  make(chan struct{}, 1),
		lobby:       newSpace(limit / 10),
		room:        newSpace(limit / 8 * 5),
		holders:     map[*account]bool{},
	}
}

// A space is the lobby or the room. It counts the bytes in use, in all and by user.
type space struct {
	size, used int64
	byUser     map[string]int64
}

func newSpace(size int64) space { return space{size: size, byUser: map[string]int64{}} }

// add counts more bytes as used by the user, or fewer if bytes is negative.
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

// fitsShare reports whether the user, given so many more bytes, would have at most half of the limit.
func (s *space) fitsShare(user string, more, limit int64) bool {
	return s.byUser[user]+more <= limit/2
}

// An account is one request's part of a pool. The pool's mutex guards it.
type account struct {
	pool *Pool
	// user is empty until SetUser is called.
	user     string
	holdings holdings
	// charged is how much of the room the account has. Only with the overdraft is that less than the holdings' cost.
	charged int64
	// inLobby is how much of the lobby the account has.
	inLobby int64

	// queued says that the request has joined a session's line, so others may be parked behind it.
	queued bool
	// parked says that the request is waiting for another request's turn to end.
	parked bool
	// hasLease says that the request is running its own turn.
	hasLease bool
	// urgent says that the request takes the pool's urgentSlot for a large state, and no room.
	urgent        bool
	hasUrgentSlot bool
	// closed says that the request has ended. Work that outlives it is not charged.
	closed bool
}

type accountKey struct{}

// accountOf returns the request's account, or nil if it has none.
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
	a.closed = true
	p.apply(a, func(h *holdings) { *h = holdings{} })
}

// setUser moves what the account has of the lobby and the room to the user's share.
func (p *Pool) setUser(a *account, user string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.user == user {
		return nil
	}
	if a.charged > 0 && !p.room.fitsShare(user, a.charged, p.room.size) {
		return ErrFull
	}
	p.room.add(a.user, -a.charged)
	p.lobby.add(a.user, -a.inLobby)
	a.user = user
	p.room.add(a.user, a.charged)
	p.lobby.add(a.user, a.inLobby)
	return nil
}

// enterLobby finds a place for the first bytes of the account's body, and reports whether it could. It never waits.
func (p *Pool) enterLobby(a *account, bytes int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	claimedInRoom := bytes <= a.holdings.working[Body]
	if a.closed || claimedInRoom {
		return true
	}
	more := max(bytes-FreeBytes, 0) - a.inLobby
	fitsLobby := p.lobby.used+more <= p.lobby.size
	if !fitsLobby || !p.lobby.fitsShare(a.user, more, p.lobby.size) {
		return false
	}
	p.lobby.add(a.user, more)
	a.inLobby += more
	return true
}

func (p *Pool) leaveLobby(a *account) {
	p.lobby.add(a.user, -a.inLobby)
	a.inLobby = 0
}

// ask requests a change to the account's holdings. If the change needs no more room, ask makes it and
// returns nil. Otherwise it returns a waiter, which has already been served if there was room.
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

// giveBack makes a change that needs no more room.
func (p *Pool) giveBack(a *account, change func(*holdings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply(a, change)
}

// apply makes a change that needs no more room. If that frees room or the overdraft, it serves the waiters.
func (p *Pool) apply(a *account, change func(*holdings)) {
	p.leaveLobby(a)
	change(&a.holdings)
	cost := a.holdings.cost()
	if a.closed {
		cost = 0
	}
	endsOverdraft := p.overdraft == a && p.canEndOverdraft(a, cost)
	if endsOverdraft {
		p.overdraft = nil
	}
	if endsOverdraft || cost < a.charged {
		p.charge(a, cost)
		p.serve()
	}
}

// canEndOverdraft reports whether the account that has the overdraft could be charged its whole cost instead.
func (p *Pool) canEndOverdraft(a *account, cost int64) bool {
	more := cost - a.charged
	if more <= 0 {
		return true
	}
	if p.room.used+more > p.room.size {
		return false
	}
	// Let a request that waits for its client exceed the user's share. The client may read for
	// minutes, and nobody else could have the overdraft in that time.
	waitsForClient := a.holdings.idle && !a.parked
	return waitsForClient || p.room.fitsShare(a.user, more, p.room.size)
}

// charge sets how much of the room the account has.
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
	a.hasLease = true
}

// park lowers the account's charge to that of an idle request. It fails if the account still needs the overdraft.
func (p *Pool) park(a *account) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.parked = true
	p.apply(a, func(h *holdings) {
		h.dropBlobs()
		h.working[stateKeys] = 0
		h.idle = true
	})
	if p.overdraft == a {
		a.parked = false
		return ErrFull
	}
	// All of the user's requests may now be waiting, which lets one of them overdraw. See mayOverdraw.
	p.serve()
	return nil
}

func (p *Pool) unpark(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.parked = false
}

// takeUrgentSlot waits until no other urgent request is decoding a large state.
func (p *Pool) takeUrgentSlot(ctx context.Context, a *account) error {
	timeout := time.NewTimer(maxWait)
	defer timeout.Stop()
	select {
	case p.urgentSlot <- struct{}{}:
	case <-timeout.C:
		return ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a.hasUrgentSlot = true
	return nil
}

func (p *Pool) endUrgency(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.hasUrgentSlot {
		<-p.urgentSlot
	}
	a.hasUrgentSlot = false
	a.urgent = false
}
