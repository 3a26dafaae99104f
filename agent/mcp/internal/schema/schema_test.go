package schema

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

// property returns a schema whose one property, a, has the given schema.
func property(schema string) string { return `{"properties":{"a":` + schema + `}}` }

func TestAMendedSchemaTakesSoundArgumentsAndStillRefusesOthers(t *testing.T) {
	for name, c := range map[string]struct{ schema, takes, refuses string }{
		"none":      {`null`, `{"a":1}`, `[]`},
		"lookahead": {property(`{"type":"string","pattern":"^(?!x)","maxLength":2}`), `{"a":"ab"}`, `{"a":"abc"}`},
		"a property named pattern": {
			`{"properties":{"pattern":{"type":"string","pattern":"^a"},"$ref":{"type":"integer"}}}`, `{"pattern":"a","$ref":1}`, `{"pattern":"b"}`,
		},
		"pattern properties": {
			`{"patternProperties":{"^(?!x)":{},"^n":{"type":"number"}},"additionalProperties":false}`, `{"a":"b"}`, `{"n":"b"}`,
		},
		"lookaheads in oneOf": {property(`{"oneOf":[{"type":"string","pattern":"(?=a)"},{"type":"string","pattern":"(?=b)"}]}`), `{"a":"a"}`, `{"a":1}`},
		"a lookahead in not":  {property(`{"type":"string","not":{"pattern":"(?=x)"}}`), `{"a":"a"}`, `{"a":1}`},
		"a lookahead in if":   {property(`{"type":"string","if":{"pattern":"(?=x)"},"then":{"minLength":9}}`), `{"a":"a"}`, `{"a":1}`},
		"dangling reference":  {`{"required":["a"],"properties":{"a":{"$ref":"#/$defs/Gone"}}}`, `{"a":1}`, `{}`},
		"remote reference":    {property(`{"type":"object","$ref":"https://schemas.example/a.json"}`), `{"a":{}}`, `{"a":1}`},
		"reference to itself": {`{"$ref":"#","required":["a"]}`, `{"a":1}`, `{}`},
		"circle of references": {
			`{"properties":{"a":{"$ref":"#/$defs/A"}},"$defs":{"A":{"type":"string","allOf":[{"$ref":"#b"}]},"B":{"$anchor":"b","$ref":"#/$defs/A"}}}`,
			`{"a":"a"}`, `{"a":1}`,
		},
		"reference to what is dropped": {
			`{"properties":{"a":{"$ref":"#/properties/b/not"},"b":{"type":"string","not":{"pattern":"(?=x)"}}}}`, `{"a":1}`, `{"b":1}`,
		},
		"tree":              {`{"type":"object","properties":{"a":{"$ref":"#"}}}`, `{"a":{"a":{}}}`, `{"a":{"a":1}}`},
		"relative id":       {property(`{"$id":"Node","type":"array","items":{"$ref":"Node"}}`), `{"a":[[]]}`, `{"a":[1]}`},
		"escaped reference": {`{"properties":{"a":{"$ref":"#/$defs/x~1y%20z"}},"$defs":{"x/y z":{"type":"string"}}}`, `{"a":"a"}`, `{"a":1}`},
		"both kinds of definitions": {
			`{"properties":{"a":{"$ref":"#/definitions/A"}},"$defs":{"A":{"type":"number"}},"definitions":{"A":{"type":"string"}}}`, `{"a":"a"}`, `{"a":1}`,
		},
		"draft 3": {property(`{"type":"any","required":true}`), `{"a":1}`, `{}`},
		"draft 4": {
			`{"$schema":"http://json-schema.org/draft-04/schema#","id":"x","properties":{"a":{"minimum":0,"exclusiveMinimum":true}}}`, `{"a":1}`, `{"a":0}`,
		},
		"draft 7": {
			`{"$schema":"http://json-schema.org/draft-07/schema","dependencies":{"a":["b"]},"properties":{"a":{"items":[{"type":"string"}]}}}`,
			`{"a":["a"],"b":1}`, `{"a":["a"]}`,
		},
		"unknown draft":     {`{"$schema":"https://json-schema.org/draft/2019-09/schema","required":["a"]}`, `{"a":1}`, `{}`},
		"upper case":        {`{"type":"OBJECT","properties":{"a":{"type":["STRING","null"]}}}`, `{"a":"a"}`, `{"a":1}`},
		"a keyword's case":  {`{"required":["a"],"properties":{"a":{"Type":"String","AllOf":[false]}}}`, `{"a":"a"}`, `{}`},
		"a fractional step": {property(`{"type":"number","multipleOf":0.01}`), `{"a":19.99}`, `{"a":"a"}`},
		"a whole step":      {property(`{"multipleOf":5}`), `{"a":10}`, `{"a":11}`},
		"wrong kinds":       {property(`{"type":"string","minLength":"2","enum":"a","items":3,"anyOf":[null],"properties":[]}`), `{"a":"b"}`, `{"a":1}`},
		"no schema for one": {`{"properties":{"a":"string","b":null},"additionalProperties":false}`, `{"a":"a","b":1}`, `{"c":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			mended, _, err := Mend(decode[any](t, c.schema))
			if err != nil {
				t.Fatal(err)
			}
			resolved, err := decode[*jsonschema.Schema](t, string(mended)).Resolve(nil)
			if err != nil {
				t.Fatalf("%s: %v", mended, err)
			}
			if err := resolved.Validate(decode[any](t, c.takes)); err != nil {
				t.Errorf("%s refuses %s: %v", mended, c.takes, err)
			}
			if resolved.Validate(decode[any](t, c.refuses)) == nil {
				t.Errorf("%s takes %s", mended, c.refuses)
			}
		})
	}
}

func TestASoundSchemaIsUnchanged(t *testing.T) {
	const sound = `{"$defs":{"A":{"default":{"pattern":"(?=x)"},"oneOf":[{"const":null},{"pattern":"^a"}]}},` +
		`"$schema":"http://json-schema.org/draft-07/schema#","additionalProperties":false,` +
		`"properties":{"a":{"$ref":"#/$defs/A"}},"required":["a"],"type":"object","x-note":1}`
	mended, dropped, err := Mend(decode[any](t, sound))
	if string(mended) != sound || dropped != nil || err != nil {
		t.Errorf("got %s, %v, %v", mended, dropped, err)
	}
}

func TestTheModelStillSeesADroppedPattern(t *testing.T) {
	mended, dropped, _ := Mend(decode[any](t, property(`{"description":"An id.","pattern":"^(?!x)"}`)))
	const want = `{"properties":{"a":{"description":"An id.\nIt must match the pattern ^(?!x)"}},"type":"object"}`
	if string(mended) != want || strings.Join(dropped, " ") != "#/properties/a/pattern" {
		t.Errorf("got %s, less %v", mended, dropped)
	}
}

func TestWhatCannotBeMended(t *testing.T) {
	for schema, want := range map[string]string{
		`[]`:                "not a JSON object",
		`{"type":"string"}`: "not that of an object",
		`{"title":"` + strings.Repeat("a", maxBytes) + `"}`: "the limit is",
	} {
		_, _, err := Mend(decode[any](t, schema))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want %q", schema, err, want)
		}
	}
}

// The validator would take this for $ref, and recurse until the process died.
func TestAReferenceInAnotherCaseIsDropped(t *testing.T) {
	mended, dropped, _ := Mend(decode[any](t, `{"$Ref":"#","X-Note":1}`))
	if string(mended) != `{"X-Note":1,"type":"object"}` || strings.Join(dropped, " ") != "#/$Ref" {
		t.Errorf("got %s, less %v", mended, dropped)
	}
}

func TestASchemaAtTheLimitOfItsSize(t *testing.T) {
	title := strings.Repeat("a", 1<<20-len(`{"title":""}`))
	if _, _, err := Mend(node{"title": title}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, _, err := Mend(node{"title": title + "a"}); err == nil || !strings.Contains(err.Error(), "the limit is 1048576") {
		t.Errorf("one past it: %v", err)
	}
}
