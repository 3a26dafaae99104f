// Package slots finds the places in a template that a turn fills.
package slots

import "regexp"

// slotPattern matches what is between a slot's braces: a built-in name, or a key with an optional scope and path, and then
// an optional question mark. It captures the two. Anything else in braces is ordinary text, so a JSON example is left alone.
var slotPattern = ` *(` + builtinPattern +
	`|artifact\.(?:user:)?[\pL\pM\pN_./-]+|(?:app:|user:|temp:)?[\pL_][\pL\pM\pN_]*(?:\.[\pL\pM\pN_-]+)*)(\??) *`

// pattern matches a shell's ${NAME}, an escaped slot or a plain slot. The first is matched only so that it can be skipped.
var pattern = regexp.MustCompile(`\$\{[^{}]*\}|\{\{` + slotPattern + `\}\}|\{` + slotPattern + `\}`)

// These are the numbers of pattern's groups. The group after each holds the slot's question mark.
const (
	escapedNameGroup = 1
	plainNameGroup   = 3
)

// A Slot is {name}, {name?} or {{name}}.
type Slot struct {
	// Start and End are its place in the template, braces included.
	Start, End int
	// Name is a key with its scope and path, artifact.NAME, or a built-in name such as $user.
	Name     string
	Optional bool
	// Escaped says that the braces are doubled. Such a slot is not filled: {{name}} stands for the text {name}.
	Escaped bool
}

// Find returns a template's slots, in order.
func Find(template string) []Slot {
	var found []Slot
	for _, match := range pattern.FindAllStringSubmatchIndex(template, -1) {
		escaped := groupText(template, match, escapedNameGroup) != ""
		nameGroup := plainNameGroup
		if escaped {
			nameGroup = escapedNameGroup
		}
		name := groupText(template, match, nameGroup)
		if name == "" {
			continue // This is a shell's ${NAME}.
		}
		found = append(found, Slot{
			Start:    match[0],
			End:      match[1],
			Name:     name,
			Optional: groupText(template, match, nameGroup+1) == "?",
			Escaped:  escaped,
		})
	}
	return found
}

// groupText returns what one group of a match captured, or "" if the group took no part in it.
func groupText(template string, match []int, group int) string {
	start, end := match[2*group], match[2*group+1]
	if start < 0 {
		return ""
	}
	return template[start:end]
}
