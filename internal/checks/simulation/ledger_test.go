package simulation

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A tick counts the commits that have been applied. It is the clock of the checks.
type tick int

const never tick = math.MaxInt

// mostCommits is far more than a seed needs. It stops work that would repeat for ever, so that the checks get to say what is wrong.
const mostCommits tick = 3000

var errRunaway = errors.New("the seed has made too many commits")

// The ids of records that the ledger knows, from docs/architecture.md.
const (
	headPrefix      = "head."
	memoryPrefix    = "memory."
	familyPrefix    = "family."
	userRecord      = "user"
	laterRunsRecord = "later"
	usageAnchor     = "usage"
	usagePrefix     = "usage."
	// sessionPrefix is followed by a session's id, a dot, and a name such as those below.
	sessionPrefix  = "s."
	runPrefix      = "run."
	agendaName     = "agenda"
	deliveryPrefix = "delivery."
	approvalPrefix = "approval."
)

// A ledger applies every commit, and remembers what a delete or an erase would take from the checks:
// each session that ever existed, each memory that was ever kept, and when. It has no faults and takes no time.
type ledger struct {
	t        *testing.T
	database backend.Backend
	store    *sessionstore.Store
	bank     memorybank.Bank

	mu    sync.Mutex
	clock tick
	// times holds the fake clock's time at each tick.
	times    []time.Time
	lives    []*life
	memories []*memory
	// written says when each record that exists was last written.
	written  map[backend.Key]tick
	erasures []*erasure
	// deliveryNumbers counts the deliveries by their records' names, in the order in which they were stored.
	deliveryNumbers map[string]int
	// charged is what each request's commits have added to the app's usage. lateCharges counts those commits that had no head.
	charged     map[*request]tokens
	lateCharges int
}

// An erasure lasts from the commit that records it to the one that takes the user's last records. Several requests may share one.
type erasure struct {
	user         sessionstore.User
	began, ended tick
}

// A life is a session from its creation to its removal. A later one may have the same key.
type life struct {
	key           sessionstore.Key
	incarnation   string
	born, removed tick
	// creator is the request that made it.
	creator *request
	// storedAt says when each event was committed, and storedBy for which request.
	storedAt []tick
	storedBy []*request
	// runs are in the order in which they were accepted.
	runs []*run
	// head is the latest, and turnsCounted is what its commits have added to the usage.
	head         head
	turnsCounted int64
	// Session is how it stood at the tick readAt: just before its removal, or when the run ended.
	*sessionstore.Session
	readAt tick
	logReading
}

// seqAt returns the seq of the last event that was stored by a tick.
func (l *life) seqAt(at tick) int {
	return sort.Search(len(l.storedAt), func(i int) bool { return l.storedAt[i] > at })
}

func (l *life) existsThroughout(from, to tick) bool { return l.born <= from && to < l.removed }

// A memory is one stay of a message in the bank.
type memory struct {
	memorybank.Memory
	user          sessionstore.User
	arrived, left tick
	// saver is the request that put it there, and remover the one that took it out.
	saver, remover *request
}

// A head is the little that the ledger reads of a session's head.
type head struct {
	Incarnation string     `json:"incarnation"`
	Phase       string     `json:"phase"`
	Seq         int        `json:"seq"`
	Updated     time.Time  `json:"updated"`
	Turn        headTurn   `json:"turn"`
	Open        []headCall `json:"open"`
}

func (h head) visible() bool { return h.Incarnation != "" && h.Phase == "" }

func newLedger(t *testing.T, database backend.Backend) *ledger {
	return &ledger{
		t: t, database: database,
		store: sessionstore.New(database, sessionstore.Options{}), bank: builtin.New(database, builtin.Options{}),
		times: []time.Time{time.Now()}, written: map[backend.Key]tick{}, deliveryNumbers: map[string]int{},
		charged: map[*request]tokens{},
	}
}

