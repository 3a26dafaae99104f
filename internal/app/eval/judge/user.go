package judge

import (
	"cmp"
	"context"
	_ "embed" // for the instruction
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file has a model play the user of a scenario.

// UserAgent is the name under which a simulated user asks, so that a scripted model's rules can answer it.
const UserAgent = "simulated user"

const (
	stopSignal      = "</finished>"
	defaultMaxTurns = 20
)

//go:embed user_instruction.txt
var userInstruction string

// A User follows a scenario.
type User struct {
	Scenario evalset.Scenario
	Settings evalset.Simulator
}

// MayGoOn reports whether the user may send another message after some turns.
func (u User) MayGoOn(turns int) bool {
	limit := defaultMaxTurns
	if u.Settings.MaxTurns != nil {
		limit = *u.Settings.MaxTurns
	}
	return limit < 0 || turns < limit
}

// Next returns the user's next message, or "" if they have finished.
func (u User) Next(ctx context.Context, ask Ask, turns []evalset.Turn) (string, error) {
	history, err := jsonx.Marshal(detail{tools: u.Settings.SeesTools, remarks: true}.transcript(turns))
	if err != nil {
		return "", err
	}
	text, err := u.ask(ctx, ask, string(history), string(history))
	if err != nil || strings.Contains(strings.ToLower(text), stopSignal) {
		return "", err
	}
	if text == "" {
		return "", errors.New("its answer was empty")
	}
	return text, nil
}

// Approves asks the user whether a call may run. The call is given as text.
func (u User) Approves(ctx context.Context, ask Ask, turns []evalset.Turn, call string) (bool, error) {
	history, err := jsonx.Marshal(detail{tools: u.Settings.SeesTools, remarks: true}.transcript(turns))
	if err != nil {
		return false, err
	}
	question := fmt.Sprintf("%s\n\nThe agent now needs your approval for this: %s\nAnswer with one word, yes or no.", history, call)
	text, err := u.ask(ctx, ask, string(history), question)
	return startsWithYes.MatchString(text), err
}

var startsWithYes = regexp.MustCompile(`(?i)^\W*yes\b`)

func (u User) ask(ctx context.Context, ask Ask, history, message string) (string, error) {
	instruction, err := u.instruction(history)
	if err != nil {
		return "", err
	}
	text, err := ask(ctx, &agent.ModelRequest{
		Agent:       UserAgent,
		Instruction: identity(UserAgent) + instruction,
		Contents:    []*genai.Content{agent.Text(message)},
		Config:      u.Settings.Config,
	})
	return strings.TrimSpace(text), err
}

// Check returns an error if the settings have a template that cannot be filled.
func (u User) Check() error {
	_, err := u.instruction("")
	return err
}

// jinjaTag matches the tags of ADK's templates. Only those that name one value can be filled.
var jinjaTag = regexp.MustCompile(`\{\{.*?\}\}|\{%.*?%\}`)

func (u User) instruction(history string) (instruction string, err error) {
	values := map[string]string{
		"stop_signal":          stopSignal,
		"conversation_plan":    u.Scenario.Plan,
		"conversation_history": history,
		"persona":              describe(u.Scenario.Persona),
	}
	instruction = jinjaTag.ReplaceAllStringFunc(cmp.Or(u.Settings.Template, userInstruction), func(tag string) string {
		value, ok := values[strings.Trim(tag, "{} ")]
		if !ok {
			err = fmt.Errorf("user_simulator_config.custom_instructions has %s, and Hearth fills only "+
				"{{ stop_signal }}, {{ conversation_plan }}, {{ conversation_history }} and {{ persona }}", tag)
		}
		return value
	})
	return instruction, err
}

func describe(persona *evalset.Persona) string {
	if persona == nil {
		return "You write briefly and plainly."
	}
	lines := []string{persona.Description}
	for _, behavior := range persona.Behaviors {
		lines = append(lines, "- "+behavior.Name+": "+behavior.Description+" "+strings.Join(behavior.Instructions, " "))
	}
	return strings.Join(lines, "\n")
}
