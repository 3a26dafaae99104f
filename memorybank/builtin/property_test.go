package builtin_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file plays a user who keeps changing their mind, in several sessions at once. The sessions are saved in any order,
// by savers that race, crash and repeat themselves. The model understands each message, and sometimes fails or lies.

var lives = flag.Int("lives", 100, "how many seeds TestFactsStayTrue tries")

func TestFactsStayTrue(t *testing.T) {
	seen := map[string]int{}
	for seed := range *lives {
		synctest.Test(t, func(t *testing.T) { newLife(t, uint64(seed), memstore.New(), seen).live(80) })
	}
	t.Log(seen)
	for _, what := range []string{"replaced", "retracted", "corrected", "forgot", "said again", "raced", "crashed", "lost a reply", "read again"} {
		if seen[what] == 0 {
			t.Errorf("no life has %s", what)
		}
	}
}

func TestFactsStayTrueOnEveryStore(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
		newLife(t, 1, open(t), map[string]int{}).live(80)
	})
}

// The user has one value for each slot at a time. Values recur, and no two slots share one.
var slots = map[string][]string{
	"town":   {"Oulu", "Tartu", "Riga"},
	"cat":    {"Misu", "Pekko", "Viiru"},
	"doctor": {"Aalto", "Kask", "Ozola"},
}

var (
	statement  = regexp.MustCompile(`^My (\w+) is (no longer )?(\w+)\.$`)
	factWorded = regexp.MustCompile(`^The (\w+) is (\w+)\.$`)
)

func factText(slot, value string) string { return fmt.Sprintf("The %s is %s.", slot, value) }

// A word is the user's latest on a slot.
type word struct {
	value                string
	retracted, forgotten bool
}

type life struct {
	*testing.T
	seed     uint64
	random   *rand.Rand
	database backend.Backend
	bank     *builtin.Bank
	seen     map[string]int
	log      []string

	said  map[string][]memorybank.Entry
	saved map[string]int
	// latest is by slot. The other maps are by value.
	latest      map[string]word
	forgottenAt map[string]time.Time
	// knownSince is when the user first gave a value since it was last forgotten.
	knownSince        map[string]time.Time
	byHand, corrected map[string]bool
	// ended has the id of each fact that has been seen as history.
	ended map[string]bool

	// wordy makes the agent's replies long, so that messages are packed into segments.
	wordy bool
	// calm turns off the faults and the races. depth is how many operations are under way.
	calm      bool
	depth     int
	badInARow int
}

func newLife(t *testing.T, seed uint64, database backend.Backend, seen map[string]int) *life {
	l := &life{
		T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 18)), database: database, seen: seen,
		said: map[string][]memorybank.Entry{}, saved: map[string]int{}, latest: map[string]word{},
		forgottenAt: map[string]time.Time{}, knownSince: map[string]time.Time{},
		byHand: map[string]bool{}, corrected: map[string]bool{}, ended: map[string]bool{},
	}
	l.bank = l.instance()
	l.wordy = seed%3 == 1
	return l
}

func (l *life) instance() *builtin.Bank {
	return builtin.New(&unreliable{Backend: l.database, life: l}, builtin.Options{Extractor: l, Logger: slog.New(slog.DiscardHandler)})
}

func (l *life) note(format string, args ...any) {
	l.log = append(l.log, strings.Repeat("  ", l.depth)+fmt.Sprintf(format, args...))
}

func (l *life) fail(format string, args ...any) {
	l.Helper()
	l.Fatalf("seed %d: %s\n%s", l.seed, fmt.Sprintf(format, args...), strings.Join(l.log, "\n"))
}

func (l *life) oneIn(n int) bool { return !l.calm && l.random.IntN(n) == 0 }

func pick[T any](l *life, items ...T) T { return items[l.random.IntN(len(items))] }

func (l *life) anySession() string { return fmt.Sprint("s", l.random.IntN(5)) }

func (l *life) anySlot() string { return pick(l, "town", "cat", "doctor") }

// tick returns a time that nothing before has had.
func tick() time.Time {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	return time.Now()
}

func (l *life) live(steps int) {
	for range steps {
		pick(l, l.state, l.state, l.state, l.retract, l.echo, l.echo, l.save, l.save, l.distil, l.distil, l.correct, l.add, l.forget)()
		l.checkAlways()
		if l.random.IntN(30) == 0 {
			l.checkCaughtUp()
		}
	}
	l.checkCaughtUp()
}

// What is said.

