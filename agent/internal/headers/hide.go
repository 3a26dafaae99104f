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
func secretsIn(ctx context.Context, turn *agent.Turn, name, template string) ([]string, error) {
	var secrets []string
	for _, slot := range slots.Find(template) {
		scope := sessionstore.ScopeOf(slot.Name)
		namesCredential := credentialName.MatchString(name) || credentialName.MatchString(slot.Name)
		isSecret := scope == sessionstore.TempScope || scope == sessionstore.AppScope && namesCredential
		if slot.Escaped || !isSecret {
			continue
		}
		texts, err := textsThatReveal(ctx, turn, template, slot)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, texts...)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < minSecretBytes }), nil
}

// textsThatReveal returns a slot's credential and its words. One that is too short to hide alone goes with the rest of its word in the header.
func textsThatReveal(ctx context.Context, turn *agent.Turn, template string, slot slots.Slot) ([]string, error) {
	credential, err := turn.Render(ctx, template[slot.Start:slot.End])
	if err != nil {
		return nil, err
	}
	credential = strings.TrimSpace(credential)
	if credential == "" {
		return nil, nil
	}
	if len(credential) >= minSecretBytes {
		return append(strings.Fields(credential), credential), nil
	}

	before, err := turn.Render(ctx, template[:slot.Start])
	if err != nil {
		return nil, err
	}
	after, err := turn.Render(ctx, template[slot.End:])
	if err != nil {
		return nil, err
	}
	wordStart := before[strings.LastIndex(before, " ")+1:]
	wordEnd, _, _ := strings.Cut(after, " ")
	// With these around it, the word could match the punctuation of a JSON reply.
	const delimiters = `",;`
	word := strings.TrimLeft(wordStart, delimiters) + credential + strings.TrimRight(wordEnd, delimiters)
	return []string{word}, nil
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
	if len(f.secrets) == 0 {
		return text
	}
	plain := jsonEscape.ReplaceAllStringFunc(text, plainestSpelling)
	plain = cutEscape.ReplaceAllString(plain, "")
	for _, secret := range f.secrets {
		for _, spelling := range []string{secret, neededEscapes.Replace(secret)} {
			rest, found := cutStartOf(plain, spelling)
			if found {
				return f.Hide(rest) + hiddenMark
			}
		}
	}
	return f.Hide(text)
}

// cutStartOf takes the longest start of a secret off the end of a text.
func cutStartOf(text, secret string) (rest string, found bool) {
	for n := min(len(secret), len(text)); n >= minSecretBytes; n-- {
		rest, found = strings.CutSuffix(text, secret[:n])
		if found {
			return rest, true
		}
	}
	return text, false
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
