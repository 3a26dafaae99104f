// Package schema makes the input schema of a server's tool into one that Hearth can check arguments against.
//
// It drops the keywords that cannot be used, and any others that would then refuse valid arguments.
// The server still checks the arguments against its whole schema.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const maxBytes = 1 << 20

// A node is a schema that is a JSON object.
type node = map[string]any

// Mend returns a usable form of a decoded schema, and the places of the keywords that it had to drop.
func Mend(input any) (mended json.RawMessage, dropped []string, err error) {
	root, err := copyRoot(input)
	if err != nil {
		return nil, nil, err
	}
	mendVersion(root)
	mergeDefinitions(root)
	m := &mender{}
	// What one pass drops may be the target of a reference, which the next pass then drops.
	for again := true; again; {
		m.targets = findTargets(root)
		again = m.mend(root, "#")
	}
	if !takesObject(root) {
		return nil, nil, errors.New("its input schema is not that of an object")
	}
	root["type"] = "object"
	mended, err = json.Marshal(root)
	return mended, m.dropped, err
}

// copyRoot leaves the input alone, since the SDK keeps it.
func copyRoot(input any) (node, error) {
	if input == nil || input == true {
		return node{}, nil
	}
	data, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("its input schema has %d bytes, and the limit is %d", len(data), maxBytes)
	}
	var root node
	if json.Unmarshal(data, &root) != nil {
		return nil, errors.New("its input schema is not a JSON object")
	}
	return root, nil
}

func takesObject(root node) bool {
	types, isList := root["type"].([]any)
	if isList {
		return slices.Contains(types, "object")
	}
	return root["type"] == nil || root["type"] == "object"
}

// mendVersion names one of the two drafts that the validator knows. With none, it takes 2020-12.
func mendVersion(root node) {
	version, _ := root["$schema"].(string)
	switch {
	case strings.Contains(version, "/draft-0"):
		root["$schema"] = "http://json-schema.org/draft-07/schema#"
	case version != "https://json-schema.org/draft/2020-12/schema":
		delete(root, "$schema")
	}
}

type mender struct {
	targets targets
	dropped []string
}

func (m *mender) drop(n node, place, keyword string) {
	_, present := n[keyword]
	if present {
		delete(n, keyword)
		m.dropped = append(m.dropped, place+"/"+keyword)
	}
}

// mend mends a schema and those in it. It reports whether any of them lost a keyword.
func (m *mender) mend(n node, place string) bool {
	before := len(m.dropped)
	updateOldForms(n)
	m.mendKeywords(n, place)
	m.mendPatterns(n, place)
	m.mendStep(n, place)
	m.mendReference(n, place)
	loosened := map[string]bool{}
	for _, sub := range subschemas(n, place) {
		if sub.node != nil && m.mend(sub.node, sub.place) {
			loosened[sub.keyword] = true
		}
	}
	m.keepLoose(n, place, loosened)
	return len(m.dropped) > before
}

// keepLoose handles the keywords, such as "not", that refuse more values when a schema under them accepts more.
func (m *mender) keepLoose(n node, place string, loosened map[string]bool) {
	if loosened["not"] {
		m.drop(n, place, "not")
	}
	if loosened["if"] {
		m.drop(n, place, "if")
		m.drop(n, place, "then")
		m.drop(n, place, "else")
	}
	if loosened["contains"] {
		m.drop(n, place, "maxContains")
	}
	if loosened["oneOf"] {
		if n["anyOf"] == nil {
			n["anyOf"] = n["oneOf"]
		}
		m.drop(n, place, "oneOf")
	}
}

// The keywords whose values are schemas: one, a list, or a map by name. "items" is of two kinds.
var (
	holdsOne = []string{
		"additionalItems", "additionalProperties", "contains", "contentSchema", "else", "if", "items", "not",
		"propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	holdsList = []string{"allOf", "anyOf", "items", "oneOf", "prefixItems"}
	holdsMap  = []string{"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)

// A subschema is a schema directly inside another.
type subschema struct {
	keyword string
	// place is a JSON pointer, after "#".
	place string
	// node is nil for the schemas true and false.
	node node
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func subschemas(n node, place string) []subschema {
	var found []subschema
	add := func(keyword, path string, value any) {
		if isSchema(value) {
			inner, _ := value.(node)
			found = append(found, subschema{keyword, place + "/" + keyword + path, inner})
		}
	}
	for _, keyword := range holdsOne {
		add(keyword, "", n[keyword])
	}
	for _, keyword := range holdsList {
		list, _ := n[keyword].([]any)
		for i, value := range list {
			add(keyword, "/"+strconv.Itoa(i), value)
		}
	}
	for _, keyword := range holdsMap {
		byName, _ := n[keyword].(node)
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			add(keyword, "/"+pointerEscapes.Replace(name), byName[name])
		}
	}
	return found
}

func isSchema(value any) bool {
	switch value.(type) {
	case node, bool:
		return true
	}
	return false
}

// walk visits a schema and all those in it that are objects.
func walk(n node, place string, visit func(n node, place string)) {
	visit(n, place)
	for _, sub := range subschemas(n, place) {
		if sub.node != nil {
			walk(sub.node, sub.place, visit)
		}
	}
}
