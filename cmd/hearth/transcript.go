package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A transcript writes events for a person at a terminal.
type transcript struct {
	out io.Writer
	// streamed is the text of the reply that is on screen so far.
	streamed string
}

func (t *transcript) show(event *sessionstore.Event) {
	t.showText(event)
	if event.Partial {
		return
	}
	t.endLine()
	t.showActions(event)
}

// showText prints the part of an event's text that is not on screen yet.
func (t *transcript) showText(event *sessionstore.Event) {
	text := event.Text()
	if !event.Partial {
		// The final event repeats the streamed text, unless pieces were dropped or a callback replaced the reply.
		if rest, ok := strings.CutPrefix(text, t.streamed); ok {
			text = rest
		} else {
			t.endLine()
		}
	}
	if text != "" && t.streamed == "" {
		fmt.Fprintf(t.out, "%s: ", terminal.Printable(speaker(event)))
	}
	fmt.Fprint(t.out, terminal.Printable(text))
	t.streamed += text
}

// showActions prints a line for each thing that an event did besides speaking.
func (t *transcript) showActions(event *sessionstore.Event) {
	for _, call := range event.Calls() {
		t.note("→ %s %.200s", call.Name, compactJSON(call.Args))
	}
	for _, result := range event.Results() {
		t.note("← %s %.200s", result.Name, compactJSON(result.Response))
	}
	for _, op := range event.Delta {
		t.note("· %s %s %.200s", op.Kind, op.Key, string(op.Value))
	}
	for _, artifact := range event.Artifacts {
		t.note("· saved %s, version %d", artifact.Name, artifact.Version)
	}
	if event.RewindBefore != "" {
		t.note("· rewound to before %s", event.RewindBefore)
	}
	if event.Summary != nil {
		t.note("· summarised the history up to %s", event.Summary.To.Format(time.RFC3339))
	}
	if event.ErrorCode != "" {
		t.note("! %s: %s", event.ErrorCode, event.ErrorMessage)
	}
}

func speaker(event *sessionstore.Event) string {
	if trigger := event.Trigger(); trigger != "" {
		return trigger + " (trigger)"
	}
	if event.ModelVersion == "scripted" {
		return event.Author + " (scripted)"
	}
	return event.Author
}

func (t *transcript) note(format string, args ...any) {
	fmt.Fprintf(t.out, "  %s\n", terminal.Printable(fmt.Sprintf(format, args...)))
}

func (t *transcript) endLine() {
	if t.streamed != "" {
		fmt.Fprintln(t.out)
	}
	t.streamed = ""
}

func compactJSON(value map[string]any) string {
	data, err := jsonx.Marshal(value)
	if err != nil || value == nil {
		return "{}"
	}
	return string(data)
}
