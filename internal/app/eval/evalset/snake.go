package evalset

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file writes the JSON of Gemini's types and of sessions, whose keys are in camelCase, as ADK's files have it.

// ownKeys are the members whose values belong to the app, so that their keys must stay as they are.
var ownKeys = []string{
	"args", "response", "state", "stateDelta", "artifactDelta", "customMetadata", "partMetadata", "requestedToolConfirmations",
}

var capital = regexp.MustCompile(`[A-Z]`)

// SnakeCase encodes a value with the keys of its structs in snake_case.
func SnakeCase(value any) (json.RawMessage, error) {
	var tree any
	if err := jsonx.Convert(value, &tree); err != nil {
		return nil, err
	}
	return jsonx.Marshal(renamed(tree))
}

func renamed(tree any) any {
	switch tree := tree.(type) {
	case []any:
		for i, item := range tree {
			tree[i] = renamed(item)
		}
	case map[string]any:
		members := map[string]any{}
		for key, member := range tree {
			if !slices.Contains(ownKeys, key) {
				member = renamed(member)
			}
			members[strings.ToLower(capital.ReplaceAllString(key, "_$0"))] = member
		}
		return members
	}
	return tree
}
