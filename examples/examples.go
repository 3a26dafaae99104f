// Package examples holds the agents that hearth dev serves. Each directory is an
// app: its agent is in root_agent.yaml or in Go, and script.yaml has the rules by
// which the scripted model answers when no real one is set.
package examples

import (
	"embed"
	"io/fs"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/examples/companion"
	"github.com/hearth/hearth/examples/tickets"
	"github.com/hearth/hearth/examples/tutor"
)

//go:embed */*.yaml
var files embed.FS

// FS holds the same files that hearth serve --agents examples reads.
var FS fs.FS = files

// Apps returns every example, by app: those in FS, and those written in Go.
func Apps(models agent.Models) (map[string]agent.Agent, error) {
	apps, err := config.Loader{Models: models, Dir: "examples"}.Load(FS)
	if err != nil {
		return nil, err
	}
	model, err := models("")
	if err != nil {
		return nil, err
	}
	apps["tickets"] = tickets.New(model)
	apps["companion"] = companion.New(model)
	apps["tutor"] = tutor.New(model)
	return apps, nil
}
