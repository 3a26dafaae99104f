package vertexschema

import (
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// This file removes $ref, allOf and nested unions from a schema, until each node has one type. types.go takes over from there.

const (
	// maxRepeats is how often a definition is written out inside itself.
	maxRepeats = 3
	// maxDescribed is how many branches of a union repeat its description.
	maxDescribed = 6
)

// A rewriter makes one pass over a schema.
type rewriter struct {
	root        any
	maxRefDepth int
	// refs are the references that are being written out, outermost first.
	refs []string
	// budget is about how many more bytes the result may have, since references and unions
	// multiply its size. Once the budget is below zero the pass stops, and its result is of no use.
	budget int
}

// rewriteNode takes away one layer of $ref, allOf or union at a time, until a single type is left.
func (r *rewriter) rewriteNode(schema any) object {
	// A schema of true allows what an empty one does.
	node, _ := schema.(object)
	r.budget -= 8 * (1 + len(node))
	switch {
	case r.budget < 0:
		return nil
	case node.has("$ref"):
		return r.rewriteRef(node)
	case node.has("allOf"):
		return r.rewriteAllOf(node)
	case node.has("anyOf"):
		return r.rewriteUnion(node.without("anyOf", "oneOf"), node.list("anyOf"))
	case node.has("oneOf"):
		return r.rewriteUnion(node.without("oneOf"), node.list("oneOf"))
	case typeOf(node) != "":
		return r.rewriteTyped(node)
	}
	return r.rewriteUnion(node.without("type"), typeBranches(node))
}

// rewriteRef writes out the definition that a node refers to, with the node's own keys on top.
func (r *rewriter) rewriteRef(node object) object {
	ref, _ := node.get("$ref").(string)
	target, _ := resolve(r.root, ref).(object)
	repeats := 0
	for _, outer := range r.refs {
		if outer == ref {
			repeats++
		}
	}
	tooDeep := repeats == maxRepeats || len(r.refs) >= r.maxRefDepth
	if tooDeep {
		target = outline(target)
	}
	merged := merge(target, node.without("$ref"))

	r.refs = append(r.refs, ref)
	rewritten := r.rewriteNode(merged)
	r.refs = r.refs[:len(r.refs)-1]
	return rewritten
}

// outline returns only the type of a definition, to stand for one that is not written out.
func outline(target object) object {
	switch {
	case target.has("type"):
		return object{{"type", target.get("type")}}
	case target.has("properties"):
		return object{{"type", "object"}}
	}
	return nil
}

// resolve follows a JSON pointer into the document. It returns nil for any other reference.
func resolve(root any, ref string) any {
	pointer, err := url.PathUnescape(ref)
	if err != nil {
		return nil
	}
	steps := strings.Split(pointer, "/")
	if steps[0] != "#" {
		return nil
	}
	value := root
	for _, step := range steps[1:] {
		switch parent := value.(type) {
		case object:
			key := pointerEscapes.Replace(step)
			value = parent.get(key)
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(parent) {
				return nil
			}
			value = parent[index]
		default:
			return nil
		}
	}
	return value
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// rewriteAllOf merges the members of an allOf. It first rewrites those that have
// a $ref or an allOf of their own, since the merged node could keep only one of each.
func (r *rewriter) rewriteAllOf(node object) object {
	var merged object
	for _, schema := range node.list("allOf") {
		part, _ := schema.(object)
		if part.has("$ref") || part.has("allOf") {
			part = r.rewriteNode(part)
		}
		merged = merge(merged, part)
	}
	merged = merge(merged, node.without("allOf"))
	return r.rewriteNode(merged)
}

// rewriteUnion rewrites each branch, and joins the results. shared are the keys that stood beside the union, which each branch is given.
func (r *rewriter) rewriteUnion(shared object, branches []any) object {
	var alternatives []object
	for _, schema := range branches {
		if schema == false {
			continue
		}
		if len(alternatives) >= maxDescribed {
			shared = shared.without("description")
		}
		branch, _ := schema.(object)
		merged := merge(shared, branch)
		rewritten := r.rewriteNode(merged)
		alternatives = append(alternatives, alternativesOf(rewritten)...)
		if r.budget < 0 {
			return nil
		}
	}
	if len(alternatives) == 0 {
		return r.rewriteNode(shared)
	}
	return union(alternatives)
}

// union joins typed nodes. If null is among them, the first of the others is marked nullable in its place.
func union(alternatives []object) object {
	var branches []any
	nullable := false
	for _, alternative := range alternatives {
		if typeOf(alternative) == "null" {
			nullable = true
		} else if !contains(branches, alternative) {
			branches = append(branches, alternative)
		}
	}
	if len(branches) == 0 {
		return object{{"type", "null"}}
	}
	first := branches[0].(object)
	if nullable {
		first = first.with("nullable", true)
	}
	if len(branches) == 1 {
		return first
	}
	branches[0] = first
	return object{{"anyOf", branches}}
}

// alternativesOf returns the branches of a rewritten union, or else the node itself.
func alternativesOf(node object) []object {
	if !node.has("anyOf") {
		return []object{node}
	}
	var alternatives []object
	for _, branch := range node.list("anyOf") {
		alternatives = append(alternatives, branch.(object))
	}
	return alternatives
}

// merge returns a schema with the rules of both. Where they clash, the second wins.
func merge(first, second object) object {
	merged := first
	for _, rule := range second {
		value := rule.value
		switch rule.key {
		case "properties":
			value = mergeProperties(first.child("properties"), second.child("properties"))
		case "required":
			value = mergeNames(first.list("required"), second.list("required"))
		}
		merged = merged.with(rule.key, value)
	}
	return merged
}

func mergeProperties(first, second object) object {
	if len(first) == 0 {
		return second
	}
	merged := first
	for _, property := range second {
		value := property.value
		if schema, isObject := value.(object); isObject {
			value = merge(first.child(property.key), schema)
		}
		merged = merged.with(property.key, value)
	}
	return merged
}

func mergeNames(first, second []any) []any {
	merged := append([]any{}, first...)
	for _, name := range second {
		if !contains(first, name) {
			merged = append(merged, name)
		}
	}
	return merged
}

func contains(values []any, wanted any) bool {
	return slices.ContainsFunc(values, func(value any) bool { return reflect.DeepEqual(value, wanted) })
}
