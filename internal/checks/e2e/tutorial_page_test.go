//go:build unix

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// This file turns the text of docs/tutorial.md into steps, and compares what the page shows with what was printed.
// Each fenced block has a mark after its language, as in "sh run". Markdown viewers do not show the mark.

// The marks. A block with any other mark, or with none, is an error.
const (
	markRun    = "run"     // Commands for the first terminal.
	markChat   = "chat"    // The same, and the reader types what follows each "> " in the output.
	markServe  = "serve"   // Commands for the second terminal, after Ctrl-C has stopped the server there.
	markWrite  = "write"   // A whole file. Its path follows the mark, and the text above the block must name it too.
	markOutput = "output"  // All that the commands in the block before it print.
	markNotRun = "not-run" // Commands that need a real model. Only realModelHeading may have these.
)

const (
	fence            = "```"
	realModelHeading = "Switch to a real model"
)

// A pageBlock is one fenced block of the page.
type pageBlock struct {
	line    int
	heading string
	// lead is the text between the block before and this one.
	lead string
	mark string
	// path is set for markWrite.
	path string
	text string
}

// A tutorialStep is something that the reader does, and what the page says that it prints.
type tutorialStep struct {
	pageBlock
	shown string
}

// readSteps returns the page's steps in order. It fails for any block that the test would pass over.
func readSteps(page string) ([]tutorialStep, error) {
	blocks, err := readBlocks(page)
	if err != nil {
		return nil, err
	}
	var steps []tutorialStep
	previousMark := ""
	for _, block := range blocks {
		if err := block.check(previousMark); err != nil {
			return nil, fmt.Errorf("line %d: %w", block.line, err)
		}
		previousMark = block.mark
		if block.mark == markOutput {
			steps[len(steps)-1].shown = block.text
		} else if block.mark != markNotRun {
			steps = append(steps, tutorialStep{pageBlock: block})
		}
	}
	return steps, nil
}

// anyFence also matches the fences that readBlocks does not read: indented ones, quoted ones and those of tildes.
var anyFence = regexp.MustCompile("^[\\s>]*(```|~~~)")

func readBlocks(page string) ([]pageBlock, error) {
	var blocks []pageBlock
	var block pageBlock
	inBlock := false
	for i, line := range strings.Split(page, "\n") {
		switch {
		case inBlock && line == fence:
			blocks = append(blocks, block)
			block = pageBlock{heading: block.heading}
			inBlock = false
		case inBlock:
			block.text += line + "\n"
		case strings.HasPrefix(line, fence):
			_, afterLanguage, _ := strings.Cut(line, " ")
			block.mark, block.path, _ = strings.Cut(afterLanguage, " ")
			block.line = i + 1
			inBlock = true
		case anyFence.MatchString(line):
			return nil, fmt.Errorf("line %d: a fence must be backticks at the start of a line", i+1)
		case strings.HasPrefix(line, "#"):
			block.heading = line
		default:
			block.lead += line + "\n"
		}
	}
	if inBlock {
		return nil, fmt.Errorf("line %d: the block is not closed", block.line)
	}
	return blocks, nil
}

// check reports a block whose mark is unknown or out of place.
func (b pageBlock) check(previousMark string) error {
	switch b.mark {
	case markRun, markChat, markServe:
		return nil
	case markWrite:
		if !filepath.IsLocal(b.path) {
			return fmt.Errorf("the path %q is not within the project", b.path)
		}
		if !strings.Contains(b.lead, "`"+b.path+"`") {
			return fmt.Errorf("the text above the block does not name %s", b.path)
		}
		return nil
	case markOutput:
		followsCommands := previousMark == markRun || previousMark == markChat || previousMark == markServe
		if !followsCommands {
			return fmt.Errorf("a block marked %q must follow commands that are run", b.mark)
		}
		return nil
	case markNotRun:
		if !strings.HasSuffix(b.heading, realModelHeading) {
			return fmt.Errorf("only the step %q may have a block that is not run", realModelHeading)
		}
		return nil
	default:
		return fmt.Errorf("the block has no known mark: %q", b.mark)
	}
}

// typedLine matches a prompt of "hearth chat" and what the reader types at it.
var typedLine = regexp.MustCompile(`(?m)^> (.*\n)`)

// splitChat separates a chat as a terminal shows it into what the reader types and what the command prints.
func splitChat(screen string) (typed, printed string) {
	for _, match := range typedLine.FindAllStringSubmatch(screen, -1) {
		typed += match[1]
	}
	return typed, typedLine.ReplaceAllString(screen, "> ")
}

// varyingParts are the only parts of an output that may differ from the page.
var varyingParts = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{name: "<uuid>", pattern: regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)},
	{name: "<call id>", pattern: regexp.MustCompile(`scripted-[A-Z0-9]{12}`)},
	{name: "<memory id>", pattern: regexp.MustCompile(`(?m)^\d+-[0-9a-f]{8}\b`)},
	{name: "<date>", pattern: regexp.MustCompile(`\b\d{4}-\d\d-\d\d\b`)},
	{name: "<duration>", pattern: regexp.MustCompile(`\b\d+\.\d+s\b`)},
}

var trailingSpaces = regexp.MustCompile(`(?m) +$`)

// maskOutput replaces each varying part with its name, and drops the trailing space that a reader cannot see.
func maskOutput(output string) string {
	for _, part := range varyingParts {
		output = part.pattern.ReplaceAllString(output, part.name)
	}
	output = trailingSpaces.ReplaceAllString(output, "")
	return strings.TrimRight(output, "\n")
}

func TestATutorialBlockCannotGoUnchecked(t *testing.T) {
	const commands = "```sh run\nls\n```\n"
	const output = "```text output\nfile\n```\n"
	for page, want := range map[string]string{
		"```sh\nls\n```\n":                                "line 1: the block has no known mark",
		commands + "```sh rnu\nls\n```\n":                 "line 4: the block has no known mark",
		"## Test it\n```sh not-run\nls\n```\n":            "only the step",
		output:                                            "must follow commands",
		commands + output + output:                        "line 7: a block marked",
		"Create `a.go`:\n```go write b.go\ncode\n```\n":   "does not name b.go",
		"Create `/a.go`:\n```go write /a.go\ncode\n```\n": "not within the project",
		"- A list\n  ```sh run\n  ls\n  ```\n":            "line 2: a fence must be",
		"~~~sh run\nls\n~~~\n":                            "line 1: a fence must be",
		"```sh run\nls\n":                                 "not closed",
	} {
		_, err := readSteps(page)
		apitest.Contains(t, page, fmt.Sprint(err), want)
	}
}
