package sessionstore

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// In returns a copy of the event with the state of the given scopes alone. Besides
// the Delta, it clears the keys of other scopes from the Metadata and from the members
// that an import brought, where other runtimes keep state. The Content is shared.
func (e *Event) In(scopes ...Scope) *Event {
	filter := scopeFilter(scopes)
	within := *e
	within.Delta = e.Delta.In(scopes...)
	if e.mirror != nil {
		within.mirror = e.mirror.In(scopes...)
	}
	within.Metadata = maps.Clone(e.Metadata)
	for name, value := range e.Metadata {
		if filter.drops(name) {
			delete(within.Metadata, name)
		} else {
			within.Metadata[name] = filter.applyToJSON(value)
		}
	}
	within.foreign = nil
	for _, member := range e.foreign {
		if !slices.ContainsFunc(member.Path, filter.drops) {
			within.foreign = append(within.foreign, jsonx.Member{Path: member.Path, Value: filter.applyToJSON(member.Value)})
		}
	}
	return &within
}

// A scopeFilter lists the scopes to keep, in JSON of any shape.
type scopeFilter []Scope

// drops reports whether a name has the prefix of a scope that is not kept. One with no prefix need not be a state key.
func (f scopeFilter) drops(name string) bool {
	scope := ScopeOf(name)
	return scope != SessionScope && !slices.Contains(f, scope)
}

// applyToJSON returns data itself if it has nothing to drop, and null if it is not JSON.
func (f scopeFilter) applyToJSON(data json.RawMessage) json.RawMessage {
	var value any
	if err := jsonx.Unmarshal(data, &value); err != nil {
		return json.RawMessage("null")
	}
	if !f.prune(value) {
		return data
	}
	pruned, _ := jsonx.Marshal(value) // It was JSON a moment ago.
	return pruned
}

// prune removes, at any depth, each member that a dropped key names, and the value of each Op on one. It reports whether it found any.
func (f scopeFilter) prune(value any) (found bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if f.prune(item) {
				found = true
			}
		}
	case map[string]any:
		if key, ok := value["key"].(string); ok && f.drops(key) {
			delete(value, "value")
			found = true
		}
		for name, member := range value {
			if f.drops(name) {
				delete(value, name)
				found = true
			} else if f.prune(member) {
				found = true
			}
		}
	}
	return found
}
