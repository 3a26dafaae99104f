package runs_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestNewsIsTriedAtGrowingIntervalsUnderOneIDForThreeDays(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.onDelivery(func(context.Context) error { return errors.New("down") })
		r.create(r.start(), "hi", request{})
		r.pass(5 * day)
		apitest.Equal(r, "the first tries", fmt.Sprint(r.tried[:5]), "[0s 1s 3s 7s 15s]")
		last := len(r.tried) - 1
		apitest.Equal(r, "the last interval", r.tried[last]-r.tried[last-1], time.Hour)
		apitest.Equal(r, "the hour of the last try", r.tried[last].Truncate(time.Hour), 3*day)
		apitest.Equal(r, "the last id", r.news[last].ID, r.news[0].ID)
		apitest.Equal(r, "the last timestamp", r.news[last].Time, r.news[0].Time)
		apitest.Equal(r, "times given up", strings.Count(r.log.String(), "gave up a delivery"), 1)
	})
}

type slowDown struct{ error }

func (slowDown) RetryAfter() time.Duration { return time.Minute }

func TestAReceiverThatAsksForAPauseOrPanicsIsTriedAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.onDelivery(func(context.Context) error {
			switch len(r.tried) {
			case 1:
				return fmt.Errorf("wrapped: %w", slowDown{errors.New("429")})
			case 2:
				panic("bug")
			}
			return nil
		})
		r.create(r.start(), "hi", request{})
		r.pass(day)
		apitest.Equal(r, "tries", fmt.Sprint(r.tried), "[0s 1m0s 1m2s]")
	})
}

func TestAReceiverThatHangsDelaysNoTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.onDelivery(func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		a := r.start()
		for range 149 {
			r.create(a, "hi", request{})
		}
		last := r.create(a, "last", request{})
		r.pass(5 * time.Second)
		r.is(last, "succeeded heard last")
		r.onDelivery(nil)
		r.pass(time.Minute)
		apitest.Equal(r, "tries, of which 32 timed out", len(r.tried), 150+32)
	})
}
