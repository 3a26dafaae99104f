package functions

import (
	_ "embed"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/goccy/go-yaml"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/version"
)

func (h *Handler) health(x *exchange) error {
	return x.reply(gate.Object(gate.Field("status", gate.Plain("ok"))))
}

func (h *Handler) version(x *exchange) error {
	return x.reply(gate.Object(
		gate.Field("language", gate.Plain("go")),
		gate.Field("language_version", gate.Plain(strings.TrimPrefix(runtime.Version(), "go"))),
		gate.Field("version", gate.Plain(version.Number)),
	))
}

func (h *Handler) listApps(x *exchange) error {
	runners := *h.runners.Load()
	names := append([]string{}, slices.Sorted(maps.Keys(runners))...)
	if !strings.EqualFold(x.r.URL.Query().Get("detailed"), "true") {
		return x.reply(gate.Plain(names))
	}
	details := func(name string) gate.Value {
		root := runners[name].Agent.Describe()
		return gate.Object(
			gate.Field("name", gate.Plain(name)),
			gate.Field("rootAgentName", gate.Plain(root.Name)),
			gate.Field("description", gate.Plain(root.Description)),
			gate.Field("language", gate.Plain("yaml")), // ADK's only other value is "python".
			gate.Field("isComputerUse", gate.Plain(false)),
		)
	}
	return x.reply(gate.Object(gate.Field("apps", gate.List(gate.Items(names), details))))
}

//go:embed openapi.yaml
var openAPISource []byte

var openAPI = sync.OnceValues(func() ([]byte, error) {
	document, err := yaml.YAMLToJSON(openAPISource)
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(json.RawMessage(document)) // This makes it compact.
})

func (h *Handler) describe(x *exchange) error {
	document, err := openAPI()
	if err != nil {
		return err
	}
	return x.reply(gate.Static(document))
}
