package openaichat

import "github.com/hearth/hearth/internal/base/jsonx"

// This file has helpers for JSON of no fixed shape. Those that read a member return an empty value if it is missing or of another kind.

// An object is a JSON object. The SDK's types have no room for the fields that other servers add.
type object = map[string]any

// childObject returns a member that is an object, or else a new one. It never returns nil.
func childObject(parent object, name string) object {
	if child, ok := parent[name].(object); ok {
		return child
	}
	return object{}
}

func childList(parent object, name string) []any {
	child, _ := parent[name].([]any)
	return child
}

func childText(parent object, name string) string {
	child, _ := parent[name].(string)
	return child
}

// objectText returns an object's JSON, or "{}" if the object is nil or cannot be encoded.
func objectText(fields object) string {
	data, err := jsonx.Marshal(fields)
	if err != nil || fields == nil {
		return "{}"
	}
	return string(data)
}
