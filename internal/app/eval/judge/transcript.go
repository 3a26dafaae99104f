package judge

import (
	"cmp"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/sessionstore"
)

// This file shows a conversation to a model that was no part of it.

// A line is one thing that was said or done.
type line struct {
	User  string `json:"user,omitempty"`
	Agent string `json:"agent,omitempty"`
	// Call and Result name a tool. With has the call's arguments, or the result.
	Call   string         `json:"call,omitempty"`
	Result string         `json:"result,omitempty"`
	With   map[string]any `json:"with,omitempty"`
}

// A detail says what a transcript has besides the messages and the answers.
type detail struct{ tools, remarks bool }

func (d detail) transcript(turns []evalset.Turn) []line {
	var lines []line
	for _, turn := range turns {
		lines = append(lines, messageLines(turn.Message)...)
		if d.tools {
			lines = append(lines, toolLines(turn)...)
		}
		answer := turn.Answer.Text()
		if d.remarks {
			answer = turn.AllText()
		}
		lines = append(lines, line{Agent: cmp.Or(answer, "(no words)")})
	}
	return lines
}

func messageLines(message *evalset.Content) []line {
	var lines []line
	for _, result := range message.Results() {
		name := result.Name
		if name == sessionstore.ConfirmationCall {
			name = "the request for approval"
		}
		lines = append(lines, line{Result: name, With: result.Response})
	}
	if text := message.Text(); text != "" {
		lines = append(lines, line{User: text})
	}
	return lines
}

// toolLines returns a turn's calls and results, in the order in which they came.
func toolLines(turn evalset.Turn) []line {
	var lines []line
	for _, event := range turn.Steps.Events {
		step := evalset.Turn{Steps: &evalset.Steps{Events: []evalset.Event{event}}}
		for _, call := range step.Trajectory() {
			lines = append(lines, line{Call: call.Name, With: call.Args})
		}
		for _, result := range step.Results() {
			lines = append(lines, line{Result: result.Name, With: result.Response})
		}
	}
	return lines
}
