package sessionstore

import (
	"encoding/json"
	"slices"

	"github.com/hearth/hearth/internal/jsonx"
)

func mirror(delta Delta, after State) State {
	var mirrored State
	for _, op := range delta.In(SessionScope) {
		if op.Kind == OpSet {
			continue
		}
		if mirrored == nil {
			mirrored = State{}
		}
		if mirrored[op.Key] = after[op.Key]; after[op.Key] == nil {
			mirrored[op.Key] = json.RawMessage("null")
		}
	}
	return mirrored
}

func (c *change) encodeEntry(e entry, body []byte) ([]byte, error) {
	full := c.lineBytes >= inlineCommitBytes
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
