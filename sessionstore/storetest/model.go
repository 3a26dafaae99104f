package storetest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"

	ss "github.com/hearth/hearth/sessionstore"
)

var modelRules = []rule{
	holds("RandomOperationsMatchAPlainModel", func(w *world) {
		for seed := range uint64(4) {
			w.run(fmt.Sprint("Seed", seed), func(w *world) {
				m := &model{world: w, random: rand.New(rand.NewPCG(seed, 0)), values: values{}, logs: map[ss.Key][]string{}}
				for m.step = range 70 {
					m.act()
				}
				for key := range m.logs {
					m.compare(key)
				}
			})
		}
	}),
}

// A model is the rules with no storage: maps, changed one operation at a time.
type model struct {
	*world
	random *rand.Rand
	step   int

	values values
	logs   map[ss.Key][]string
	// latest lists the sessions, latest update first.
	latest []ss.Key
}

// A slot is a state key and who owns it: a session, or a user or app with the rest of the Key left empty.
type slot struct {
	owner ss.Key
	key   string
}

type values map[slot]string

func slotOf(session ss.Key, key string) slot {
	switch {
	case strings.HasPrefix(key, "app:"):
		session.User, session.ID = "", ""
	case strings.HasPrefix(key, "user:"):
		session.ID = ""
	}
	return slot{session, key}
}

// after returns the values that the operations lead to, or nil if one is not allowed.
func (v values) after(session ss.Key, ops []ss.Op) values {
	next := maps.Clone(v)
	for _, op := range ops {
		if strings.HasPrefix(op.Key, "temp:") {
			continue
		}
		at := slotOf(session, op.Key)
		old := next[at]
		switch {
		case op.Kind == ss.OpSet:
			next[at] = string(op.Value)
		case op.Kind == ss.OpDelete:
			delete(next, at)
		case op.Kind == ss.OpAdd:
			sum, isInteger := new(big.Int).SetString(cmp.Or(old, "0"), 10)
			n, _ := new(big.Int).SetString(string(op.Value), 10)
			if !isInteger || !sum.Add(sum, n).IsInt64() {
				return nil
			}
			next[at] = sum.String()
		case old == "" || old == "[]":
			next[at] = "[" + string(op.Value) + "]"
		case old[0] == '[':
			next[at] = old[:len(old)-1] + "," + string(op.Value) + "]"
		default:
			return nil
		}
	}
	return next
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) randomOps() []ss.Op {
	var ops []ss.Op
	for range m.random.IntN(4) {
		prefix := pick(m, "", "user:", "app:", "app:")
		ops = append(ops, pick(m,
			add(prefix+"n", pick[int64](m, 1, -1, 0, 7)), add(prefix+"n", 1), add(prefix+pick(m, "n", "x"), pick[int64](m, 1<<40, math.MaxInt64)),
			push(prefix+"list", fmt.Sprint(m.step)), push(prefix+pick(m, "n", "x"), "null"), del(prefix+pick(m, "n", "list", "x")),
		))
	}
	// Sets come first. A later one would overwrite an add or append, which is then not checked at all.
	key := pick(m, "", "user:", "app:", "temp:") + pick(m, "n", "x")
	if m.random.IntN(2) == 0 {
		ops = slices.Insert(ops, 0, set(key, pick(m, "5", "-3", "[]", "null", `"text"`)))
	}
	return ops
}

// A move is what one step works with, whichever action it takes.
type move struct {
	store *instance
	key   ss.Key
	text  string
	ops   []ss.Op
}

// The actions, each named by the lowest roll that picks it.
const (
	rollDelete      = 0
	rollCreate      = 1
	rollList        = 2
	rollAppendTwice = 3
	// rollAppendAnyway appends even to a missing session. The rolls below it create the session instead.
	rollAppendAnyway = 8
	rollTurn         = 9
	rolls            = 12
)

// act takes one random action in both the store and the model, and compares them.
func (m *model) act() {
	mv := move{
		store: m.either(m.random.IntN(2)),
		text:  fmt.Sprint("step ", m.step),
		ops:   m.randomOps(),
		key:   ss.Key{App: m.key.App + pick(m, "", "", "", "2"), User: pick(m, "ada", "bob"), ID: pick(m, "x", "y")},
	}
	roll := m.random.IntN(rolls)
	switch {
	case roll == rollDelete:
		m.deleteSession(mv)
	case roll == rollCreate || !m.exists(mv.key) && roll < rollAppendAnyway:
		m.createSession(mv)
	case roll == rollList:
		m.listSessions(mv)
	case roll < rollTurn:
		m.appendEvent(mv, roll == rollAppendTwice)
	default:
		m.runTurn(mv)
	}
	m.compare(mv.key)
}

