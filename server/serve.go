package server

import (
	"context"
	"fmt"
	"os"

	"github.com/hearth/hearth/internal/base/listen"
)

// Main serves the program with the settings in its flags and environment, until
// SIGTERM or an interrupt. It exits with status 1 if it cannot start.
func Main(p Program) {
	if err := p.serveUntilSignal(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (p Program) serveUntilSignal(args []string) error {
	settings, err := ParseSettings(args)
	if err != nil {
		return err
	}
	ctx, stop := listen.UntilSignal()
	defer stop()
	return p.Serve(ctx, settings)
}

// Serve opens the service, listens until ctx ends, and then stops within 10 seconds.
func (p Program) Serve(ctx context.Context, settings Settings) error {
	addr := settings.Addr
	port := os.Getenv("PORT")
	if addr == "" && port != "" {
		addr = ":" + port
	}
	authChosen := settings.Auth != "" || p.Authenticate != nil
	listener, err := listen.Open(addr, authChosen)
	if err != nil {
		return err
	}
	defer listener.Close()
	// Open with a context that never ends. The clients of databases and models keep
	// that context, and requests still need those clients after the signal.
	service, err := p.Open(context.WithoutCancel(ctx), settings)
	if err != nil {
		return err
	}
	service.Logger.InfoContext(ctx, "listening", "addr", listener.Addr().String())
	return listen.Serve(ctx, listener, service, service.Close)
}
