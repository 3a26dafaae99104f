// Package secret keeps credentials out of the files that an evaluation writes to be committed.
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
		`(?i)(token|secret|password|passwd|credentials?|authorization|cookie|jwt|(api|access|private|secret)[_-]?key)$`)
	// cursorName matches the tokens that only say where a list goes on.
	cursorName = regexp.MustCompile(`(?i)(page|next|continuation)[_-]?token$`)
	// stringMember matches a member of a JSON object whose value is a string, and jsonString any string.
	stringMember = regexp.MustCompile(`"([\w:.-]+)":\s*("(?:[^"\\]|\\.)*")`)
	jsonString   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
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
	// spellings are each credential as it stands in a JSON string, the longest first.
	spellings []string
}

// NewSet returns the credentials in the environment. The set never takes a text that stands in the JSON public.
func NewSet(public []byte) *Set {
	set := &Set{public: public}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if IsName(name) || strings.HasSuffix(name, "_KEY") || tap.IsNamed(name) {
			set.add(value)
		}
	}
	return set
}

// Learn adds the value of a key if the key is named as a credential's is, and likewise each member within that value.
func (s *Set) Learn(key string, value json.RawMessage) {
	var text string
	if IsName(key) && json.Unmarshal(value, &text) == nil {
		s.add(text)
		return
	}
	for _, member := range stringMember.FindAllSubmatch(value, -1) {
		s.Learn(string(member[1]), member[2])
	}
}

func (s *Set) add(credential string) {
	credential = strings.TrimSpace(strings.TrimPrefix(credential, "Bearer "))
	if len(credential) < minBytes || credential == Hidden {
		return
	}
	// A text may quote JSON, and the credential is then escaped twice.
	once := escaped(credential)
	if bytes.Contains(s.public, []byte(once)) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spelling := range []string{once, escaped(once)} {
		if !slices.Contains(s.spellings, spelling) {
			s.spellings = append(s.spellings, spelling)
		}
	}
	slices.SortFunc(s.spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
}

func escaped(text string) string {
	quoted, _ := jsonx.Marshal(text) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}

// Hide returns JSON with Hidden in the place of each credential.
func (s *Set) Hide(data []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spelling := range s.spellings {
		if !bytes.Contains(data, []byte(spelling)) {
			continue
		}
		// Look only within strings, since a credential of digits may also be part of a number.
		data = jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
			hidden := bytes.ReplaceAll(quoted, []byte(spelling), []byte(Hidden))
			if !json.Valid(hidden) {
				return quoted // The match began within an escape, so it was none.
			}
			return hidden
		})
	}
	return data
}
