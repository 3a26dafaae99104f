package scripted

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"
)

// A Request is one call as the server received it. Its numbers are json.Number.
// Treat it as read-only.
type Request struct {
	Model  string
	Vertex bool
	Stream bool
	// Agent is the NAME in the instruction's line `You are the agent "NAME".`
	Agent       string
	Instruction string
	Contents    []*genai.Content
	Tools       []*genai.Tool
	// Config holds the generation settings, under their names on the wire.
	Config map[string]any

	// User is the text of the message that began the current turn.
	User string
	// Recalled is the block of memories that preload_memory has put in Contents, or "". It is no part of User.
	Recalled string
	// Results are the function responses that have just come back, if any.
	Results []*genai.FunctionResponse
	// Refusal says why the request was refused, as invalid or by a Check. It is nil if it was not.
	Refusal error

	// app is the app that asks. It is empty unless the client says.
	app    string
	tokens int32
	// size is the length of the body.
	size int
	// streamsArguments means that calls are to come in pieces.
	streamsArguments bool
	// signer is what this call's signatures are bound to, or "" if they are good anywhere.
	signer string
}

var agentLine = regexp.MustCompile(`(?m)^You are the agent "([^"\n]*)"\.`)

// recalledBlock matches the memories of preload_memory. In a chat they share a message with the
// user's text, so it also takes the blank line between the two.
var recalledBlock = regexp.MustCompile(`\[Recalled from memory\..*\n<PAST_CONVERSATIONS>\n(?:\{.*\n)+</PAST_CONVERSATIONS>(?:\n\n)?`)

// Function returns the declaration of the named function, or nil.
func (r *Request) Function(name string) *genai.FunctionDeclaration {
	for _, function := range r.functions() {
		if function != nil && function.Name == name {
			return function
		}
	}
	return nil
}

func (r *Request) functions() []*genai.FunctionDeclaration {
	var functions []*genai.FunctionDeclaration
	for _, tool := range r.Tools {
		if tool != nil {
			functions = append(functions, tool.FunctionDeclarations...)
		}
	}
	return functions
}

// read fills the request from its body, as far as that is valid.
func (r *Request) read(body []byte) error {
	var wire struct {
		Contents          []*genai.Content `json:"contents"`
		SystemInstruction *genai.Content   `json:"systemInstruction"`
		Tools             []*genai.Tool    `json:"tools"`
		GenerationConfig  map[string]any   `json:"generationConfig"`
		ToolConfig        genai.ToolConfig `json:"toolConfig"`
	}
	// The SDK sends a request that has no fields as an empty body.
	if len(body) > 0 {
		if err := decodeJSON(body, &wire); err != nil {
			return fmt.Errorf("invalid JSON payload: %w", err)
		}
	}
	r.Contents = wire.Contents
	r.Tools = wire.Tools
	r.Config = wire.GenerationConfig
	r.tokens = countTokens(len(body))
	r.size = len(body)
	if calling := wire.ToolConfig.FunctionCallingConfig; calling != nil && calling.StreamFunctionCallArguments != nil {
		r.streamsArguments = r.Stream && r.Vertex && *calling.StreamFunctionCallArguments
	}
	if wire.SystemInstruction != nil {
		if err := checkContent(&genai.Content{Parts: wire.SystemInstruction.Parts}); err != nil {
			return fmt.Errorf("systemInstruction: %w", err)
		}
		r.Instruction = textOf(wire.SystemInstruction)
	}
	if match := agentLine.FindStringSubmatch(r.Instruction); match != nil {
		r.Agent = match[1]
	}
	if err := r.checkTools(); err != nil {
		return err
	}
	if err := checkHistory(r.Contents, r.acceptsCallSignature); err != nil {
		return err
	}
	if err := r.checkSigners(); err != nil {
		return err
	}
	// A valid history has a user message before its first call.
	r.readTurn()
	return nil
}

