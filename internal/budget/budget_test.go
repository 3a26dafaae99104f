package budget_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/apitest"
	"github.com/hearth/hearth/internal/budget"
)

func TestLargeRequestsTakeTurnsAndSmallOnesNeverWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := budget.NewPool()
		claim := func(bytes int) (func(), error) {
			ctx, release := pool.Open(t.Context())
			return release, budget.Claim(ctx, budget.Body, bytes)
		}
		_, first := claim(16 << 20)
		release, second := claim(16 << 20)
		_, small := claim(100 << 10)
		apitest.Equal(t, "two large and one small", errors.Join(first, second, small), nil)
		_, third := claim(16 << 20)
		apitest.Equal(t, "a third, while they last", third, budget.ErrFull)
		time.AfterFunc(time.Second, release)
		_, third = claim(16 << 20)
		apitest.Equal(t, "a third, once one ends", third, nil)
	})
}
