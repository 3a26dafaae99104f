package main

// This file prints text that came from a user, a model or a tool, so that it stays text.

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/hearth/hearth/internal/app/terminal"
)

// row returns the columns with tabs between them.
func row(columns ...string) string {
	var safe []string
	for _, column := range columns {
		safe = append(safe, terminal.OneLine(column))
	}
	return strings.Join(safe, "\t")
}

// notify prints a line on standard error, so that it stays out of what a script reads.
func notify(format string, args ...any) {
	fmt.Fprintln(os.Stderr, terminal.OneLine(fmt.Sprintf(format, args...)))
}

// printJSON prints a value in full. It escapes what could control the terminal, since JSON escapes only some of that.
func printJSON(out io.Writer, v any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var escaped strings.Builder
	for _, r := range encoded.String() {
		isControl := unicode.IsControl(r) && r != '\n'
		if isControl || terminal.MovesText(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
			continue
		}
		escaped.WriteRune(r)
	}
	_, err := io.WriteString(out, escaped.String())
	return err
}
