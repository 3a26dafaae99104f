package tape

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/base/jsonx"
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

// blanked returns JSON with a blank for each time that is near now, and for each UUID that is not in public.
// Keys stay as they are, or two of an object's could become one.
func blanked(data, public []byte, now time.Time) []byte {
	blankID := func(id string) string {
		if bytes.Contains(public, []byte(id)) {
			return id
		}
		return idBlank
	}
	blankTime := func(written string) string {
		day, err := time.Parse(time.DateOnly, written[:len(time.DateOnly)])
		if err != nil || now.Sub(day).Abs() > nearNow {
			return written
		}
		return timeBlank
	}
	return jsonx.EditStrings(data, func(text string) string {
		return anyTime.ReplaceAllStringFunc(anyID.ReplaceAllStringFunc(text, blankID), blankTime)
	})
}

// keepTyped takes the blanks back out of each message that the case's user typed, since a change to one is a change to the case.
func keepTyped(recorded, made []message, public []byte) {
	for i, m := range made {
		if m.User != "" && bytes.Contains(public, encoded(m.User)) {
			recorded[i].User = m.User
		}
	}
}

// blankPatterns turns the blanks in a quoted line into patterns. Each also matches the blank itself.
var blankPatterns = strings.NewReplacer(
	timeBlank, "(?:"+timeBlank+"|"+timePattern+")",
	idBlank, "(?:"+idBlank+"|"+idPattern+")",
	// A replay may not know the credential. One word fits, or none where a variable is not set.
	regexp.QuoteMeta(secret.Hidden), `[^\s"]*`,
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
