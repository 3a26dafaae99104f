package main

// This file has "hearth usage".

import (
	"context"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/sessionstore"
)

type usageCommand struct {
	wholeApp
	// User is a pointer, so that an empty value, as from an unset shell variable, is not taken for the whole app.
	User *string `env:"-" placeholder:"ID" help:"The user's id. Default: the whole app."`
	From string  `env:"-" placeholder:"DATE" help:"The first day, as YYYY-MM-DD in UTC. Default: the one that makes 30 days."`
	To   string  `env:"-" placeholder:"DATE" help:"The last day. Default: today."`
}

func (c *usageCommand) Run() error {
	user, err := unlessEmpty("--user", c.User)
	if err != nil {
		return err
	}
	ctx := context.Background()
	app, err := c.app(ctx)
	if err != nil {
		return err
	}
	path := client.AppPath(app)
	if user != "" {
		path = client.UserPath(sessionstore.User{App: app, ID: user})
	}
	report, err := c.client().Usage(ctx, path, c.From, c.To)
	if err != nil {
		return err
	}
	return printUsage(os.Stdout, report)
}

// printUsage prints a row for each day, and one for the total.
func printUsage(out io.Writer, report sessionstore.UsageReport) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "day (UTC)\tturns\tmodel calls\tinput tokens\toutput tokens\tcached tokens\testimated tokens\t")
	addRow := func(name string, u sessionstore.Usage) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t\n",
			terminal.OneLine(name), u.Turns, u.ModelCalls, u.InputTokens, u.OutputTokens, u.CachedTokens, u.EstimatedTokens)
	}
	for _, day := range report.Days {
		addRow(day.Date, day.Usage)
	}
	addRow("total", report.Total)
	return table.Flush()
}
