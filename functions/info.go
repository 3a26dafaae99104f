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

	"github.com/hearth/hearth/internal/version"
)

func (h *Handler) health(x *exchange) error { return x.reply(map[string]string{"status": "ok"}) }

func (h *Handler) version(x *exchange) error {
	return x.reply(map[string]string{
		"version": version.Number, "language": "go", "language_version": strings.TrimPrefix(runtime.Version(), "go"),
	})
}

type appInfo struct {
	Name          string `json:"name"`
	RootAgentName string `json:"rootAgentName"`
	Description   string `json:"description"`
	// Language is always "yaml": ADK's only other value is "python".
	Language      string `json:"language"`
	IsComputerUse bool   `json:"isComputerUse"`
}

func (h *Handler) listApps(x *exchange) error {
	runners := *h.runners.Load()
	names := append([]string{}, slices.Sorted(maps.Keys(runners))...)
	if !strings.EqualFold(x.r.URL.Query().Get("detailed"), "true") {
		return x.reply(names)
	}
	apps := make([]appInfo, len(names))
	for i, name := range names {
		root := runners[name].Agent.Describe()
		apps[i] = appInfo{Name: name, RootAgentName: root.Name, Description: root.Description, Language: "yaml"}
	}
	return x.reply(map[string][]appInfo{"apps": apps})
}

//go:embed openapi.yaml
var openAPISource []byte

var openAPI = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON(openAPISource) })

func (h *Handler) describe(x *exchange) error {
	document, err := openAPI()
	if err != nil {
		return err
	}
	return x.reply(json.RawMessage(document))
}
