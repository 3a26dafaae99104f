package cronline_test

import (
	"testing"
	"time"

	"github.com/hearth/hearth/internal/base/cronline"
)

// A line that is accepted has a next time, and finds that same time from any moment before it.
func FuzzLines(f *testing.F) {
	f.Add("30 2 * * MON-FRI", "Europe/Oslo", uint32(1_806_192_000))
	f.Add("*/7 * 29 2 *", "Australia/Lord_Howe", uint32(1_822_489_200))
	f.Add("0,45 0-23/5 1-31/9 jan-DEC SAT-SUN", "Pacific/Apia", uint32(1_325_152_800))
	f.Fuzz(func(t *testing.T, line, zoneName string, seconds uint32) {
		zone, err := cronline.Zone(zoneName)
		if err != nil {
			zone = time.UTC
		}
		schedule, err := cronline.Parse(line, zone)
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		next := schedule.Next(now)
		if !next.After(now) {
			t.Fatalf("after %v comes %v", now, next)
		}
		for _, between := range []time.Time{now.Add(next.Sub(now) / 2), next.Add(-time.Second)} {
			if found := schedule.Next(between); !found.Equal(next) {
				t.Fatalf("after %v comes %v, but after %v comes %v", now, next, between, found)
			}
		}
	})
}
