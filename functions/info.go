package functions

import (
	"maps"
	"runtime"
	"slices"
	"strings"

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
	names := append([]string{}, slices.Sorted(maps.Keys(h.runners))...)
	if !strings.EqualFold(x.r.URL.Query().Get("detailed"), "true") {
		return x.reply(names)
	}
	apps := make([]appInfo, len(names))
	for i, name := range names {
		root := h.runners[name].Agent.Describe()
		apps[i] = appInfo{Name: name, RootAgentName: root.Name, Description: root.Description, Language: "yaml"}
	}
	return x.reply(map[string][]appInfo{"apps": apps})
}
