package rank

import (
	"testing"
	"time"
)

// Each time that a question names is a day or more, a year at most, and within the years that are read.
func FuzzDatesInQuestions(f *testing.F) {
	f.Add("What did I say on 3rd May 2023, or in June?")
	f.Add("2023-02-31 yesterday last week")
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	earliest, latest := dayOf(now.AddDate(-40, 0, 0)), dayOf(now.AddDate(170, 0, 0))
	f.Fuzz(func(t *testing.T, question string) {
		for _, p := range NewQuery(question, now, 10).periods {
			days := p.last - p.first + 1
			if days < 1 || days > 366 || p.first < earliest || p.last > latest {
				t.Fatalf("%q names the days %v", question, p)
			}
		}
	})
}
