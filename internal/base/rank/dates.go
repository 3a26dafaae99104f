package rank

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// timeWords mark a message that says when something happened.
var timeWords = setOf("yesterday today tonight tomorrow ago last next recently since weekend week weeks month months year years " +
	"monday tuesday wednesday thursday friday saturday sunday")

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func dayOf(t time.Time) int32 { return int32(t.Unix() / (24 * 60 * 60)) }

// A period is a run of days, both ends included.
type period struct{ first, last int32 }

// toldAfter is how many days later people still bring a thing up.
const toldAfter = 7

func (p period) holds(day int32) bool { return p.first <= day && day <= p.last+toldAfter }

func monthOf(word string) time.Month {
	for month := time.January; month <= time.December; month++ {
		if strings.EqualFold(word, month.String()) {
			return month
		}
	}
	return 0
}

// periodsOf finds the times that a query names, in English: "3 May 2023", "May 3",
// "in June", "2023", "2023-05-03", "yesterday", "last week". With no year, a month is any of the last few.
func periodsOf(words []string, now time.Time) []period {
	number := func(i, low, high int) int {
		if i < 0 || i >= len(words) {
			return 0
		}
		if n, err := strconv.Atoi(strings.TrimRight(words[i], "stndrh")); err == nil && low <= n && n <= high {
			return n
		}
		return 0
	}
	year := func(i int) int { return number(i, 1990, 2199) }
	var periods []period
	for i := 0; i < len(words); i++ {
		today := dayOf(now)
		switch month := monthOf(words[i]); {
		case month != 0:
			day, y := max(number(i-1, 1, 31), number(i+1, 1, 31)), max(year(i+1), year(i+2))
			if day == 0 && y == 0 && (i == 0 || !slices.Contains([]string{"in", "of", "during", "last"}, words[i-1])) {
				continue // "May" and "March" are also verbs.
			}
			if y != 0 {
				periods, i = append(periods, calendar(y, month, day)), i+2
			}
			for back := 0; y == 0 && back < 10; back++ {
				periods = append(periods, calendar(now.Year()-back, month, day))
			}
		case year(i) != 0:
			periods = append(periods, calendar(year(i), time.Month(number(i+1, 1, 12)), number(i+2, 1, 31)))
		case words[i] == "yesterday":
			periods = append(periods, period{today - 1, today - 1})
		case i > 0 && words[i-1] == "last" && words[i] == "week":
			periods = append(periods, period{today - 14, today - toldAfter - 1})
		}
	}
	return periods
}

// calendar returns a day, or with no day a month, or with no month a year.
func calendar(year int, month time.Month, day int) period {
	start := time.Date(year, max(month, 1), max(day, 1), 0, 0, 0, 0, time.UTC)
	end := start.AddDate(0, 0, 1)
	if month == 0 {
		end = start.AddDate(1, 0, 0)
	} else if day == 0 {
		end = start.AddDate(0, 1, 0)
	}
	return period{dayOf(start), dayOf(end) - 1}
}
