package functions

import (
	"fmt"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// trackedUsers bounds the limiter's memory. The user who has been quiet longest is forgotten first.
const trackedUsers = 10_000

// A limiter gives each end user a number of requests a minute, on this instance.
type limiter struct {
	perMinute int
	users     *lru.Cache[string, *rate.Limiter]
}

func newLimiter(perMinute int) (limiter, error) {
	users, err := lru.New[string, *rate.Limiter](trackedUsers)
	return limiter{perMinute, users}, err
}

func (l limiter) admit(caller Caller) error {
	if caller.Trusted || l.perMinute <= 0 {
		return nil
	}
	interval := time.Minute / time.Duration(l.perMinute)
	l.users.ContainsOrAdd(caller.User, rate.NewLimiter(rate.Every(interval), l.perMinute))
	if bucket, ok := l.users.Get(caller.User); !ok || bucket.Allow() {
		return nil
	}
	return &apiError{status: http.StatusTooManyRequests, code: "rate_limited", retryAfter: interval,
		text: fmt.Sprintf("Each user may send %d requests a minute.", l.perMinute)}
}
