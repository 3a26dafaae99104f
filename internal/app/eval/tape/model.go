package tape

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/sessionstore"
)

// This file records and serves the calls of models. It leaves out what differs
// between two runs and means nothing to a reader: the ids of calls, and the provider's signatures.

// A request is what was asked of a model, a tool or a toolset.
type request struct {
	Agent string `json:"agent"`

	Model string `json:"model,omitempty"`
	// Instruction has an item for each line.
	Instruction []string         `json:"instruction,omitempty"`
	Tools       []agent.ToolSpec `json:"tools,omitempty"`
	Config      json.RawMessage  `json:"config,omitempty"`
	// Same and Earlier are set only in a file. Same names the fields that are as in the agent's
	// last request, and Earlier counts the messages of that request with which this one begins.
	Same     []string  `json:"same,omitempty"`
	Earlier  int       `json:"earlier_messages,omitempty"`
	Messages []message `json:"messages,omitempty"`

	Tool     string          `json:"tool,omitempty"`
	Endpoint string          `json:"endpoint,omitempty"`
	Args     json.RawMessage `json:"args,omitempty"`
	// Outcome is set for a Local tool. A replay runs the tool, so its outcome is compared and not served.
	Outcome json.RawMessage `json:"outcome,omitempty"`

	Toolset string `json:"toolset,omitempty"`
}

// hidden returns the request as JSON, with no credential.
func (r request) hidden(secrets *secret.Set) []byte {
	if len(r.Instruction) > 0 {
		// A private key has several lines.
		whole := secrets.HideInText(strings.Join(r.Instruction, "\n"))
		r.Instruction = strings.Split(whole, "\n")
	}
	return secrets.Hide(encoded(r))
}

// A message is one part of a request's history.
type message struct {
	User    string `json:"user,omitempty"`
	Model   string `json:"model,omitempty"`
	Thought string `json:"thought,omitempty"`
	// Recalled has an item for each line of the memories that were preloaded.
	Recalled []string `json:"recalled,omitempty"`
	// Call and Result name a tool. With has the call's arguments, or the result's response.
	Call   string          `json:"call,omitempty"`
	Result string          `json:"result,omitempty"`
	With   json.RawMessage `json:"with,omitempty"`
	// File describes inline data. Other is any other part.
	File  string          `json:"file,omitempty"`
	Other json.RawMessage `json:"other,omitempty"`
}

// A reply is what a model answered.
type reply struct {
	Parts        []*genai.Part                               `json:"parts,omitempty"`
	FinishReason genai.FinishReason                          `json:"finish_reason,omitempty"`
	ErrorCode    string                                      `json:"error_code,omitempty"`
	ErrorMessage string                                      `json:"error_message,omitempty"`
	ModelVersion string                                      `json:"model_version,omitempty"`
	Usage        *genai.GenerateContentResponseUsageMetadata `json:"usage,omitempty"`
	Grounding    *genai.GroundingMetadata                    `json:"grounding,omitempty"`
	// Refusal is set instead if the call failed. An agent may recover from that, so a replay must repeat it.
	Refusal *refusal `json:"refusal,omitempty"`
}

type refusal struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
}

// Generate returns the response to a request: that of send in a live run, and the recorded one in a replay.
func (s *Stage) Generate(ctx context.Context, model string, asked *agent.ModelRequest,
	send func() (*agent.ModelResponse, error),
) (*agent.ModelResponse, error) {
	s.noteOffer(asked.Tools)
	made := s.newExchange(tap.Next(ctx), requestOf(model, asked))
	if !s.tape.isReplay {
		response, err := send()
		made.Response = encoded(replyOf(response, err))
		s.tape.note(made)
		s.noteModelErr(err)
		return response, err
	}
	if stale := s.tape.Stale(); stale != nil {
		return nil, stale
	}
	answer, err := s.tape.serve(made)
	if err != nil {
		return nil, err
	}
	var served reply
	if err := jsonx.Unmarshal(answer, &served); err != nil {
		return nil, s.tape.markDamaged(made)
	}
	return served.response(model)
}

// Ask sends a request of the evaluation's own, such as a judge's, and returns the text of the answer.
func (s *Stage) Ask(ctx context.Context, model agent.Model, asked *agent.ModelRequest) (string, error) {
	response, err := s.Generate(ctx, model.Name(), asked, func() (*agent.ModelResponse, error) {
		for response, err := range model.Generate(ctx, asked) {
			if err != nil || !response.Partial {
				return response, err
			}
		}
		return nil, fmt.Errorf("the model %s ended without a whole response", model.Name())
	})
	if err != nil {
		return "", err
	}
	return (&sessionstore.Event{Content: response.Content}).Text(), nil
}

