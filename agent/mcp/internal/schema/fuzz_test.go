package schema

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

var (
	fuzzKeywords = slices.Concat(holdsOne, holdsList, holdsMap, strings.Fields(`$ref $ref $ref $id $anchor $dynamicRef $dynamicAnchor
		$schema $vocabulary type enum const default required dependentRequired pattern multipleOf minimum exclusiveMinimum
		maximum exclusiveMaximum maxLength minItems maxContains uniqueItems format description examples nullable`))
	fuzzValues = []any{
		nil, true, false, 0.0, -1.0, 1.5, 1e300, "", "a", "object", "(?=x)", "#", "#a", "#/$defs/a", "#/definitions/a", "#/properties/a", "#/allOf/0", "#/not",
		"https://a.example/b", "http://json-schema.org/draft-04/schema#", []any{}, []any{"a", "a"}, []any{"object", nil},
	}
)

// A grower makes a schema from the fuzzer's bytes, since a change to the text of one seldom leaves it JSON.
type grower struct{ choices []byte }

func (g *grower) choose(among int) int {
	if len(g.choices) == 0 {
		return 0
	}
	choice := int(g.choices[0])
	g.choices = g.choices[1:]
	return choice % among
}

func (g *grower) schema() node {
	n := node{}
	for range g.choose(4) {
		keyword := fuzzKeywords[g.choose(len(fuzzKeywords))]
		n[keyword] = g.value(keyword)
	}
	return n
}

// value mostly has the shape that the keyword wants.
func (g *grower) value(keyword string) any {
	isWellFormed := g.choose(4) > 0
	switch {
	case isWellFormed && slices.Contains(holdsList, keyword):
		return []any{g.schema(), g.schema()}
	case isWellFormed && slices.Contains(holdsMap, keyword):
		return node{"a": g.schema()}
	case isWellFormed && slices.Contains(holdsOne, keyword):
		return g.schema()
	}
	return fuzzValues[g.choose(len(fuzzValues))]
}

// The validator takes each schema that is mended, and comes to an end on it.
func FuzzMendedSchemasCanBeUsed(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 20 {
		choices := make([]byte, 100)
		_, _ = random.Read(choices) // It never fails.
		f.Add(choices)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		input := (&grower{choices: choices}).schema()
		mended, _, err := Mend(input)
		if err != nil {
			return
		}
		var schema jsonschema.Schema
		if err := json.Unmarshal(mended, &schema); err != nil {
			t.Fatalf("%s: %v", mended, err)
		}
		resolved, err := schema.Resolve(nil)
		if err != nil {
			t.Fatalf("%s: %v", mended, err)
		}
		_ = resolved.Validate(map[string]any{"a": []any{1.0, "x"}, "b": map[string]any{"a": nil}}) // Either verdict will do.
	})
}
