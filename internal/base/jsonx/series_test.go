package jsonx_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// A text means the same in a Series as alone, whatever comes before it and after it.
func FuzzSeries(f *testing.F) {
	f.Add(`{"raw":[1],"any":{"n":1.50}}` + "\n" + `{"raw":"later","any":"é"}` + "\n{}")
	f.Add(`{"any":1}{"any":2}` + "\n" + `{"any":3} ` + "\n" + `{"any":4}`)
	f.Add(`{"any":` + "\n1}\n\n" + `{"any":5}` + "\n12\n34\nnull\n" + `{"raw":x}` + "\n" + `{"any":6}`)
	f.Add(`{"raw":"` + strings.Repeat("x", 20<<10) + `"}` + "\n" + `{"any":7}`)
	type value struct {
		Raw json.RawMessage
		Any any
	}
	f.Fuzz(func(t *testing.T, texts string) {
		var series jsonx.Series
		var got, want []value
		for text := range strings.SplitSeq(texts, "\n") {
			var inSeries, alone value
			gotErr := series.Unmarshal([]byte(text), &inSeries)
			wantErr := jsonx.Unmarshal([]byte(text), &alone)
			if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%q gave %v, and alone %v", text, gotErr, wantErr)
			}
			got = append(got, inSeries)
			want = append(want, alone)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
