package openaichat

import (
	"maps"
	"slices"
	"strings"
)

// This file rewrites JSON Schemas into forms that servers take. It only ever loosens a schema,
// and a tool still checks its arguments against the original.

var (
	// choices are the keywords that hold a list of schemas for the same value.
	choices = []string{"allOf", "anyOf", "oneOf"}
	// namedSchemas are those that hold schemas by name, and innerSchemas those that hold one or a list.
	namedSchemas = []string{"properties", "$defs", "definitions"}
	innerSchemas = slices.Concat(choices, []string{"items", "prefixItems", "additionalProperties"})
)

// parametersOf returns a tool's schema in the form that OpenAI wants: plainly an
// object, with properties, and with items in each array. It may change the schema.
func parametersOf(schema any) object {
	root, _ := schema.(object)
	if root == nil {
		root = object{}
	}
	properties := childObject(root, "properties")
	required := childList(root, "required")

	// Move the properties of every branch to the root. Only a branch that always applies can make one required.
	always := []any{object{"$ref": root["$ref"]}}
	always = append(always, childList(root, "allOf")...)
	for _, branch := range always {
		resolved := resolve(root, branch)
		required = append(required, childList(resolved, "required")...)
	}
	branches := slices.Concat(always, childList(root, "anyOf"), childList(root, "oneOf"))
	for _, branch := range branches {
		resolved := resolve(root, branch)
		mergeProperties(properties, childObject(resolved, "properties"))
	}
	for _, keyword := range slices.Concat(choices, []string{"$ref", "enum", "not", "required"}) {
		delete(root, keyword)
	}

	root["type"] = "object"
	root["properties"] = properties
	if names := distinctNames(required); len(names) > 0 {
		root["required"] = names
	}
	addItems(root)
	return root
}

// mergeProperties adds a branch's properties. If two branches describe one differently, it may fit either description.
func mergeProperties(properties, branch object) {
	for name, property := range branch {
		earlier, known := properties[name]
		if known && objectText(object{name: earlier}) != objectText(object{name: property}) {
			property = object{"anyOf": []any{earlier, property}}
		}
		properties[name] = property
	}
}

// distinctNames returns the strings in a list, each only once.
func distinctNames(names []any) []any {
	var distinct []any
	for _, name := range names {
		_, isText := name.(string)
		if isText && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// addItems gives items to each array that has none, in a schema or a list of them.
func addItems(value any) {
	switch value := value.(type) {
	case []any:
		for _, schema := range value {
			addItems(schema)
		}
	case object:
		isArray := slices.Contains(typesOf(value), "array")
		lacksItems := value["items"] == nil || value["items"] == true
		if isArray && lacksItems {
			value["items"] = object{}
		}
		for _, keyword := range innerSchemas {
			addItems(value[keyword])
		}
		for _, keyword := range namedSchemas {
			for _, schema := range childObject(value, keyword) {
				addItems(schema)
			}
		}
	}
}

const (
	// maxPlainDepth cuts off a schema that refers to itself.
	maxPlainDepth = 8
	// maxPlainSchemas cuts off one whose references multiply.
	maxPlainSchemas = 2000
)

// plainSchema keeps only what every server understands: one type, a description,
// properties, items and an enum of strings. References are filled in.
func plainSchema(root object) object {
	simplifier := &simplifier{root: root, schemasLeft: maxPlainSchemas}
	return simplifier.simplify(root, 0)
}

// A simplifier makes the plain form of one schema.
type simplifier struct {
	root        object
	schemasLeft int
}

func (s *simplifier) simplify(value any, depth int) object {
	s.schemasLeft--
	schema := s.flatten(value)
	plain := object{}
	if description, ok := schema["description"].(string); ok {
		plain["description"] = description
	}
	kind := mainType(schema)
	if kind == "" {
		// A value of any type has no plain form, and some servers refuse a schema with only a description.
		return object{}
	}
	plain["type"] = kind
	mayGoDeeper := depth < maxPlainDepth && s.schemasLeft > 0
	switch {
	case kind == "string" && len(childList(schema, "enum")) > 0:
		plain["enum"] = distinctNames(childList(schema, "enum"))
	case kind == "array" && mayGoDeeper:
		plain["items"] = s.simplify(schema["items"], depth+1)
	case kind == "array":
		plain["items"] = object{}
	case kind == "object" && mayGoDeeper:
		s.addProperties(plain, schema, depth)
	}
	return plain
}

func (s *simplifier) addProperties(plain, schema object, depth int) {
	declared := childObject(schema, "properties")
	if len(declared) == 0 && depth > 0 {
		return
	}
	properties := object{}
	names := slices.Sorted(maps.Keys(declared))
	for _, name := range names {
		properties[name] = s.simplify(declared[name], depth+1)
	}
	plain["properties"] = properties

	isUndeclared := func(name any) bool {
		text, _ := name.(string)
		return properties[text] == nil
	}
	required := distinctNames(childList(schema, "required"))
	required = slices.DeleteFunc(required, isUndeclared)
	if len(required) > 0 {
		plain["required"] = required
	}
}

// flatten follows a reference, and takes the first branch of a choice that is not null.
func (s *simplifier) flatten(value any) object {
	schema := resolve(s.root, value)
	flat := object{}
	for _, keyword := range choices {
		for _, branch := range slices.Backward(childList(schema, keyword)) {
			if resolved := resolve(s.root, branch); mainType(resolved) != "" {
				flat = maps.Clone(resolved)
			}
		}
	}
	maps.Copy(flat, schema)
	own, _ := value.(object)
	maps.Copy(flat, own)
	return flat
}

// mainType returns a schema's first type other than null, or "". A schema with no such type but with properties is an object.
func mainType(schema object) string {
	for _, kind := range typesOf(schema) {
		if kind != "null" {
			return kind
		}
	}
	if schema["properties"] != nil {
		return "object"
	}
	return ""
}

// typesOf returns a schema's types, whether it gives one or a list.
func typesOf(schema object) []string {
	var types []string
	given := append([]any{schema["type"]}, childList(schema, "type")...)
	for _, kind := range given {
		if name, ok := kind.(string); ok {
			types = append(types, name)
		}
	}
	return types
}

// resolve returns the schema that a value refers to within the root, or else the value itself.
func resolve(root object, value any) object {
	schema, _ := value.(object)
	reference, _ := schema["$ref"].(string)
	path, isLocal := strings.CutPrefix(reference, "#/")
	if !isLocal {
		return schema
	}
	schema = root
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for name := range strings.SplitSeq(path, "/") {
		schema = childObject(schema, unescape.Replace(name))
	}
	return schema
}
