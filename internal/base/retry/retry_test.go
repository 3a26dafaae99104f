package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
)

func TestPausesGrowToTheLongestAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer := retry.NewPacer(time.Second, time.Minute)
		expectAbout := func(want time.Duration) {
			t.Helper()
			start := time.Now()
			if err := pacer.Pause(t.Context()); err != nil || (time.Since(start)-want).Abs() > want/2+1 {
				t.Errorf("paused for %v, %v; want about %v", time.Since(start), err, want)
			}
		}
		for want := time.Second; want < time.Minute; want = want * 8 / 5 {
			expectAbout(want)
		}
		for range 5 {
			expectAbout(time.Minute)
		}
		pacer.Reset()
		expectAbout(time.Second)
	})
}

func TestPauseEndsWithTheContextsCause(t *testing.T) {
	cause := errors.New("gave up")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if err := retry.NewPacer(time.Hour, time.Hour).Pause(ctx); !errors.Is(err, cause) {
		t.Errorf("the error is %v, want %v", err, cause)
	}
}
