package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/server/oidc"
	"github.com/hearth/hearth/sessionstore"
)

// This file turns a Program and its Settings into a Service. Program.Open opens the
// storage (storage.go), loads the apps (apps.go), opens what runs need (runs.go), and builds the HTTP handler from those.

// A Service is a Program that is ready for requests.
type Service struct {
	*functions.Handler
	Store  *sessionstore.Store
	Memory *memorybank.Keeper
	Logger *slog.Logger

	// closers are the parts to close, in the order in which they were opened.
	closers []io.Closer
	// models are built at first need, and then shared by the apps and the extractor.
	models func() agent.Models
	// extractor is nil without --memory-model.
	extractor *agent.Extractor
	// loadApps builds the apps. It is nil in a worker that has none.
	loadApps func() (Apps, error)
	// retryAppsAt is set while a worker has failed to load its apps.
	retryAppsAt atomic.Pointer[time.Time]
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
	if err := s.open(ctx, p, settings); err != nil {
		closeErr := s.closeParts()
		return nil, errors.Join(err, closeErr)
	}
	return s, nil
}

// Close stops the service's requests, as Handler.Shutdown does, and then closes its connections.
func (s *Service) Close(ctx context.Context) error {
	shutdownErr := s.Shutdown(ctx)
	closeErr := s.closeParts() // Close them even if some request has not ended.
	return errors.Join(shutdownErr, closeErr)
}

// Reload reads the agents' files again and replaces the apps. After an error the old apps stay.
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

// open opens each part of the service. After an error, the parts that did open are still to be closed.
func (s *Service) open(ctx context.Context, p Program, settings Settings) error {
	s.models = sync.OnceValue(func() agent.Models { return p.models(ctx, settings.Model) })
	if err := s.openStorage(ctx, p, settings); err != nil {
		return err
	}
	config, err := s.handlerConfig(p, settings)
	if err != nil {
		return err
	}
	if err := s.addRuns(ctx, p, settings, &config); err != nil {
		return err
	}
	if err := s.addPlugins(p, settings, &config); err != nil {
		return err
	}
	if err := s.addAppsOfRole(ctx, p, settings, &config); err != nil {
		return err
	}
	if err := s.addTelemetry(ctx, p, settings, &config); err != nil {
		return err
	}
	if p.Configure != nil {
		p.Configure(&config)
	}
	if s.extractor != nil {
		s.extractor.Plugins = config.Plugins
		s.extractor.UserTokensPerDay = config.Limits.UserTokensPerDay
	}
	s.Handler, err = functions.New(config)
	if err != nil {
		return err
	}
	if len(config.Apps) > 0 {
		s.Runs().Start()
	}
	return nil
}

// handlerConfig returns the handler's configuration, as yet without apps and telemetry.
func (s *Service) handlerConfig(p Program, settings Settings) (functions.Config, error) {
	authenticate, err := p.authenticator(settings)
	if err != nil {
		return functions.Config{}, err
	}
	role := functions.Role(settings.Role)
	if settings.Auth == "oidc" {
		role = functions.RoleAPI // A service that end users can reach has no /tasks.
	}
	limits := agent.Limits{
		MaxModelCalls:    settings.MaxModelCalls,
		Timeout:          settings.TurnTimeout,
		Window:           settings.Window,
		UserTokensPerDay: settings.UserTokensPerDay,
	}
	if limits.UserTokensPerDay > 0 {
		if err := inside.Of(s.Store).CheckCountsUsage(); err != nil {
			return functions.Config{}, fmt.Errorf("--user-tokens-per-day (HEARTH_USER_TOKENS_PER_DAY): %w", err)
		}
	}
	return functions.Config{
		Store:        s.Store,
		Memory:       s.Memory,
		Logger:       s.Logger,
		Limits:       limits,
		Routes:       p.Routes,
		Authenticate: authenticate,
		Role:         role,
		Hosts:        settings.Hosts,
		Origins:      settings.CORSOrigins,
		RateLimit:    settings.RateLimit,
	}, nil
}

