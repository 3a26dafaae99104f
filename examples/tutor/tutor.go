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
	"fractions": {
		fact:     "To add fractions, give them the same denominator.",
		question: "What is 1/2 + 1/4?",
		answer:   "3/4",
	},
	"planets": {
		fact:     "Eight planets circle the Sun.",
		question: "Which planet is the largest?",
		answer:   "jupiter",
	},
	"rivers": {
		fact:     "A river drains its basin to the sea.",
		question: "Which river carries the most water?",
		answer:   "amazon",
	},
}

const noTopic = "none yet"

// New returns the agent.
func New(model agent.Model) agent.Agent {
	return &agent.LLM{
		Name:        "tutor",
		Description: "Teaches a topic and sets a quiz.",
		Model:       model,
		Instruction: instruction,
		Tools: []agent.Tool{
			agent.NewTool("choose_topic", "Start on a topic from the catalogue, and write its study sheet.",
				chooseTopic, agent.Idempotent(), agent.Local()),
			agent.NewTool("mark_answer", "Mark the user's answer to the current topic's question.", markAnswer, agent.Idempotent(), agent.Local()),
		},
		BeforeAgent: []agent.Callback{setDefaults},
	}
}

// setDefaults sets the keys that the instruction needs. It returns no content, so the agent runs as usual.
func setDefaults(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
	stored := turn.State.Stored()
	if stored["app:catalogue"] == nil {
		if err := turn.State.Set("app:catalogue", slices.Sorted(maps.Keys(lessons))); err != nil {
			return nil, err
		}
	}
	if stored["current_topic"] == nil {
		if err := turn.State.Set("current_topic", noTopic); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

type choice struct {
	Topic string `json:"topic" jsonschema:"One of the catalogue's topics"`
}

func chooseTopic(_ context.Context, call *agent.Call, c choice) (string, error) {
	topic := strings.ToLower(c.Topic)
	current, ok := lessons[topic]
	if !ok {
		return "", fmt.Errorf("the catalogue has only %s", strings.Join(slices.Sorted(maps.Keys(lessons)), ", "))
	}
	if err := call.State.Set("current_topic", topic); err != nil {
		return "", err
	}
	if err := call.State.Add("app:lessons_started", 1); err != nil {
		return "", err
	}
	sheet := genai.NewPartFromText(fmt.Sprintf("On %s: %s", topic, current.fact))
	if err := call.SaveArtifact("sheet.md", sheet); err != nil {
		return "", err
	}
	return current.fact + " " + current.question, nil
}

type attempt struct {
	Answer string `json:"answer" jsonschema:"The user's answer, in their words"`
}

func markAnswer(_ context.Context, call *agent.Call, a attempt) (right bool, err error) {
	var topic string
	if _, err := call.State.Get("current_topic", &topic); err != nil {
		return false, err
	}
	current, ok := lessons[topic]
	if !ok {
		return false, errors.New("no topic has been chosen")
	}
	if !strings.Contains(strings.ToLower(a.Answer), current.answer) {
		err := call.State.Set("temp:quiz_score", 0)
		return false, err
	}
	if err := call.State.Set("temp:quiz_score", 100); err != nil {
		return false, err
	}
	if err := call.State.Add("user:quizzes_passed", 1); err != nil {
		return false, err
	}
	return true, nil
}
