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

// This file has the routes that describe the server. None of them reads the store.

func (h *Handler) health(ex *exchange) error {
	return ex.reply(gate.Object(gate.Field("status", gate.Plain("ok"))))
}

func (h *Handler) version(ex *exchange) error {
	return ex.reply(gate.Object(
		gate.Field("language", gate.Plain("go")),
		gate.Field("language_version", gate.Plain(strings.TrimPrefix(runtime.Version(), "go"))),
		gate.Field("version", gate.Plain(version.Number)),
	))
}

func (h *Handler) listApps(ex *exchange) error {
	runners := *h.runners.Load()
	names := slices.Sorted(maps.Keys(runners))
	if names == nil {
		names = []string{} // Send [] and not null.
	}
	detailed := strings.EqualFold(ex.query("detailed"), "true")
	if !detailed {
		return ex.reply(gate.Plain(names))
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
	return ex.reply(gate.Object(gate.Field("apps", gate.List(gate.Items(names), details))))
}

//go:embed openapi.yaml
var openAPISource []byte

// openAPIJSON converts openapi.yaml on first use, to keep that work out of a cold start.
var openAPIJSON = sync.OnceValues(func() ([]byte, error) {
	document, err := yaml.YAMLToJSON(openAPISource)
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(json.RawMessage(document)) // Marshal removes the white space.
})

func (h *Handler) openAPI(ex *exchange) error {
	document, err := openAPIJSON()
	if err != nil {
		return err
	}
	return ex.reply(gate.Static(document))
}
