package headers

import (
	"cmp"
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
func secretsIn(ctx context.Context, turn *agent.Turn, name, template string) ([]string, error) {
	var secrets []string
	for _, slot := range slots.Find(template) {
		scope := sessionstore.ScopeOf(slot.Name)
		namesCredential := credentialName.MatchString(name) || credentialName.MatchString(slot.Name)
		isSecret := scope == sessionstore.TempScope || scope == sessionstore.AppScope && namesCredential
		if slot.Escaped || !isSecret {
			continue
		}
		before, beforeErr := turn.Render(ctx, template[:slot.Start])
		credential, credentialErr := turn.Render(ctx, template[slot.Start:slot.End])
		after, afterErr := turn.Render(ctx, template[slot.End:])
		if err := cmp.Or(beforeErr, credentialErr, afterErr); err != nil {
			return nil, err
		}
		secrets = append(secrets, textsThatReveal(before, strings.TrimSpace(credential), after)...)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < minSecretBytes }), nil
}

// textsThatReveal returns a credential and its words. One that is too short to hide alone goes with the rest of its word in the header.
func textsThatReveal(before, credential, after string) []string {
	switch {
	case credential == "":
		return nil
	case len(credential) >= minSecretBytes:
		return append(strings.Fields(credential), credential)
	}
	wordStart := before[strings.LastIndex(before, " ")+1:]
	wordEnd, _, _ := strings.Cut(after, " ")
	// With these around it, the word could match the punctuation of a JSON reply.
	const delimiters = `",;`
	return []string{strings.TrimLeft(wordStart, delimiters) + credential + strings.TrimRight(wordEnd, delimiters)}
}

const hiddenMark = "[hidden]"

// Hide takes out of a text the credentials that came from state. A server may echo that, and a result is stored for its end user to read.
func (f Filled) Hide(text string) string {
	if len(f.secrets) == 0 {
		return text
	}
	text = f.replaceSecrets(text)
	// Each JSON encoder escapes other characters. A text keeps its own spelling unless that conceals a credential.
	plain := jsonEscape.ReplaceAllStringFunc(text, plainestSpelling)
	plainHidden := f.replaceSecrets(plain)
	if plainHidden == plain {
		return text
	}
	return plainHidden
}

// HideInCut is Hide for the start of a longer text, which may end within a credential.
func (f Filled) HideInCut(text string) string {
	plain := jsonEscape.ReplaceAllStringFunc(text, plainestSpelling)
	plain = cutEscape.ReplaceAllString(plain, "")
	for _, secret := range f.secrets {
		for _, spelling := range []string{secret, neededEscapes.Replace(secret)} {
			for n := min(len(spelling), len(plain)); n >= minSecretBytes; n-- {
				rest, endsWithin := strings.CutSuffix(plain, spelling[:n])
				if endsWithin {
					return f.Hide(rest) + hiddenMark
				}
			}
		}
	}
	return f.Hide(text)
}

func (f Filled) replaceSecrets(text string) string {
	for _, secret := range f.secrets {
		text = strings.ReplaceAll(text, neededEscapes.Replace(secret), hiddenMark)
		text = strings.ReplaceAll(text, secret, hiddenMark)
	}
	return text
}

var (
	jsonEscape    = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`)
	cutEscape     = regexp.MustCompile(`\\(u[0-9a-fA-F]{0,3})?$`)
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
