// Command hearth develops, serves and talks to stateful agents.
package main

import (
	"os"

	"github.com/alecthomas/kong"

	"github.com/hearth/hearth/devserver"
	"github.com/hearth/hearth/examples"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/internal/base/version"
	"github.com/hearth/hearth/server"
)

type commands struct {
	Dev       devCommand       `cmd:"" help:"Run agents on this machine. Needs no key and no account."`
	Serve     serveCommand     `cmd:"" help:"Run the production server."`
	Init      initCommand      `cmd:"" help:"Write a project of your own, ready to deploy."`
	Eval      devCommand       `cmd:"" help:"Test an app with eval sets. A replay needs no key."`
	Chat      chatCommand      `cmd:"" help:"Talk to an agent on a running server."`
	Sessions  sessionsCommand  `cmd:"" help:"List, show, rewind, fork, delete, export, import and copy sessions."`
	Runs      runsCommand      `cmd:"" help:"List, show, create and cancel runs: turns that nobody waits for."`
	Approvals approvalsCommand `cmd:"" help:"List, show, approve and decline the tool calls that wait for approval."`
	Feedback  feedbackCommand  `cmd:"" help:"List what users think of their turns."`
	Usage     usageCommand     `cmd:"" help:"Print the turns, model calls and tokens of an app or a user, by day."`
	Memory    memoryCommand    `cmd:"" help:"Search, list, add, correct and forget a user's memories."`
	User      userCommand      `cmd:"" help:"Export or erase all that is held on a user."`
	Doctor    doctorCommand    `cmd:"" help:"Check the settings of serve, access to each service, and the indexes. --full tests much more."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() {
	parser := kong.Must(&commands{}, kong.Name("hearth"), kong.DefaultEnvars("HEARTH"),
		kong.Description("Stateful AI agents for Cloud Run and Cloud Functions."), kong.Vars{"version": version.Number})
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	if args[0] == "dev" || args[0] == "eval" {
		program := bundle.Program()
		program.Apps = examples.Apps
		if args[0] == "dev" {
			args = args[1:]
		}
		parser.FatalIfErrorf(devserver.Run(program, examples.FS, args))
		return
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run())
}

// devCommand exists only so that the help lists "dev" and "eval". Package devserver parses their flags.
type devCommand struct{}

type serveCommand struct {
	server.Settings
}

func (c *serveCommand) Run() error {
	ctx, stop := listen.UntilSignal()
	defer stop()
	return bundle.Program().Serve(ctx, c.Settings)
}
