// Package secret keeps credentials out of the files that an evaluation writes, which are committed or kept by CI.
// It knows a credential by the name under which it is kept.
package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/tap"
)

// Hidden stands in a credential's place.
const Hidden = "[hidden]"

// minBytes keeps a short value, such as "none", from being hidden in ordinary words.
const minBytes = 8

var (
	credentialName = regexp.MustCompile(
		`(?i)(token|secret|password|passwd|credentials?|authorization|cookie|jwt|(api|access|private|secret)[ _-]?key)$`)
	// cursorName matches the tokens that only say where a list goes on.
	cursorName = regexp.MustCompile(`(?i)(page|next|continuation)[ _-]?token$`)
	plainWord  = regexp.MustCompile(`^[A-Za-z]+$`)
)

// IsName reports whether a key of state or of a result is named as a credential's is.
func IsName(name string) bool {
	return credentialName.MatchString(name) && !cursorName.MatchString(name)
}

// A Set is the credentials that are known. It is safe for concurrent use.
type Set struct {
	// public is JSON whose texts are committed anyway. None of them counts as a credential.
	public []byte

	mu sync.Mutex
	// known has the longest first, since one may hold another.
	known []credential
}

type credential struct {
	text    string
	pattern *regexp.Regexp
}

// NewSet returns an empty set, which never takes a text that stands in the JSON public.
func NewSet(public []byte) *Set { return &Set{public: public} }

// LearnEnvironment adds the credentials in the environment.
func (s *Set) LearnEnvironment() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if IsName(name) || strings.HasSuffix(name, "_KEY") || tap.IsNamed(name) {
			s.add(value)
		}
	}
}

// Learn adds each text that stands under a credential's name: the key's own, or that of a member at any depth of the value.
func (s *Set) Learn(key string, value json.RawMessage) { s.learnJSON(value, IsName(key)) }

func (s *Set) learnJSON(data []byte, isSecret bool) {
	var tree any
	if err := jsonx.Unmarshal(data, &tree); err == nil {
		s.learn(tree, isSecret)
	}
}

func (s *Set) learn(tree any, isSecret bool) {
	switch tree := tree.(type) {
	case map[string]any:
		for name, member := range tree {
			s.learn(member, isSecret || IsName(name))
		}
	case []any:
		for _, item := range tree {
			s.learn(item, isSecret)
		}
	case string:
		if isSecret {
			s.add(tree)
		}
		// An MCP server's JSON comes as text.
		if start := strings.IndexAny(tree, "{["); start >= 0 {
			s.learnJSON([]byte(tree[start:]), isSecret)
		}
	}
}

func (s *Set) add(text string) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "Bearer "))
	if len(text) < minBytes || text == Hidden || bytes.Contains(s.public, []byte(escaped(text))) {
		return
	}
	// A text may quote JSON, in which the credential is escaped.
	expression := regexp.QuoteMeta(text) + "|" + regexp.QuoteMeta(escaped(text))
	if plainWord.MatchString(text) {
		expression = `\b` + text + `\b` // A database's "password" must not take the tool reset_password with it.
	}
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return // It is not UTF-8, so no JSON holds it.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.known, func(c credential) bool { return c.text == text }) {
		s.known = append(s.known, credential{text: text, pattern: pattern})
	}
	slices.SortFunc(s.known, func(a, b credential) int { return cmp.Or(len(b.text)-len(a.text), strings.Compare(a.text, b.text)) })
}

func escaped(text string) string {
	quoted, _ := jsonx.Marshal(text) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}

// HideInText returns a text with Hidden in the place of each credential.
func (s *Set) HideInText(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.known {
		text = c.pattern.ReplaceAllLiteralString(text, Hidden)
	}
	return text
}

// Hide is HideInText for each string of some JSON, but for its keys.
func (s *Set) Hide(data []byte) []byte { return jsonx.EditStrings(data, s.HideInText) }
