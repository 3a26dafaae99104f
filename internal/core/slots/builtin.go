package slots

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file names the built-in slots, which the request and the clock fill, and finds misspellings of them.

// The names of the built-in slots. No state key or argument can fill one.
const (
	App     = "$app"
	User    = "$user"
	Session = "$session"
	Today   = "$today"
	Now     = "$now"
)

// These are the forms of {$today} and {$now}.
const (
	TodayLayout = time.DateOnly
	NowLayout   = time.RFC3339
)

var builtins = []string{App, User, Session, Today, Now}

// IsBuiltin reports whether a name is that of a built-in slot.
func IsBuiltin(name string) bool { return slices.Contains(builtins, name) }

// Builtins lists the built-in slots, for a message.
func Builtins() string { return "{" + strings.Join(builtins, "}, {") + "}" }

// builtinPattern matches the name of any built-in slot.
var builtinPattern = strings.ReplaceAll(strings.Join(builtins, "|"), "$", `\$`)

// dollarSlot matches whatever has the form of a built-in slot, and captures its name.
// It also matches double braces, which other languages' templates have, so that they can be skipped.
var dollarSlot = regexp.MustCompile(`\{\{[^{}]*\}\}|\{ *(\$[\pL_][\pL\pN_.:-]*)\?? *\}`)

// Warnings describes each text such as {$usr}, which looks like a built-in slot and is none.
// That is no error, because such text may be meant as it is, as in an example of PHP.
func Warnings(template string) []string {
	var warnings []string
	for _, match := range dollarSlot.FindAllStringSubmatch(template, -1) {
		text, name := match[0], match[1]
		if name != "" && !IsBuiltin(name) {
			warnings = append(warnings, fmt.Sprintf("%s is not filled in, because it is not one of %s", text, Builtins()))
		}
	}
	return warnings
}