// encoded returns a value's JSON. The agent reports a value that has none, so here it need only be named.
func encoded(value any) json.RawMessage {
	data, err := jsonx.Marshal(value)
	if err != nil {
		return json.RawMessage(`"not JSON"`)
	}
	return data
}

func requestOf(model string, asked *agent.ModelRequest) request {
	out := request{Agent: asked.Agent, Model: model, Tools: slices.Clone(asked.Tools)}
	if asked.Instruction != "" {
		// A checkout on Windows may change the line ends of a file that holds the instruction.
		out.Instruction = strings.Split(strings.ReplaceAll(asked.Instruction, "\r\n", "\n"), "\n")
	}
	if asked.Config != nil {
		config := *asked.Config
		config.HTTPOptions = nil // It may have a key among its headers.
		out.Config = encoded(config)
	}
	for _, content := range asked.Contents {
		out.Messages = append(out.Messages, messagesOf(content)...)
	}
	return out
}

func messagesOf(content *genai.Content) []message {
	onlyRecalled := content != nil && len(content.Parts) == 1 && conversation.IsRecalled(content.Parts[0])
	if onlyRecalled {
		return []message{{Recalled: strings.Split(content.Parts[0].Text, "\n")}}
	}
	var messages []message
	for _, part := range plainParts(content) {
		messages = append(messages, messageOf(content.Role, part))
	}
	return messages
}

// plainParts returns copies of a content's parts, with no id of a call and none of the provider's own notes.
func plainParts(content *genai.Content) []*genai.Part {
	var parts []*genai.Part
	for _, part := range evalset.PlainParts(content) {
		if part.FunctionCall != nil {
			part.FunctionCall = &genai.FunctionCall{Name: part.FunctionCall.Name, Args: part.FunctionCall.Args}
		}
		onlySigned := reflect.DeepEqual(*part, genai.Part{Thought: part.Thought})
		if !onlySigned {
			parts = append(parts, part)
		}
	}
	return parts
}

func messageOf(role string, part *genai.Part) message {
	switch {
	case part.FunctionCall != nil:
		return message{Call: part.FunctionCall.Name, With: encodedObject(part.FunctionCall.Args)}
	case part.FunctionResponse != nil:
		return message{Result: part.FunctionResponse.Name, With: encodedObject(part.FunctionResponse.Response)}
	case part.InlineData != nil:
		return message{File: describeFile(part.InlineData)}
	case part.Text == "":
		return message{Other: encoded(part)}
	case part.Thought:
		return message{Thought: part.Text}
	case role == genai.RoleModel:
		return message{Model: part.Text}
	}
	return message{User: part.Text}
}

// encodedObject returns nil for an empty object, since an empty map and none are one and the same once stored.
func encodedObject(object map[string]any) json.RawMessage {
	if len(object) == 0 {
		return nil
	}
	return encoded(object)
}

func describeFile(file *genai.Blob) string {
	return fmt.Sprintf("%s, %d bytes, digest %s", file.MIMEType, len(file.Data), record.Digest(file.Data))
}

func replyOf(response *agent.ModelResponse, err error) reply {
	if failure, ok := errors.AsType[*agent.ModelError](err); ok {
		return reply{Refusal: &refusal{Status: failure.Status, Message: fmt.Sprint(failure.Err)}}
	}
	if err != nil {
		return reply{Refusal: &refusal{Message: err.Error()}}
	}
	return reply{
		Parts:        plainParts(response.Content),
		FinishReason: response.FinishReason,
		ErrorCode:    response.ErrorCode,
		ErrorMessage: response.ErrorMessage,
		ModelVersion: response.ModelVersion,
		Usage:        response.Usage,
		Grounding:    response.Grounding,
	}
}

func (r reply) response(model string) (*agent.ModelResponse, error) {
	if r.Refusal != nil {
		return nil, &agent.ModelError{Model: model, Status: r.Refusal.Status, Err: errors.New(r.Refusal.Message)}
	}
	response := &agent.ModelResponse{
		FinishReason: r.FinishReason,
		ErrorCode:    r.ErrorCode,
		ErrorMessage: r.ErrorMessage,
		ModelVersion: r.ModelVersion,
		Usage:        r.Usage,
		Grounding:    r.Grounding,
	}
	if len(r.Parts) > 0 {
		response.Content = &genai.Content{Role: genai.RoleModel, Parts: r.Parts}
	}
	return response, nil
}
