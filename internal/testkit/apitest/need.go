package apitest

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// Need skips a test if something that it needs is not present.
// With HEARTH_REQUIRE_EMULATORS on, as in CI, it fails the test instead.
func Need(t testing.TB, present bool, what string) {
	t.Helper()
	if present {
		return
	}
	if required, _ := strconv.ParseBool(os.Getenv("HEARTH_REQUIRE_EMULATORS")); required {
		t.Fatalf("HEARTH_REQUIRE_EMULATORS is on, and this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// NeedProgram is Need for a program on the PATH. It returns the program's path.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Need(t, err == nil, name+" on the PATH")
	return path
}

// NeedVariable is Need for an environment variable. It returns the value.
func NeedVariable(t testing.TB, name, meaning string) string {
	t.Helper()
	Need(t, os.Getenv(name) != "", name+", "+meaning)
	return os.Getenv(name)
}
