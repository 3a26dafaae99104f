package sessionstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has State, the Delta that changes it, and the records of user: and app: state with their counters.

// A Scope says who shares a state key. It is the key's prefix.
type Scope string

// The four scopes.
const (
	SessionScope Scope = ""      // this session
	UserScope    Scope = "user:" // this user's sessions in this app
	AppScope     Scope = "app:"  // every session of this app
	TempScope    Scope = "temp:" // this turn; never stored
)

var storedScopes = conversation.StoredScopes[Scope]()

// ScopeOf returns the scope of a state key.
func ScopeOf(key string) Scope {
	for _, scope := range []Scope{UserScope, AppScope, TempScope} {
		if strings.HasPrefix(key, string(scope)) {
			return scope
		}
	}
	return SessionScope
}

// Name returns "session", "user", "app" or "temp".
func (s Scope) Name() string {
	if s == SessionScope {
		return "session"
	}
	return strings.TrimSuffix(string(s), ":")
}

// State maps keys, with their scope prefixes, to JSON values.
type State map[string]json.RawMessage

// Get decodes the value of key into v, and reports whether the key exists.
func (s State) Get(key string, v any) (bool, error) {
	value, ok := s[key]
	if !ok {
		return false, nil
	}
	err := json.Unmarshal(value, v)
	if err == nil {
		return true, nil
	}
	if scope := ScopeOf(key); scope == AppScope || scope == TempScope {
		err = unquotedError{text: fmt.Sprintf("its value does not decode into a %T", v), cause: err}
	}
	return true, fmt.Errorf("state key %q: %w", key, err)
}

// An unquotedError keeps its cause out of its text. A decoder's error can quote an app: or temp:
// value, and a tool's error is shown to the end user, who must not see those.
type unquotedError struct {
	text  string
	cause error
}

func (e unquotedError) Error() string { return e.text }

func (e unquotedError) Unwrap() error { return e.cause }

// In returns the keys that lie in the given scopes.
func (s State) In(scopes ...Scope) State {
	within := State{}
	for key, value := range s {
		if slices.Contains(scopes, ScopeOf(key)) {
			within[key] = value
		}
	}
	return within
}

// Delta returns the sets that produce s, in key order.
func (s State) Delta() Delta {
	var delta Delta
	for _, key := range slices.Sorted(maps.Keys(s)) {
		delta = append(delta, Op{Kind: OpSet, Key: key, Value: s[key]})
	}
	return delta
}

// With returns the state that the delta leads to, and leaves s as it is. It
// fails as a Store would: with ErrInvalid or ErrTooLarge.
func (s State) With(delta Delta) (State, error) {
	delta, err := delta.normalized()
	if err != nil {
		return nil, err
	}
	return s.with(delta)
}

// with is With for a delta that is already normalized.
func (s State) with(delta Delta) (State, error) {
	next := s.editable(delta)
	for _, op := range delta {
		if err := next.applyInPlace(op); err != nil {
			return nil, err
		}
	}
	for _, scope := range storedScopes {
		if !delta.touches(scope) {
			continue
		}
		// A state that is over the limit already may still shrink.
		if size := next.size(scope); size > MaxStateBytes && size > s.size(scope) {
			return nil, fmt.Errorf("%w: %s state would have %d bytes and the limit is %d (768 KiB)",
				ErrTooLarge, scope.Name(), size, MaxStateBytes)
		}
	}
	return next, nil
}

// withSessionChanges applies the part of a stored delta that is in session scope. If there is none, it returns s itself.
func (s State) withSessionChanges(delta Delta) (State, error) {
	if !delta.touches(SessionScope) {
		return s, nil
	}
	return s.with(delta.In(SessionScope))
}

// applyInPlace changes s, which must have come from editable.
func (s State) applyInPlace(op Op) error {
	if op.Kind == OpDelete {
		delete(s, op.Key)
		return nil
	}
	value, err := op.applyTo(s[op.Key])
	if err != nil {
		return err
	}
	s[op.Key] = value
	return nil
}

// editable returns a copy of s that the delta can be applied to in place.
// The copy shares its values with s, except for the lists that the delta appends to.
func (s State) editable(delta Delta) State {
	copied := make(State, len(s))
	maps.Copy(copied, s)
	cloned := map[string]bool{}
	for _, op := range delta {
		if op.Kind == OpAppend && s[op.Key] != nil && !cloned[op.Key] {
			copied[op.Key] = slices.Clone(s[op.Key])
			cloned[op.Key] = true
		}
	}
	return copied
}

