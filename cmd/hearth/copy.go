package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/app/storecopy"
	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/sessionstore/backend"
)

type sessionsCopy struct {
	From      string `required:"" env:"-" placeholder:"URL" help:"The store to read. Stop its servers first."`
	To        string `required:"" env:"-" placeholder:"URL" help:"The store to write."`
	Overwrite bool   `env:"-" help:"Replace what differs in the destination."`
}

func (c *sessionsCopy) Run() error {
	ctx, stop := listen.UntilSignal()
	defer stop()
	if c.From == c.To {
		return errors.New("--from and --to are the same store")
	}
	// Opening a SQLite file creates it, and a slip in its name would then look like an empty store.
	if file, ok := strings.CutPrefix(c.From, "sqlite:"); ok {
		file, _, _ = strings.Cut(strings.TrimPrefix(file, "//"), "?")
		if _, err := os.Stat(file); err != nil {
			return fmt.Errorf("--from: %w", err)
		}
	}
	from, closeFrom, err := openStore(ctx, c.From)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	defer closeFrom()
	to, closeTo, err := openStore(ctx, c.To)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	defer closeTo()

	var shown time.Time
	report, err := storecopy.Copy{From: from, To: to, Overwrite: c.Overwrite, Progress: func(r storecopy.Report) {
		if time.Since(shown) > time.Second {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "%d of %d users and apps\n", r.Done, r.Total)
		}
	}}.Run(ctx)
	if errors.Is(err, storecopy.ErrDiffers) {
		return fmt.Errorf("%w; --overwrite replaces it", err)
	} else if err != nil {
		return fmt.Errorf("%w; run the same command again to carry on", err)
	}
	fmt.Printf("Copied %d records of %d users and apps; %d were already there.\n", report.Copied, report.Total, report.Present)
	return nil
}

func openStore(ctx context.Context, url string) (store backend.Backend, release func(), err error) {
	store, err = bundle.Program().Stores.Open(ctx, url)
	return store, func() {
		if closer, ok := store.(io.Closer); ok {
			_ = closer.Close() // Every write has been acknowledged by now.
		}
	}, err
}
