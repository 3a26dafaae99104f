package cronline_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/base/cronline"
)

func mustZone(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := cronline.Zone(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func mustParse(t *testing.T, line string, zone *time.Location) cronline.Schedule {
	t.Helper()
	schedule, err := cronline.Parse(line, zone)
	if err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	return schedule
}

func TestZones(t *testing.T) {
	for name, want := range map[string]string{"": "UTC", "UTC": "UTC", "Etc/GMT+5": "Etc/GMT+5", "America/Port-au-Prince": "America/Port-au-Prince"} {
		if got := mustZone(t, name).String(); got != want {
			t.Errorf("Zone(%q) is %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"Local", "localtime", "posixrules", "Mars/Olympus", "Europe", "Europe/", "Europe//Berlin", "+02:00", " UTC", "../UTC", "/etc/localtime", strings.Repeat("A", 5000)} {
		_, err := cronline.Zone(name)
		if err == nil || !strings.Contains(err.Error(), "not an IANA time zone") || len(err.Error()) > 200 {
			t.Errorf("Zone(%.20q) gave %v", name, err)
		}
	}
}

func TestABadLineIsRefusedWithItsCause(t *testing.T) {
	for line, cause := range map[string]string{
		"":                       "has 0",
		"* * * *":                "has 4",
		"0 0 9 * * *":            "has 6",
		"@daily":                 "has 1",
		"@every 1h * * *":        `the minute has "@every"`,
		"TZ=UTC 0 9 * * *":       "has 6",
		"CRON_TZ=UTC 0 9 * *":    `the minute has "CRON_TZ=UTC"`,
		"60 * * * *":             "0 to 59",
		"0 24 * * *":             "0 to 23",
		"0 0 0 * *":              "1 to 31",
		"0 0 * 13 *":             "1 to 12",
		"0 0 * MON *":            "1 to 12",
		"0 0 * * 8":              "0 to 7",
		"*/0 * * * *":            "a step is at least 1",
		"1,,2 * * * *":           `the minute has ""`,
		"+5 * * * *":             `the minute has "+5"`,
		"5/15 * * * *":           `the minute has "5/15"`,
		"H * * * *":              `the minute has "H"`,
		"0 0 ? * *":              `the day of the month has "?"`,
		"0 0 L * *":              `the day of the month has "L"`,
		"0 0 15W * *":            `the day of the month has "15W"`,
		"0 0 * * FRI#3":          `the day of the week has "FRI#3"`,
		"0 22-2 * * *":           "backwards",
		"0 0 * NOV-FEB *":        "backwards",
		"0 0 * * FRI-MON":        "backwards",
		"0 0 30 2 *":             "never matches",
		"0 0 31 4,6 */2":         "never matches",
		strings.Repeat("1", 600): "longer than",
	} {
		_, err := cronline.Parse(line, time.UTC)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Parse(%.30q) gave %v, want %q", line, err, cause)
		}
	}
}

func TestNextTimes(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	for _, c := range []struct {
		name, zone, line string
		times            []string // Each is the next after the one before it.
	}{
		{"either day", "", "0 0 13 * FRI", []string{"2027-01-02 00:00 +0000", "2027-01-08 00:00 +0000", "2027-01-13 00:00 +0000", "2027-01-15 00:00 +0000"}},
		{"a leading star needs both days", "", "0 0 */2 * FRI", []string{"2027-01-01 00:00 +0000", "2027-01-15 00:00 +0000", "2027-01-29 00:00 +0000"}},
		{"a later star does not", "", "0 0 1,* * FRI", []string{"2027-01-01 00:00 +0000", "2027-01-02 00:00 +0000"}},
		{"a weekday saves a day that never comes", "", "0 0 30 2 mon", []string{"2027-01-01 00:00 +0000", "2027-02-01 00:00 +0000"}},
		{"7 is Sunday", "", "0 0 * * 7", []string{"2027-01-01 00:00 +0000", "2027-01-03 00:00 +0000", "2027-01-10 00:00 +0000"}},
		{"a range ends on Sunday", "", "0 0 * * sat-sun", []string{"2027-01-01 00:00 +0000", "2027-01-02 00:00 +0000", "2027-01-03 00:00 +0000", "2027-01-09 00:00 +0000"}},
		{"a step as long as its field", "", "*/60 */24 * * *", []string{"2027-01-01 00:00 +0000", "2027-01-02 00:00 +0000"}},
		{"the rarest line", "", "0 0 29 2 */7", []string{"2088-02-29 00:00 +0000", "2128-02-29 00:00 +0000"}},
		{"the end of a leap year", "Europe/Berlin", "0 9 1 * *", []string{"2040-12-31 12:00 +0100", "2041-01-01 09:00 +0100"}},

		{"skipped", "America/New_York", "30 2 * * *", []string{"2027-03-13 02:30 -0500", "2027-03-14 03:30 -0400", "2027-03-15 02:30 -0400"}},
		{"skipped, asked after the change", "America/New_York", "30 2 * * *", []string{"2027-03-14 03:10 -0400", "2027-03-14 03:30 -0400"}},
		{"repeated", "America/New_York", "30 1 * * *", []string{"2027-11-06 01:30 -0400", "2027-11-07 01:30 -0400", "2027-11-08 01:30 -0500"}},
		{"repeated, asked between the two", "America/New_York", "30 1 * * *", []string{"2027-11-07 01:10 -0500", "2027-11-08 01:30 -0500"}},
		{"hourly through the repeat", "America/New_York", "30 * * * *", []string{"2027-11-07 00:30 -0400", "2027-11-07 01:30 -0400", "2027-11-07 01:30 -0500", "2027-11-07 02:30 -0500"}},
		{"hourly through the gap", "Europe/Berlin", "30 * * * *", []string{"2027-03-28 01:30 +0100", "2027-03-28 03:30 +0200", "2027-03-28 04:30 +0200"}},
		{"every other hour is not hourly", "Europe/Berlin", "0 */2 * * *", []string{"2027-10-31 00:00 +0200", "2027-10-31 02:00 +0200", "2027-10-31 04:00 +0100"}},
		{"half an hour skipped", "Australia/Lord_Howe", "15,40 2 * * *", []string{"2027-10-03 01:00 +1030", "2027-10-03 02:40 +1100", "2027-10-03 02:45 +1100", "2027-10-04 02:15 +1100"}},
		{"half an hour repeated", "Australia/Lord_Howe", "45 1 * * *", []string{"2027-04-04 01:00 +1100", "2027-04-04 01:45 +1100", "2027-04-05 01:45 +1030"}},
		{"midnight skipped", "America/Havana", "0 0 * * SUN", []string{"2024-03-09 12:00 -0500", "2024-03-10 01:00 -0400", "2024-03-17 00:00 -0400"}},
		{"midnight repeated", "America/Havana", "0 0 * * *", []string{"2024-11-02 12:00 -0400", "2024-11-03 00:00 -0400", "2024-11-04 00:00 -0500"}},
		{"the day's last hour repeated", "America/Santiago", "30 23 * * *", []string{"2024-04-06 12:00 -0300", "2024-04-06 23:30 -0300", "2024-04-07 23:30 -0400"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			zone := mustZone(t, c.zone)
			schedule := mustParse(t, c.line, zone)
			at, err := time.Parse(layout, c.times[0])
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range c.times[1:] {
				at = schedule.Next(at)
				if got := at.In(zone).Format(layout); got != want {
					t.Fatalf("%q ran at %s, want %s", c.line, got, want)
				}
			}
		})
	}
}

// A drawnField is a field's text with the values that it stands for.
type drawnField struct {
	text   string
	values map[int]bool
}

// drawField draws a field whose values lie from low to high, and are often near the given one.
func drawField(random *rand.Rand, low, high, near int) drawnField {
	field := drawnField{values: map[int]bool{}}
	var items []string
	for range 1 + random.IntN(2) {
		first := min(max(near+random.IntN(4)-2, low), high)
		last, step := first, 1
		item := strconv.Itoa(first)
		switch random.IntN(5) {
		case 0:
			first, last = low, high
			item = "*"
		case 1:
			first, last, step = low, high, 2+random.IntN(5)
			item = fmt.Sprintf("*/%d", step)
		case 2:
			last, step = first+random.IntN(high-first+1), 1+random.IntN(3)
			item = fmt.Sprintf("%d-%d/%d", first, last, step)
		}
		items = append(items, item)
		for value := first; value <= last; value += step {
			field.values[value] = true
		}
	}
	field.text = strings.Join(items, ",")
	return field
}

type drawnLine struct{ minute, hour, day, weekday drawnField }

func (l drawnLine) String() string {
	return strings.Join([]string{l.minute.text, l.hour.text, l.day.text, "*", l.weekday.text}, " ")
}

func (l drawnLine) matches(reading time.Time) bool {
	onDay := l.day.values[reading.Day()]
	onWeekday := l.weekday.values[int(reading.Weekday())] || (reading.Weekday() == time.Sunday && l.weekday.values[7])
	onDate := onDay || onWeekday
	if l.day.text[0] == '*' || l.weekday.text[0] == '*' {
		onDate = onDay && onWeekday
	}
	return onDate && l.hour.values[reading.Hour()] && l.minute.values[reading.Minute()]
}

// watchClock is the reference: it looks at the zone's clock once a minute, and returns when the line runs.
func watchClock(line drawnLine, zone *time.Location, from, to time.Time) []time.Time {
	read := func(at time.Time) time.Time {
		local := at.In(zone)
		return time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
	}
	var runs []time.Time
	latest := read(from)
	for at := from.Add(time.Minute); at.Before(to); at = at.Add(time.Minute) {
		reading := read(at)
		isNew := reading.After(latest)
		if line.matches(reading) && (isNew || len(line.hour.values) == 24) {
			runs = append(runs, at)
		}
		expected := latest.Add(time.Minute)
		for skipped := expected; skipped.Before(reading); skipped = skipped.Add(time.Minute) {
			if line.matches(skipped) {
				runs = append(runs, at.Add(skipped.Sub(expected)))
			}
		}
		if isNew {
			latest = reading
		}
	}
	slices.SortFunc(runs, time.Time.Compare)
	return slices.CompactFunc(runs, time.Time.Equal)
}

func TestNextAgreesWithWatchingTheClockThroughBothChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "Pacific/Chatham", "Antarctica/Troll"} {
		zone := mustZone(t, name)
		_, first := time.Date(2024, 1, 15, 0, 0, 0, 0, zone).ZoneBounds()
		_, second := first.ZoneBounds()
		for _, change := range []time.Time{first, second} {
			if change.Year() != 2024 {
				t.Fatalf("%s has no two changes in 2024", name)
			}
			for range 60 {
				line := drawnLine{
					minute:  drawField(random, 0, 59, random.IntN(60)),
					hour:    drawField(random, 0, 23, change.Hour()),
					day:     drawField(random, 1, 31, change.Day()),
					weekday: drawField(random, 0, 7, 7*random.IntN(2)),
				}
				compareAround(t, random, line, change)
			}
		}
	}
}

// compareAround asks for the next time from moments around a clock change, half of them on a whole minute.
func compareAround(t *testing.T, random *rand.Rand, line drawnLine, change time.Time) {
	t.Helper()
	zone := change.Location()
	schedule := mustParse(t, line.String(), zone)
	end := change.Add(30 * time.Hour)
	runs := watchClock(line, zone, change.Add(-4*time.Hour), end)
	for range 40 {
		after := change.Add(time.Duration(random.IntN(360)-180) * time.Minute)
		if random.IntN(2) == 0 {
			after = after.Add(time.Duration(random.Int64N(int64(time.Minute))))
		}
		got := schedule.Next(after)
		i := slices.IndexFunc(runs, after.Before)
		if i < 0 && got.Before(end) {
			t.Fatalf("%q after %v gave %v, want nothing before %v", line, after, got.In(zone), end)
		}
		if i >= 0 && !got.Equal(runs[i]) {
			t.Fatalf("%q after %v gave %v, want %v", line, after, got.In(zone), runs[i].In(zone))
		}
	}
}