// size is the length of a scope as a JSON object, if no key needs an escape.
func (s State) size(scope Scope) int {
	size := 1
	for key, value := range s {
		if ScopeOf(key) == scope {
			size += len(key) + len(value) + len(`"":,`)
		}
	}
	return size
}

// memory estimates what the decoded state takes.
func (s State) memory() int {
	const bytesPerKey = 100
	size := 0
	for key, value := range s {
		size += bytesPerKey + len(key) + cap(value)
	}
	return size
}

// clone copies the values too, so that a caller can do anything to the result.
func (s State) clone() State {
	copied := make(State, len(s))
	for key, value := range s {
		copied[key] = slices.Clone(value)
	}
	return copied
}

// parseInteger reads a counter. A missing value is 0.
func parseInteger(value json.RawMessage) (int64, bool) {
	if value == nil {
		return 0, true
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil
}

func integerValue(n int64) json.RawMessage { return strconv.AppendInt(nil, n, 10) }

// changeTo returns the deletes and sets that turn s into target.
func (s State) changeTo(target State) Delta {
	var delta Delta
	for _, op := range s.Delta() {
		if target[op.Key] == nil {
			delta.Delete(op.Key)
		}
	}
	for _, op := range target.Delta() {
		if !bytes.Equal(s[op.Key], op.Value) {
			delta = append(delta, op)
		}
	}
	return delta
}

// An OpKind is a way to change a state key.
type OpKind string

// The four operations.
const (
	// OpSet replaces the key's whole value. Null is a value.
	OpSet OpKind = "set"
	// OpDelete removes the key.
	OpDelete OpKind = "delete"
	// OpAdd adds to a 64-bit integer. A missing key counts as 0.
	OpAdd OpKind = "add"
	// OpAppend adds one item to a list. A missing key counts as the empty list.
	OpAppend OpKind = "append"
)

// An Op is one change to one state key.
type Op struct {
	Kind  OpKind          `json:"op"`
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

// A Delta is a list of changes, applied in order and all or none.
type Delta []Op

// Set records that key takes the value, as JSON.
func (d *Delta) Set(key string, value any) error { return d.record(OpSet, key, value) }

// Append records that item, as JSON, joins the list under key.
func (d *Delta) Append(key string, item any) error { return d.record(OpAppend, key, item) }

// Add records that n is added to the integer under key.
func (d *Delta) Add(key string, n int64) {
	*d = append(*d, Op{Kind: OpAdd, Key: key, Value: integerValue(n)})
}

// Delete records that key is removed.
func (d *Delta) Delete(key string) { *d = append(*d, Op{Kind: OpDelete, Key: key}) }

func (d *Delta) record(kind OpKind, key string, value any) error {
	data, err := jsonx.Marshal(value)
	if err != nil {
		return invalid("state key %q: the value is not JSON: %v", key, err)
	}
	*d = append(*d, Op{Kind: kind, Key: key, Value: data})
	return nil
}

// In returns the changes to keys in the given scopes.
func (d Delta) In(scopes ...Scope) Delta {
	var within Delta
	for _, op := range d {
		if slices.Contains(scopes, ScopeOf(op.Key)) {
			within = append(within, op)
		}
	}
	return within
}

func (d Delta) touches(scope Scope) bool {
	return slices.ContainsFunc(d, func(op Op) bool { return ScopeOf(op.Key) == scope })
}

// normalized checks the delta, and returns one with the same effect that shares no memory with it.
// In the result, a key that is set has no other operation: "set n 1, add n 2" becomes "set n 3".
// ADK's event shape needs that, since it could not tell a set from the mirror of an add.
func (d Delta) normalized() (Delta, error) {
	var out Delta
	// setAt holds the index in out of the set of each key that has one.
	setAt := map[string]int{}
	for _, op := range d {
		op, err := op.checked()
		if err != nil {
			return nil, err
		}
		i, isSet := setAt[op.Key]
		switch {
		case isSet && op.Kind == OpDelete:
			delete(setAt, op.Key)
			out[i] = op
		case isSet:
			out[i].Value, err = op.applyTo(out[i].Value)
			if err != nil {
				return nil, err
			}
		case op.Kind == OpSet:
			setAt[op.Key] = len(out)
			out = append(out, op)
		default:
			out = append(out, op)
		}
	}
	// Drop the operations that came before a set of their key.
	kept := out[:0]
	for i, op := range out {
		setIndex, isSet := setAt[op.Key]
		if !isSet || setIndex == i {
			kept = append(kept, op)
		}
	}
	return kept, nil
}

// checked checks the operation, and returns it with a compact copy of its value.
func (op Op) checked() (Op, error) {
	switch {
	case len(op.Key) > MaxKeyBytes:
		return op, invalid("state key %.40q… has %d bytes and the limit is %d", op.Key, len(op.Key), MaxKeyBytes)
	case op.Key == string(ScopeOf(op.Key)):
		return op, invalid("state key %q has no name", op.Key)
	case !utf8.ValidString(op.Key) || !utf8.Valid(op.Value):
		return op, invalid("state key %q or its value is not valid UTF-8", op.Key)
	case op.Kind == OpDelete:
		return Op{Kind: OpDelete, Key: op.Key}, nil
	case op.Kind != OpSet && op.Kind != OpAdd && op.Kind != OpAppend:
		return op, invalid("state key %q: unknown op %.40q; use set, add, append or delete", op.Key, op.Kind)
	case len(op.Value) == 0:
		return op, invalid("state key %q: %s needs a value", op.Key, op.Kind)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, op.Value); err != nil {
		return op, invalid("state key %q: the value is not JSON: %v", op.Key, err)
	}
	op.Value = compact.Bytes()
	depth := jsonx.Depth(op.Value)
	if op.Kind == OpAppend {
		depth++ // The item will lie in a list.
	}
	if depth > MaxDepth {
		return op, invalid("state key %q: the value has %d levels of nesting and the limit is %d", op.Key, depth, MaxDepth)
	}
	_, isInteger := parseInteger(op.Value)
	if op.Kind == OpAdd && !isInteger {
		return op, invalid("state key %q: the value to add must be a 64-bit integer", op.Key)
	}
	return op, nil
}

// applyTo returns what a set, add or append makes of a value, which is nil if
// the key is missing. An append extends the value in place, so the caller must own it.
func (op Op) applyTo(value json.RawMessage) (json.RawMessage, error) {
	switch op.Kind {
	case OpAdd:
		return op.addTo(value)
	case OpAppend:
		return op.appendTo(value)
	}
	return op.Value, nil
}

func (op Op) addTo(value json.RawMessage) (json.RawMessage, error) {
	before, ok := parseInteger(value)
	if !ok {
		return nil, invalid("state key %q: cannot add, because it does not hold a 64-bit integer", op.Key)
	}
	n, _ := parseInteger(op.Value) // checked has made sure of it.
	sum := before + n
	overflowed := (sum > before) != (n > 0)
	if overflowed {
		return nil, invalid("state key %q: the sum overflows a 64-bit integer", op.Key)
	}
	return integerValue(sum), nil
}

// appendTo edits the list's JSON text, which spares decoding a long list.
func (op Op) appendTo(list json.RawMessage) (json.RawMessage, error) {
	list = bytes.TrimSpace(list)
	if len(list) == 0 || string(list) == "[]" {
		return slices.Concat([]byte("["), op.Value, []byte("]")), nil
	}
	if list[0] != '[' {
		return nil, invalid("state key %q: cannot append, because it does not hold a list", op.Key)
	}
	list[len(list)-1] = ','
	list = append(list, op.Value...)
	return append(list, ']'), nil
}

// State that sessions share. Session state is in the head, and these records hold the rest.

// A userRecord holds a user's user: keys.
type userRecord struct {
	State State `json:"state,omitempty"`
	// Erasure names the erase that is under way, if one is.
	Erasure string `json:"erasure,omitempty"`
	// ErasesMemory says that the erase covers long-term memory, so a sweep with no Memory cannot finish it.
	ErasesMemory bool `json:"erasesMemory,omitempty"`

	version backend.Version
}

// An appRecord holds an app's app: keys.
//
// Every user of an app may add to one counter. So that they do not queue on this record, an add
// goes to one of several shard records, with no condition. A counter's value is its base here plus
// its shares in the shards. A set or a delete clears the shares in its own commit, so the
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
	// maxShardedKeys keeps the shards small, and so the commit that clears them. Further counters use the base alone.
	maxShardedKeys = 1000
	// maxAddsPerCommit is Firestore's limit on increments to one document.
	maxAddsPerCommit = 500
	// An add to a shard has no condition and cannot be refused, so such adds are kept far from overflow.
	maxShardedAdd   = 1 << 32
	maxShardedValue = 1 << 61
)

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
		share, hasShare := a.shares[counterName(key)]
		base, isInteger := parseInteger(values[key])
		if hasShare && isInteger {
			values[key] = integerValue(base + share)
		}
	}
	return values
}

