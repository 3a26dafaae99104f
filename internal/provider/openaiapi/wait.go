package openaiapi

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// RetryAfter reads the wait that a response's headers ask for, or 0.
func RetryAfter(header http.Header) time.Duration {
	if wait := WaitOf(header.Get("Retry-After-Ms"), time.Millisecond); wait > 0 {
		return wait
	}
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(0, time.Until(until))
	}
	return WaitOf(header.Get("Retry-After"), time.Second)
}

// WaitOf reads a number of units as a wait, capped at a year. It returns 0 for a negative number, or for other text.
func WaitOf(number string, unit time.Duration) time.Duration {
	const longest = 365 * 24 * time.Hour
	count, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(count) || count < 0 {
		return 0
	}
	wait := min(count*float64(unit), float64(longest))
	return time.Duration(wait)
}
