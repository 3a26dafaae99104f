package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/memorybank"
)

type memoryDistil struct {
	wholeApp
	User  string `help:"Only this user. Default: all of the app's."`
	Again bool   `help:"Try again the messages that were given up after unusable answers."`
}

type distilBody struct {
	UserID    string `json:"userId"`
	Again     bool   `json:"again"`
	PageToken string `json:"pageToken"`
}

// Run sends one request after another, since each works for a limited time.
func (c *memoryDistil) Run() error {
	ctx := context.Background()
	app, err := c.app(ctx)
	if err != nil {
		return err
	}
	body := distilBody{UserID: c.User, Again: c.Again}
	var total memorybank.DistilReport
	for {
		var report memorybank.DistilReport
		if err := c.client().Call(ctx, http.MethodPost, client.AppPath(app)+"/memory/distil", body, &report); err != nil {
			return err
		}
		total.Add(report)
		if report.Next == "" {
			return printDistilled(total)
		}
		if report.Next == body.PageToken && report.Messages+report.GivenUp == 0 {
			stalled := errors.New("the server's time ran out before the model answered; run the command again")
			return errors.Join(printDistilled(total), stalled)
		}
		notify("So far: %d messages, %d new facts.", total.Messages, total.Facts)
		body.PageToken = report.Next
	}
}

// printDistilled prints what was done, and returns an error if a failure left anything undone.
func printDistilled(total memorybank.DistilReport) error {
	fmt.Printf("Messages read: %d. New facts: %d.\n", total.Messages, total.Facts)
	if total.Waiting > 0 {
		fmt.Printf("Users left to a later sweep, as when their budget is spent: %d.\n", total.Waiting)
	}
	switch {
	case total.Failed > 0:
		return fmt.Errorf("users whose messages are left for a later try: %d; the last cause: %s", total.Failed, terminal.OneLine(total.Cause))
	case total.GivenUp > 0:
		return fmt.Errorf("messages given up: %d, which --again tries once more; the last cause: %s", total.GivenUp, terminal.OneLine(total.Cause))
	}
	return nil
}