// An appChange is what a commit does to an app's records.
type appChange struct {
	// rewritten says that the base record has changed.
	rewritten bool
	// adds go to one shard, and resets are cleared in every shard. Both are by counter name.
	adds   map[string]int64
	resets []string
}

// applyToApp applies a delta of app: keys.
func (c *change) applyToApp(delta Delta) error {
	// Check the delta against the whole values, shares included.
	if _, err := c.app.values().with(delta); err != nil {
		return err
	}
	c.app.State = c.app.State.editable(delta)
	c.app.Sharded = slices.Clone(c.app.Sharded)
	c.app.shares = maps.Clone(c.app.shares)
	for _, op := range delta {
		if op.Kind == OpAdd {
			c.addToAppCounter(op)
			continue
		}
		if slices.Contains(c.app.Sharded, op.Key) {
			c.clearShare(counterName(op.Key))
		}
		if err := c.app.State.applyInPlace(op); err != nil {
			return err
		}
		c.appChange.rewritten = true
	}
	return nil
}

// addToAppCounter adds to a shard if it can. Otherwise it adds to the base, and makes the counter sharded for next time.
func (c *change) addToAppCounter(op Op) {
	name := counterName(op.Key)
	n, _ := parseInteger(op.Value)
	base, _ := parseInteger(c.app.State[op.Key])
	sharded := slices.Contains(c.app.Sharded, op.Key)
	farFromOverflow := isWithin(n, maxShardedAdd) && isWithin(base+c.app.shares[name], maxShardedValue)
	if sharded && farFromOverflow && len(c.appChange.adds) < maxAddsPerCommit {
		c.app.shares[name] += n
		c.appChange.adds[name] += n
		return
	}
	// The base may wrap around. Its sum with the shares does not: the caller has checked that.
	c.app.State[op.Key] = integerValue(base + n)
	c.appChange.rewritten = true
	if sharded {
		return
	}
	started := c.app.startSharding(op.Key)
	if started && c.app.shares[name] != 0 {
		c.clearShare(name) // A late add left this share, after the key was last sharded.
	}
}