func (l *ledger) must(err error) {
	if err != nil {
		l.t.Errorf("the ledger cannot read the store: %v", err)
	}
}

func (l *ledger) now() tick {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clock
}

func (l *ledger) commit(by *request, writes []backend.Write) ([]backend.Version, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clock >= mostCommits {
		return nil, errRunaway
	}
	heads := l.headsIn(writes)
	for key, h := range heads {
		current := l.current(key)
		if current != nil && !h.visible() {
			l.read(current)
		}
	}
	versions, err := l.database.Commit(context.Background(), writes)
	if err != nil {
		return nil, err
	}
	l.clock++
	l.times = append(l.times, time.Now())
	for key, h := range heads {
		l.noteHead(by, key, h)
	}
	l.noteRecords(by, writes)
	l.noteRuns(by, writes)
	l.noteUsage(by, writes)
	return versions, nil
}

// headsIn returns what the writes make of each head that they change.
func (l *ledger) headsIn(writes []backend.Write) map[sessionstore.Key]head {
	heads := map[sessionstore.Key]head{}
	for _, write := range writes {
		id, isHead := strings.CutPrefix(write.Key.ID, headPrefix)
		if !isHead || write.Op == backend.Check {
			continue
		}
		var h head
		if write.Op == backend.Put {
			l.must(record.DecodeEitherFormat(backend.Record{Key: write.Key, Version: 1, Data: write.Data}, &h))
		}
		heads[sessionstore.Key{App: write.Key.App, User: write.Key.User, ID: id}] = h
	}
	return heads
}

// current returns the life that has a key now, or nil.
func (l *ledger) current(key sessionstore.Key) *life {
	for _, life := range l.lives {
		if life.key == key && life.removed == never {
			return life
		}
	}
	return nil
}

func (l *ledger) read(life *life) {
	session, err := l.store.Get(context.Background(), life.key)
	l.must(err)
	life.Session, life.readAt = session, l.clock
}

func (l *ledger) noteHead(by *request, key sessionstore.Key, h head) {
	current := l.current(key)
	if h.Incarnation == "" {
		by.removedHead = true
	}
	if !h.visible() {
		if current != nil {
			current.removed = l.clock
		}
		return
	}
	if current == nil {
		if slices.ContainsFunc(l.lives, func(earlier *life) bool { return earlier.incarnation == h.Incarnation }) {
			l.t.Errorf("%s: %s gave session %s the incarnation of a deleted one", reachesMemory, by.name, key.ID)
		}
		current = &life{key: key, incarnation: h.Incarnation, born: l.clock, removed: never, creator: by}
		l.lives = append(l.lives, current)
	}
	if h.Incarnation != current.incarnation || h.Seq < len(current.storedAt) {
		l.t.Errorf("%s: %s replaced the log of session %s", acknowledged, by.name, key.ID)
	}
	current.head = h
	for len(current.storedAt) < h.Seq {
		current.storedAt = append(current.storedAt, l.clock)
		current.storedBy = append(current.storedBy, by)
	}
}

func (l *ledger) noteRecords(by *request, writes []backend.Write) {
	banks := map[sessionstore.User]bool{}
	for _, write := range writes {
		if write.Op == backend.Check || write.Key.User == "" {
			continue
		}
		user := sessionstore.User{App: write.Key.App, ID: write.Key.User}
		if !by.concerns(user) {
			l.t.Errorf("%s: %s changed a record of %s", staysTheirs, by.name, user.ID)
		}
		if strings.HasPrefix(write.Key.ID, memoryPrefix) {
			banks[user] = true
		}
		if write.Key.ID == userRecord {
			l.noteErasure(by, user, write.Op)
		}
		if write.Op == backend.Delete {
			delete(l.written, write.Key)
		} else {
			l.written[write.Key] = l.clock
		}
	}
	for user := range banks {
		l.noteMemories(by, user)
	}
}