func (l *life) say(session, author, text string) {
	seq := int64(len(l.said[session]) + 1)
	entry := memorybank.Entry{Seq: seq, EventID: fmt.Sprint(session, "e", seq), Author: author, Time: tick(), Text: text}
	l.said[session] = append(l.said[session], entry)
	l.note("%s %s: %.60s", entry.EventID, author, text)
}

func (l *life) give(slot, value string) {
	l.latest[slot] = word{value: value}
	if l.knownSince[value].IsZero() {
		l.knownSince[value] = time.Now()
		if !l.forgottenAt[value].IsZero() {
			l.seen["said again"]++
		}
	}
}

func (l *life) state() {
	slot, session := l.anySlot(), l.anySession()
	value := pick(l, slots[slot]...)
	l.give(slot, value)
	l.say(session, "user", fmt.Sprintf("My %s is %s.", slot, value))
	l.say(session, "clerk", pick(l, "Noted.", value+" it is.", "So your "+slot+" is "+value+"."))
}

func (l *life) retract() {
	slot := l.anySlot()
	last := l.latest[slot]
	if last.value == "" || last.retracted || last.forgotten {
		return
	}
	l.latest[slot] = word{value: last.value, retracted: true}
	l.say(l.anySession(), "user", fmt.Sprintf("My %s is no longer %s.", slot, last.value))
}

// echo has the agent bring up a value that the user has given, even one that is forgotten.
func (l *life) echo() {
	slot, session := l.anySlot(), l.anySession()
	value := pick(l, slots[slot]...)
	if l.knownSince[value].IsZero() && l.forgottenAt[value].IsZero() {
		return
	}
	l.say(session, "user", "Any news?")
	l.say(session, "clerk", pick(l, "How is "+value+"?", "My "+slot+" is "+value+"."))
	if l.wordy && len(l.said[session]) < 12 {
		l.say(session, "clerk", strings.Repeat("_", 30_000))
	}
}

// What is done to the bank. A crash is followed by a new instance, and by the same request again if a client made it.

var errCrash = errors.New("crash")

func (l *life) try(do func(*builtin.Bank) error) error {
	bank := l.bank
	if l.depth > 0 {
		bank = l.instance()
	}
	l.depth++
	defer func() { l.depth-- }()
	for {
		err := do(bank)
		if !errors.Is(err, errCrash) {
			return err
		}
		bank = l.instance()
	}
}

func (l *life) save() { l.saveSession(l.anySession()) }

func (l *life) saveSession(session string) {
	end := len(l.said[session])
	first := max(l.saved[session]-pick(l, 0, 0, 3), 0)
	if first == end {
		return
	}
	l.note("save %s", session)
	b := batch(session, 0)
	b.Entries = l.said[session][first:end]
	if err := l.try(func(bank *builtin.Bank) error { return bank.Save(l.Context(), b) }); err != nil {
		l.fail("Save: %v", err)
	}
	l.saved[session] = max(l.saved[session], end)
}

func (l *life) distil() {
	l.note("distil")
	err := l.try(func(bank *builtin.Bank) error {
		_, err := bank.Distil(l.Context(), memorybank.Backlog{App: user.App, User: user.ID})
		return err
	})
	if err != nil {
		l.fail("Distil: %v", err)
	}
}

// quietly does some work with no fault and no race.
func (l *life) quietly(work func()) {
	was := l.calm
	l.calm = true
	work()
	l.calm = was
}

func (l *life) memories(filter memorybank.Filter) (all []memorybank.Memory) {
	l.quietly(func() { all = listFiltered(l.T, l.bank, filter) })
	return all
}

func slotAndValue(fact memorybank.Memory) (slot, value string) {
	match := factWorded.FindStringSubmatch(fact.Text)
	return match[1], match[2]
}

func (l *life) holding(slot string) []memorybank.Memory {
	return slices.DeleteFunc(l.memories(factsOnly), func(m memorybank.Memory) bool { return !strings.HasPrefix(m.Text, "The "+slot) })
}

func (l *life) add() {
	slot := l.anySlot()
	value := pick(l, slots[slot]...)
	if len(l.holding(slot)) > 0 {
		return // With no model, nothing would know that the two are rivals.
	}
	l.note("add %s", value)
	tick()
	l.give(slot, value)
	l.byHand[value] = true
	l.quietly(func() {
		_, err := l.bank.AddFact(l.Context(), user, memorybank.NewFact{Text: factText(slot, value)})
		must(l, err)
	})
}

