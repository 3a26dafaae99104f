package sessionstore

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/jsonx"
)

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
func (d *Delta) Add(key string, n int64) { *d = append(*d, Op{OpAdd, key, integerValue(n)}) }

// Delete records that key is removed.
func (d *Delta) Delete(key string) { *d = append(*d, Op{Kind: OpDelete, Key: key}) }

func (d *Delta) record(kind OpKind, key string, value any) error {
	data, err := jsonx.Marshal(value)
	if err != nil {
		return invalid("state key %q: the value is not JSON: %v", key, err)
	}
	*d = append(*d, Op{kind, key, data})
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

// normalized checks the delta and returns an equal one that shares no memory
// with it, in which a key that is set has no other operation. ADK's event shape
// needs that: it could not tell a set from the mirror of an add.
func (d Delta) normalized() (Delta, error) {
	var out Delta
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
			if out[i].Value, err = op.applyTo(out[i].Value); err != nil {
				return nil, err
			}
		case op.Kind == OpSet:
			setAt[op.Key] = len(out)
			fallthrough
		default:
			out = append(out, op)
		}
	}
	kept := out[:0]
	for at, op := range out {
		if i, isSet := setAt[op.Key]; !isSet || i == at {
			kept = append(kept, op)
		}
	}
	return kept, nil
}

// checked returns the operation with a compact copy of its value.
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
		depth++
	}
	if depth > MaxDepth {
		return op, invalid("state key %q: the value has %d levels of nesting and the limit is %d", op.Key, depth, MaxDepth)
	}
	if _, ok := integer(op.Value); op.Kind == OpAdd && !ok {
		return op, invalid("state key %q: the value to add must be a 64-bit integer", op.Key)
	}
	return op, nil
}

// applyTo returns what a set, add or append makes of a value, which is nil if
// the key is missing. An append extends the value in place, so the caller must own it.
func (op Op) applyTo(value json.RawMessage) (json.RawMessage, error) {
	switch op.Kind {
	case OpAdd:
		have, ok := integer(value)
		if !ok {
			return nil, invalid("state key %q: cannot add, because it does not hold a 64-bit integer", op.Key)
		}
		n, _ := integer(op.Value)
		if sum := have + n; (sum > have) == (n > 0) {
			return integerValue(sum), nil
		}
		return nil, invalid("state key %q: the sum overflows a 64-bit integer", op.Key)
	case OpAppend:
		if value = bytes.TrimSpace(value); len(value) == 0 || string(value) == "[]" {
			return slices.Concat([]byte("["), op.Value, []byte("]")), nil
		}
		if value[0] != '[' {
			return nil, invalid("state key %q: cannot append, because it does not hold a list", op.Key)
		}
		value[len(value)-1] = ','
		return append(append(value, op.Value...), ']'), nil
	}
	return op.Value, nil
}
