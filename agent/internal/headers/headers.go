// Package headers fills the headers of a tool's requests from state, and keeps what it put there out of the tool's results.
package headers

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hearth/hearth/agent"
)

// minSecretBytes keeps a short value from being hidden in ordinary words.
const minSecretBytes = 6

// Check looks at the names.
func Check(templates map[string]string) error {
	for name := range templates {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not the name of a header", name)
		}
	}
	return nil
}

// Filled is the headers of one request.
type Filled struct {
	http.Header
	secrets []string
}

// Fill renders each value as a template.
func Fill(ctx context.Context, turn *agent.Turn, templates map[string]string) (Filled, error) {
	f := Filled{Header: http.Header{}}
	for name, template := range templates {
		value, err := turn.Render(ctx, template)
		if err != nil {
			return f, fmt.Errorf("the header %s: %w", name, err)
		} else if !httpguts.ValidHeaderFieldValue(value) {
			return f, fmt.Errorf("the header %s would hold a line break or another control character", name)
		}
		if value == "" {
			continue
		}
		f.Set(name, value)
		mayBeSecret := strings.Contains(template, "temp:") || strings.Contains(template, "app:")
		if !mayBeSecret {
			continue
		}
		for word := range strings.FieldsSeq(value) {
			if len(word) >= minSecretBytes && !strings.Contains(template, word) {
				f.secrets = append(f.secrets, word)
			}
		}
	}
	return f, nil
}

// Hide takes out of a text what came from a temp: or an app: key. A server may echo that, and a result is stored for its end user to read.
func (f Filled) Hide(text string) string {
	for _, secret := range f.secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	return text
}
