package tape

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/eval/secret"
)

// This file deals with the texts that differ from one run to the next. A recorded
// request has a blank in the place of each, and any text of the same kind fits the blank.

const (
	timeBlank = "<time>"
	idBlank   = "<id>"

	timePattern = `\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?`
	idPattern   = `[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`

	// nearNow covers yesterday, today and tomorrow in every time zone.
	nearNow = 64 * time.Hour
)

var (
	anyTime = regexp.MustCompile(timePattern)
	anyID   = regexp.MustCompile(idPattern)
)

// blanked returns text with a blank for each time that is near now, and for each UUID that is not in public.
func blanked(text, public []byte, now time.Time) []byte {
	text = anyID.ReplaceAllFunc(text, func(id []byte) []byte {
		if bytes.Contains(public, id) {
			return id
		}
		return []byte(idBlank)
	})
	return anyTime.ReplaceAllFunc(text, func(written []byte) []byte {
		day, err := time.Parse(time.DateOnly, string(written[:len(time.DateOnly)]))
		if err != nil || now.Sub(day).Abs() > nearNow {
			return written
		}
		return []byte(timeBlank)
	})
}

// blankPatterns turns the blanks in a quoted line into patterns. Each also matches the blank itself.
var blankPatterns = strings.NewReplacer(
	timeBlank, "(?:"+timeBlank+"|"+timePattern+")",
	idBlank, "(?:"+idBlank+"|"+idPattern+")",
	regexp.QuoteMeta(secret.Hidden), ".*",
)

func countBlanks(line string) int {
	return strings.Count(line, timeBlank) + strings.Count(line, idBlank) + strings.Count(line, secret.Hidden)
}

// fits reports whether a line equals a recorded one, but for what stands in that one's blanks.
func fits(recorded, line string) bool {
	if recorded == line {
		return true
	}
	if countBlanks(recorded) == 0 {
		return false
	}
	matches, err := regexp.MatchString("^"+blankPatterns.Replace(regexp.QuoteMeta(recorded))+"$", line)
	return err == nil && matches
}
