package evalset

import (
	"encoding/json"
	"fmt"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// A Persona is the manner of a simulated user. A file gives it in full, or names one of the three that ADK knows.
type Persona struct {
	ID          string     `json:"id"`
	Description string     `json:"description"`
	Behaviors   []Behavior `json:"behaviors"`
}

// A Behavior is one habit of a persona.
type Behavior struct {
	Name         string   `json:"name"`
	Description  string   `json:"description"`
	Instructions []string `json:"behavior_instructions"`
}

var namedPersonas = map[string]string{
	"EXPERT": "You know the subject and what you want. You give the details unasked, point out the agent's mistakes, " +
		"and are brief and businesslike.",
	"NOVICE": "You are new to the subject. You say what you want in everyday words, give a detail only when you are asked for it, " +
		"and do not notice the agent's mistakes.",
	"EVALUATOR": "You are testing whether the agent can carry out the plan. You give the details that it needs, " +
		"and you neither correct its mistakes nor help it round them.",
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Persona) UnmarshalJSON(data []byte) error {
	var name string
	if err := json.Unmarshal(data, &name); err != nil {
		type fields Persona // It has no UnmarshalJSON.
		_, err := jsonx.DecodeADK(data, (*fields)(p))
		return err
	}
	description, ok := namedPersonas[name]
	if !ok {
		return fmt.Errorf("there is no persona %q; use EXPERT, NOVICE, EVALUATOR or an object", name)
	}
	*p = Persona{ID: name, Description: description}
	return nil
}