// readTurn fills the fields that describe the current turn. The contents must have a user's message.
func (r *Request) readTurn() {
	r.User, _ = splitRecalled(r.Contents[turnStart(r.Contents)])
	r.Results = responsesOf(r.Contents[len(r.Contents)-1])
	for _, content := range r.Contents {
		if _, recalled := splitRecalled(content); recalled != "" {
			r.Recalled = recalled
		}
	}
}

// splitRecalled divides a content's text into what was said and any recalled memories.
func splitRecalled(content *genai.Content) (said, recalled string) {
	text := textOf(content)
	if isModel(content) {
		return text, ""
	}
	block := recalledBlock.FindString(text)
	return strings.Replace(text, block, "", 1), strings.TrimSpace(block)
}

// briefing is what rules know as the instruction: the system instruction, and then any recalled memories.
func (r *Request) briefing() string {
	if r.Recalled == "" {
		return r.Instruction
	}
	return r.Instruction + "\n\n" + r.Recalled
}

func (r *Request) checkTools() error {
	for _, function := range r.functions() {
		if err := checkFunction(function); err != nil {
			return fmt.Errorf("tools: %w", err)
		}
	}
	// Only some models take these mixes, so the stand-in takes neither.
	builtIn := r.builtInTool()
	if builtIn != nil && len(r.functions()) > 0 {
		return fmt.Errorf("tools: %s cannot be combined with function calling", builtIn.name)
	}
	if len(r.Tools) > 0 && r.Config["responseMimeType"] == "application/json" {
		return errors.New("tools cannot be combined with a JSON response")
	}
	return nil
}

func checkFunction(function *genai.FunctionDeclaration) error {
	switch {
	case function == nil:
		return errors.New("a function declaration is null")
	case !functionName.MatchString(function.Name):
		return fmt.Errorf("function name %q must match %s", function.Name, functionName)
	case function.Parameters != nil && function.ParametersJsonSchema != nil:
		return fmt.Errorf("function %s has both parameters and parametersJsonSchema", function.Name)
	}
	return nil
}

// steps returns the results of the current turn, grouped by the reply that asked for them.
func (r *Request) steps() [][]*genai.FunctionResponse {
	var steps [][]*genai.FunctionResponse
	for _, content := range r.Contents[turnStart(r.Contents):] {
		if responses := responsesOf(content); len(responses) > 0 {
			steps = append(steps, responses)
		}
	}
	return steps
}

// result returns the last of the results just back from the named tool, or from any tool.
func (r *Request) result(tool string) (result map[string]any, ok bool) {
	for _, response := range slices.Backward(r.Results) {
		if tool == "" || response.Name == tool {
			return response.Response, true
		}
	}
	return nil, false
}

// history is the conversation before the current turn, as text.
func (r *Request) history() string {
	var lines strings.Builder
	for _, content := range r.Contents[:turnStart(r.Contents)] {
		role := genai.RoleUser
		if isModel(content) {
			role = genai.RoleModel
		}
		if text, _ := splitRecalled(content); text != "" {
			fmt.Fprintf(&lines, "%s: %s\n", role, text)
		}
		for _, response := range responsesOf(content) {
			fmt.Fprintf(&lines, "%s: %s\n", response.Name, toJSON(response.Response))
		}
	}
	return lines.String()
}

func textOf(content *genai.Content) string {
	var texts []string
	for _, part := range content.Parts {
		if part.Text != "" && !part.Thought {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// countTokens is the usual estimate of four bytes to a token.
func countTokens(size int) int32 { return int32((size + 3) / 4) }

// decodeJSON keeps numbers as they were written, so that templates print them so.
func decodeJSON(data []byte, into any) error {
	// Unlike a Decoder, Unmarshal refuses text after the value.
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// toJSON writes a value for people to read. For a value that JSON cannot hold, it returns the error's text.
func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	return strings.TrimSuffix(text.String(), "\n")
}
