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
	// portable matches the names that both OpenAI's rule and Gemini's allow.
	portable      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
	oddCharacters = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	goodStart     = regexp.MustCompile(`^[A-Za-z_]`)
)

// Portable returns a name unchanged if every provider takes it. Otherwise it returns
// a readable form that ends in a digest of the name. The digest keeps two names
// apart, and gives the same result on every instance.
func Portable(name string) string {
	if portable.MatchString(name) {
		return name
	}
	readable := oddCharacters.ReplaceAllString(name, "_")
	if !goodStart.MatchString(readable) {
		readable = "_" + readable
	}

	digest := record.Digest([]byte(name))
	suffix := "_" + digest[:digestLength]
	kept := min(len(readable), maxLength-len(suffix))
	return readable[:kept] + suffix
}
