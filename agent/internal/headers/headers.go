// Package headers fills the headers of a tool's requests from state, and hides secrets in the tool's results.
package headers

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/hearth/hearth/agent"
)

// Check fails if a key is not a valid header name.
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
	// Secrets are the credentials that came from state.
	Secrets
}

// Fill renders each value as a template.
func Fill(ctx context.Context, turn *agent.Turn, templates map[string]string) (Filled, error) {
	f := Filled{Header: http.Header{}}
	for name, template := range templates {
		value, err := turn.Render(ctx, template)
		if err != nil {
			return f, fmt.Errorf("the header %s: %w", name, err)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return f, fmt.Errorf("the header %s would hold a line break or another control character", name)
		}
		if value == "" {
			continue
		}
		f.Set(name, value)
		secrets, err := secretsIn(ctx, turn, name, template)
		if err != nil {
			return f, fmt.Errorf("the header %s: %w", name, err)
		}
		f.Secrets = append(f.Secrets, secrets...)
	}
	return f, nil
}
