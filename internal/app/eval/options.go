package eval

import (
	"errors"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/server"
)

// Options say what to evaluate.
type Options struct {
	// Program has the app, and the models of the judges.
	Program server.Program
	// Settings shape a turn as they do on a server. Those of storage, of the network and of access have no effect.
	Settings server.Settings
	// Server, if it has a URL, is asked in place of the program's app.
	Server client.Client

	App string
	// Files are each a file, FILE:CASE,… or a directory.
	Files  []string
	Config string
	// Runs is how often each case runs. If it is 0, the config says.
	Runs int
	// Record and Replay are directories of recordings. At most one may be set.
	Record, Replay string

	// Warn is told of what is likely a mistake, and stops nothing.
	Warn func(string)
}

func (o Options) warnOfAll(warnings []string) {
	for _, warning := range warnings {
		o.Warn(warning)
	}
}

func (o Options) check() error {
	switch {
	case o.Record != "" && o.Replay != "":
		return errors.New("give --record or --replay, and not both")
	case o.Server.URL != "" && o.Record+o.Replay != "":
		return errors.New("--record and --replay need the agent in this process, so they cannot go with --url")
	case o.Runs < 0:
		return errors.New("the number of runs cannot be negative")
	}
	return nil
}