func (m *model) exists(key ss.Key) bool {
	_, ok := m.logs[key]
	return ok
}

func (m *model) dropFromLatest(key ss.Key) {
	m.latest = slices.DeleteFunc(m.latest, func(k ss.Key) bool { return k == key })
}

func (m *model) deleteSession(mv move) {
	m.ok(mv.store.Delete(m.ctx, mv.key))
	delete(m.logs, mv.key)
	maps.DeleteFunc(m.values, func(at slot, _ string) bool { return at.owner == mv.key })
	m.dropFromLatest(mv.key)
}

func (m *model) createSession(mv move) {
	initial := set(pick(m, "", "user:", "app:", "temp:")+"n", "3")
	_, err := mv.store.Create(m.ctx, mv.key, ss.Seed{State: ss.State{initial.Key: initial.Value}})
	if m.exists(mv.key) {
		m.fails(err, ss.ErrExists)
		return
	}
	m.logs[mv.key] = nil
	m.wrote(mv.key, err, []ss.Op{initial})
}

func (m *model) listSessions(mv move) {
	ids, _ := m.list(mv.key.Owner(), ss.Page{})
	var want []string
	for _, k := range m.latest {
		if k.Owner() == mv.key.Owner() {
			want = append(want, k.ID)
		}
	}
	m.equal(mv.text+": list", ids, want)
}

// appendEvent appends an event. With twice, it then appends another with the same id, which must change nothing.
func (m *model) appendEvent(mv move, twice bool) {
	_, err := mv.store.Append(m.ctx, mv.key, withID(mv.text, says("bot", mv.text, mv.ops...)))
	stored := m.wrote(mv.key, err, mv.ops, mv.text)
	if stored && twice {
		m.add(mv.key, withID(mv.text, patch(countOnce()...)))
	}
}

func (m *model) runTurn(mv move) {
	earlier := m.logs[mv.key]
	turn, err := mv.store.Begin(m.ctx, ss.TurnRequest{Session: mv.key, Message: says(ss.UserAuthor, mv.text).Content, Delta: mv.ops})
	began := m.wrote(mv.key, err, mv.ops, mv.text)
	if !began {
		return
	}
	m.equal(mv.text+": window", describe(turn.Window()), earlier)
	for range 2 {
		ops := m.randomOps()
		_, err := turn.Commit(step(patch(ops...)))
		m.wrote(mv.key, err, ops, "patch")
		m.equal(mv.text+": the turn's state", texts(turn.State()), m.stateOf(mv.key))
	}
	m.end(turn, ss.Completed)
}

// wrote checks the outcome of a write, and makes it in the model if it is allowed.
func (m *model) wrote(key ss.Key, err error, ops []ss.Op, events ...string) bool {
	m.Helper()
	next := m.values.after(key, ops)
	allowed := next != nil
	var want error
	switch {
	case !allowed && errors.Is(err, ss.ErrInvalid):
		want = ss.ErrInvalid // The store may see this before it sees that the session is missing.
	case !m.exists(key):
		want = ss.ErrNotFound
	case !allowed:
		want = ss.ErrInvalid
	}
	if !errors.Is(err, want) {
		m.Fatalf("step %d: %s gave the error %v, want %v", m.step, ops, err, want)
	}
	if want != nil {
		return false
	}
	m.values = next
	m.logs[key] = append(m.logs[key], events...)
	m.dropFromLatest(key)
	m.latest = slices.Insert(m.latest, 0, key)
	return true
}

func (m *model) stateOf(key ss.Key) map[string]string {
	state := map[string]string{}
	for at, value := range m.values {
		if at == slotOf(key, at.key) {
			state[at.key] = value
		}
	}
	return state
}

func (m *model) compare(key ss.Key) {
	m.Helper()
	log, exists := m.logs[key]
	if !exists {
		m.fails(errOf(m.b.Get(m.ctx, key)), ss.ErrNotFound)
		return
	}
	recent := pick(m, len(log), len(log), m.random.IntN(len(log)+1))
	session := m.get(key, ss.Recent(recent))
	m.equal(fmt.Sprint("step ", m.step, ": log"), describe(session.Events), log[len(log)-recent:])
	m.equal(fmt.Sprint("step ", m.step, ": state"), texts(session.State), m.stateOf(key))
}
