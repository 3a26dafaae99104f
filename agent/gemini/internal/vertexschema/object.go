package vertexschema

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file parses and writes JSON with each object's members in their order, which a Go map would lose.

// An object is a JSON object that keeps the order of its members. Its methods leave it unchanged.
type object []member

type member struct {
	key string
	// value is an object, a []any, a string, a json.Number, a bool or nil.
	value any
}

func (o object) index(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

func (o object) has(key string) bool { return o.index(key) >= 0 }

// get returns nil for a key that is missing.
func (o object) get(key string) any {
	if i := o.index(key); i >= 0 {
		return o[i].value
	}
	return nil
}

// list returns a member that is a list, or else nil.
func (o object) list(key string) []any {
	list, _ := o.get(key).([]any)
	return list
}

// child returns a member that is an object, or else nil.
func (o object) child(key string) object {
	child, _ := o.get(key).(object)
	return child
}

// with returns a copy in which a member is set. A member that exists keeps its place.
func (o object) with(key string, value any) object {
	changed := slices.Clone(o)
	if i := o.index(key); i >= 0 {
		changed[i].value = value
		return changed
	}
	return append(changed, member{key, value})
}

func (o object) without(keys ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return slices.Contains(keys, m.key) })
}

func (o object) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, m := range o {
		key, err := jsonx.Marshal(m.key)
		if err != nil {
			return nil, err
		}
		value, err := jsonx.Marshal(m.value)
		if err != nil {
			return nil, err
		}
		members = append(members, slices.Concat(key, []byte(":"), value))
	}
	joined := bytes.Join(members, []byte(","))
	return slices.Concat([]byte("{"), joined, []byte("}")), nil
}

// parse reads valid JSON.
func parse(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parseValue(decoder)
}

func parseValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	switch {
	case err != nil:
		return nil, err
	case token == json.Delim('{'):
		return parseObject(decoder)
	case token == json.Delim('['):
		return parseList(decoder)
	}
	return token, nil
}

func parseObject(decoder *json.Decoder) (object, error) {
	// Read the object as a list, because a Decoder gives its keys and values as one run of tokens.
	tokens, err := parseList(decoder)
	if err != nil {
		return nil, err
	}
	members := object{}
	for pair := range slices.Chunk(tokens, 2) {
		key, _ := pair[0].(string)
		members = append(members, member{key, pair[1]})
	}
	return members, nil
}

// parseList reads values up to the closing bracket or brace, and then reads that too.
func parseList(decoder *json.Decoder) ([]any, error) {
	items := []any{}
	for decoder.More() {
		item, err := parseValue(decoder)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	return items, err
}
