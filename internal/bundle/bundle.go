// Package bundle is the program that Hearth's own binaries and function run: YAML agents, on any backend.
package bundle

import (
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore/firestore"
)

// Program returns a program with every backend.
func Program() server.Program {
	return server.Program{Stores: server.Stores{"firestore": firestore.Open}}
}
