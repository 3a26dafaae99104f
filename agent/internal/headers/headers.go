// Package headers fills the headers of a tool's requests from its turn, and hides secrets in the tool's results.
package headers

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/core/slots"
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

// Warnings describes what looks like a mistake in the templates.
func Warnings(templates map[string]string) []string {
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		for _, warning := range slots.Warnings(templates[name]) {
			warnings = append(warnings, fmt.Sprintf("the header %s: %s", name, warning))
		}
	}
	return warnings
}

// Filled is a set of headers with all but {$now} filled in, so that a connection can keep it as time passes.
type Filled struct {
	// pieces holds each header's value, split at each {$now}.
	pieces map[string][]string
	// zone is the user's time zone if a header has {$now}, and otherwise UTC.
	zone *time.Location
	// Secrets are the credentials that came from state.
	Secrets
}

// Fill renders each value as a template.
func Fill(ctx context.Context, turn *agent.Turn, templates map[string]string) (Filled, error) {
	f := Filled{pieces: map[string][]string{}, zone: time.UTC}
	for name, template := range templates {
		if err := f.add(ctx, turn, name, template); err != nil {
			return f, err
		}
	}
	return f, nil
}

// add fills one header. A header whose value is empty is left out.
func (f *Filled) add(ctx context.Context, turn *agent.Turn, name, template string) error {
	var pieces []string
	for _, piece := range splitAtNow(template) {
		text, err := turn.Render(ctx, piece)
		if err != nil {
			return fmt.Errorf("the header %s: %w", name, err)
		}
		if !httpguts.ValidHeaderFieldValue(text) {
			return fmt.Errorf("the header %s would hold a line break or another control character", name)
		}
		pieces = append(pieces, text)
	}
	if len(pieces) > 1 {
		f.zone = turn.TimeZone()
	} else if pieces[0] == "" {
		return nil
	}
	secrets, err := secretsIn(ctx, turn, name, template)
	if err != nil {
		return fmt.Errorf("the header %s: %w", name, err)
	}
	f.pieces[http.CanonicalHeaderKey(name)] = pieces
	f.Secrets = append(f.Secrets, secrets...)
	return nil
}

// splitAtNow returns the parts of a template that lie around its {$now} slots.
func splitAtNow(template string) []string {
	var pieces []string
	start := 0
	for _, slot := range slots.Find(template) {
		if slot.Name == slots.Now && !slot.Escaped {
			pieces = append(pieces, template[start:slot.Start])
			start = slot.End
		}
	}
	return append(pieces, template[start:])
}

// Header returns the headers for a request that is sent now.
func (f Filled) Header() http.Header {
	now := time.Now().In(f.zone).Format(slots.NowLayout)
	header := http.Header{}
	for name, pieces := range f.pieces {
		header.Set(name, strings.Join(pieces, now))
	}
	return header
}

// Digest is the same for two sets only if they give the same headers at every moment.
func (f Filled) Digest() string { return record.Digest(fmt.Appendf(nil, "%q %q", f.pieces, f.zone)) }
