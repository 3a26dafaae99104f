package main

// This file lets "hearth chat" show the requests for approval that a turn ends with.

import (
	"fmt"
	"io"

	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A question is a request to approve a tool call.
type question struct {
	id   string
	Call struct {
		Name string         `json:"name"`
		Args map[string]any `json:"args"`
	} `json:"originalFunctionCall"`
	Confirmation struct {
		Hint string `json:"hint"`
	} `json:"toolConfirmation"`
	Approver string `json:"approver"`
}

// questionsIn returns the questions that an event asks. It leaves out one that it cannot read, which nobody should approve.
func questionsIn(event *sessionstore.Event) []question {
	var questions []question
	for _, call := range event.Calls() {
		if event.Partial || call.Name != sessionstore.ConfirmationCall {
			continue
		}
		asked := question{id: call.ID}
		if err := jsonx.Convert(call.Args, &asked); err != nil {
			continue
		}
		questions = append(questions, asked)
	}
	return questions
}

// ask prints the question with all of the call's arguments, since those are what an approval covers.
func (q question) ask(out io.Writer) {
	fmt.Fprintf(out, "  ? %s %s %s\n", terminal.OneLine(q.Confirmation.Hint), terminal.OneLine(q.Call.Name), terminal.OneLine(compactJSON(q.Call.Args)))
	if q.Approver == sessionstore.ApproverStaff {
		fmt.Fprintln(out, "  Only staff can answer this.")
	}
	fmt.Fprintln(out, "  y approves, n declines, and anything else leaves it open.")
}