func (l *life) correct() {
	slot := l.anySlot()
	value := pick(l, slots[slot]...)
	for _, fact := range l.holding(slot) {
		_, old := slotAndValue(fact)
		if old == value {
			return
		}
		l.note("correct %s to %s", old, value)
		before := tick()
		l.byHand[value] = true
		err := l.try(func(bank *builtin.Bank) error {
			_, err := bank.CorrectFact(l.Context(), user, fact.ID, factText(slot, value))
			return err
		})
		if errors.Is(err, sessionstore.ErrInvalid) {
			return // A racing saver has made it history.
		}
		must(l, err)
		l.seen["corrected"]++
		l.corrected[old] = true
		wasKnown := !l.knownSince[value].IsZero()
		l.give(slot, value)
		if !wasKnown {
			l.knownSince[value] = before
		}
	}
}

// forget forgets a fact: by its own id, by that of a message that it came from, or by its words.
func (l *life) forget() {
	before := l.memories(factHistory)
	if len(before) == 0 {
		return
	}
	target := pick(l, before...)
	slot, value := slotAndValue(target)
	id := target.ID
	if sources := target.Sources(); len(sources) > 0 && l.random.IntN(2) == 0 {
		event := pick(l, sources...).EventID
		all := l.memories(history)
		id = all[slices.IndexFunc(all, func(m memorybank.Memory) bool { return m.EventID == event })].ID
	}
	subject := pick(l, "", "", value, "my "+slot+" "+value)
	l.note("forget %s by %s", value, cmp.Or(subject, id))
	tick()
	err := l.try(func(bank *builtin.Bank) error {
		if subject == "" {
			return bank.Forget(l.Context(), user, id)
		}
		_, err := bank.ForgetAbout(l.Context(), user, memorybank.ForgetRequest{Subject: subject})
		return err
	})
	if err != nil && !errors.Is(err, memorybank.ErrNotFound) { // It is not found after a crash that followed the commit.
		l.fail("Forget: %v", err)
	}
	l.seen["forgot"]++

	gone := map[string]bool{value: true}
	after := l.memories(factHistory)
	for _, fact := range before {
		if slices.ContainsFunc(after, func(m memorybank.Memory) bool { return m.ID == fact.ID }) {
			continue
		}
		itsSlot, itsValue := slotAndValue(fact)
		// The text from before a correction goes, but its value is not forgotten if the user has stated it since.
		if !slices.ContainsFunc(after, func(m memorybank.Memory) bool { return m.Text == fact.Text }) {
			gone[itsValue] = true
		}
		if itsValue != value && (itsSlot != slot || !l.corrected[itsValue]) {
			l.fail("forgetting %s took %s, which was never corrected into it", value, itsValue)
		}
	}
	for value := range gone {
		l.forgottenAt[value] = tick()
		delete(l.knownSince, value)
		if l.latest[slot].value == value {
			l.latest[slot] = word{value: value, forgotten: true}
		}
	}
}

// An unreliable backend lets another saver in before a commit, and may lose the commit's reply or crash its caller.
type unreliable struct {
	backend.Backend
	life *life
}

func (u *unreliable) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	l := u.life
	if l.depth < 3 && l.oneIn(8) {
		l.seen["raced"]++
		l.underWayAtCommit(pick(l, l.save, l.distil))
	}
	if l.oneIn(15) {
		l.seen["crashed"]++
		return nil, errCrash
	}
	versions, err := u.Backend.Commit(ctx, writes)
	switch {
	case err == nil && l.oneIn(15):
		l.seen["lost a reply"]++
		return nil, backend.ErrUnavailable
	case err == nil && l.oneIn(15):
		l.seen["crashed"]++
		return nil, errCrash
	}
	return versions, err
}

// underWayAtCommit runs a saver that may not itself be raced by the user, whose own request may be the one that is committing.
func (l *life) underWayAtCommit(saver func()) {
	l.depth += 2
	saver()
	l.depth -= 2
}

