// Package bundle is the program that Hearth's own binaries and function run: YAML agents, on any backend.
package bundle

import (
	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/internal/provider/openaichat"
	"github.com/hearth/hearth/memorybank/pubsub"
	"github.com/hearth/hearth/memorybank/rag"
	"github.com/hearth/hearth/memorybank/vertex"
	"github.com/hearth/hearth/runs/cloudtasks"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/server/telemetry"
	"github.com/hearth/hearth/sessionstore/firestore"
	"github.com/hearth/hearth/sessionstore/sqlstore/mysql"
	"github.com/hearth/hearth/sessionstore/sqlstore/postgres"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
	vertexsessions "github.com/hearth/hearth/sessionstore/vertex"
)

// Program returns a program with every backend.
func Program() server.Program {
	return server.Program{
		Stores: server.Stores{
			"firestore":  firestore.Open,
			"vertex":     vertexsessions.Open,
			"sqlite":     sqlite.Open,
			"postgres":   postgres.Open,
			"postgresql": postgres.Open,
			"mysql":      mysql.Open,
		},
		Banks:      server.Banks{"vertex": vertex.Open, "rag": rag.Open},
		MoreModels: openaichat.Models,
		Publisher:  pubsub.Open,
		Queue:      cloudtasks.Open,
		Embedder:   embedders.Open,
		Telemetry:  telemetry.Open,
	}
}
