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

func (m *model) act() {
	on, text, ops := m.either(m.random.IntN(2)), fmt.Sprint("step ", m.step), m.randomOps()
	key := ss.Key{App: m.key.App + pick(m, "", "", "", "2"), User: pick(m, "ada", "bob"), ID: pick(m, "x", "y")}
	log, exists := m.logs[key]
	switch action := m.random.IntN(12); {
	case action == 0:
		m.ok(on.Delete(m.ctx, key))
		delete(m.logs, key)
		maps.DeleteFunc(m.values, func(at slot, _ string) bool { return at.owner == key })
		m.latest = slices.DeleteFunc(m.latest, func(k ss.Key) bool { return k == key })
	case action == 1 || !exists && action < 8:
		initial := set(pick(m, "", "user:", "app:", "temp:")+"n", "3")
		_, err := on.Create(m.ctx, key, ss.Seed{State: ss.State{initial.Key: initial.Value}})
		if exists {
			m.fails(err, ss.ErrExists)
		} else {
			m.logs[key] = nil
			m.wrote(key, err, []ss.Op{initial})
		}
	case action == 2:
		ids, _ := m.list(key.Owner(), ss.Page{})
		var want []string
		for _, k := range m.latest {
			if k.Owner() == key.Owner() {
				want = append(want, k.ID)
			}
		}
		m.equal(text+": list", ids, want)
	case action < 9:
		_, err := on.Append(m.ctx, key, withID(text, says("bot", text, ops...)))
		if m.wrote(key, err, ops, text) && action == 3 {
			m.add(key, withID(text, patch(countOnce()...)))
		}
	default:
		turn, err := on.Begin(m.ctx, ss.TurnRequest{Session: key, Message: says(ss.UserAuthor, text).Content, Delta: ops})
		if !m.wrote(key, err, ops, text) {
			break
		}
		m.equal(text+": window", describe(turn.Window()), log)
		for range 2 {
			ops = m.randomOps()
			m.wrote(key, errOf(turn.Commit(step(patch(ops...)))), ops, "patch")
			m.equal(text+": the turn's state", texts(turn.State()), m.stateOf(key))
		}
		m.end(turn, ss.Completed)
	}
	m.compare(key)
}

// wrote checks the outcome of a write, and makes it in the model if it is allowed.
func (m *model) wrote(key ss.Key, err error, ops []ss.Op, events ...string) bool {
	m.Helper()
	next := m.values.after(key, ops)
	var want error
	if _, exists := m.logs[key]; !exists && (next != nil || !errors.Is(err, ss.ErrInvalid)) {
		want = ss.ErrNotFound
	} else if next == nil {
		want = ss.ErrInvalid
	}
	if !errors.Is(err, want) {
		m.Fatalf("step %d: %s gave the error %v, want %v", m.step, ops, err, want)
	}
	if want == nil {
		m.values, m.logs[key] = next, append(m.logs[key], events...)
		m.latest = slices.Insert(slices.DeleteFunc(m.latest, func(k ss.Key) bool { return k == key }), 0, key)
	}
	return want == nil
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
