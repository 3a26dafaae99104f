// Package evalset reads ADK's evaluation files, in each of their forms, and writes the current one.
package evalset

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A Set is the content of one .evalset.json or .test.json file.
type Set struct {
	ID          string  `json:"eval_set_id"`
	Name        string  `json:"name,omitempty"`
	Description string  `json:"description,omitempty"`
	Cases       []Case  `json:"eval_cases"`
	Created     float64 `json:"creation_timestamp,omitempty"`
}

// A Case is one conversation. It has either Turns or a Scenario.
type Case struct {
	ID       string    `json:"eval_id"`
	Start    *Start    `json:"session_input,omitempty"`
	Turns    []Turn    `json:"conversation,omitempty"`
	Scenario *Scenario `json:"conversation_scenario,omitempty"`
	Rubrics  []Rubric  `json:"rubrics,omitempty"`
	// FinalState has the keys to check once the conversation has ended.
	FinalState sessionstore.State `json:"final_session_state,omitempty"`
	Created    float64            `json:"creation_timestamp,omitempty"`
}

// A Start is the session that a case begins with.
type Start struct {
	App     string                `json:"app_name"`
	User    string                `json:"user_id"`
	Session string                `json:"session_id,omitempty"`
	State   sessionstore.State    `json:"state,omitempty"`
	Events  []*sessionstore.Event `json:"events,omitempty"`
}

// A Turn is a message, and what came of it or should.
type Turn struct {
	InvocationID string   `json:"invocation_id,omitempty"`
	Message      *Content `json:"user_content"`
	Answer       *Content `json:"final_response,omitempty"`
	Steps        *Steps   `json:"intermediate_data,omitempty"`
	Rubrics      []Rubric `json:"rubrics,omitempty"`

	Created       float64         `json:"creation_timestamp,omitempty"`
	Duration      float64         `json:"duration,omitempty"`
	ModelDuration float64         `json:"model_duration,omitempty"`
	ToolDuration  float64         `json:"tool_duration,omitempty"`
	AppDetails    json.RawMessage `json:"app_details,omitempty"`

	Extras
}

// Extras are the fields of a turn that ADK does not have, and refuses.
type Extras struct {
	// NewSession saves the session to memory, and sends the message in another.
	NewSession bool `json:"new_session,omitempty"`
	// ToolResults answer the calls of the named tools, which then do not run.
	ToolResults map[string]json.RawMessage `json:"tool_results,omitempty"`
	Expect      *Expect                    `json:"expect,omitempty"`
}

// Expect lists texts that an answer must have, and texts that it must not.
type Expect struct {
	Contains []string `json:"contains,omitempty"`
	Excludes []string `json:"excludes,omitempty"`
}

// Steps are what lies between a message and its answer. They have either Events or the other fields.
type Steps struct {
	Calls   []*genai.FunctionCall     `json:"tool_uses,omitempty"`
	Results []*genai.FunctionResponse `json:"tool_responses,omitempty"`
	Remarks []Remark                  `json:"intermediate_responses,omitempty"`
	Events  []Event                   `json:"invocation_events,omitempty"`
}

// An Event is a session's event, as much of it as a turn keeps.
type Event struct {
	Author       string   `json:"author"`
	Content      *Content `json:"content,omitempty"`
	ModelVersion string   `json:"model_version,omitempty"`
}

// A Remark is something that an agent said before the answer. In a file it is [author, parts].
type Remark struct {
	Author string
	Parts  []*genai.Part
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Remark) UnmarshalJSON(data []byte) error {
	var pair []json.RawMessage
	_ = json.Unmarshal(data, &pair) // What is no array leaves the pair empty.
	if len(pair) != 2 {
		return errors.New("want [author, parts]")
	}
	if _, err := jsonx.DecodeADK(pair[0], &r.Author); err != nil {
		return err
	}
	_, err := jsonx.DecodeADK(pair[1], &r.Parts)
	return err
}

// MarshalJSON implements json.Marshaler.
func (r Remark) MarshalJSON() ([]byte, error) {
	return SnakeCase([]any{r.Author, append([]*genai.Part{}, r.Parts...)})
}

// A Scenario is a conversation in which a model plays the user.
type Scenario struct {
	Opening string   `json:"starting_prompt"`
	Plan    string   `json:"conversation_plan"`
	Persona *Persona `json:"user_persona,omitempty"`
}

// A Rubric is a statement about a turn, which a judge finds true or false.
type Rubric struct {
	ID      string `json:"rubric_id"`
	Content struct {
		Text string `json:"text_property"`
	} `json:"rubric_content"`
	Description string `json:"description,omitempty"`
	// Type says which metric judges the rubric of a case or a turn.
	Type string `json:"type,omitempty"`
}

// Content is a message or a reply. It is written with the keys in snake_case, as ADK's files have them.
type Content genai.Content

// MarshalJSON implements json.Marshaler.
func (c Content) MarshalJSON() ([]byte, error) { return SnakeCase(genai.Content(c)) }

// Text returns the content's texts, one to a line and without thoughts. c may be nil.
func (c *Content) Text() string {
	var texts []string
	for _, part := range c.parts() {
		if part.Text != "" && !part.Thought {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Results returns the function responses in the content, which may be nil.
func (c *Content) Results() []*genai.FunctionResponse { return c.asEvent().Results() }

func (c *Content) asEvent() *sessionstore.Event {
	return &sessionstore.Event{Content: (*genai.Content)(c)}
}

func (c *Content) parts() []*genai.Part {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Parts), func(part *genai.Part) bool { return part == nil })
}

// AllCalls returns the turn's calls in order, with those by which an agent asks for approval.
func (t Turn) AllCalls() []*genai.FunctionCall {
	if t.Steps == nil {
		return nil
	}
	calls := slices.Clone(t.Steps.Calls)
	for _, event := range t.Steps.Events {
		calls = append(calls, event.Content.asEvent().Calls()...)
	}
	return calls
}

// Trajectory returns the calls that a model chose to make, in order.
func (t Turn) Trajectory() []*genai.FunctionCall {
	return slices.DeleteFunc(t.AllCalls(), func(call *genai.FunctionCall) bool {
		return call.Name == sessionstore.ConfirmationCall || call.Name == "adk_request_credential"
	})
}

// Results returns the results of the turn's calls.
func (t Turn) Results() []*genai.FunctionResponse {
	if t.Steps == nil {
		return nil
	}
	results := slices.Clone(t.Steps.Results)
	for _, event := range t.Steps.Events {
		results = append(results, event.Content.Results()...)
	}
	return results
}

// AllText returns all that the agents said in the turn, with the answer last.
func (t Turn) AllText() string {
	var texts []string
	if t.Steps != nil {
		for _, remark := range t.Steps.Remarks {
			texts = append(texts, (&Content{Parts: remark.Parts}).Text())
		}
		for _, event := range t.Steps.Events {
			texts = append(texts, event.Content.Text())
		}
	}
	texts = append(texts, t.Answer.Text())
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
