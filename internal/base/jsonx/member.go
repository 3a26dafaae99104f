package jsonx

import (
	"encoding/json"
	"strconv"
	"strings"
)

// A Path leads into a JSON value by object keys and array indexes.
type Path []string

// String spells the path as in "parts[0].text".
func (p Path) String() string {
	var out strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			out.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			out.WriteByte('.')
		}
		out.WriteString(step)
	}
	return out.String()
}

// Lookup returns what lies at the path in value.
func (p Path) Lookup(value json.RawMessage) (json.RawMessage, bool) {
	for _, step := range p {
		var object map[string]json.RawMessage
		if list, i, ok := index(value, step); ok {
			value = list[i]
		} else if json.Unmarshal(value, &object) != nil || object[step] == nil {
			return nil, false
		} else {
			value = object[step]
		}
	}
	return value, true
}

func index(value json.RawMessage, step string) (list []json.RawMessage, i int, ok bool) {
	i, err := strconv.Atoi(step)
	if err != nil || json.Unmarshal(value, &list) != nil {
		return nil, 0, false
	}
	return list, i, i >= 0 && i < len(list)
}

// A Member is a value and its place in a larger one.
type Member struct {
	Path  Path            `json:"path"`
	Value json.RawMessage `json:"value"`
}

// Insert puts the members into a JSON value. One whose parent is gone is left out.
func Insert(into json.RawMessage, members []Member) (json.RawMessage, error) {
	below := map[string][]Member{}
	for _, m := range members {
		if len(m.Path) == 0 {
			return m.Value, nil
		}
		below[m.Path[0]] = append(below[m.Path[0]], Member{m.Path[1:], m.Value})
	}
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var err error
	switch {
	case len(members) == 0:
	case json.Unmarshal(into, &object) == nil && object != nil:
		for key, inner := range below {
			if object[key], err = Insert(object[key], inner); err != nil {
				return nil, err
			} else if object[key] == nil {
				delete(object, key)
			}
		}
		return Marshal(object)
	case json.Unmarshal(into, &list) == nil:
		for i := range list {
			if list[i], err = Insert(list[i], below[strconv.Itoa(i)]); err != nil {
				return nil, err
			}
		}
		return Marshal(list)
	}
	return into, nil
}
