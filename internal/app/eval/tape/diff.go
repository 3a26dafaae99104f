package tape

import (
	"bytes"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file compares a request with a recorded one, and shows how they differ.

const (
	contextLines = 3
	// A long text is wrapped, so that the change stands out in it.
	wrapAt = 120
)

// difference returns a unified diff from a recorded request to the present one, or "" if that fits.
func difference(recorded, present request, secrets *secret.Set) string {
	before, after := encoded(recorded), encoded(present)
	if bytes.Equal(before, after) {
		return ""
	}
	recordedLines := sortedLines(before)
	presentLines := sortedLines(present.hidden(secrets))
	// Try the request as it is too, since a replay may take for a credential what the recording did not.
	if slices.EqualFunc(recordedLines, presentLines, fits) || slices.EqualFunc(recordedLines, sortedLines(after), fits) {
		return ""
	}

	// Show no line that differs only in a blank.
	for i, line := range presentLines {
		if at := slices.IndexFunc(recordedLines, func(recorded string) bool { return fits(recorded, line) }); at >= 0 {
			presentLines[i] = recordedLines[at]
		}
	}
	from, to := wrapped(recordedLines), wrapped(presentLines)
	diff, err := udiff.ToUnified("recorded", "now", from, udiff.Lines(from, to), contextLines)
	if err != nil || diff == "" {
		return "they differ only in where their times, ids or credentials stand\n"
	}
	return diff
}

// sortedLines lays JSON out with its keys in order, so that it does not matter how a file was formatted.
func sortedLines(data []byte) []string {
	var tree any
	_ = jsonx.Unmarshal(data, &tree) // It has just been encoded.
	text, _ := jsonx.MarshalIndented(tree)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// wrapped joins lines, and breaks each at the line ends within its text, and where it is too long.
func wrapped(lines []string) string {
	var out strings.Builder
	for _, line := range lines {
		for _, piece := range strings.SplitAfter(line, `\n`) {
			for chunk := range slices.Chunk([]rune(piece), wrapAt) {
				out.WriteString(string(chunk) + "\n")
			}
		}
	}
	return out.String()
}
