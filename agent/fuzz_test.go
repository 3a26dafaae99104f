package agent

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzTemplates(f *testing.F) {
	for _, seed := range []string{"Hi {name}", `{"ok":true} {{slot}} ${HOME} {nick?}`, "{user:a.b.0} {artifact.a/b.md?} {{{a}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, template string) {
		asked := 0
		text, err := render(template, func(string) (json.RawMessage, error) {
			asked++
			return json.RawMessage(`"{inserted}"`), nil
		})
		if err != nil || strings.Count(text, "{inserted}") < asked || asked == 0 && !strings.Contains(template, "{{") && text != template {
			t.Errorf("%q with %d slots gave %q, %v", template, asked, text, err)
		}
	})
}
