// Package vertexschema rewrites a JSON Schema into the subset that Vertex AI takes.
//
// In the result, each node has one type or is a bare anyOf, an array has items, and
// nothing is a $ref. The result only guides the model, so a rule that cannot be kept is
// loosened or left out. Properties keep their order.
package vertexschema

import (
	"crypto/sha256"
	"encoding/json"
	"reflect"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file has the entry points and their cache. It bounds how far a schema may grow,
// and makes the root of a function's parameters an object.

const (
	cachedSchemas = 1024
	// A rewrite may have at most growthFactor times the original's bytes, plus growthBytes.
	growthFactor = 8
	growthBytes  = 64 << 10
)

// refDepths limit how deeply references are written out. Each is tried in turn, until the result is small enough.
var refDepths = []int{32, 8, 6, 4, 3, 2, 1, 0}

var anyObject = json.RawMessage(`{"type":"object"}`)

type cacheKey struct {
	digest     [sha256.Size]byte
	parameters bool
}

// cache holds each rewritten schema, or nil for one that needs no change. lru.New fails only on a size below 1.
var cache, _ = lru.New[cacheKey, json.RawMessage](cachedSchemas)

// Parameters rewrites the schema of a function's arguments, whose root must be an object.
func Parameters(schema json.RawMessage) json.RawMessage { return cached(schema, true) }

// Response rewrites the schema of a reply.
func Response(schema json.RawMessage) json.RawMessage { return cached(schema, false) }

func cached(schema json.RawMessage, parameters bool) json.RawMessage {
	key := cacheKey{digest: sha256.Sum256(schema), parameters: parameters}
	rewritten, found := cache.Get(key)
	if !found {
		rewritten = rewrite(schema, parameters)
		cache.Add(key, rewritten)
	}
	if rewritten == nil {
		return schema
	}
	return rewritten
}

// rewrite returns the schema in Vertex AI's subset. It returns nil if the schema needs no change,
// and also if it is not JSON, since that fails later, when it is sent.
func rewrite(schema json.RawMessage, parameters bool) json.RawMessage {
	if !json.Valid(schema) {
		return nil
	}
	root, err := parse(schema)
	if err != nil {
		return nil
	}

	budget := growthFactor*len(schema) + growthBytes
	for _, depth := range refDepths {
		r := rewriter{root: root, maxRefDepth: depth, budget: budget}
		node := r.rewriteNode(root)
		if r.budget < 0 {
			continue // The result is too large. Try again with fewer references written out.
		}
		if parameters {
			node = asOneObject(node)
		}
		if reflect.DeepEqual(node, root) {
			return nil
		}
		encoded, err := jsonx.Marshal(node)
		if err != nil {
			break
		}
		return encoded
	}
	return anyObject
}

// asOneObject makes a rewritten root an object. A union becomes one object that has
// the properties of all its branches, and requires only those that they all require.
func asOneObject(root object) object {
	var branches []object
	for _, branch := range alternativesOf(root) {
		if typeOf(branch) == "object" {
			branches = append(branches, branch.without("nullable"))
		}
	}
	if len(branches) == 0 {
		return object{{"type", "object"}}
	}
	whole := branches[0]
	for _, branch := range branches[1:] {
		whole = eitherObject(whole, branch)
	}
	return whole
}

// eitherObject returns the schema of an object that may fit either of two.
func eitherObject(first, second object) object {
	properties := first.child("properties")
	for _, property := range second.child("properties") {
		schema, _ := property.value.(object)
		if properties.has(property.key) {
			inFirst := alternativesOf(properties.child(property.key))
			inSecond := alternativesOf(schema)
			schema = union(append(inFirst, inSecond...))
		}
		properties = properties.with(property.key, schema)
	}

	var required []any
	for _, name := range first.list("required") {
		if contains(second.list("required"), name) {
			required = append(required, name)
		}
	}

	either := first.without("properties", "required")
	if len(properties) > 0 {
		either = either.with("properties", properties)
	}
	if len(required) > 0 {
		either = either.with("required", required)
	}
	return either
}
