package oidc

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

// A claim that a user can choose, such as their nickname, makes nobody staff by another name or another value.
func FuzzStaffClaims(f *testing.F) {
	f.Add("realm.roles", "support")
	f.Add("realm", `{"roles":["support"]}`)
	f.Add("realm.roles", `["support"]`)
	f.Add("Realm.Roles", "support")
	f.Fuzz(func(t *testing.T, name, value string) {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return
		}
		for _, claim := range []any{value, []any{nil, 1, value}} {
			token, err := json.Marshal(map[string]any{name: claim})
			if err != nil {
				t.Fatal(err)
			}
			var all claims
			if err := json.Unmarshal(token, &all); err != nil {
				t.Fatal(err)
			}
			want := name == "realm.roles" && value == "support"
			if got := all.have(staffClaim{name: "realm.roles", value: "support"}); got != want {
				t.Fatalf("%s is staff: %v", token, got)
			}
		}
	})
}
