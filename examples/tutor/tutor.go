// Package tutor is an agent that teaches, written in Go. It uses all four scopes
// and an artifact, and so shows what a rewind takes back and what it leaves.
package tutor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

const instruction = `You are a patient tutor. Call choose_topic when the user picks a topic, and
put its question to them. Call mark_answer when they answer.

Catalogue: {app:catalogue}
Current topic: {current_topic}
Quizzes passed: {user:quizzes_passed?}
Score just now: {temp:quiz_score?}
Study sheet: {artifact.sheet.md?}`

type lesson struct{ fact, question, answer string }

var lessons = map[string]lesson{
	"fractions": {"To add fractions, give them the same denominator.", "What is 1/2 + 1/4?", "3/4"},
	"planets":   {"Eight planets circle the Sun.", "Which planet is the largest?", "jupiter"},
	"rivers":    {"A river drains its basin to the sea.", "Which river carries the most water?", "amazon"},
}

const noTopic = "none yet"

// New returns the agent.
func New(model agent.Model) agent.Agent {
	return &agent.LLM{
		Name: "tutor", Description: "Teaches a topic and sets a quiz.", Model: model, Instruction: instruction,
		Tools: []agent.Tool{
			agent.NewTool("choose_topic", "Start on a topic from the catalogue, and write its study sheet.", chooseTopic, agent.Idempotent()),
			agent.NewTool("mark_answer", "Mark the user's answer to the current topic's question.", markAnswer, agent.Idempotent()),
		},
		BeforeAgent: []agent.Callback{setDefaults},
	}
}

func setDefaults(_ context.Context, turn *agent.Turn) (_ *genai.Content, err error) {
	stored := turn.State.Stored()
	if stored["app:catalogue"] == nil {
		err = turn.State.Set("app:catalogue", slices.Sorted(maps.Keys(lessons)))
	}
	if stored["current_topic"] == nil {
		err = errors.Join(err, turn.State.Set("current_topic", noTopic))
	}
	return nil, err
}

type choice struct {
	Topic string `json:"topic" jsonschema:"One of the catalogue's topics"`
}

func chooseTopic(_ context.Context, call *agent.Call, c choice) (string, error) {
	topic := strings.ToLower(c.Topic)
	l, ok := lessons[topic]
	if !ok {
		return "", fmt.Errorf("the catalogue has only %s", strings.Join(slices.Sorted(maps.Keys(lessons)), ", "))
	}
	return l.fact + " " + l.question, errors.Join(
		call.State.Set("current_topic", topic),
		call.State.Add("app:lessons_started", 1),
		call.SaveArtifact("sheet.md", genai.NewPartFromText(fmt.Sprintf("On %s: %s", topic, l.fact))),
	)
}

type attempt struct {
	Answer string `json:"answer" jsonschema:"The user's answer, in their words"`
}

func markAnswer(_ context.Context, call *agent.Call, a attempt) (right bool, err error) {
	var topic string
	if _, err := call.State.Get("current_topic", &topic); err != nil {
		return false, err
	}
	l, ok := lessons[topic]
	if !ok {
		return false, errors.New("no topic has been chosen")
	}
	if !strings.Contains(strings.ToLower(a.Answer), l.answer) {
		return false, call.State.Set("temp:quiz_score", 0)
	}
	return true, errors.Join(call.State.Set("temp:quiz_score", 100), call.State.Add("user:quizzes_passed", 1))
}
