package server

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/alecthomas/kong"
)

// Settings are a server's flags. Each has an environment twin: --store is HEARTH_STORE.
type Settings struct {
	Addr   string `placeholder:"HOST:PORT" help:"Where to listen. Default: all interfaces on $$PORT if that is set, else 127.0.0.1:8080."`
	Agents string `placeholder:"DIR" help:"Serve an app for each DIR/<app>/root_agent.yaml."`
	Store  string `placeholder:"URL" help:"Where sessions are kept: memory: or firestore://PROJECT[/DATABASE]."`
	Auth   string `placeholder:"MODE" help:"Who may call: none (anyone) or iam (the platform has checked the caller). Required off loopback."`

	Lease         time.Duration `default:"15s" help:"How long a crashed turn keeps its session."`
	TurnTimeout   time.Duration `default:"5m" help:"The longest that a turn may run."`
	MaxModelCalls int           `default:"100" help:"The most model calls in a turn."`
	Window        int           `default:"200" help:"The most earlier events that the model sees."`

	LogLevel slog.Level `default:"info" placeholder:"LEVEL" help:"debug (which logs each request), info, warn or error."`
}

// ParseSettings reads flags, and for those not given, the environment.
func ParseSettings(args []string) (Settings, error) {
	var settings Settings
	parser, err := kong.New(&settings, kong.DefaultEnvars("HEARTH"), kong.Description("Serve stateful agents."))
	if err == nil {
		_, err = parser.Parse(args)
	}
	return settings, err
}

func (s Settings) check() error {
	switch {
	case s.Auth != "" && s.Auth != "none" && s.Auth != "iam":
		return fmt.Errorf("--auth (HEARTH_AUTH) is %q; use none or iam", s.Auth)
	case s.Lease < 100*time.Millisecond:
		return errors.New("--lease (HEARTH_LEASE) must be at least 100ms")
	case s.TurnTimeout <= 0:
		return errors.New("--turn-timeout (HEARTH_TURN_TIMEOUT) must be more than 0")
	case s.MaxModelCalls <= 0:
		return errors.New("--max-model-calls (HEARTH_MAX_MODEL_CALLS) must be more than 0")
	case s.Window <= 0:
		return errors.New("--window (HEARTH_WINDOW) must be more than 0")
	}
	return nil
}
