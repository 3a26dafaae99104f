package main

// This file has "hearth feedback".

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hearth/hearth/sessionstore"
)

type feedbackCommand struct {
	List feedbackList `cmd:"" default:"withargs" help:"Print each verdict's time, score, user, session, invocation and comment, latest first."`
}

type feedbackList struct {
	wholeApp
	Score score `env:"-" placeholder:"1|-1" help:"Print only this score."`
	paging
}

// A score is the value of --score. It is 0 if the flag was not given.
type score int

// Decode takes the next word whatever it starts with. The parser's own way would take -1 for a flag.
func (s *score) Decode(ctx *kong.DecodeContext) error {
	switch ctx.Scan.Pop().Value {
	case "1", "+1":
		*s = 1
	case "-1":
		*s = -1
	default:
		return errors.New("it must be 1 or -1")
	}
	return nil
}

func (c *feedbackList) Run() error {
	span, err := c.span()
	if err != nil {
		return err
	}
	ctx := context.Background()
	app, err := c.app(ctx)
	if err != nil {
		return err
	}
	rest, err := c.client().ListFeedback(ctx, app, int(c.Score), span, func(f sessionstore.Feedback) {
		fmt.Println(row(f.CreateTime.Format(time.RFC3339), strconv.Itoa(f.Score), f.User, f.SessionID, f.InvocationID, f.Comment))
	})
	if err != nil {
		return err
	}
	notifyOfRest(rest)
	return nil
}