func (c *change) clearShare(name string) {
	delete(c.app.shares, name)
	delete(c.appChange.adds, name)
	c.appChange.resets = append(c.appChange.resets, name)
}

// startSharding adds a key to Sharded, and reports false if the list is full. A deleted counter stays on the list
// until its place is needed, so that an add still counts if its turn read the counter before the delete.
func (a *appRecord) startSharding(key string) bool {
	if len(a.Sharded) >= maxShardedKeys {
		oldest := slices.IndexFunc(a.Sharded, a.isDeleted)
		if oldest < 0 {
			return false
		}
		a.Sharded = slices.Delete(a.Sharded, oldest, oldest+1)
	}
	a.Sharded = append(a.Sharded, key)
	return true
}

func (a *appRecord) isDeleted(key string) bool {
	if a.State[key] != nil {
		return false
	}
	_, shared := a.shares[counterName(key)]
	return !shared
}

func isWithin(n, bound int64) bool { return -bound < n && n < bound }

// shardWrites sends the adds to one random shard, and the resets to all.
func (a appChange) shardWrites(app string) []backend.Write {
	var writes []backend.Write
	chosen := rand.IntN(counterShards)
	resets := slices.Compact(slices.Sorted(slices.Values(a.resets)))
	for shard := range counterShards {
		w := backend.Write{Op: backend.Count, Key: shardRecord(app, shard), If: backend.Any, Reset: resets}
		if shard == chosen {
			w.Add = a.adds
		}
		if len(w.Reset) > 0 || len(w.Add) > 0 {
			writes = append(writes, w)
		}
	}
	return writes
}
