package cronline_test

import (
	"testing"
	"time"

	"github.com/hearth/hearth/internal/base/cronline"
)

func TestAtTreatsAClockChangeAsAScheduleDoes(t *testing.T) {
	for _, c := range []struct{ zone, reading, want string }{
		{"America/New_York", "2027-03-14T02:30:00Z", "2027-03-14T03:30:00-04:00"},
		{"America/New_York", "2027-11-07T01:30:00Z", "2027-11-07T01:30:00-04:00"},
		{"Europe/Berlin", "2027-10-31T02:30:00Z", "2027-10-31T02:30:00+02:00"},
		{"Europe/Berlin", "2027-10-31T09:00:00Z", "2027-10-31T09:00:00+01:00"},
	} {
		zone, err := cronline.Zone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		reading, err := time.Parse(time.RFC3339, c.reading)
		if err != nil {
			t.Fatal(err)
		}
		if got := cronline.At(reading, zone).Format(time.RFC3339); got != c.want {
			t.Errorf("%s in %s is %s, want %s", c.reading, c.zone, got, c.want)
		}
	}
}
