package storetest

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	ss "github.com/hearth/hearth/sessionstore"
)

var raceRules = []rule{
	holds("RacingWritersLoseNoUpdate", func(w *world) {
		const writers, rounds = 6, 4
		keys := []ss.Key{w.key, w.session("second"), w.sessionOf("bob")}
		for _, key := range keys {
			w.create(key, `{}`)
		}
		w.ok(errors.Join(race(writers, func(i int) error {
			for round := range rounds {
				ops := countOnce()
				for _, prefix := range prefixes {
					ops = append(ops, push(prefix+"list", fmt.Sprint(i*rounds+round)), set(fmt.Sprint(prefix, "own", i), fmt.Sprint(round)))
				}
				if _, err := w.either(i).Append(w.ctx, keys[i/2], patch(ops...)); err != nil {
					return err
				}
			}
			return nil
		})...))
		session := w.get(w.key)
		w.equal("events", len(session.Events), 2*rounds)
		for scope, prefix := range prefixes {
			sharers := 2 * (scope + 1)
			var got, want []int
			w.ok(errOf(session.State.Get(prefix+"list", &got)))
			for item := range sharers * rounds {
				want = append(want, item)
			}
			slices.SortStableFunc(got, func(a, b int) int { return a/rounds - b/rounds })
			w.equal(prefix+"list, by writer", got, want)
			w.equal(prefix+"n", string(session.State[prefix+"n"]), fmt.Sprint(sharers*rounds))
			for i := range sharers {
				w.equal("a writer's own key", string(session.State[fmt.Sprint(prefix, "own", i)]), fmt.Sprint(rounds-1))
			}
		}
	}, NoLostUpdates),
	holds("RacingUsersCountExactly", func(w *world) {
		w.ok(errors.Join(race(8, func(i int) error {
			key := w.sessionOf(fmt.Sprint(i))
			if _, err := w.either(i).Create(w.ctx, key, ss.Seed{}); err != nil {
				return err
			}
			for range 5 {
				if _, err := w.either(i).Append(w.ctx, key, patch(add("app:n", 1))); err != nil {
					return err
				}
			}
			return nil
		})...))
		w.hasState(w.sessionOf("0"), `{"app:n":40}`)
	}, NoLostUpdates),
	holds("OneOfRacingCreatesWins", func(w *world) {
		errs := race(6, func(i int) error {
			seed := ss.Seed{State: parseState(counted(i)), Events: dialogue(i / 2)}
			return errOf(w.either(i).Create(w.ctx, w.key, seed))
		})
		winner := slices.Index(errs, nil)
		for _, err := range slices.Delete(errs, max(winner, 0), winner+1) {
			w.fails(err, ss.ErrExists)
		}
		w.hasState(w.key, counted(winner))
		w.hasLog(describe(dialogue(winner / 2))...)
	}, NoLostUpdates),
	holds("RacingAppendsOfOneIDCountOnce", func(w *world) {
		w.create(w.key, `{}`)
		w.ok(errors.Join(race(6, func(i int) error {
			return errOf(w.either(i).Append(w.ctx, w.key, withID("order", patch(countOnce()...))))
		})...))
		w.hasLog("patch")
		w.hasState(w.key, counted(1))
	}, RetriesRepeatNothing),
	holds("AReadSeesAnEventWithAllItsChangesOrNone", func(w *world) {
		const events = 25
		w.create(w.key, counted(0))
		written := w.background(func() error {
			for range events {
				if _, err := w.a.Append(w.ctx, w.key, patch(countOnce()...)); err != nil {
					return err
				}
			}
			return nil
		})
		for seen := 0; seen < events; runtime.Gosched() {
			session := w.get(w.key)
			w.equal("the log went back", len(session.Events) < seen, false)
			seen = len(session.Events)
			w.equal("state", texts(session.State), texts(parseState(counted(seen))))
		}
		w.ok(written())
	}, AtomicCommits),
}
