package devserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/alecthomas/kong"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/eval"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/server"
)

// This file is the command "eval": its flags, its progress and its exit status.

type evalCommand struct {
	App   string   `arg:"" help:"The app to test."`
	Files []string `arg:"" name:"file" sep:"none" help:"An .evalset.json or .test.json file, some of its cases as FILE:CASE,CASE, or a directory of such files."`

	Agents string `placeholder:"DIR" help:"Load the app from DIR/APP/root_agent.yaml."`
	// HEARTH_URL often names a deployed server for the other commands, and must not send an evaluation there.
	URL   string `env:"HEARTH_EVAL_URL" placeholder:"URL" help:"Test the app on a running server, as throwaway users."`
	Token string `help:"A bearer token for that server."`

	Config string `placeholder:"FILE" help:"The metrics and their thresholds. Default: the test_config.json beside each file."`
	Runs   *int   `placeholder:"N" help:"How often to run each case. Default: as the config says, or once."`
	Record string `placeholder:"DIR" help:"Keep each exchange with a model or a tool in DIR."`
	Replay string `placeholder:"DIR" help:"Serve those from DIR, with no key and no network."`
	JUnit  string `name:"junit" placeholder:"FILE" help:"Write the results as JUnit's XML."`
	JSON   string `name:"json" placeholder:"FILE" help:"Write the results in ADK's format."`

	Model       string `placeholder:"NAME" help:"The model of agents and judges that name none, such as openai/NAME."`
	MemoryModel string `placeholder:"NAME" help:"The model that distils facts when a case starts a new session. Default: none."`
}

// The exit statuses of an evaluation in which not every case passed.
const (
	statusFailed    = 1
	statusCannotRun = 2
)

// An exitError ends the process with a status of its own.
type exitError struct {
	error
	status int
}

// ExitCode implements kong.ExitCoder.
func (e exitError) ExitCode() int { return e.status }

func (e exitError) Unwrap() error { return e.error }

func runEval(program server.Program, scripts fs.FS, args []string) error {
	results, err := new(evalCommand).parseAndRun(program, scripts, args)
	if err != nil {
		return exitError{errors.New(terminal.Printable(err.Error())), statusCannotRun}
	}
	var outcome error
	for _, result := range results {
		if result.Err != nil {
			return exitError{errors.New("not every case could be run"), statusCannotRun}
		}
		if !result.Passed() {
			outcome = exitError{errors.New("not every case passed"), statusFailed}
		}
	}
	return outcome
}

func (c *evalCommand) parseAndRun(program server.Program, scripts fs.FS, args []string) (results []*eval.Result, err error) {
	if err := loadDotEnv(".env"); err != nil {
		return nil, err
	}
	parser := kong.Must(c, kong.Name("hearth eval"), kong.DefaultEnvars("HEARTH"),
		kong.Description("Test an app with ADK's eval sets. The status is 0 if all cases pass, 1 if one fails, and 2 if they could not run."))
	if _, err := parser.Parse(args); err != nil {
		return nil, err
	}
	if err := c.clearReports(); err != nil {
		return nil, err
	}
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	if c.Agents != "" && c.URL == "" {
		program.Apps = nil
		scripts = os.DirFS(c.Agents)
	}

	ctx, stop := listen.UntilSignal()
	defer stop()
	w := &workbench{program: program}
	defer func() { err = errors.Join(err, w.close()) }()
	if err := c.chooseModel(ctx, w, scripts); err != nil {
		return nil, err
	}
	options.Program = w.program
	plan, err := eval.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	w.closers = append(w.closers, plan.Close)
	for _, line := range w.banner {
		tell(line)
	}
	results = runWithProgress(ctx, plan)
	return results, c.report(results)
}

func (c *evalCommand) options() (eval.Options, error) {
	options := eval.Options{
		Server: client.Client{URL: c.URL, Token: c.Token},
		App:    c.App,
		Files:  c.Files,
		Config: c.Config,
		Record: c.Record,
		Replay: c.Replay,
		Warn:   func(warning string) { tell("warning: " + warning) },
	}
	if c.URL != "" && c.Agents != os.Getenv("HEARTH_AGENTS") {
		return options, errors.New("give --agents or --url, and not both")
	}
	if c.Runs != nil {
		if *c.Runs < 1 {
			return options, errors.New("--runs must be at least 1")
		}
		options.Runs = *c.Runs
	}
	var err error
	options.Settings, err = server.ParseSettings(nil)
	options.Settings.Agents = c.Agents
	options.Settings.Model = c.Model
	options.Settings.MemoryModel = c.MemoryModel
	return options, err
}

// chooseModel leaves a program its own Models. Otherwise it chooses as the dev server does, and a replay needs none.
func (c *evalCommand) chooseModel(ctx context.Context, w *workbench, scripts fs.FS) error {
	if c.Replay != "" || w.program.Models != nil {
		return nil
	}
	dev := &command{Settings: server.Settings{Agents: c.Agents, Model: c.Model}}
	if err := dev.chooseModel(ctx, w, scripts); err != nil {
		return err
	}
	if c.URL != "" && !strings.HasPrefix(c.Model, openaiapi.Prefix) {
		w.banner = []string{"Any judge or simulated user: " + strings.TrimPrefix(w.banner[0], "Model: ")}
	}
	return nil
}

// tell prints a line on standard error, so that it stays out of the report.
func tell(line string) { fmt.Fprintln(os.Stderr, terminal.OneLine(line)) }

func runWithProgress(ctx context.Context, plan *eval.Plan) []*eval.Result {
	results := make([]*eval.Result, len(plan.Cases))
	var mu sync.Mutex
	done := 0
	plan.Each(func(i int, c *eval.Case) {
		results[i] = plan.Run(ctx, c)
		mu.Lock()
		defer mu.Unlock()
		done++
		tell(fmt.Sprintf("[%d/%d] %s %s", done, len(results), results[i].Word(), c.Name()))
	})
	tell("")
	return results
}
