package config_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent/config"
)

// Each YAML block in the manual must load, and each Go block must be part of example_test.go.
func TestTheManualsExamples(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	unindent := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	compiled := unindent(read("example_test.go"))
	manual := ""
	for _, page := range []string{"agents", "tools", "mcp", "gemini", "openai"} {
		manual += read("../../docs/" + page + ".md")
	}
	blocks := regexp.MustCompile("(?s)```(yaml|go)\r?\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, block := range blocks {
		language, code := block[1], block[2]
		switch language {
		case "go":
			if !strings.Contains(compiled, unindent(code)) {
				t.Errorf("example_test.go lacks:\n%s", code)
			}
		case "yaml":
			if _, err := load(config.Loader{}, code); err != nil {
				t.Errorf("%v in:\n%s", err, code)
			}
		}
	}
}
