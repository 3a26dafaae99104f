package toolname

import (
	"strings"
	"testing"
)

func TestOddNamesBecomePortableAndStayApart(t *testing.T) {
	long := strings.Repeat("a", 130)
	seen := map[string]string{}
	for _, name := range []string{"list_crates", "list crates", "list/crates", "3d_plan", "-x", "", "箱", long, long + "b"} {
		mapped := Portable(name)
		if !portable.MatchString(mapped) {
			t.Errorf("%q became %q, which is not portable", name, mapped)
		}
		if other, taken := seen[mapped]; taken {
			t.Errorf("%q and %q both became %q", name, other, mapped)
		}
		seen[mapped] = name
	}
	if seen["list_crates"] != "list_crates" {
		t.Error("a sound name was changed")
	}
}