// authenticator returns what identifies callers, or nil if anyone may call.
func (p Program) authenticator(settings Settings) (functions.Authenticator, error) {
	// Leave the program's own check out of a worker behind IAM: its caller is the platform, not a user.
	platformWorker := settings.Role == "worker" && settings.Auth == "iam"
	if p.Authenticate != nil && !platformWorker {
		return p.Authenticate, nil
	}
	switch settings.Auth {
	case "iam":
		return functions.TrustPlatform, nil
	case "oidc":
		verifier, err := oidc.New(settings.OIDCIssuer, settings.OIDCAudience)
		if err != nil {
			return nil, fmt.Errorf("--oidc-issuer (HEARTH_OIDC_ISSUER): %w", err)
		}
		if len(settings.StaffClaim) == 0 {
			return verifier.Authenticate, nil
		}
		authenticate, err := verifier.WithStaff(settings.StaffClaim...)
		if err != nil {
			return nil, fmt.Errorf("--staff-claim (HEARTH_STAFF_CLAIM): %w", err)
		}
		return authenticate, nil
	default:
		return nil, nil
	}
}

// addAppsOfRole is addApps, but lets a worker do without. One that only saves to memory need not have the agents' files or their keys.
func (s *Service) addAppsOfRole(ctx context.Context, p Program, settings Settings, config *functions.Config) error {
	if config.Role != functions.RoleWorker {
		return s.addApps(p, settings, config)
	}
	if p.Apps == nil && settings.Agents == "" {
		return nil
	}
	err := s.addApps(p, settings, config)
	switch {
	case err != nil && config.Apps == nil:
		s.noteLackOfApps(ctx, err)
	case err != nil:
		s.Logger.ErrorContext(ctx, "this worker has each agent's own model write its summaries", "error", err)
	}
	return nil
}

func (s *Service) noteLackOfApps(ctx context.Context, err error) {
	s.retryAppsAt.Store(new(time.Now().Add(appsRetryPause)))
	s.Logger.ErrorContext(ctx, "this worker cannot load the apps, so it will start no runs", "error", err)
}

const appsRetryPause = time.Minute

// ServeHTTP implements http.Handler. In a worker that could not load its apps, it first tries that again, once a minute.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.retryApps(r.Context())
	s.Handler.ServeHTTP(w, r)
}

func (s *Service) retryApps(ctx context.Context) {
	at := s.retryAppsAt.Load()
	if at == nil || time.Now().Before(*at) {
		return
	}
	isFirst := s.retryAppsAt.CompareAndSwap(at, nil)
	if !isFirst {
		return
	}
	if err := s.Reload(); err != nil {
		s.noteLackOfApps(ctx, err)
		return
	}
	s.Runs().Start()
}

// addApps puts the apps and the settings of summaries in config, and keeps the means to load the apps again.
func (s *Service) addApps(p Program, settings Settings, config *functions.Config) error {
	models := s.models()
	s.loadApps = func() (Apps, error) { return p.loadApps(settings.Agents, models, s.Logger) }
	// Set the summaries even if the apps do not load, since a worker may get those later.
	summaries, summariesErr := settings.summaries(models)
	config.Summaries = summaries
	apps, err := s.loadApps()
	if err != nil {
		return err
	}
	config.Apps = apps
	return summariesErr
}

// addTelemetry opens --telemetry, unless it is off, and has the handler flush it.
func (s *Service) addTelemetry(ctx context.Context, p Program, settings Settings, config *functions.Config) error {
	if settings.Telemetry == "" || settings.Telemetry == "off" {
		return nil
	}
	if p.Telemetry == nil {
		return errors.New("--telemetry (HEARTH_TELEMETRY): this program was built without Telemetry")
	}
	telemetry, err := p.Telemetry(ctx, settings.Telemetry, s.Logger)
	if err != nil {
		return fmt.Errorf("--telemetry (HEARTH_TELEMETRY): %w", err)
	}
	s.addPart(telemetry)
	config.Flush = telemetry.Flush
	return nil
}

// addPart takes charge of something that the service has opened. If the part can be closed, Close
// closes it. If it has a caveat, a guarantee that it cannot give, addPart logs that.
func (s *Service) addPart(part any) {
	if closer, ok := part.(io.Closer); ok {
		s.closers = append(s.closers, closer)
	}
	if limited, ok := part.(interface{ Caveat() string }); ok {
		s.Logger.Info("a backend cannot keep every promise", "caveat", limited.Caveat())
	}
}

// closeParts closes every part, the newest first, and returns all their errors.
func (s *Service) closeParts() error {
	var all error
	for _, closer := range slices.Backward(s.closers) {
		err := closer.Close()
		all = errors.Join(all, err)
	}
	return all
}
