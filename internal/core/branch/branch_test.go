package branch

import "testing"

func TestOnlyTheLabelOfACallOpensAToolScope(t *testing.T) {
	for path, want := range map[string]string{
		"":                            "",
		"fan.left":                    "",
		"finder@1":                    "",
		"flow@1.finder@12":            "",
		"finder@adk-4-2b":             "",
		ToolLabel("helper", 12, 0):    "helper@12-0",
		"fan.left.helper@12-0.fan.up": "fan.left.helper@12-0",
		"a@3-0.b@5-1":                 "a@3-0.b@5-1",
	} {
		if got := ToolScope(path); got != want {
			t.Errorf("ToolScope(%q) = %q, want %q", path, got, want)
		}
	}
}
