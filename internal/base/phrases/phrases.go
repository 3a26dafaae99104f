// Package phrases recognises the messages of other systems by their words.
package phrases

import (
	"regexp"
	"strings"
	"sync"
)

// A Pattern is a regular expression that is compiled at its first use. Most processes
// never meet a provider's error, and compiling all the patterns for those would slow each cold start.
type Pattern struct {
	compiled func() *regexp.Regexp
}

// AnyOf returns a Pattern that matches any of the expressions, in upper or lower case.
// A wrong expression panics only when it is used, so give each Pattern a test.
func AnyOf(expressions ...string) *Pattern {
	compile := func() *regexp.Regexp { return regexp.MustCompile("(?i)" + strings.Join(expressions, "|")) }
	return &Pattern{compiled: sync.OnceValue(compile)}
}

// MatchString is [regexp.Regexp.MatchString].
func (p *Pattern) MatchString(text string) bool { return p.compiled().MatchString(text) }

// FindString is [regexp.Regexp.FindString].
func (p *Pattern) FindString(text string) string { return p.compiled().FindString(text) }

// FindStringSubmatch is [regexp.Regexp.FindStringSubmatch].
func (p *Pattern) FindStringSubmatch(text string) []string {
	return p.compiled().FindStringSubmatch(text)
}
