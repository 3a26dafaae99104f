// Package bundle is the program that Hearth's own binaries and function run: YAML agents, on any backend.
package bundle

import (
	"github.com/hearth/hearth/memorybank/embed"
	"github.com/hearth/hearth/memorybank/pubsub"
	"github.com/hearth/hearth/memorybank/rag"
	"github.com/hearth/hearth/memorybank/vertex"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/server/telemetry"
	"github.com/hearth/hearth/sessionstore/firestore"
)

// Program returns a program with every backend.
func Program() server.Program {
	return server.Program{
		Stores:    server.Stores{"firestore": firestore.Open},
		Banks:     server.Banks{"vertex": vertex.Open, "rag": rag.Open},
		Publisher: pubsub.Open,
		Embedder:  embed.Open,
		Telemetry: telemetry.Open,
	}
}
