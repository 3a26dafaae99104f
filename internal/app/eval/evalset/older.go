package evalset

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file reads ADK's two older forms. Both are arrays: a test is one of turns, and a set is one of named tests.

type olderCase struct {
	Name  string      `json:"name"`
	Turns []olderTurn `json:"data"`
	Start *Start      `json:"initial_session"`
}

type olderTurn struct {
	Query     string  `json:"query"`
	Reference *string `json:"reference"`
	Calls     []struct {
		Name string         `json:"tool_name"`
		Args map[string]any `json:"tool_input"`
	} `json:"expected_tool_use"`
	Remarks []struct {
		Author string `json:"author"`
		Text   string `json:"text"`
	} `json:"expected_intermediate_agent_responses"`

	Extras
}

func parseOlder(data []byte, name string) (*Set, []jsonx.Member, error) {
	var items []map[string]json.RawMessage
	err := json.Unmarshal(data, &items)
	isSet := err == nil && len(items) > 0 && (items[0]["data"] != nil || items[0]["name"] != nil) && items[0]["query"] == nil
	if isSet {
		return parseOlderSet(data, name)
	}
	var turns []olderTurn
	ignored, err := jsonx.DecodeADK(data, &turns)
	if err != nil {
		return nil, nil, err
	}
	set := &Set{ID: name}
	if len(turns) == 0 {
		return set, ignored, nil
	}
	converted, err := convertTurns(turns)
	set.Cases = []Case{{ID: name, Turns: converted}}
	return set, ignored, err
}

func parseOlderSet(data []byte, name string) (*Set, []jsonx.Member, error) {
	var cases []olderCase
	ignored, err := jsonx.DecodeADK(data, &cases)
	if err != nil {
		return nil, nil, err
	}
	set := &Set{ID: name}
	for i, older := range cases {
		if older.Name == "" || len(older.Turns) == 0 {
			return nil, nil, fmt.Errorf("[%d] needs a name, and turns under data", i)
		}
		turns, err := convertTurns(older.Turns)
		if err != nil {
			return nil, nil, fmt.Errorf("[%d].data%w (in the case %q)", i, err, older.Name)
		}
		set.Cases = append(set.Cases, Case{ID: older.Name, Turns: turns, Start: older.Start})
	}
	return set, ignored, nil
}

func convertTurns(turns []olderTurn) ([]Turn, error) {
	var converted []Turn
	for i, older := range turns {
		turn, err := older.convert()
		if err != nil {
			return nil, fmt.Errorf("[%d].%w", i, err)
		}
		converted = append(converted, turn)
	}
	return converted, nil
}

func (o olderTurn) convert() (Turn, error) {
	if o.Query == "" {
		return Turn{}, errors.New("query is missing")
	}
	turn := Turn{Message: TextFrom(genai.RoleUser, o.Query), Steps: &Steps{}, Extras: o.Extras}
	if o.Reference != nil {
		turn.Answer = TextFrom(genai.RoleModel, *o.Reference)
	}
	for i, call := range o.Calls {
		if call.Name == "" {
			return Turn{}, fmt.Errorf("expected_tool_use[%d].tool_name is missing", i)
		}
		turn.Steps.Calls = append(turn.Steps.Calls, &genai.FunctionCall{Name: call.Name, Args: call.Args})
	}
	for _, remark := range o.Remarks {
		turn.Steps.Remarks = append(turn.Steps.Remarks, Remark{Author: remark.Author, Parts: []*genai.Part{{Text: remark.Text}}})
	}
	return turn, turn.check()
}

// TextFrom returns a content that holds only text.
func TextFrom(role genai.Role, text string) *Content {
	return (*Content)(genai.NewContentFromText(text, role))
}
