package schema

import (
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// The validator takes each schema that is mended, and comes to an end on it.
func FuzzMendedSchemasCanBeUsed(f *testing.F) {
	f.Add(`{"$defs":{"a":{"$anchor":"n","anyOf":[{"$ref":"#n"},{"$ref":"#/definitions/b"}]}},"definitions":{"b":true},"properties":{"a":{"$ref":"#/$defs/a"}}}`)
	f.Add(`{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"a":{"items":[{"pattern":"(?=x)"}],"minimum":1,"exclusiveMinimum":true,"required":true}}}`)
	f.Add(`{"type":["object"],"not":{"multipleOf":0},"dependencies":{"a":["b"],"b":{"$ref":"#"}},"patternProperties":{"^a":{"enum":[1],"default":2,"maxLength":3}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var input any
		if err := json.Unmarshal([]byte(text), &input); err != nil {
			return
		}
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
