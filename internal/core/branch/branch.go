// Package branch reads and writes the dotted paths that say where in a turn an event was made.
package branch

import (
	"fmt"
	"regexp"
	"strings"
)

// toolScope reaches to the last label of ToolLabel's form. ADK puts an @ in other
// labels, such as finder@1 for a run of a workflow's node, and those hide nothing.
var toolScope = regexp.MustCompile(`^(.*@\d+-\d+)(?:\.|$)`)

// Join adds a label to a branch, which may be empty.
func Join(branch, label string) string { return strings.TrimPrefix(branch+"."+label, ".") }

// ToolLabel names the run of an agent as a tool, by the place of its call in the log.
func ToolLabel(agent string, seq int64, index int) string {
	return fmt.Sprintf("%s@%d-%d", agent, seq, index)
}

// ToolScope returns the start of a branch that names the call which it runs in, or "".
func ToolScope(branch string) string {
	if !strings.Contains(branch, "@") {
		return ""
	}
	match := toolScope.FindStringSubmatch(branch)
	if match == nil {
		return ""
	}
	return match[1]
}

// Within reports whether a branch is outer, or lies below it.
func Within(branch, outer string) bool {
	return branch == outer || strings.HasPrefix(branch, outer+".")
}
