// Package examples holds the agents that hearth dev serves. Each directory is an
// app: root_agent.yaml is the agent, and script.yaml has the rules by which the
// scripted model answers when no real one is set.
package examples

import (
	"embed"
	"io/fs"
)

//go:embed */*.yaml
var files embed.FS

// FS holds the same files that hearth serve --agents examples reads.
var FS fs.FS = files
