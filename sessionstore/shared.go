package sessionstore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// userRecord holds a user's user: keys.
type userRecord struct {
	State State `json:"state,omitempty"`
	// Erasure names the erase that is under way, if one is.
	Erasure string `json:"erasure,omitempty"`
	// ErasesMemory says that the erase takes in a Memory, so a sweep that has none cannot finish it.
	ErasesMemory bool `json:"erasesMemory,omitempty"`

	version backend.Version
}

// appRecord holds an app's app: keys.
//
// Every user of an app may add to one counter, so those adds go, with no
// condition, to one of several shard records. A counter's value is its base here
// plus its shards. A set or a delete clears the shards in its own commit, so the
// order of commits alone decides which adds it overwrites.
type appRecord struct {
	State State `json:"state,omitempty"`
	// Sharded lists the keys that the shards may hold a share of.
	Sharded []string `json:"sharded,omitempty"`

	version backend.Version
	// shares is the sum of the shards, by counter name.
	shares map[string]int64
}

const (
	counterShards = 8
	// maxMarks keeps the shards, and a commit that clears them, small. Further counters use the base alone.
	maxMarks = 1000
	// maxAddsPerCommit is Firestore's limit on increments to one document.
	maxAddsPerCommit = 500
	// Unconditional adds cannot be refused, so they are kept far from overflow.
	maxShardedAdd   = 1 << 32
	maxShardedValue = 1 << 61
)

func appKey(app, name string) backend.Key {
	return backend.Key{Partition: backend.Partition{App: app}, ID: "state." + name}
}

func appStateRecord(app string) backend.Key { return appKey(app, "base") }

func shardRecord(app string, shard int) backend.Key { return appKey(app, fmt.Sprint("shard-", shard)) }

// appScan reads the base and the shards at one instant, and pays only for the shards that exist.
func appScan(app string) backend.Scan {
	return record.Prefix(backend.Partition{App: app}, "state.", 1+counterShards)
}

// counterName starts with the format version, since a shard has no data to carry one.
func counterName(key string) string { return "v1_" + record.Digest([]byte(key)) }

func decodeApp(app string, records []backend.Record) (appRecord, error) {
	a := appRecord{shares: map[string]int64{}}
	for _, r := range records {
		if r.Key == appStateRecord(app) {
			a.version = r.Version
			if err := record.Decode(r, &a); err != nil {
				return a, err
			}
		}
		for name, n := range r.Counters {
			a.shares[name] += n
		}
	}
	return a, nil
}

// values returns the app's state with the shards counted in.
func (a appRecord) values() State {
	values := State{}
	maps.Copy(values, a.State)
	for _, key := range a.Sharded {
		share, shared := a.shares[counterName(key)]
		if base, ok := integer(values[key]); ok && shared {
			values[key] = integerValue(base + share)
		}
	}
	return values
}

// appChange is what a commit does to an app's records.
type appChange struct {
	rewritten bool
	adds      map[string]int64
	resets    []string
}

func (c *change) applyToApp(delta Delta) error {
	values := c.app.values()
	c.app.State, c.app.shares, c.app.Sharded = c.app.State.editable(delta), maps.Clone(c.app.shares), slices.Clone(c.app.Sharded)
	if _, err := values.with(delta); err != nil {
		return err
	}
	for _, op := range delta {
		name := counterName(op.Key)
		sharded := slices.Contains(c.app.Sharded, op.Key)
		if n, _ := integer(op.Value); op.Kind == OpAdd {
			base, _ := integer(c.app.State[op.Key])
			small := within(n, maxShardedAdd) && within(base+c.app.shares[name], maxShardedValue)
			if sharded && small && len(c.appChange.adds) < maxAddsPerCommit {
				c.app.shares[name] += n
				c.appChange.adds[name] += n
				continue
			}
			// The base may wrap around. Its sum with the shards, checked above, does not.
			c.app.State[op.Key] = integerValue(base + n)
			if !sharded && c.app.mark(op.Key) && c.app.shares[name] != 0 {
				c.clearShare(name) // It was left by an add that outlived an earlier mark.
			}
		} else {
			if sharded {
				c.clearShare(name)
			}
			if op.Kind == OpDelete {
				delete(c.app.State, op.Key)
			} else if value, err := op.applyTo(c.app.State[op.Key]); err != nil {
				return err
			} else {
				c.app.State[op.Key] = value
			}
		}
		c.appChange.rewritten = true
	}
	return nil
}

func (c *change) clearShare(name string) {
	delete(c.app.shares, name)
	delete(c.appChange.adds, name)
	c.appChange.resets = append(c.appChange.resets, name)
}

// mark makes a key a sharded counter, if there is room. A deleted counter keeps its mark
// until the room is needed, so that an add from a turn that read it before the delete still counts.
func (a *appRecord) mark(key string) bool {
	if len(a.Sharded) >= maxMarks {
		oldest := slices.IndexFunc(a.Sharded, a.deleted)
		if oldest < 0 {
			return false
		}
		a.Sharded = slices.Delete(a.Sharded, oldest, oldest+1)
	}
	a.Sharded = append(a.Sharded, key)
	return true
}

func (a *appRecord) deleted(key string) bool {
	if a.State[key] != nil {
		return false
	}
	_, shared := a.shares[counterName(key)]
	return !shared
}

func within(n, bound int64) bool { return -bound < n && n < bound }

func (a appChange) shardWrites(app string) []backend.Write {
	var writes []backend.Write
	chosen := rand.IntN(counterShards)
	resets := slices.Compact(slices.Sorted(slices.Values(a.resets)))
	for shard := range counterShards {
		w := backend.Write{Op: backend.Count, Key: shardRecord(app, shard), If: backend.Any, Reset: resets}
		if shard == chosen {
			w.Add = a.adds
		}
		if len(w.Reset)+len(w.Add) > 0 {
			writes = append(writes, w)
		}
	}
	return writes
}
