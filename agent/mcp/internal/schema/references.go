package schema

import (
	"net/url"
	"slices"
	"strings"
)

// mergeDefinitions moves a root's "definitions" into its "$defs" if it has both, which the validator refuses.
func mergeDefinitions(root node) {
	defs, hasDefs := root["$defs"].(node)
	definitions, hasDefinitions := root["definitions"].(node)
	if !hasDefs || !hasDefinitions {
		return
	}
	for name, definition := range definitions {
		defs["definitions."+name] = definition
	}
	delete(root, "definitions")
	walk(root, "#", func(n node, _ string) {
		reference, _ := n["$ref"].(string)
		name, moved := strings.CutPrefix(reference, "#/definitions/")
		if moved {
			n["$ref"] = "#/$defs/definitions." + name
		}
	})
}

// targets is what a reference can lead to.
type targets struct {
	// nodes has each schema by its place.
	nodes map[string]node
	// names has the place of each schema with an $id or an anchor.
	names map[string]string
}

func findTargets(root node) targets {
	found := targets{nodes: map[string]node{"#": root}, names: map[string]string{"": "#"}}
	walk(root, "#", func(n node, place string) {
		for _, sub := range subschemas(n, place) {
			found.nodes[sub.place] = sub.node
		}
		id, _ := n["$id"].(string)
		id = strings.TrimSuffix(id, "#")
		if id != "" {
			found.names[id] = place
		}
		anchor, _ := n["$anchor"].(string)
		if anchor != "" {
			found.names["#"+anchor] = place
		}
	})
	return found
}

// resolve returns the place that a reference leads to, if that is in the schema. Nothing is fetched.
func (t targets) resolve(reference string) (string, bool) {
	place, named := t.names[reference]
	if named {
		return place, true
	}
	document, fragment, _ := strings.Cut(reference, "#")
	base, known := t.names[document]
	pointer, err := url.PathUnescape(fragment)
	if !known || err != nil {
		return "", false
	}
	_, exists := t.nodes[base+pointer]
	return base + pointer, exists
}

// sameValue lists the keywords whose schemas apply to the same value as the schema that holds them.
var sameValue = []string{"allOf", "anyOf", "dependencies", "dependentSchemas", "else", "if", "not", "oneOf", "then"}

// leadsTo reports whether checking a value against the schema at from also checks the same value against the schema at to.
func (t targets) leadsTo(from, to string, seen map[string]bool) bool {
	if from == to {
		return true
	}
	if seen[from] {
		return false
	}
	seen[from] = true
	n := t.nodes[from]
	reference, refers := n["$ref"].(string)
	next, found := t.resolve(reference)
	if refers && found && t.leadsTo(next, to, seen) {
		return true
	}
	return slices.ContainsFunc(subschemas(n, from), func(sub subschema) bool {
		return slices.Contains(sameValue, sub.keyword) && t.leadsTo(sub.place, to, seen)
	})
}

// mendReference makes a reference a plain pointer. It drops a reference that leads nowhere, and
// a reference that leads back to itself, on which the validator would recurse until the process died.
func (m *mender) mendReference(n node, place string) {
	// Pointers need no names, and the validator refuses many forms of them.
	delete(n, "$id")
	delete(n, "$anchor")
	reference, refers := n["$ref"].(string)
	if !refers {
		return
	}
	target, found := m.targets.resolve(reference)
	if !found || m.targets.leadsTo(target, place, map[string]bool{}) {
		m.drop(n, place, "$ref")
		return
	}
	pointer := url.URL{Fragment: strings.TrimPrefix(target, "#")}
	n["$ref"] = "#" + pointer.EscapedFragment()
}
