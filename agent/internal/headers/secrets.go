package headers

import (
	"context"
	"regexp"
	"strings"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/slots"
	"github.com/hearth/hearth/sessionstore"
)

// credentialName matches a header or a key whose app: value is secret.
// Other app: values are not hidden: they are such things as an API's version, which a result may also contain.
var credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|credential|signature|jwt`)

// secretsIn returns the texts to hide for the slots of a header that may hold a credential.
func secretsIn(ctx context.Context, turn *agent.Turn, name, template string) (Secrets, error) {
	var secrets []string
	for _, slot := range slots.Find(template) {
		scope := sessionstore.ScopeOf(slot.Name)
		namesCredential := credentialName.MatchString(name) || credentialName.MatchString(slot.Name)
		isSecret := scope == sessionstore.TempScope || (scope == sessionstore.AppScope && namesCredential)
		if slot.Escaped || !isSecret {
			continue
		}
		texts, err := textsThatReveal(ctx, turn, template, slot)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, texts...)
	}
	return NewSecrets(secrets), nil
}

// textsThatReveal returns a slot's credential and its words.
// For a credential that is too short to hide alone, it returns the word of the header that contains the credential.
func textsThatReveal(ctx context.Context, turn *agent.Turn, template string, slot slots.Slot) ([]string, error) {
	value, err := turn.Render(ctx, template[slot.Start:slot.End])
	if err != nil {
		return nil, err
	}
	credential := strings.TrimSpace(value)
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
	// A server may echo the whole word, or only the item of a list such as a cookie's.
	return []string{wordAround(before, value, after, " \t"), wordAround(before, value, after, " \t,;")}, nil
}

// wordAround returns a value with the text on either side of it, up to a separator.
func wordAround(before, value, after, separators string) string {
	before = before[strings.LastIndexAny(before, separators)+1:]
	if end := strings.IndexAny(after, separators); end >= 0 {
		after = after[:end]
	}
	// With these around it, the word could match the punctuation of a JSON reply.
	const punctuation = `",;`
	return strings.TrimSpace(strings.TrimLeft(before, punctuation) + value + strings.TrimRight(after, punctuation))
}
