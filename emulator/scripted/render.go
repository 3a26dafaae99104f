package scripted

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// A step is the pattern for one reply.
type step struct {
	place string
	say   *template.Template
	calls []callTemplate
}

type callTemplate struct {
	name string
	// args is a YAML value with a *template.Template for each string.
	args any
}

func (s *step) render(request *Request, values map[string]any) (*Reply, error) {
	text, err := execute(s.say, values)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.place, err)
	}
	reply := &Reply{Text: strings.TrimSpace(text)}
	for _, call := range s.calls {
		args, err := call.renderArgs(request, values)
		if err != nil {
			return nil, fmt.Errorf("%s: call of %s: %w", s.place, call.name, err)
		}
		reply.Calls = append(reply.Calls, Call{Name: call.name, Args: args})
	}
	return reply, nil
}

func (c callTemplate) renderArgs(request *Request, values map[string]any) (map[string]any, error) {
	schema := map[string]any{"type": "object"}
	if function := request.Function(c.name); function != nil {
		declared, _ := function.ParametersJsonSchema.(map[string]any)
		schema["properties"] = declared["properties"]
	}
	rendered, err := renderValue(c.args, schema, values)
	if err != nil {
		return nil, err
	}
	args, isObject := rendered.(map[string]any)
	if rendered != nil && !isObject {
		return nil, fmt.Errorf("args is %s, not an object", toJSON(rendered))
	}
	return args, nil
}

// renderValue executes each template within source. Where the schema allows no string, it reads the output as JSON.
func renderValue(source any, schema, values map[string]any) (any, error) {
	switch source := source.(type) {
	case *template.Template:
		text, err := execute(source, values)
		if err != nil {
			return nil, err
		}
		if allowsString(schema) {
			return text, nil
		}
		var rendered any
		if err := decodeJSON([]byte(text), &rendered); err != nil {
			return nil, fmt.Errorf("%s must be of type %v, and is %q", source.Name(), schema["type"], text)
		}
		return rendered, nil
	case []any:
		itemSchema, _ := schema["items"].(map[string]any)
		items := make([]any, len(source))
		for i, item := range source {
			rendered, err := renderValue(item, itemSchema, values)
			if err != nil {
				return nil, err
			}
			items[i] = rendered
		}
		return items, nil
	case map[string]any:
		properties, _ := schema["properties"].(map[string]any)
		fields := make(map[string]any, len(source))
		for key, field := range source {
			fieldSchema, _ := properties[key].(map[string]any)
			rendered, err := renderValue(field, fieldSchema, values)
			if err != nil {
				return nil, err
			}
			fields[key] = rendered
		}
		return fields, nil
	}
	return source, nil
}

func allowsString(schema map[string]any) bool {
	switch kind := schema["type"].(type) {
	case string:
		return strings.EqualFold(kind, "string")
	case []any:
		return slices.Contains(kind, any("string"))
	}
	return true
}

func execute(source *template.Template, values map[string]any) (string, error) {
	var text strings.Builder
	err := source.Execute(&text, values)
	return text.String(), err
}

var templateFuncs = template.FuncMap{
	"json":    toJSON,
	"join":    join,
	"findAll": findAll,
	"find": func(pattern, text string) (string, error) {
		found, err := findAll(pattern, text)
		if len(found) == 0 {
			return "", err
		}
		return found[0], nil
	},
	"findLast": func(pattern, text string) (string, error) {
		found, err := findAll(pattern, text)
		if len(found) == 0 {
			return "", err
		}
		return found[len(found)-1], nil
	},
}

// findAll returns the first group of each match, or the whole match if the pattern has no group.
func findAll(pattern, text string) ([]string, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, groups := range compiled.FindAllStringSubmatch(text, -1) {
		found = append(found, groups[min(1, len(groups)-1)])
	}
	return found, nil
}

func join(separator string, list any) (string, error) {
	if list == nil {
		return "", nil
	}
	items := reflect.ValueOf(list)
	if items.Kind() != reflect.Slice {
		return "", fmt.Errorf("%s is not a list", toJSON(list))
	}
	var texts []string
	for _, item := range items.Seq2() {
		texts = append(texts, fmt.Sprint(item))
	}
	return strings.Join(texts, separator), nil
}