// Extract is the model. While it thinks, the user and other savers go on.
func (l *life) Extract(_ context.Context, request memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
	if l.depth == 1 && l.oneIn(3) {
		l.seen["raced"]++
		pick(l, l.save, l.distil, l.distil, l.correct, l.forget)()
	}
	if l.oneIn(10) {
		return answer, errors.New("the model is down")
	}
	if l.badInARow < 4 && l.oneIn(10) {
		l.badInARow++
		return memorybank.Extraction{Facts: []memorybank.ProposedFact{{Text: "The town is Nowhere.", Sources: []string{"m999"}}}}, nil
	}

	type named struct{ id, slot, value string }
	var facts []named
	for _, fact := range request.Known {
		match := factWorded.FindStringSubmatch(fact.Text)
		facts = append(facts, named{fact.ID, match[1], match[2]})
	}
	for _, message := range request.Messages {
		match := statement.FindStringSubmatch(strings.TrimSpace(message.Text))
		if match == nil {
			continue
		}
		// It takes the agent's words for the user's, too.
		slot, retracts, value := match[1], match[2] != "", match[3]
		proposed := memorybank.ProposedFact{Text: factText(slot, value), Sources: []string{message.ID}, Replaces: []string{"f999"}}
		for _, fact := range facts {
			if retracts && fact.value == value {
				l.seen["retracted"]++
				answer.Retracted = append(answer.Retracted, memorybank.Retraction{ID: fact.id, Sources: proposed.Sources})
			}
			if !retracts && fact.slot == slot && fact.value != value {
				l.seen["replaced"]++
				proposed.Replaces = append(proposed.Replaces, fact.id)
			}
		}
		if !retracts {
			answer.Facts = append(answer.Facts, proposed)
			facts = append(facts, named{fmt.Sprint("n", len(answer.Facts)), slot, value})
		}
		isOwn := func(e memorybank.Entry) bool { return e.Text == message.Text }
		if !slices.ContainsFunc(l.said[request.Session.ID], isOwn) {
			l.seen["read again"]++
		}
	}
	l.note("the model: %v", answer)
	return answer, nil
}

// What must hold.

func (l *life) checkAlways() {
	holds := map[string]string{}
	for _, m := range l.memories(history) {
		for value, at := range l.forgottenAt {
			since := l.knownSince[value]
			isAllowed := !since.IsZero() && !m.Time.Before(since)
			if strings.Contains(m.Text, value) && !isAllowed {
				l.fail("%s was forgotten at %v, and is in %+v", value, at, m)
			}
		}
		if m.Kind != memorybank.KindFact {
			continue
		}
		slot, value := slotAndValue(m)
		l.checkSources(m, slot, value)
		if !m.ValidUntil.IsZero() {
			l.ended[m.ID] = true
			continue
		}
		if l.ended[m.ID] {
			l.fail("%s was history, and holds again", m.Text)
		}
		if holds[slot] != "" {
			l.fail("both %s and %s hold", holds[slot], value)
		}
		holds[slot] = value
	}
}

func (l *life) checkSources(fact memorybank.Memory, slot, value string) {
	if len(fact.Sources()) == 0 && !l.byHand[value] {
		l.fail("%s cites nothing", fact.Text)
	}
	for _, source := range fact.Sources() {
		isReal := slices.ContainsFunc(l.said[source.SessionID], func(e memorybank.Entry) bool {
			return e.EventID == source.EventID && e.Author == "user" && e.Text == fmt.Sprintf("My %s is %s.", slot, value)
		})
		if !isReal {
			l.fail("%s cites %v, where the user did not say it", fact.Text, source)
		}
	}
}

// checkCaughtUp saves and distils all that has been said, and then wants the user's latest word.
func (l *life) checkCaughtUp() {
	l.quietly(func() {
		for _, session := range l.random.Perm(5) {
			l.saveSession(fmt.Sprint("s", session))
		}
		report, err := l.bank.Distil(l.Context(), memorybank.Backlog{})
		if err != nil || report.Failed+report.GivenUp > 0 {
			l.fail("the sweep: %+v, %v", report, err)
		}
	})
	l.badInARow = 0
	l.checkAlways()
	for slot, last := range l.latest {
		var got, want string
		for _, fact := range l.holding(slot) {
			_, got = slotAndValue(fact)
		}
		if !last.retracted {
			want = last.value
		}
		// Once the latest word is forgotten, an earlier one that it never met may hold. checkAlways has seen to the rest.
		if got != want && !last.forgotten {
			l.fail("the %s is %q, and the user's latest word is %+v", slot, got, last)
		}
		for _, m := range l.memories(memorybank.Filter{Kind: memorybank.KindMessage}) {
			match := statement.FindStringSubmatch(m.Text)
			states := m.Author == "user" && match != nil && match[1] == slot && match[2] == ""
			if states && match[3] != got {
				l.fail("%s is still shown, and the %s is %q", m.EventID, slot, got)
			}
		}
	}
}
