package vertexschema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file finds the type of a node that names none or several, and rewrites a node that has exactly one.

var (
	typeNames = []string{"string", "number", "integer", "boolean", "object", "array", "null"}

	// keywordTypes gives the type that a keyword applies to. Integers count as numbers.
	keywordTypes = map[string]string{
		"properties": "object", "required": "object", "additionalProperties": "object",
		"minProperties": "object", "maxProperties": "object", "propertyOrdering": "object",
		"items": "array", "prefixItems": "array", "minItems": "array", "maxItems": "array", "uniqueItems": "array",
		"pattern": "string", "minLength": "string", "maxLength": "string",
		"minimum": "number", "maximum": "number", "exclusiveMinimum": "number", "exclusiveMaximum": "number", "multipleOf": "number",
	}

	// droppedKeywords serve references, or hold schemas that Gemini does not read.
	droppedKeywords = []string{
		"$schema", "$id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$defs", "definitions",
		"not", "if", "then", "else", "dependencies", "dependentSchemas", "patternProperties", "propertyNames",
		"contains", "additionalItems", "unevaluatedItems", "unevaluatedProperties", "contentSchema",
	}

	// anyItem and anyValue spell out "any JSON", which has no type of its own.
	anyItem  = []any{ofType("string"), ofType("number"), ofType("boolean"), ofType("object"), ofType("null")}
	anyValue = append(slices.Clone(anyItem), ofType("array"))
)

func ofType(name string) object { return object{{"type", name}} }

// typeOf returns a node's type, or "" if it has none, several or an unknown one.
func typeOf(node object) string {
	name, _ := node.get("type").(string)
	name = strings.ToLower(name)
	if !slices.Contains(typeNames, name) {
		return ""
	}
	return name
}

// typeBranches returns a schema for each type that a node may have. It looks first at the types that the node
// lists, then at its enum or const, and then at its keywords. If none of them tells, any type will do.
func typeBranches(node object) []any {
	var branches []any
	add := func(name any) {
		branch := object{{"type", name}}
		if typeOf(branch) != "" && !contains(branches, branch) {
			branches = append(branches, branch)
		}
	}
	for _, name := range node.list("type") {
		add(name)
	}
	if len(branches) > 0 {
		return branches
	}
	for _, value := range allowedValues(node) {
		add(typeOfValue(value))
	}
	if len(branches) > 0 {
		return branches
	}
	for _, rule := range node {
		add(keywordTypes[rule.key])
	}
	if len(branches) > 0 {
		return branches
	}
	return anyValue
}

func allowedValues(node object) []any {
	if node.has("const") {
		return []any{node.get("const")}
	}
	return node.list("enum")
}

func typeOfValue(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	case object:
		return "object"
	case []any:
		return "array"
	}
	return "null"
}

// rewriteTyped rewrites a node that has one type.
func (r *rewriter) rewriteTyped(node object) object {
	kind := typeOf(node)
	if kind == "integer" {
		kind = "number"
	}
	forOtherType := func(rule member) bool {
		appliesTo, known := keywordTypes[rule.key]
		return known && appliesTo != kind
	}
	node = node.without(droppedKeywords...)
	node = slices.DeleteFunc(node, forOtherType)
	node = rewriteEnum(node, kind)

	// Charge the budget only for the node's own keys. Subschemas are charged when they are rewritten.
	own := node.without("properties", "additionalProperties", "items", "prefixItems")
	encoded, _ := jsonx.Marshal(own) // This cannot fail: it was parsed from JSON.
	r.budget -= len(encoded)

	switch kind {
	case "object":
		return r.rewriteObject(node)
	case "array":
		return r.rewriteArray(node)
	}
	return node
}

// rewriteEnum keeps the values of the node's own type. Gemini has no const, and lists only strings and numbers.
func rewriteEnum(node object, kind string) object {
	var values []any
	for _, value := range allowedValues(node) {
		if typeOfValue(value) == kind {
			values = append(values, value)
		}
	}
	listable := kind == "string" || kind == "number"
	if !listable || len(values) == 0 {
		return node.without("const", "enum")
	}
	return node.without("const").with("enum", values)
}

// rewriteObject rewrites the schemas of an object's properties, both named and additional.
func (r *rewriter) rewriteObject(node object) object {
	properties := r.rewriteProperties(node.child("properties"))
	if node.has("properties") {
		node = node.with("properties", properties)
	}
	if node.has("required") {
		required := namesAmong(node.list("required"), properties)
		node = node.with("required", required)
	}

	additional, isSchema := node.get("additionalProperties").(object)
	if !isSchema {
		return node
	}
	if len(additional) == 0 {
		return node.with("additionalProperties", true)
	}
	rewritten := r.rewriteNode(additional)
	return node.with("additionalProperties", rewritten)
}

func (r *rewriter) rewriteProperties(declared object) object {
	properties := object{}
	for _, property := range declared {
		if property.value == false {
			continue // A schema of false forbids the property.
		}
		r.budget -= len(property.key)
		rewritten := r.rewriteNode(property.value)
		properties = append(properties, member{property.key, rewritten})
	}
	return properties
}

// namesAmong returns the values that are the name of one of the properties.
func namesAmong(values []any, properties object) []any {
	names := []any{}
	for _, value := range values {
		name, isName := value.(string)
		if isName && properties.has(name) {
			names = append(names, name)
		}
	}
	return names
}

// rewriteArray gives an array one schema for all its items. For a tuple, that is the union of the schemas of its places.
func (r *rewriter) rewriteArray(node object) object {
	schemas := slices.Concat(node.list("prefixItems"), node.list("items"))
	if items := node.child("items"); len(items) > 0 {
		schemas = append(schemas, items)
	}
	if len(schemas) == 0 {
		schemas = anyItem
	}
	anyOfThem := r.rewriteUnion(nil, schemas)
	return node.without("prefixItems").with("items", anyOfThem)
}
