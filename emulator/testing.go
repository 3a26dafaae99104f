package emulator

import (
	"log/slog"
	"testing"
)

// New returns a Cloud that is closed when the test ends. It takes at most one
// Options, and needs no TestMain.
func New(t testing.TB, options ...Options) *Cloud {
	t.Helper()
	if len(options) > 1 {
		t.Fatalf("emulator.New takes at most one Options, not %d", len(options))
	}
	var chosen Options
	if len(options) == 1 {
		chosen = options[0]
	}
	if chosen.Logger == nil {
		chosen.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	cloud, err := Start(t.Context(), chosen)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cloud.Close(); err != nil {
			t.Error(err)
		}
	})
	return cloud
}

// NeedFirestore skips the test unless the Cloud is on Google's emulator. Call it
// before using Proxy, or sharing the store with another process.
func (c *Cloud) NeedFirestore(t testing.TB) {
	t.Helper()
	if c.Source == InMemory {
		t.Skip("this test needs Google's Firestore emulator")
	}
}

// NeedPubSub skips the test unless Google's Pub/Sub emulator is available.
func (c *Cloud) NeedPubSub(t testing.TB) {
	t.Helper()
	found, err := c.findPubSub(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if found.source == InMemory {
		t.Skip("this test needs Google's Pub/Sub emulator")
	}
}
