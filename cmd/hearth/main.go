// Command hearth develops, serves and talks to stateful agents.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/joho/godotenv"

	"github.com/hearth/hearth/internal/bundle"
	"github.com/hearth/hearth/internal/listen"
	"github.com/hearth/hearth/internal/textfile"
	"github.com/hearth/hearth/internal/version"
	"github.com/hearth/hearth/server"
)

type commands struct {
	Dev    devCommand    `cmd:"" help:"Run agents on this machine. Needs no key and no account."`
	Serve  serveCommand  `cmd:"" help:"Run the production server."`
	Chat   chatCommand   `cmd:"" help:"Talk to an agent on a running server."`
	Memory memoryCommand `cmd:"" help:"Search, list and forget a user's memories."`
	User   userCommand   `cmd:"" help:"Export or erase all that is held on a user."`
	Doctor doctorCommand `cmd:"" help:"Check the settings of serve, access to each service, and the indexes."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() {
	parser := kong.Must(&commands{}, kong.Name("hearth"), kong.DefaultEnvars("HEARTH"),
		kong.Description("Stateful AI agents for Cloud Run and Cloud Functions."), kong.Vars{"version": version.Number})
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	if args[0] == "dev" {
		parser.FatalIfErrorf(loadDotEnv(".env"))
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run())
}

// loadDotEnv sets the variables in a file that are not set already.
func loadDotEnv(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	variables, err := godotenv.Parse(textfile.Reader(file))
	if err != nil {
		// The parser quotes the rest of the file, which may hold keys.
		cause, _, _ := strings.Cut(err.Error(), " near ")
		cause, _, _ = strings.Cut(cause, " value ")
		return fmt.Errorf("%s: %s; write each line as NAME=value", path, cause)
	}
	for name, value := range variables {
		if _, set := os.LookupEnv(name); !set {
			if err := os.Setenv(name, value); err != nil {
				return fmt.Errorf("%s: a line has no NAME=; write each line as NAME=value", path)
			}
		}
	}
	return nil
}

type serveCommand struct {
	server.Settings
}

func (c *serveCommand) Run() error {
	ctx, stop := listen.UntilSignal()
	defer stop()
	return bundle.Program().Serve(ctx, c.Settings)
}
