package headers

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/slots"
	"github.com/hearth/hearth/sessionstore"
)

// minSecretBytes keeps a short value from being hidden in ordinary words.
const minSecretBytes = 6

// credentialName matches a header or a key whose app: value is secret. Others hold such things as an API's version, which a result may well have too.
var credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|credential|signature|jwt`)

// secretsIn returns the texts to hide for the slots of a header that may hold a credential.
func secretsIn(ctx context.Context, turn *agent.Turn, name, template, value string) ([]string, error) {
	var secrets []string
	for _, slot := range slots.Find(template) {
		scope := sessionstore.ScopeOf(slot.Name)
		namesCredential := credentialName.MatchString(name) || credentialName.MatchString(slot.Name)
		isSecret := scope == sessionstore.TempScope || scope == sessionstore.AppScope && namesCredential
		if slot.Escaped || !isSecret {
			continue
		}
		credential, err := turn.Render(ctx, template[slot.Start:slot.End])
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, textsThatReveal(credential, value)...)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < minSecretBytes }), nil
}

// textsThatReveal returns a credential and its words. One that is too short to hide alone goes with the word of the header that it is in.
func textsThatReveal(credential, header string) []string {
	credential = strings.TrimSpace(credential)
	switch {
	case credential == "":
		return nil
	case len(credential) >= minSecretBytes:
		return append(strings.Fields(credential), credential)
	}
	words := strings.FieldsFunc(header, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`",;`, r) })
	return slices.DeleteFunc(words, func(word string) bool { return !strings.Contains(word, credential) })
}

// Hide takes out of a text the credentials that came from state. A server may echo that, and a result is stored for its end user to read.
func (f Filled) Hide(text string) string {
	if len(f.secrets) == 0 {
		return text
	}
	// Each JSON encoder escapes other characters. A text with no credential keeps its own spelling.
	plain := jsonEscape.ReplaceAllStringFunc(text, plainestSpelling)
	plainHidden := f.replaceSecrets(plain)
	if plainHidden != plain {
		text = plainHidden
	}
	return f.replaceSecrets(text)
}

func (f Filled) replaceSecrets(text string) string {
	for _, secret := range f.secrets {
		text = strings.ReplaceAll(text, neededEscapes.Replace(secret), "[hidden]")
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	return text
}

// MaxEchoBytes is the most that one credential can take in a text.
func (f Filled) MaxEchoBytes() int {
	if len(f.secrets) == 0 {
		return 0
	}
	return len(f.secrets[0]) * len(`\u0000`)
}

var (
	jsonEscape    = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`)
	neededEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// plainestSpelling writes the character of a JSON escape as itself, where JSON allows that.
func plainestSpelling(escape string) string {
	if escape == `\/` {
		return "/"
	}
	character, err := strconv.Unquote(`"` + escape + `"`)
	if err != nil || strings.ContainsFunc(character, unicode.IsControl) {
		return escape
	}
	return neededEscapes.Replace(character)
}
