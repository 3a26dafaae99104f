package scripted

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// VertexSchemas refuses, on Vertex AI only, a JSON Schema for a tool's parameters
// or for the response that has any of these:
//
//   - a node with no type, such as {} or true
//   - a list of types, such as ["null", "string"]
//   - anyOf or oneOf with other keys beside it
//   - an array with no items
//   - a required name that is not among the properties
//   - a $ref that leads outside $defs, or has other keys than description and default beside it
//   - a loop of $refs in which nothing is optional
//   - parameters that are not an object
//
// Each of these has been reported to fail on some model and version. A given model may accept some of them.
func VertexSchemas() Check {
	return func(request *Request) *Refusal {
		if !request.Vertex {
			return nil
		}
		for _, function := range request.functions() {
			if err := checkParameters(function.ParametersJsonSchema); err != nil {
				return invalidArgument("Unable to submit request because `%s` functionDeclaration %v.", function.Name, err)
			}
		}
		schema := request.Config["responseJsonSchema"]
		if schema == nil {
			return nil
		}
		if err := checkSchema("response", schema); err != nil {
			return invalidArgument("Unable to submit request because %v.", err)
		}
		return nil
	}
}

func checkParameters(schema any) error {
	if schema == nil {
		return nil
	}
	if root, _ := schema.(map[string]any); typeOf(root) != "object" {
		return schemaError("parameters", "should be of type OBJECT")
	}
	return checkSchema("parameters", schema)
}

func checkSchema(place string, schema any) error {
	root, _ := schema.(map[string]any)
	defs, _ := root["$defs"].(map[string]any)
	checker := schemaChecker{defs: defs}
	if err := checker.checkNode(place, schema); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(defs)) {
		if err := checker.checkNode("$defs."+name, defs[name]); err != nil {
			return err
		}
		if checker.requires(defs[name], name, map[string]bool{}) {
			return schemaError("$defs."+name, "has a ref loop of required fields")
		}
	}
	return nil
}

func schemaError(place, problem string) error { return fmt.Errorf("`%s` schema %s", place, problem) }

func typeOf(node map[string]any) string {
	name, _ := node["type"].(string)
	return strings.ToLower(name)
}

type schemaChecker struct{ defs map[string]any }

func (c schemaChecker) checkNode(place string, schema any) error {
	node, _ := schema.(map[string]any)
	if node["$ref"] != nil {
		return c.checkRef(place, node)
	}
	// A list of types counts as an anyOf.
	_, typeList := node["type"].([]any)
	isUnion := typeList || len(branchesOf(node)) > 0
	mixedUnion := isUnion && hasOtherKeys(node, "anyOf", "oneOf")
	if typeList || mixedUnion {
		return schemaError(place, "specified other fields alongside any_of. When using any_of, it must be the only field set")
	}
	if !isUnion && typeOf(node) == "" {
		return schemaError(place, "didn't specify the schema type field")
	}
	if typeOf(node) == "array" && node["items"] == nil {
		return schemaError(place+".items", "is a missing field")
	}
	properties, _ := node["properties"].(map[string]any)
	for _, name := range requiredOf(node) {
		if properties[name] == nil {
			return schemaError(place, fmt.Sprintf("requires %s, but that property is not defined", name))
		}
	}
	children := childrenOf(node)
	for _, name := range slices.Sorted(maps.Keys(children)) {
		if err := c.checkNode(place+"."+name, children[name]); err != nil {
			return err
		}
	}
	return nil
}

func (c schemaChecker) checkRef(place string, node map[string]any) error {
	if c.defs[refName(node)] == nil {
		return schemaError(place, "has a reference to undefined schema")
	}
	if hasOtherKeys(node, "$ref", "description", "default") {
		return schemaError(place, "has $ref set alongside unsupported fields")
	}
	return nil
}

// requires reports whether the schema leads to the named definition through nothing that is optional.
func (c schemaChecker) requires(schema any, name string, seen map[string]bool) bool {
	node, _ := schema.(map[string]any)
	if target := refName(node); target != "" {
		if seen[target] {
			return false
		}
		seen[target] = true
		return target == name || c.requires(c.defs[target], name, seen)
	}
	if node["nullable"] == true {
		return false
	}
	needed := branchesOf(node)
	properties, _ := node["properties"].(map[string]any)
	for _, property := range requiredOf(node) {
		needed = append(needed, properties[property])
	}
	return slices.ContainsFunc(needed, func(child any) bool { return c.requires(child, name, seen) })
}

// refName is the name in $defs that a node refers to, or "".
func refName(node map[string]any) string {
	ref, _ := node["$ref"].(string)
	name, found := strings.CutPrefix(ref, "#/$defs/")
	if !found {
		return ""
	}
	return name
}

// hasOtherKeys reports whether a node has a key that is not allowed. It ignores $defs and $schema, which a root has.
func hasOtherKeys(node map[string]any, allowed ...string) bool {
	for key := range node {
		if !slices.Contains(allowed, key) && key != "$defs" && key != "$schema" {
			return true
		}
	}
	return false
}

func branchesOf(node map[string]any) []any {
	anyOf, _ := node["anyOf"].([]any)
	oneOf, _ := node["oneOf"].([]any)
	return slices.Concat(anyOf, oneOf)
}

func requiredOf(node map[string]any) []string {
	var names []string
	required, _ := node["required"].([]any)
	for _, name := range required {
		names = append(names, fmt.Sprint(name))
	}
	return names
}

// childrenOf returns a node's subschemas, by the last step of their place.
func childrenOf(node map[string]any) map[string]any {
	children := map[string]any{}
	properties, _ := node["properties"].(map[string]any)
	for name, property := range properties {
		children["properties."+name] = property
	}
	for i, branch := range branchesOf(node) {
		children[fmt.Sprintf("anyOf.%d", i)] = branch
	}
	if items := node["items"]; items != nil {
		children["items"] = items
	}
	if values, isSchema := node["additionalProperties"].(map[string]any); isSchema {
		children["additionalProperties"] = values
	}
	return children
}
