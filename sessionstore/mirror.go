package sessionstore

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// An event's mirror is what its adds, appends and deletes left in session scope. It is for
// ADK's clients, which know only sets. The store itself never applies one.

// maxMirrorBytes bounds a stored mirror, or each append would store its whole list again.
const maxMirrorBytes = 4 << 10

// mirror returns the whole mirror of a delta, given the state that it led to.
func mirror(delta Delta, after State) State {
	var mirrored State
	for _, op := range delta.In(SessionScope) {
		if op.Kind == OpSet {
			continue
		}
		if mirrored == nil {
			mirrored = State{}
		}
		mirrored[op.Key] = mirroredValue(after, op.Key)
	}
	return mirrored
}

// mirroredValue is null for a key that was deleted.
func mirroredValue(state State, key string) json.RawMessage {
	if state[key] == nil {
		return json.RawMessage("null")
	}
	return state[key]
}

// storedMirror returns as many keys of a mirror as fit maxMirrorBytes, the smallest values first.
func storedMirror(whole State) State {
	bySize := func(a, b string) int {
		return cmp.Or(cmp.Compare(len(whole[a]), len(whole[b])), cmp.Compare(a, b))
	}
	var kept State
	size := len("{")
	for _, key := range slices.SortedFunc(maps.Keys(whole), bySize) {
		quotedKey, _ := jsonx.Marshal(key) // A string always encodes.
		size += len(quotedKey) + len(":") + len(whole[key]) + len(",")
		if size > maxMirrorBytes {
			break
		}
		if kept == nil {
			kept = State{}
		}
		kept[key] = whole[key]
	}
	return kept
}

// encodeEntry returns an entry's line in the log. What is too large for a page goes in blobs.
func (c *change) encodeEntry(e entry, body []byte) ([]byte, error) {
	full := c.lineBytes >= inlineCommitBytes
	e.Mirror = storedMirror(e.Mirror)
	if e.Mirror.size(SessionScope) > inlineMirrorBytes || full && e.Mirror != nil {
		data, err := jsonx.Marshal(e.Mirror)
		if err != nil {
			return nil, err
		}
		e.Mirror, e.MirrorBlob = nil, c.addBlob(data)
	}
	if len(body) > inlineBodyBytes || full {
		e.BodyBlob = c.addBlob(body)
		return jsonx.Marshal(e)
	}
	line, err := jsonx.Marshal(e)
	if err != nil {
		return nil, err
	}
	return slices.Concat(line[:len(line)-1], []byte(`,"body":`), body, []byte("}")), nil
}
