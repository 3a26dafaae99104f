package sqlurl

import (
	"strings"
	"testing"
)

func FuzzURLs(f *testing.F) {
	f.Add("postgres://u:", "@h:1/db?table_prefix=a_&max_conns=2&sslmode=disable")
	f.Add("mysql://u:", "/#@h/db")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "hush-hush"
		parsed, err := Parse(before + password + after)
		if err != nil && strings.Contains(err.Error(), password) {
			t.Errorf("the error shows the password: %v", err)
		}
		if err == nil && (parsed.connections < 1 || parsed.Query().Has("table_prefix") || parsed.Query().Has("max_conns")) {
			t.Errorf("%v has %d connections, or passes Hearth's parameters to the driver", parsed, parsed.connections)
		}
	})
}
