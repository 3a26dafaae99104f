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
	settings, err := ParseSettings(os.Args[1:])
	if err == nil {
		ctx, stop := listen.UntilSignal()
		err = p.Serve(ctx, settings)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// Serve opens the service, listens until ctx ends, and then stops within 10 seconds.
func (p Program) Serve(ctx context.Context, settings Settings) error {
	addr := settings.Addr
	if port := os.Getenv("PORT"); addr == "" && port != "" {
		addr = ":" + port
	}
	listener, err := listen.Open(addr, settings.Auth != "" || p.Authenticate != nil)
	if err != nil {
		return err
	}
	defer listener.Close()
	// Clients keep the context that they are made with, and must outlive the signal.
	service, err := p.Open(context.WithoutCancel(ctx), settings)
	if err != nil {
		return err
	}
	service.Logger.InfoContext(ctx, "listening", "addr", listener.Addr().String())
	return listen.Serve(ctx, listener, service, service.Close)
}