// noteErasure takes in a write to a user's own record.
func (l *ledger) noteErasure(by *request, user sessionstore.User, op backend.Op) {
	current := l.erasureAt(user, l.clock)
	switch {
	case current == nil && op == backend.Put && by.verb == erasing:
		l.erasures = append(l.erasures, &erasure{user: user, began: l.clock, ended: never})
	case current != nil && op == backend.Delete:
		current.ended = l.clock
	}
}

// erasureAt returns the erasure of a user that was under way at a tick, or nil.
func (l *ledger) erasureAt(user sessionstore.User, at tick) *erasure {
	for _, e := range l.erasures {
		if e.user == user && e.began <= at && at <= e.ended {
			return e
		}
	}
	return nil
}

// usersBeingErased returns those whose erase has begun and not ended.
func (l *ledger) usersBeingErased() (users []sessionstore.User) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.erasures {
		if e.ended == never {
			users = append(users, e.user)
		}
	}
	return users
}

// lastErased returns when the last erasure of a user had ended, as of a tick. It is 0 if none had.
func (l *ledger) lastErased(user sessionstore.User, at tick) tick {
	var last tick
	for _, e := range l.erasures {
		if e.user == user && e.ended <= at {
			last = e.ended
		}
	}
	return last
}

// noteMemories finds out what has come to a user's bank, and what has left it.
func (l *ledger) noteMemories(by *request, user sessionstore.User) {
	kept := l.listMemories(user)
	for _, m := range l.memories {
		if m.user != user || m.left != never {
			continue
		}
		i := slices.IndexFunc(kept, func(k memorybank.Memory) bool { return k.ID == m.ID })
		if i < 0 {
			m.left, m.remover = l.clock, by
		} else {
			kept = slices.Delete(kept, i, i+1)
		}
	}
	for _, arrival := range slices.Backward(kept) {
		l.memories = append(l.memories, &memory{Memory: arrival, user: user, arrived: l.clock, left: never, saver: by})
	}
}

func (l *ledger) listMemories(user sessionstore.User) []memorybank.Memory {
	var all []memorybank.Memory
	page := sessionstore.Page{Size: memorybank.MaxLimit}
	for {
		memories, next, err := l.bank.List(context.Background(), user, page)
		l.must(err)
		all = append(all, memories...)
		if next == "" {
			return all
		}
		page.Token = next
	}
}

// records returns everything that the database holds on a user.
func (l *ledger) records(user sessionstore.User) []backend.Record {
	everything := backend.Scan{Partition: backend.Partition{App: user.App, User: user.ID}, From: "A", To: "zz", Limit: 1000}
	records, err := record.DB{Backend: l.database}.Scan(context.Background(), everything)
	l.must(err)
	return records
}

// writtenBy returns the ids of a user's records that have not changed since a tick.
func (l *ledger) writtenBy(user sessionstore.User, at tick) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ids []string
	for key, written := range l.written {
		if key.User == user.ID && written <= at {
			ids = append(ids, key.ID)
		}
	}
	return ids
}

// fingerprint tells queries apart without their ids, some of which are random.
func (l *ledger) fingerprint(query backend.Query) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	sum := 0
	for _, key := range query.Keys {
		sum = sum*1009 + int(l.written[key]) + 1
	}
	return sum
}

// memoriesOf returns what a user's bank holds now.
func (l *ledger) memoriesOf(user sessionstore.User) []memorybank.Memory {
	l.mu.Lock()
	defer l.mu.Unlock()
	var kept []memorybank.Memory
	for _, m := range l.memories {
		if m.user == user && m.left == never {
			kept = append(kept, m.Memory)
		}
	}
	return kept
}

// existing returns the sessions that exist now.
func (l *ledger) existing() []*life {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lives), func(life *life) bool { return life.removed != never })
}

func (l *ledger) everExisted(key sessionstore.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.lives, func(life *life) bool { return life.key == key })
}
