package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/server/oidc"
	"github.com/hearth/hearth/sessionstore"
)

// A Service is a Program that is ready for requests.
type Service struct {
	*functions.Handler
	Store  *sessionstore.Store
	Memory *memorybank.Keeper
	Logger *slog.Logger

	closers  []io.Closer
	loadApps func() (Apps, error)
}

// Open builds the service. It never falls back: whatever is missing is an error that names the setting.
func (p Program) Open(ctx context.Context, settings Settings) (*Service, error) {
	if err := settings.check(); err != nil {
		return nil, err
	}
	s := &Service{Logger: p.Logger}
	if s.Logger == nil {
		s.Logger = observe.NewLogger(os.Stderr, settings.LogLevel, os.Getenv("GOOGLE_CLOUD_PROJECT"))
	}
	err := s.openStorage(ctx, p, settings)
	if err == nil {
		err = s.openHandler(ctx, p, settings)
	}
	if err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

// Close stops the service's requests, as Handler.Shutdown does, and then closes its connections.
func (s *Service) Close(ctx context.Context) error { return errors.Join(s.Shutdown(ctx), s.release()) }

// Reload builds the apps again, from the files as they now are. After an error the old ones stay.
func (s *Service) Reload() error {
	if s.loadApps == nil {
		return nil
	}
	apps, err := s.loadApps()
	if err != nil {
		return err
	}
	return s.SetApps(apps)
}

func (s *Service) release() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// own has the service close a part, if it is of a kind that closes, and logs what the part cannot promise.
func (s *Service) own(part any) {
	if closer, ok := part.(io.Closer); ok {
		s.closers = append(s.closers, closer)
	}
	if limited, ok := part.(interface{ Caveat() string }); ok {
		s.Logger.Info("a backend cannot keep every promise", "caveat", limited.Caveat())
	}
}

func (s *Service) openHandler(ctx context.Context, p Program, settings Settings) (err error) {
	c := functions.Config{
		Store: s.Store, Memory: s.Memory, Logger: s.Logger,
		Limits: agent.Limits{MaxModelCalls: settings.MaxModelCalls, Timeout: settings.TurnTimeout, Window: settings.Window},
		Role:   functions.Role(settings.Role), Hosts: settings.Hosts, Origins: settings.CORSOrigins, RateLimit: settings.RateLimit,
	}
	if c.Authenticate, err = p.authenticator(settings); err != nil {
		return err
	}
	if settings.Auth == "oidc" {
		c.Role = functions.RoleAPI
	}
	if c.Role != functions.RoleWorker {
		p.Models = p.models(ctx, settings.Model)
		s.loadApps = func() (Apps, error) { return p.loadApps(settings.Agents, s.Logger) }
		if c.Apps, err = s.loadApps(); err != nil {
			return err
		}
		if c.Summaries, err = p.summaries(settings); err != nil {
			return err
		}
	}
	if mode := cmp.Or(settings.Telemetry, "off"); mode != "off" && p.Telemetry == nil {
		return errors.New("--telemetry (HEARTH_TELEMETRY): this program was built without Telemetry")
	} else if mode != "off" {
		telemetry, err := p.Telemetry(ctx, mode, s.Logger)
		if err != nil {
			return fmt.Errorf("--telemetry (HEARTH_TELEMETRY): %w", err)
		}
		s.own(telemetry)
		c.Flush = telemetry.Flush
	}
	if p.Configure != nil {
		p.Configure(&c)
	}
	s.Handler, err = functions.New(c)
	return err
}

func (p Program) authenticator(settings Settings) (functions.Authenticator, error) {
	switch {
	case p.Authenticate != nil && (settings.Role != "worker" || settings.Auth != "iam"): // A worker is called by the platform.
		return p.Authenticate, nil
	case settings.Auth == "iam":
		return functions.TrustPlatform, nil
	case settings.Auth != "oidc":
		return nil, nil
	}
	verifier, err := oidc.New(settings.OIDCIssuer, settings.OIDCAudience)
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer (HEARTH_OIDC_ISSUER): %w", err)
	}
	return verifier.Authenticate, nil
}
