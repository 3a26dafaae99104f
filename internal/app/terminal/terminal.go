// Package terminal prepares text that came from a user, a model or a tool, so that it stays text when it is printed.
package terminal

import (
	"strings"
	"unicode"
)

// Printable replaces control characters, so that a model's or a tool's text cannot control the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// MovesText reports whether a character that is not a control can still break a line, or turn the rest of it round.
func MovesText(r rune) bool { return unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) }

// OneLine returns text that cannot add a column or a line, or reorder the columns after it.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || r == '\n' {
			return ' '
		}
		if unicode.IsControl(r) || MovesText(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
