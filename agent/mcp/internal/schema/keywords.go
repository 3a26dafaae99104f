package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// updateOldForms rewrites what drafts 3 and 4 spell with a boolean.
func updateOldForms(n node) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		exclusive, isFlag := n[flag].(bool)
		if !isFlag {
			continue
		}
		delete(n, flag)
		if exclusive && n[bound] != nil {
			n[flag] = n[bound]
			delete(n, bound)
		}
	}
	properties, _ := n["properties"].(node)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(node)
		needed, isFlag := property["required"].(bool)
		if !isFlag {
			continue
		}
		delete(property, "required")
		required, _ := n["required"].([]any)
		if needed && !slices.Contains(required, any(name)) {
			n["required"] = append(required, name)
		}
	}
}

// mendKeywords drops each keyword whose value is not of its kind.
func (m *mender) mendKeywords(n node, place string) {
	for _, keyword := range slices.Sorted(maps.Keys(n)) {
		if !m.mendKeyword(n, place, keyword) {
			m.drop(n, place, keyword)
		}
	}
}

// mendKeyword reports whether the keyword can stay.
func (m *mender) mendKeyword(n node, place, keyword string) bool {
	value := n[keyword]
	list, isList := value.([]any)
	switch {
	case keyword == "type":
		return mendType(n)
	case keyword == "$vocabulary", keyword == "$dynamicRef":
		return false
	case keyword == "definitions" && n["$defs"] != nil:
		return false
	case slices.Contains(holdsMap, keyword):
		byName, isMap := value.(node)
		m.mendMap(byName, place, keyword)
		return isMap
	case slices.Contains(holdsList, keyword) && isList:
		return !slices.ContainsFunc(list, func(item any) bool { return !isSchema(item) })
	case slices.Contains(holdsOne, keyword):
		return isSchema(value)
	case slices.Contains(holdsList, keyword):
		return false
	}
	return decodes(keyword, value)
}

// mendMap replaces an entry that is not a schema with one that accepts any value.
// Dropping the entry instead might cause its property to be refused.
func (m *mender) mendMap(byName node, place, keyword string) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		value := byName[name]
		listsNames := keyword == "dependencies" && value != nil && decodes("required", value)
		if !isSchema(value) && !listsNames {
			m.drop(byName, place+"/"+keyword, name)
			byName[name] = node{}
		}
	}
}

// decodes reports whether the validator reads a keyword as it is written.
func decodes(keyword string, value any) bool {
	data, err := json.Marshal(node{keyword: value})
	if err != nil {
		return false
	}
	var read jsonschema.Schema
	if json.Unmarshal(data, &read) != nil {
		return false
	}
	// The validator ignores case, so it would obey a "$Ref" that nothing here has looked at.
	_, unknown := read.Extra[keyword]
	read.Extra = nil
	return !unknown || reflect.ValueOf(read).IsZero()
}

var typeNames = []string{"array", "boolean", "integer", "null", "number", "object", "string"}

// mendType puts a type in lower case, and reports whether JSON Schema defines it. No value would fit another type.
func mendType(n node) bool {
	list, isList := n["type"].([]any)
	if !isList {
		list = []any{n["type"]}
	}
	for i, item := range list {
		name, _ := item.(string)
		name = strings.ToLower(name)
		if !slices.Contains(typeNames, name) {
			return false
		}
		list[i] = name
	}
	if !isList {
		n["type"] = list[0]
	}
	return len(list) > 0
}

// mendPatterns drops the patterns that Go cannot compile, such as one with a lookahead.
func (m *mender) mendPatterns(n node, place string) {
	pattern, _ := n["pattern"].(string)
	if !compiles(pattern) {
		m.drop(n, place, "pattern")
		describe(n, "It must match the pattern "+pattern)
	}
	byPattern, _ := n["patternProperties"].(node)
	for _, pattern := range slices.Sorted(maps.Keys(byPattern)) {
		if compiles(pattern) {
			continue
		}
		m.drop(byPattern, place+"/patternProperties", pattern)
		describe(n, "It takes keys that match the pattern "+pattern)
		// These would now apply to the keys that the pattern matched.
		m.drop(n, place, "additionalProperties")
		m.drop(n, place, "unevaluatedProperties")
	}
	if len(byPattern) == 0 {
		delete(n, "patternProperties")
	}
}

func compiles(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

// mendStep drops a multipleOf that is a fraction. The validator divides in binary, where 19.99 is no multiple of 0.01.
func (m *mender) mendStep(n node, place string) {
	step, _ := n["multipleOf"].(float64)
	if step != math.Trunc(step) {
		m.drop(n, place, "multipleOf")
		describe(n, fmt.Sprint("It must be a multiple of ", step))
	}
}

// describe adds a line to a description, so that the model still knows of a rule that is no longer checked.
func describe(n node, line string) {
	description, _ := n["description"].(string)
	n["description"] = strings.TrimSpace(description + "\n" + line)
}
