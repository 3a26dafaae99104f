package scripted

import (
	"errors"
	"fmt"
	"regexp"

	"google.golang.org/genai"
)

var functionName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.:-]{0,127}$`)

// CheckHistory returns the reason why Gemini would refuse a request's contents,
// or nil. It accepts any thought signature, whereas a [Server] accepts only its own.
//
// It is stricter than Gemini in one way. A response whose id or name differs from
// its call's usually gets an empty answer there, and is an error here.
func CheckHistory(contents []*genai.Content) error {
	return checkHistory(contents, func(signature []byte) bool { return len(signature) > 0 })
}

func checkHistory(contents []*genai.Content, genuine func(signature []byte) bool) error {
	if len(contents) == 0 {
		return errors.New("contents is empty")
	}
	for i, content := range contents {
		if err := checkContent(content); err != nil {
			return fmt.Errorf("contents[%d]: %w", i, err)
		}
	}
	start := turnStart(contents)
	var calls []*genai.Part // Each content must answer the calls of the content before it.
	for i, content := range contents {
		if err := checkResponses(calls, responsesOf(content)); err != nil {
			return fmt.Errorf("contents[%d]: %w", i, err)
		}
		calls = callsOf(content)
		if len(calls) == 0 {
			continue
		}
		name, signature := calls[0].FunctionCall.Name, calls[0].ThoughtSignature
		unproven := i > start && !genuine(signature)
		switch {
		case i == 0 || isModel(contents[i-1]):
			return fmt.Errorf("contents[%d]: the call of %s must directly follow a user turn or a function response", i, name)
		case unproven && len(signature) == 0:
			return fmt.Errorf("contents[%d]: the call of %s is missing its thought signature", i, name)
		case unproven:
			return fmt.Errorf("contents[%d]: the call of %s has a thought signature that was not issued for a call", i, name)
		}
	}
	if isModel(contents[len(contents)-1]) {
		return errors.New("contents must not end with a model turn")
	}
	return nil
}

func checkContent(content *genai.Content) error {
	if content == nil || len(content.Parts) == 0 {
		return errors.New("has no parts")
	}
	if content.Role != "" && content.Role != genai.RoleUser && !isModel(content) {
		return fmt.Errorf("role %q is neither user nor model", content.Role)
	}
	for i, part := range content.Parts {
		if err := checkPart(part, isModel(content)); err != nil {
			return fmt.Errorf("parts[%d] %w", i, err)
		}
	}
	return nil
}

func checkPart(part *genai.Part, fromModel bool) error {
	switch {
	case part == nil || !hasData(part):
		return errors.New("has no data")
	case part.FunctionCall != nil && !fromModel:
		return errors.New("is a function call outside a model turn")
	case part.FunctionResponse != nil && fromModel:
		return errors.New("is a function response in a model turn")
	case part.FunctionCall != nil && part.FunctionCall.Name == "":
		return errors.New("is a function call with no name")
	}
	return nil
}

func hasData(part *genai.Part) bool {
	return part.Text != "" || part.FunctionCall != nil || part.FunctionResponse != nil ||
		part.InlineData != nil || part.FileData != nil || part.ExecutableCode != nil ||
		part.CodeExecutionResult != nil || part.ToolCall != nil || part.ToolResponse != nil
}

func checkResponses(calls []*genai.Part, responses []*genai.FunctionResponse) error {
	if len(calls) != len(responses) {
		return fmt.Errorf("has %d function responses for the %d calls before it", len(responses), len(calls))
	}
	for i, response := range responses {
		if call := calls[i].FunctionCall; call.ID != response.ID || call.Name != response.Name {
			return fmt.Errorf("function response %d is for %s (id %q), but call %d is of %s (id %q)",
				i, response.Name, response.ID, i, call.Name, call.ID)
		}
	}
	return nil
}

// turnStart is the index of the last user message that is not a function response, or -1.
func turnStart(contents []*genai.Content) int {
	for i := len(contents) - 1; i >= 0; i-- {
		if !isModel(contents[i]) && len(responsesOf(contents[i])) == 0 {
			return i
		}
	}
	return -1
}

func isModel(content *genai.Content) bool { return content.Role == genai.RoleModel }

func callsOf(content *genai.Content) []*genai.Part {
	var calls []*genai.Part
	for _, part := range content.Parts {
		if part.FunctionCall != nil {
			calls = append(calls, part)
		}
	}
	return calls
}

func responsesOf(content *genai.Content) []*genai.FunctionResponse {
	var responses []*genai.FunctionResponse
	for _, part := range content.Parts {
		if part.FunctionResponse != nil {
			responses = append(responses, part.FunctionResponse)
		}
	}
	return responses
}
