// Package hearth is the Cloud Functions entry point for agents written in YAML.
// The buildpack wants it in the module's root. A program of your own imports the
// packages below this one: start with agent, sessionstore and server.
package hearth

import (
	// The buildpack looks for this import.
	_ "github.com/GoogleCloudPlatform/functions-framework-go/functions"

	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/server/function"
)

func init() { function.Register(bundle.Program()) }
