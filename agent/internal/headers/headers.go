// Package headers fills the headers of a tool's requests from state, and keeps what it put there out of the tool's results.
package headers

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/slots"
	"github.com/hearth/hearth/sessionstore"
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
		secrets, err := secretsIn(ctx, turn, name, template, value)
		if err != nil {
			return f, fmt.Errorf("the header %s: %w", name, err)
		}
		f.secrets = append(f.secrets, secrets...)
	}
	// One secret may be part of another, which must go whole.
	slices.SortFunc(f.secrets, func(a, b string) int { return len(b) - len(a) })
	return f, nil
}

// credentialName matches a header or a key whose app: value is secret. Others hold such things as an API's version, which a result may well have too.
var credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|credential|signature|jwt`)

// secretsIn returns the words of a header's value, and of each slot alone, if a slot may hold a credential.
func secretsIn(ctx context.Context, turn *agent.Turn, name, template, value string) ([]string, error) {
	var secrets []string
	for _, slot := range slots.Find(template) {
		scope := sessionstore.ScopeOf(slot.Name)
		namesCredential := credentialName.MatchString(name) || credentialName.MatchString(slot.Name)
		isSecret := scope == sessionstore.TempScope || scope == sessionstore.AppScope && namesCredential
		if slot.Escaped || !isSecret {
			continue
		}
		alone, err := turn.Render(ctx, template[slot.Start:slot.End])
		if err != nil {
			return nil, err
		}
		for word := range strings.FieldsSeq(value + " " + alone) {
			if len(word) >= minSecretBytes && !strings.Contains(template, word) {
				secrets = append(secrets, word)
			}
		}
	}
	return secrets, nil
}

// Hide takes out of a text the credentials that came from state. A server may echo that, and a result is stored for its end user to read.
func (f Filled) Hide(text string) string {
	for _, secret := range f.secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	return text
}
