// Package cronline reads classic five-field cron lines, and finds their times in a time zone.
//
// Its errors say the cause. The caller adds the name of the field that held the line or the zone.
package cronline

// This file reads a line and a zone's name. The library reads the values, and the checks here refuse its extensions.

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	cron "github.com/netresearch/go-cron"
)

const (
	maxLineBytes = 512

	// searchYears covers the rarest line: 29 February on a given weekday, which can be 40 years away.
	searchYears = 41
)

// zoneName is the form of an IANA name. It leaves out a system's other zone files, such as "localtime".
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)

// Zone returns the time zone with an IANA name. The empty name is UTC.
// It refuses "Local", which would differ between the processes that share a store.
func Zone(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	unknown := fmt.Errorf("%.64q is not an IANA time zone, such as Europe/Berlin", name)
	if name == "Local" || !zoneName.MatchString(name) {
		return nil, unknown
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, unknown
	}
	return zone, nil
}

// A field is one of a line's five.
type field struct {
	name   string
	values string
	option cron.ParseOption
}

var fields = []field{
	{"minute", "0 to 59", cron.Minute},
	{"hour", "0 to 23", cron.Hour},
	{"day of the month", "1 to 31", cron.Dom},
	{"month", "1 to 12, or JAN to DEC", cron.Month},
	{"day of the week", "0 to 7, or SUN to SAT", cron.Dow},
}

// Parse reads a line such as "30 9 * * MON-FRI", whose times are those on a clock in zone. A nil zone is UTC.
//
// If both the day of the month and the day of the week are given, either suffices.
// As in classic cron, a day field that starts with a star does not count as given, so then both must match.
func Parse(line string, zone *time.Location) (Schedule, error) {
	if len(line) > maxLineBytes {
		return Schedule{}, fmt.Errorf("the line is longer than %d bytes", maxLineBytes)
	}
	texts := strings.Fields(line)
	if len(texts) != len(fields) {
		return Schedule{}, fmt.Errorf("want five fields (minute, hour, day of the month, month and day of the week), but %q has %d", line, len(texts))
	}
	for i, f := range fields {
		text, err := f.check(texts[i])
		if err != nil {
			return Schedule{}, err
		}
		texts[i] = text
	}
	spec, err := parseSpec(strings.Join(texts, " "), cron.Minute|cron.Hour|cron.Dom|cron.Month|cron.Dow)
	if err != nil {
		return Schedule{}, err
	}

	// Decide between "either day" and "both days" here: the library counts a star anywhere in a list.
	spec.Dom &= valueBits
	spec.Dow &= valueBits
	spec.DowOrDom = !strings.HasPrefix(texts[2], "*") && !strings.HasPrefix(texts[4], "*")

	if spec.Next(time.Unix(0, 0)).IsZero() {
		return Schedule{}, errors.New("the line never matches: none of its months has such a day")
	}
	if zone == nil {
		zone = time.UTC
	}
	return Schedule{clock: spec, zone: zone}, nil
}

// valueBits masks a field of the library's schedule, which has a bit for each value, and marks a star in its top bit.
const valueBits = 1<<60 - 1

// parseSpec has the library read the given fields, for a clock that never changes.
func parseSpec(text string, given cron.ParseOption) (*cron.SpecSchedule, error) {
	parser := cron.MustNewParser(given | cron.LenientSteps).WithMaxSearchYears(searchYears)
	parsed, err := parser.Parse("TZ=UTC " + text)
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q is not a list of fields", text)
	}
	return spec, nil
}

// classicItem is one item of a field's list: a value, or a star or a range with an optional step.
var classicItem = regexp.MustCompile(`^(?:(?:\*|(\d{1,2}|[A-Za-z]{3})-(\d{1,2}|[A-Za-z]{3}))(?:/\d{1,3})?|\d{1,2}|[A-Za-z]{3})$`)

// check refuses what classic cron does not know, and returns the field's text for the library to read.
func (f field) check(text string) (string, error) {
	items := strings.Split(text, ",")
	for i, item := range items {
		match := classicItem.FindStringSubmatch(item)
		if match == nil {
			return "", fmt.Errorf("the %s has %q, which is none of *, a value, a range such as 1-5, and a step such as */2 or 1-5/2", f.name, item)
		}
		if _, err := parseSpec(item, f.option); err != nil {
			return "", fmt.Errorf("the %s has %q, but its values are %s, and a step is at least 1", f.name, item, f.values)
		}
		first, last := match[1], match[2]
		isRange := first != ""
		if !isRange || f.rank(first) <= f.rank(last) {
			continue
		}
		if !strings.EqualFold(last, "SUN") {
			return "", fmt.Errorf("the %s has the range %q, which runs backwards: write it as two ranges", f.name, item)
		}
		// Sunday is also the week's last day, as in SAT-SUN.
		items[i] = strings.Replace(item, last, "7", 1)
	}
	return strings.Join(items, ","), nil
}

// rank orders the valid values of a field, whether they are numbers or names.
func (f field) rank(value string) int {
	number, err := strconv.Atoi(value)
	if err == nil {
		return number
	}
	name := strings.ToUpper(value)
	if f.option == cron.Month {
		return 1 + slices.Index(monthNames, name)
	}
	return slices.Index(dayNames, name)
}

var (
	monthNames = strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")
	dayNames   = strings.Fields("SUN MON TUE WED THU FRI SAT")
)
