package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/slots"
	"github.com/hearth/hearth/internal/core/tap"
)

// This file is the URL of an HTTP tool: it checks the URL's placeholders at startup, and fills them for each call.

// A urlTemplate is a URL whose path and query may have placeholders, such as /users/{$user}/orders/{order}.
type urlTemplate struct {
	// base is the URL with a marker in the place of each placeholder.
	base *url.URL
	// marker matches a marker, and names gives the name of the placeholder that each stands for.
	marker *regexp.Regexp
	names  map[string]string
}

var (
	placeholder = regexp.MustCompile(`\{[^{}]*\}`)
	// serverPart matches all of a URL that comes before its path.
	serverPart = regexp.MustCompile(`^(?:[^/?#]*//)?[^/?#]*`)
)

// parseURLTemplate reads a URL. Its errors quote only placeholders, because the rest may be secret.
func parseURLTemplate(address string) (*urlTemplate, error) {
	if placeholder.MatchString(serverPart.FindString(address)) {
		return nil, errors.New("a {placeholder} may be in the path or the query, and cannot choose the scheme, the host or the port")
	}
	if strings.Contains(address, "${") {
		return nil, errors.New("cannot hold ${NAME}, since only a header reads the environment; write a placeholder as {order} or {$user}")
	}
	// Parse with markers of plain letters, which net/url leaves as they are while it escapes the text around them.
	prefix := "x" + rand.Text()
	t := &urlTemplate{marker: regexp.MustCompile(prefix + `\d+x`), names: map[string]string{}}
	marked := placeholder.ReplaceAllStringFunc(address, func(text string) string {
		marker := fmt.Sprintf("%s%04dx", prefix, len(t.names))
		t.names[marker] = strings.Trim(text, "{ }")
		return marker
	})
	base, err := url.Parse(marked)
	whole := err == nil && (base.Scheme == "http" || base.Scheme == "https") && base.Hostname() != ""
	switch {
	case !whole:
		return nil, errors.New("must be a whole http:// or https:// URL")
	case strings.ContainsAny(marked, "{} "):
		return nil, errors.New("cannot hold a space, or a brace outside a {placeholder}: write %20, %7B or %7D")
	case strings.Contains(base.Fragment, prefix):
		return nil, errors.New("a {placeholder} cannot follow a #, since that part of a URL is not sent")
	}
	for pair := range strings.SplitSeq(base.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if strings.Contains(name, prefix) {
			return nil, errors.New("a {placeholder} in the query must be a value, as in ?id={id}, and cannot choose a name")
		}
	}
	t.base = base
	return t, nil
}

// checkNames fails unless each placeholder is built in, or is a property in the JSON Schema of the arguments.
func (t *urlTemplate) checkNames(parameters json.RawMessage) error {
	var schema struct{ Properties map[string]json.RawMessage }
	if err := json.Unmarshal(parameters, &schema); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Values(t.names)) {
		switch {
		case slots.IsBuiltin(name):
			continue
		case strings.HasPrefix(name, "$"):
			return fmt.Errorf("{%s} is not one of %s", name, slots.Builtins())
		case schema.Properties[name] == nil:
			return fmt.Errorf("{%s} is not one of the properties in parameters, which are %q; "+
				"a URL cannot read state, but a header can", name, slices.Sorted(maps.Keys(schema.Properties)))
		}
	}
	return nil
}

// secrets returns the parts of the URL's fixed text that may be secret.
func (t *urlTemplate) secrets() headers.Secrets {
	var fixed []string
	for _, part := range partsOf(t.base) {
		fixed = append(fixed, t.marker.Split(part, -1)...)
	}
	return secretsOf(fixed)
}

// outline describes the URL for a recording, which is committed.
// It leaves out the server and the fixed values of the query, which differ from one machine to the next.
func (t *urlTemplate) outline() string {
	named := func(text string) string {
		return t.marker.ReplaceAllStringFunc(text, func(marker string) string { return "{" + t.names[marker] + "}" })
	}
	path := named(t.base.Path)
	var query []string
	for pair := range strings.SplitSeq(t.base.RawQuery, "&") {
		if t.marker.MatchString(pair) {
			name, _, _ := strings.Cut(pair, "=")
			query = append(query, name+"="+named(t.marker.FindString(pair)))
		}
	}
	outline := tap.OutlineOfPath(path)
	if filled := append(placeholder.FindAllString(path, -1), query...); len(filled) > 0 {
		outline += ", with " + strings.Join(filled, " ")
	}
	return outline
}

// fill returns the URL for a call, and the arguments that it does not hold.
func (t *urlTemplate) fill(ctx context.Context, call *agent.Call) (*url.URL, map[string]any, error) {
	target := *t.base
	target.RawPath = target.EscapedPath()
	unused := maps.Clone(call.Args)
	for _, marker := range slices.Sorted(maps.Keys(t.names)) {
		name := t.names[marker]
		value, err := placeholderValue(ctx, call, name)
		if err != nil {
			return nil, nil, err
		}
		// A server reads these as another path, even when they are escaped.
		changesPath := value == "" || value == "." || value == ".."
		if changesPath && strings.Contains(target.RawPath, marker) {
			return nil, nil, fmt.Errorf(`%s is %q, but it is a part of a URL's path, so it cannot be empty, "." or ".."`, name, value)
		}
		target.Path = strings.Replace(target.Path, marker, value, 1)
		target.RawPath = strings.Replace(target.RawPath, marker, url.PathEscape(value), 1)
		target.RawQuery = strings.Replace(target.RawQuery, marker, url.QueryEscape(value), 1)
		delete(unused, name)
	}
	return &target, unused, nil
}

// placeholderValue returns the text of a built-in placeholder or of an argument.
func placeholderValue(ctx context.Context, call *agent.Call, name string) (string, error) {
	if slots.IsBuiltin(name) {
		return call.Render(ctx, "{"+name+"}")
	}
	switch value := call.Args[name].(type) {
	case nil:
		return "", fmt.Errorf("the argument %q is missing", name)
	case []any, map[string]any:
		return "", fmt.Errorf("the argument %q must be one string, number or boolean", name)
	default:
		return argumentText(value)
	}
}

// argumentText returns a string as it is, and any other value as JSON.
func argumentText(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	data, err := jsonx.Marshal(value)
	return string(data), err
}

// withArguments adds arguments to a URL's own query. A list repeats its name, and null is left out.
func withArguments(target *url.URL, args map[string]any) (string, error) {
	fixed := target.Query()
	added := url.Values{}
	for name, value := range args {
		if fixed.Has(name) {
			return "", fmt.Errorf("the argument %q is fixed by the tool and cannot be given", name)
		}
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			if item == nil {
				continue
			}
			text, err := argumentText(item)
			if err != nil {
				return "", err
			}
			added.Add(name, text)
		}
	}
	return strings.Trim(target.RawQuery+"&"+added.Encode(), "&"), nil
}
