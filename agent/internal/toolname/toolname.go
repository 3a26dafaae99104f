// Package toolname makes names for functions that every provider takes.
package toolname

import (
	"regexp"

	"github.com/hearth/hearth/internal/core/record"
)

const (
	maxLength    = 64
	digestLength = 8
)

var (
	// portable is where OpenAI's rule and Gemini's agree.
	portable      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
	oddCharacters = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	goodStart     = regexp.MustCompile(`^[A-Za-z_]`)
)

// Portable returns a name as it is if every provider takes it. Otherwise it
// returns a readable form that ends in a digest of the name, so that two names
// stay apart and each maps the same way on every instance.
func Portable(name string) string {
	if portable.MatchString(name) {
		return name
	}
	readable := oddCharacters.ReplaceAllString(name, "_")
	if !goodStart.MatchString(readable) {
		readable = "_" + readable
	}
	suffix := "_" + record.Digest([]byte(name))[:digestLength]
	room := maxLength - len(suffix)
	return readable[:min(len(readable), room)] + suffix
}
