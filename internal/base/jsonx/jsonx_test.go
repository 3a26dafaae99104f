package jsonx_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
)

func TestDigitsAndMarkupAreKept(t *testing.T) {
	const text = `{"html":"<a>&","n":[9007199254740993,1.0,1e400]}`
	var tree any
	if err := jsonx.Convert(json.RawMessage(text), &tree); err != nil {
		t.Fatal(err)
	}
	if got, err := jsonx.Marshal(tree); string(got) != text {
		t.Errorf("got %s, %v; want %s", got, err, text)
	}
}

func TestDepth(t *testing.T) {
	for text, want := range map[string]int{`1`: 0, `"[{"`: 0, `[[],[]]`: 2, `{"a":[{"b":"\"[["}]}`: 3, `["\\",[1]]`: 2} {
		if got := jsonx.Depth([]byte(text)); got != want {
			t.Errorf("%s has depth %d, want %d", text, got, want)
		}
	}
}

func TestLookup(t *testing.T) {
	for path, want := range map[string]string{
		"a.1.b": "null", "a.0": "1.0", "0": "true", "a.2": "", "a.-1": "", "a.b": "", "a.0.x": "", "missing": "",
	} {
		got, found := jsonx.Path(strings.Split(path, ".")).Lookup([]byte(`{"a":[1.0,{"b":null}],"0":true}`))
		if string(got) != want || found != (want != "") {
			t.Errorf("%s gave %q, %v; want %q", path, got, found, want)
		}
	}
}

type order struct {
	OrderID string `json:"orderId"`
	Lines   []*struct {
		Count int `json:"count"`
	} `json:"lines"`
}

func TestUnknownMembersGoBackWhereTheyWere(t *testing.T) {
	var o order
	unknown, err := jsonx.DecodeADK([]byte(`{"order_id":"a","note":1.0,"lines":[null,{"count":2,"gift":true}]}`), &o)
	if err != nil {
		t.Fatal(err)
	}
	known, err := jsonx.Marshal(o)
	if err != nil {
		t.Fatal(err)
	}
	for into, want := range map[string]string{
		string(known):  `{"lines":[null,{"count":2,"gift":true}],"note":1.0,"orderId":"a"}`,
		`{"lines":[]}`: `{"lines":[],"note":1.0}`,
		`{}`:           `{"note":1.0}`,
	} {
		if got, err := jsonx.Insert([]byte(into), unknown); string(got) != want {
			t.Errorf("into %s: got %s, %v; want %s", into, got, err, want)
		}
	}
}

func TestDecodeErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		``:                             "ends too early",
		`{"orderId":`:                  "ends too early",
		`{"orderId":"a",}`:             "not valid JSON",
		`{} {}`:                        "text after",
		`[]`:                           "want an object",
		"{\"orderId\":\"\xff\"}":       "UTF-8",
		`{"lines":{}}`:                 "lines: want an array",
		`{"lines":[{},{"count":"2"}]}`: "lines[1].count: want an integer, got string",
	} {
		if _, err := jsonx.DecodeADK([]byte(text), new(order)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave the error %v, want %q", text, err, want)
		}
	}
}
