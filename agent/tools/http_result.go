package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

const (
	// maxErrorBytes is enough for an API's message, and spares the model a whole error page.
	maxErrorBytes = 2000
	// minSecretBytes keeps a part such as "v1" or "json" from being hidden in ordinary words.
	minSecretBytes = 6
)

func (e *endpoint) result(status int, body []byte, truncated bool) (map[string]any, error) {
	if status/100 != 2 {
		text := e.redact(string(body))
		text = strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")
		message := fmt.Sprintf("the endpoint answered %d %s: %s", status, http.StatusText(status), strings.TrimSpace(text))
		return nil, errors.New(strings.TrimSuffix(message, ": "))
	}
	result := map[string]any{"status": status}
	if truncated {
		body = body[:min(len(body), e.MaxResultBytes)]
		result["truncated"] = true
	} else if json.Valid(body) && jsonx.Depth(body) < sessionstore.MaxDepth {
		result["body"] = json.RawMessage(body)
		return result, nil
	}
	result["body"] = strings.ToValidUTF8(string(body), "\uFFFD")
	return result, nil
}

// failure tells the model whether the request can have taken effect.
func (e *endpoint) failure(ctx context.Context, err error) error {
	var op *net.OpError
	outcome := "the request got no answer, and may or may not have taken effect"
	if errors.As(err, &op) && op.Op == "dial" {
		outcome = "the request was not sent"
	}
	cause := causeOf(ctx, withoutURL(err))
	return fmt.Errorf("%s: %s", outcome, e.redact(cause.Error()))
}

// causeOf returns why ctx ended, if it has, because that explains a failure better than err does.
func causeOf(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func withoutURL(err error) error {
	var wrapper *url.Error
	if errors.As(err, &wrapper) {
		return wrapper.Err
	}
	return err
}

// redact hides the parts of the URL that may be secret. Error pages often quote them.
func (e *endpoint) redact(text string) string {
	password, _ := e.target.User.Password()
	secrets := append(strings.Split(e.target.EscapedPath(), "/"), e.target.User.Username(), password)
	for pair := range strings.SplitSeq(e.target.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, cmp.Or(value, name))
	}
	// Longest first, in case one holds another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		inPath, _ := url.PathUnescape(secret)
		inQuery, _ := url.QueryUnescape(secret)
		for _, form := range []string{secret, inPath, inQuery} {
			if len(form) >= minSecretBytes {
				text = strings.ReplaceAll(text, form, "[hidden]")
			}
		}
	}
	return text
}
