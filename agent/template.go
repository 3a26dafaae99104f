package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hearth/hearth/agent/internal/slots"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// Render fills a template from state and artifacts, as LLM.Instruction is filled.
func (t *Turn) Render(ctx context.Context, template string) (string, error) {
	return render(template, func(key string) (json.RawMessage, error) { return t.slotValue(ctx, key) })
}

// render fills a template's slots. What it inserts is not scanned again.
func render(template string, lookup func(key string) (json.RawMessage, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, slot := range slots.Find(template) {
		out.WriteString(template[done:slot.Start])
		done = slot.End
		if slot.Escaped {
			out.WriteString(template[slot.Start+1 : slot.End-1])
			continue
		}
		text, err := fill(slot.Name, slot.Optional, lookup)
		if err != nil {
			return "", err
		}
		out.WriteString(text)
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
