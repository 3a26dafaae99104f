package jsonx_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
)

func TestLargeJSONKeepsItsNumbersWhateverItsStringsEndIn(t *testing.T) {
	for _, ending := range []string{``, `\\`, `\"`, `\\\"`, `\"{[,`} {
		data := []byte(`["` + strings.Repeat("x", 100_000) + ending + `",{"n":9007199254740993}]`)
		var decoded []any
		if err := jsonx.Unmarshal(data, &decoded); err != nil {
			t.Fatal(err)
		}
		if n := decoded[1].(map[string]any)["n"]; n != json.Number("9007199254740993") {
			t.Errorf("after %s the number is %v", ending, n)
		}
		if counts := jsonx.Count(data); counts.Depth != 2 || counts.Values != 3 || counts.Objects != 1 || counts.Keys != 1 {
			t.Errorf("after %s the counts are %+v", ending, counts)
		}
	}
}
