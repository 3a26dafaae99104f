package server_test

import (
	"testing"

	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/server"
)

func TestFlagsHaveTheDefaultsOfTheGoAPI(t *testing.T) {
	settings, err := server.ParseSettings(nil)
	if err != nil {
		t.Fatal(err)
	}
	for flag, values := range map[string][2]any{
		"--lease":           {settings.Lease, defaults.Lease},
		"--turn-timeout":    {settings.TurnTimeout, defaults.TurnTimeout},
		"--max-model-calls": {settings.MaxModelCalls, defaults.MaxModelCalls},
		"--window":          {settings.Window, defaults.Window},
		"--summary-tokens":  {settings.SummaryTokens, defaults.SummaryTokens},
		"--idle-after":      {settings.IdleAfter, defaults.IdleAfter},
	} {
		if values[0] != values[1] {
			t.Errorf("%s is %v by default, and its Go field %v", flag, values[0], values[1])
		}
	}
}
