package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// HTTPConfig describes a tool that sends the model's arguments to one URL.
type HTTPConfig struct {
	Name        string
	Description string
	// URL is never shown to the model, so it may hold a secret. Redirects are not followed.
	// Its path and the values of its query may hold {$user} and the other built-in templates,
	// and arguments, as in /orders/{order}. An argument that is in the URL is not sent again.
	URL string
	// Method is POST (the default), PUT or PATCH, which send the arguments as a
	// JSON body, or GET or DELETE, which add them to the query.
	Method string
	// Headers are templates, such as "Bearer {temp:token}" or "{$user}".
	Headers map[string]string
	// Parameters is the JSON Schema of the arguments. If it is empty, there are none.
	Parameters json.RawMessage
	// Idempotent says that the endpoint does no harm when a request comes twice
	// with one Idempotency-Key. Otherwise no request is ever sent twice.
	Idempotent bool
	// Timeout covers the request and its reply. The default is 30 seconds.
	Timeout time.Duration
	// MaxResultBytes is where a reply is cut. The default is 64 KiB.
	MaxResultBytes int
}

// maxResultBytes leaves room in one event for the results of several calls.
const maxResultBytes = 1 << 20

// A SettingError is a fault in one field of a tool's configuration.
type SettingError struct {
	// Setting is the field's name in YAML.
	Setting string
	Err     error
}

func (e *SettingError) Error() string { return e.Setting + ": " + e.Err.Error() }

func (e *SettingError) Unwrap() error { return e.Err }

func badSetting(setting, format string, args ...any) error {
	return &SettingError{Setting: setting, Err: fmt.Errorf(format, args...)}
}

var httpMethods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// HTTP returns the tool that YAML calls HttpTool. Its result is {"status", "body"},
// and any status but 2xx is an error for the model. A fault in config is a *SettingError.
func HTTP(config HTTPConfig) (*agent.Function, error) {
	config.Method = cmp.Or(strings.ToUpper(config.Method), http.MethodPost)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.MaxResultBytes = cmp.Or(config.MaxResultBytes, 64<<10)
	if len(config.Parameters) == 0 {
		config.Parameters = json.RawMessage(`{"type":"object","additionalProperties":false}`)
	}
	target, err := parseURLTemplate(config.URL)
	if err != nil {
		return nil, &SettingError{Setting: "url", Err: err}
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	e := &endpoint{HTTPConfig: config, target: target, urlSecrets: target.secrets(), client: newClient(config.Idempotent)}

	// Validate first without the parameters, so that the error names the right setting.
	spec := agent.ToolSpec{Name: config.Name, Description: config.Description}
	if err := (&agent.Function{ToolSpec: spec, Run: e.call}).Validate(); err != nil {
		return nil, &SettingError{Setting: "name", Err: err}
	}
	spec.Parameters = config.Parameters
	function := &agent.Function{ToolSpec: spec, Run: e.call, Idempotent: config.Idempotent, Warnings: headers.Warnings(config.Headers)}
	function.Endpoint = config.Method + " " + target.outline()
	if err := function.Validate(); err != nil {
		return nil, &SettingError{Setting: "parameters", Err: err}
	}
	if err := target.checkNames(config.Parameters); err != nil {
		return nil, &SettingError{Setting: "url", Err: err}
	}
	return function, nil
}

// check validates the settings other than the URL and the name. The defaults have been filled in.
func (c HTTPConfig) check() error {
	if !slices.Contains(httpMethods, c.Method) {
		return badSetting("method", "%q is not one of %s", c.Method, strings.Join(httpMethods, ", "))
	}
	if err := headers.Check(c.Headers); err != nil {
		return &SettingError{Setting: "headers", Err: err}
	}
	if c.Timeout < 0 {
		return badSetting("timeout", "must not be negative")
	}
	if c.MaxResultBytes < 0 || c.MaxResultBytes > maxResultBytes {
		return badSetting("max_result_bytes", "must be from 1 to %d", maxResultBytes)
	}
	var schema struct{ Type string }
	err := json.Unmarshal(c.Parameters, &schema)
	isObject := err == nil && schema.Type == "object"
	if !isObject {
		return badSetting("parameters", `must be a JSON Schema with "type: object"`)
	}
	return nil
}

func newClient(idempotent bool) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			IdleConnTimeout:     90 * time.Second,
			MaxIdleConnsPerHost: 16,
			// When a reused connection breaks, net/http sends a GET, or any request
			// with an Idempotency-Key, again. On a new connection it never does.
			DisableKeepAlives: !idempotent,
			// HTTP/2 has retries of its own.
			Protocols: protocols(idempotent),
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func protocols(http2 bool) *http.Protocols {
	var allowed http.Protocols
	allowed.SetHTTP1(true)
	allowed.SetHTTP2(http2)
	return &allowed
}

type endpoint struct {
	HTTPConfig
	target *urlTemplate
	// urlSecrets are hidden in errors, because error pages often quote the URL.
	urlSecrets headers.Secrets
	client     *http.Client
}

func (e *endpoint) call(ctx context.Context, call *agent.Call) (map[string]any, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.Timeout, fmt.Errorf("it timed out after %v", e.Timeout))
	defer cancel()
	request, err := e.request(ctx, call)
	if err != nil {
		return nil, err
	}
	filled, err := headers.Fill(ctx, &call.Turn, e.Headers)
	if err != nil {
		return nil, fmt.Errorf("the request was not sent: %w", err)
	}
	maps.Copy(request.Header, filled.Header())
	response, err := e.client.Do(request)
	if err != nil {
		return nil, e.failure(ctx, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(e.MaxResultBytes)+1))
	if err != nil {
		return nil, fmt.Errorf("the endpoint answered %d, but its reply broke off: %w", response.StatusCode, causeOf(ctx, err))
	}
	if len(body) > e.MaxResultBytes {
		return e.result(response.StatusCode, []byte(filled.HideInCut(string(body))), true)
	}
	return e.result(response.StatusCode, []byte(filled.Hide(string(body))), false)
}

func (e *endpoint) request(ctx context.Context, call *agent.Call) (*http.Request, error) {
	target, args, err := e.target.fill(ctx, call)
	if err != nil {
		return nil, fmt.Errorf("the request was not sent: %w", err)
	}
	header := http.Header{"Idempotency-Key": {call.Key}}
	var body []byte
	if e.Method == http.MethodGet || e.Method == http.MethodDelete {
		target.RawQuery, err = withArguments(target, args)
	} else {
		header.Set("Content-Type", "application/json")
		body, err = jsonx.Marshal(args)
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, e.Method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header = header
	return request, nil
}
