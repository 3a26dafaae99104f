package storetest

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/sessionstore/backend"
)

// race runs n copies of f at once.
func (db rawDB) race(n int, f func(racer int) error) {
	db.Helper()
	var group errgroup.Group
	for racer := range n {
		group.Go(func() error { return f(racer) })
	}
	if err := group.Wait(); err != nil {
		db.Fatal(err)
	}
}

// attempt reports whether a commit won. Under contention a database may abort
// one, which is ErrUnavailable; with no fault in the network that too is a loss.
func (db rawDB) attempt(writes ...backend.Write) (won bool, err error) {
	_, err = db.backend.Commit(db.Context(), writes)
	if errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrUnavailable) {
		return false, nil
	}
	return err == nil, err
}

func (db rawDB) testRacingCreates() {
	for round := range 5 {
		key := rawKey(fmt.Sprint("round", round))
		var winners atomic.Int64
		db.race(6, func(racer int) error {
			won, err := db.attempt(backend.Write{Key: key, If: backend.Absent, Data: fmt.Append(nil, racer)})
			if won {
				winners.Add(1)
			}
			return err
		})
		if n := winners.Load(); n != 1 {
			db.Fatalf("%d writers created one record", n)
		}
	}
}

// testRacingUpdates lengthens a record by read, change and write, and counts in
// the same commit. Neither may lose an update or keep one from a failed commit.
func (db rawDB) testRacingUpdates() {
	const racers, each, maxAttempts = 4, 5, 500
	count := backend.Write{Op: backend.Count, Key: rawKey("shard"), If: backend.Any, Add: map[string]int64{"n": 1}}
	db.race(racers, func(int) error {
		for done, attempts := 0, 0; done < each; attempts++ {
			if attempts == maxAttempts {
				return errors.New("a writer makes no progress")
			}
			got, err := db.backend.Load(db.Context(), backend.Query{Keys: []backend.Key{rawKey("list")}})
			if err != nil {
				return err
			}
			list := got.Records[0]
			won, err := db.attempt(backend.Write{Key: list.Key, If: list.Version, Data: append(list.Data, 'x')}, count)
			if err != nil {
				return err
			}
			if won {
				done++
			}
		}
		return nil
	})
	db.race(racers, func(int) error {
		_, err := db.backend.Commit(db.Context(), []backend.Write{count})
		return err
	})
	if n := len(db.get(rawKey("list")).Data); n != racers*each {
		db.Errorf("the record kept %d of %d updates", n, racers*each)
	}
	if n := db.get(count.Key).Counters["n"]; n != racers*each+racers {
		db.Errorf("the counter is %d, want %d", n, racers*each+racers)
	}
}

// testRacingChecks looks for write skew: each of two commits changes the record
// that the other checks, so they cannot both succeed.
func (db rawDB) testRacingChecks() {
	for round := range 3 {
		keys := []backend.Key{rawKey(fmt.Sprint("a", round)), rawKey(fmt.Sprint("b", round))}
		versions := db.commit(backend.Write{Key: keys[0]}, backend.Write{Key: keys[1]})
		var winners atomic.Int64
		db.race(2, func(me int) error {
			won, err := db.attempt(
				backend.Write{Op: backend.Check, Key: keys[1-me], If: versions[1-me]},
				backend.Write{Key: keys[me], If: versions[me], Data: []byte("changed")})
			if won {
				winners.Add(1)
			}
			return err
		})
		if winners.Load() == 2 {
			db.Fatal("both commits succeeded, though each broke the other's Check")
		}
	}
}

// testSnapshot reads, by key and by every kind of scan, records that a writer
// keeps changing together.
func (db rawDB) testSnapshot() {
	const steps = 40
	write := func(step int) error {
		var writes []backend.Write
		for _, id := range []string{"key1", "key2", "byid", "byrank", "bydue", "leader"} {
			writes = append(writes, backend.Write{Key: rawKey(id), If: backend.Any, Data: []byte{byte(step)}, Rank: id, Due: id})
		}
		_, err := db.backend.Commit(db.Context(), writes)
		return err
	}
	only := func(order backend.Order, id string) backend.Scan {
		return backend.Scan{Order: order, Partition: rawPartition, From: id, To: id + "0", Limit: 1, MayLead: id == "leader"}
	}
	query := backend.Query{
		Keys:  []backend.Key{rawKey("key1"), rawKey("key2")},
		Scans: []backend.Scan{only(backend.ByID, "byid"), only(backend.ByRank, "byrank"), only(backend.ByDue, "bydue"), only(backend.ByID, "leader")},
	}
	if err := write(0); err != nil {
		db.Fatal(err)
	}
	var committed atomic.Int64
	db.race(3, func(racer int) error {
		if racer == 0 {
			defer committed.Store(steps + 1) // also releases the readers after a failure
			for step := 1; step <= steps; step++ {
				if err := write(step); err != nil {
					return err
				}
				committed.Store(int64(step))
			}
			return nil
		}
		for floor := committed.Load(); floor <= steps; floor = committed.Load() {
			query := query
			query.MayTear = racer == 2
			got, err := db.backend.Load(db.Context(), query)
			if err != nil {
				return err
			}
			if query.MayTear && !got.OneInstant {
				continue
			}
			if err := checkOneInstant(got, byte(floor)); err != nil {
				return err
			}
		}
		return nil
	})
}

func checkOneInstant(got backend.Result, floor byte) error {
	records := got.Records
	for _, scan := range got.Scans {
		records = append(records, scan...)
	}
	var steps []byte
	for _, record := range records {
		steps = append(steps, record.Data...)
	}
	if len(steps) != 6 {
		return fmt.Errorf("Load saw %d of 6 records", len(steps))
	}
	if steps[0] < floor {
		return fmt.Errorf("Load saw step %d after step %d was committed", steps[0], floor)
	}
	for i, step := range steps {
		mayLead := i == len(steps)-1
		if step < steps[0] || (step > steps[0] && !mayLead) {
			return fmt.Errorf("Load mixed the steps %v", steps)
		}
	}
	return nil
}
