package cronline

// This file finds a schedule's next time. The library finds the readings of a clock that match,
// and the code here turns each reading into instants, since a clock change skips some readings and repeats others.
// A reading is held as a time in UTC.

import (
	"time"

	cron "github.com/netresearch/go-cron"
)

// A Schedule is a cron line in a time zone. The zero Schedule has no times.
type Schedule struct {
	clock *cron.SpecSchedule
	zone  *time.Location
}

// Next returns the schedule's first time strictly after the given one, in UTC, or the zero time if there is none.
//
// A time that a clock change skips runs as if the clock had not changed yet: a skipped 02:30 runs at 03:30.
// A time that a change repeats runs the first time only, unless the schedule runs in every hour of the day.
func (s Schedule) Next(after time.Time) time.Time {
	if s.clock == nil {
		return time.Time{}
	}
	var next time.Time
	before, later := s.offsetsAround(after)
	reading := after.UTC().Add(min(before, later))
	for {
		reading = s.clock.Next(reading)
		if reading.IsZero() {
			return next
		}
		// Near a change, a later reading can have an earlier instant. Stop once it cannot.
		before, later = s.offsetsAround(reading)
		earliest := reading.Add(-max(before, later))
		if !next.IsZero() && !earliest.Before(next) {
			return next
		}
		for _, instant := range s.instants(reading) {
			isFirst := next.IsZero() || instant.Before(next)
			if instant.After(after) && isFirst {
				next = instant
			}
		}
	}
}

// At returns when the clocks of a zone show a reading, which is given as a time in UTC. It treats a clock change as Next does.
func At(reading time.Time, zone *time.Location) time.Time {
	once := Schedule{clock: &cron.SpecSchedule{}, zone: zone}
	return once.instants(reading)[0].In(zone)
}

// instants returns when the schedule runs for one reading that matches it.
func (s Schedule) instants(reading time.Time) []time.Time {
	before, later := s.offsetsAround(reading)
	byOldClock := reading.Add(-before)
	byNewClock := reading.Add(-later)
	oldClockShowsIt := s.offsetAt(byOldClock) == before
	newClockShowsIt := s.offsetAt(byNewClock) == later
	switch {
	case newClockShowsIt && !oldClockShowsIt:
		return []time.Time{byNewClock}
	case newClockShowsIt && s.runsEveryHour():
		return []time.Time{byOldClock, byNewClock}
	default:
		return []time.Time{byOldClock}
	}
}

func (s Schedule) runsEveryHour() bool {
	const allHours = 1<<24 - 1
	return s.clock.Hour&allHours == allHours
}

// offsetsAround returns the zone's offsets a day before t and a day later. They differ if the clock changes near t.
func (s Schedule) offsetsAround(t time.Time) (before, later time.Duration) {
	const day = 24 * time.Hour
	return s.offsetAt(t.Add(-day)), s.offsetAt(t.Add(day))
}

func (s Schedule) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}
