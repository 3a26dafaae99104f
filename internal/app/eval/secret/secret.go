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
	// plainWord matches a weak password that may also be an ordinary word.
	plainWord = regexp.MustCompile(`^[a-z]{1,15}$`)
	// ordinary matches what often stands beside a credential: words, an email address or a date.
	ordinary = regexp.MustCompile(`^\D*$|\s|^[\pL\d_.+-]+@[\pL\d_.-]+\.\pL+$|^\d{4}-\d\d-\d\d`)
	// fieldName matches what is more likely a key of an object than a credential, as in SORT_KEY=created_at.
	fieldName = regexp.MustCompile(`^[A-Za-z_]+$`)
	lineEnd   = regexp.MustCompile(`\r?\n`)
)

// IsName reports whether a key of state or of a result is named as a credential's is.
func IsName(name string) bool {
	return credentialName.MatchString(name) && !cursorName.MatchString(name)
}

// A Set is the credentials that are known. It is safe for concurrent use.
type Set struct {
	// public is JSON whose texts are committed anyway, in lower case. None of them counts as a credential.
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
func NewSet(public []byte) *Set { return &Set{public: bytes.ToLower(public)} }

// LearnEnvironment adds the credentials in the environment.
func (s *Set) LearnEnvironment() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if IsName(name) || strings.HasSuffix(name, "_KEY") || tap.IsNamed(name) {
			s.add(value)
		}
	}
}

// Learn adds each text that has a credential's name: the key's own, or that of a member at any depth of the value.
// Of an object or a list that has such a name, it adds the texts that do not look ordinary.
func (s *Set) Learn(key string, value json.RawMessage) {
	_ = s.learn(key, newDecoder(string(value)), false) // What stands before a fault is learnt all the same.
}

func newDecoder(text string) *json.Decoder {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder
}

// learn reads the decoder's next value. It goes token by token, since a long body is cut off and is then not valid as a whole.
func (s *Set) learn(name string, decoder *json.Decoder, withinSecret bool) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	isNamed := IsName(name)
	switch token := token.(type) {
	case json.Delim:
		return s.learnItems(token, decoder, withinSecret || isNamed)
	case string:
		text := strings.TrimPrefix(token, "Bearer ")
		if isNamed || (withinSecret && !ordinary.MatchString(text)) {
			s.add(text)
		}
		s.learnFromText(token, withinSecret || isNamed)
	}
	return nil
}

// learnItems reads the rest of an object or a list, with its closing bracket.
func (s *Set) learnItems(opening json.Delim, decoder *json.Decoder, withinSecret bool) error {
	for decoder.More() {
		name := ""
		if opening == '{' {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			name, _ = key.(string)
		}
		if err := s.learn(name, decoder, withinSecret); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// learnFromText looks through the JSON objects in a text, which is how an MCP server sends them.
func (s *Set) learnFromText(text string, withinSecret bool) {
	for {
		start := strings.IndexByte(text, '{')
		if start < 0 {
			return
		}
		decoder := newDecoder(text[start:])
		if err := s.learn("", decoder, withinSecret); err != nil {
			text = text[start+1:]
			continue
		}
		text = text[start+int(decoder.InputOffset()):]
	}
}

func (s *Set) add(text string) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "Bearer "))
	isPublic := bytes.Contains(s.public, bytes.ToLower([]byte(escaped(text))))
	if len(text) < minBytes || text == Hidden || isPublic {
		return
	}
	// A recorded instruction has \n where the credential may have \r\n, so either fits.
	lines := lineEnd.Split(regexp.QuoteMeta(text), -1)
	withAnyLineEnds := strings.Join(lines, lineEnd.String())
	// A text may quote JSON, in which the credential is escaped.
	expression := withAnyLineEnds + "|" + regexp.QuoteMeta(escaped(text))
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

// Hide is HideInText for each string of some JSON. It replaces a key only if all of that is a credential.
func (s *Set) Hide(data []byte) []byte {
	data = jsonx.EditStrings(data, s.HideInText)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.known {
		if !fieldName.MatchString(c.text) {
			data = bytes.ReplaceAll(data, []byte(`"`+escaped(c.text)+`":`), []byte(`"`+Hidden+`":`))
		}
	}
	return data
}
