package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A slot is a key with an optional scope, path and question mark. Anything else
// in braces is ordinary text, which is what leaves a JSON example alone.
const slot = ` *(artifact\.(?:user:)?[\pL\pM\pN_./-]+|(?:app:|user:|temp:)?[\pL_][\pL\pM\pN_]*(?:\.[\pL\pM\pN_-]+)*)(\??) *`

var slotPattern = regexp.MustCompile(`\$\{[^{}]*\}|\{\{` + slot + `\}\}|\{` + slot + `\}`)

// Render fills a template from state and artifacts, as LLM.Instruction is filled.
func (t *Turn) Render(ctx context.Context, template string) (string, error) {
	return render(template, func(key string) (json.RawMessage, error) { return t.slotValue(ctx, key) })
}

// render fills a template's slots. What it inserts is not scanned again.
func render(template string, lookup func(key string) (json.RawMessage, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, at := range slotPattern.FindAllStringSubmatchIndex(template, -1) {
		out.WriteString(template[done:at[0]])
		done = at[1]
		switch match := template[at[0]:at[1]]; {
		case match[0] == '$':
			out.WriteString(match)
		case at[2] >= 0:
			out.WriteString(match[1 : len(match)-1])
		default:
			text, err := fill(template[at[6]:at[7]], at[9] > at[8], lookup)
			if err != nil {
				return "", err
			}
			out.WriteString(text)
		}
	}
	out.WriteString(template[done:])
	return out.String(), nil
}

func fill(name string, optional bool, lookup func(key string) (json.RawMessage, error)) (string, error) {
	value, err := lookup(name)
	if key, path, nested := strings.Cut(name, "."); value == nil && err == nil && nested && key != "artifact" {
		value, err = lookup(key)
		value, _ = jsonx.Path(strings.Split(path, ".")).Lookup(value)
	}
	switch {
	case value == nil && optional && !errors.Is(err, sessionstore.ErrUnavailable):
		return "", nil
	case err != nil:
		return "", err
	case value == nil:
		return "", fmt.Errorf("%w %q: a template needs it; set it, or write {%s?} to make it optional", ErrMissingKey, name, name)
	case value[0] == '"':
		var text string
		err := json.Unmarshal(value, &text)
		return text, err
	}
	return string(value), nil
}
