package functions_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

type operation struct {
	Responses map[string]struct {
		Ref     string `json:"$ref"`
		Content map[string]struct{ Schema json.RawMessage }
	}
}

// A description is the OpenAPI document, with a validator for each response.
type description struct {
	// routes finds an operation's pattern, and schemas is by pattern and status.
	routes  *http.ServeMux
	schemas map[string]map[string]*jsonschema.Resolved
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var described = sync.OnceValue(func() description {
	var document struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			operation
			Schemas json.RawMessage
		}
	}
	must(0, json.Unmarshal(must(yaml.YAMLToJSON(must(os.ReadFile("openapi.yaml")))), &document))
	d := description{http.NewServeMux(), map[string]map[string]*jsonschema.Resolved{}}
	for route, methods := range document.Paths {
		delete(methods, "parameters")
		for method, source := range methods {
			var op operation
			must(0, json.Unmarshal(source, &op))
			pattern := strings.ToUpper(method) + " " + route
			d.routes.Handle(pattern, http.NotFoundHandler())
			d.schemas[pattern] = map[string]*jsonschema.Resolved{}
			for status, response := range op.Responses {
				if response.Ref != "" {
					response = document.Components.Responses[path.Base(response.Ref)]
				}
				for _, content := range response.Content {
					var schema jsonschema.Schema
					text := fmt.Sprintf(`{"allOf":[%s],"$defs":%s}`, content.Schema, document.Components.Schemas)
					must(0, json.Unmarshal([]byte(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/")), &schema))
					d.schemas[pattern][status] = must(schema.Resolve(nil))
				}
			}
		}
	}
	return d
})

type tee struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
	cut    bool
}

func (w *tee) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *tee) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *tee) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data)
	if err != nil || w.body.Len() > 1<<20 {
		w.cut = true
	}
	if !w.cut {
		w.body.Write(data)
	}
	return n, err
}

// heldToOpenAPI fails a test if a response is not as the document says. Every test of this package runs behind it.
func heldToOpenAPI(t *testing.T, next http.Handler) http.Handler {
	d := described()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent := &tee{ResponseWriter: w}
		next.ServeHTTP(sent, r)
		_, pattern := d.routes.Handler(r)
		schema := d.schemas[pattern][strconv.Itoa(sent.status)]
		if d.schemas[pattern] == nil || sent.cut {
			return
		} else if sent.status >= 400 {
			schema = d.schemas[pattern]["default"]
		} else if schema == nil {
			t.Errorf("%s answered %d, which is not in openapi.yaml", pattern, sent.status)
			return
		}
		bodies := []string{sent.body.String()}
		if w.Header().Get("Content-Type") == "text/event-stream" {
			bodies = regexp.MustCompile(`(?m)^data: .*`).FindAllString(bodies[0], -1)
		}
		for _, body := range bodies {
			var value any
			if err := json.Unmarshal([]byte(strings.TrimPrefix(body, "data: ")), &value); err != nil {
				t.Errorf("%s answered %.300s, which is not JSON: %v", pattern, body, err)
				continue
			}
			if err := schema.Validate(value); err != nil {
				t.Errorf("%s answered %.300s, against openapi.yaml: %v", pattern, body, err)
			}
		}
	})
}

func TestOpenAPIHasEveryRouteAndNoOther(t *testing.T) {
	var routes, documented []string
	for _, route := range functions.Routes() {
		routes = append(routes, route[0]+" "+strings.ReplaceAll(route[1], "...", ""))
	}
	for pattern := range described().schemas {
		route, _, _ := strings.Cut(pattern, "/versions") // One route serves all that follows an artifact's name.
		documented = append(documented, route)
	}
	slices.Sort(routes)
	slices.Sort(documented)
	apitest.Equal(t, "routes", strings.Join(slices.Compact(documented), "\n"), strings.Join(routes, "\n"))
	apitest.Contains(t, "the document", inMemory(t).start().Do("GET", "/openapi.json", "").OK().Body, `"openapi":"3.1.0"`)
}
