package emulator

import (
	"context"
	"net/http/httptest"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
)

// modelKey can be anything: the stand-in only checks that a request has a key.
const modelKey = "scripted"

func (c *Cloud) startModel(ctx context.Context, scripts []*scripted.Script) (err error) {
	c.Gemini = scripted.New(scripts...)
	server := httptest.NewServer(c.Gemini)
	c.onClose(func() error {
		server.CloseClientConnections()
		server.Close()
		return nil
	})
	c.modelURL = server.URL
	c.models, err = gemini.NewClient(context.WithoutCancel(ctx), gemini.Config{
		APIKey:  modelKey,
		BaseURL: server.URL,
		Retry:   gemini.Retry{InitialDelay: time.Millisecond, MaxDelay: 10 * time.Millisecond},
	})
	return err
}

// Models finds models on the real Gemini client, which reaches the stand-in over
// HTTP. Its pauses between retries are milliseconds.
func (c *Cloud) Models() agent.Models { return c.models.Models() }
