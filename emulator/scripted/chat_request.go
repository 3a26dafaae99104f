package scripted

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"
)

// A chatRequest is the body of a call to /chat/completions.
type chatRequest struct {
	Model    string        `json:"model"`
	Stream   bool          `json:"stream"`
	Messages []chatMessage `json:"messages"`
	Tools    []struct {
		Function struct {
			Name        string         `json:"name"`
			Description string         `json:"description"`
			Parameters  map[string]any `json:"parameters"`
		} `json:"function"`
	} `json:"tools"`
	ResponseFormat struct {
		Type string `json:"type"`
	} `json:"response_format"`

	// fields holds the whole body, with what the others leave out.
	fields map[string]any
}

type chatMessage struct {
	Role             string       `json:"role"`
	Content          chatContent  `json:"content"`
	Calls            []chatCall   `json:"tool_calls"`
	CallID           string       `json:"tool_call_id"`
	ReasoningContent *string      `json:"reasoning_content"`
	Reasoning        string       `json:"reasoning"`
	Details          []chatDetail `json:"reasoning_details"`
}

type chatDetail struct {
	Type      string `json:"type"`
	Text      string `json:"text"`
	Signature string `json:"signature"`
}

type chatCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra struct {
		Google struct {
			Signature string `json:"thought_signature"`
		} `json:"google"`
	} `json:"extra_content"`
}

// chatContent is a list of parts. On the wire it may be a string.
type chatContent []chatPart

type chatPart struct {
	Type     string      `json:"type"`
	Text     string      `json:"text"`
	Thinking chatContent `json:"thinking"`
	Image    struct {
		URL string `json:"url"`
	} `json:"image_url"`
	File struct {
		Data string `json:"file_data"`
	} `json:"file"`
}

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]chatPart)(c))
	}
	*c = chatContent{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

func (c chatContent) text() string {
	var text strings.Builder
	for _, part := range c {
		text.WriteString(part.Text)
	}
	return text.String()
}

func parseChat(body []byte) (*chatRequest, error) {
	chat := &chatRequest{}
	if err := decodeJSON(body, chat); err != nil {
		return nil, err
	}
	return chat, decodeJSON(body, &chat.fields)
}

// request puts the chat in Gemini's terms, which are those of rules and checks.
func (c *chatRequest) request(dialect Dialect) *Request {
	request := &Request{Model: c.Model, Stream: c.Stream, Contents: c.contents(), Config: maps.Clone(c.fields)}
	for _, name := range slices.Concat([]string{"model", "stream", "messages", "tools"}, dialect.Ignores) {
		delete(request.Config, name)
	}

	var instructions []string
	for _, message := range c.Messages {
		if message.instructs() {
			instructions = append(instructions, message.Content.text())
		}
	}
	request.Instruction = strings.Join(instructions, "\n")
	if match := agentLine.FindStringSubmatch(request.Instruction); match != nil {
		request.Agent = match[1]
	}

	var functions []*genai.FunctionDeclaration
	for _, tool := range c.Tools {
		function := tool.Function
		functions = append(functions, &genai.FunctionDeclaration{
			Name: function.Name, Description: function.Description, ParametersJsonSchema: function.Parameters,
		})
	}
	if len(functions) > 0 {
		request.Tools = []*genai.Tool{{FunctionDeclarations: functions}}
	}

	// These servers take a chat with no user in it, but rules need a turn to have a start.
	if turnStart(request.Contents) < 0 {
		request.Contents = slices.Insert(request.Contents, 0, &genai.Content{Role: genai.RoleUser})
	}
	request.readTurn()
	return request
}

func (m chatMessage) instructs() bool { return m.Role == "system" || m.Role == "developer" }

func (c *chatRequest) contents() []*genai.Content {
	var contents []*genai.Content
	namesByID := map[string]string{}
	for i, message := range c.Messages {
		switch message.Role {
		case "user":
			contents = append(contents, &genai.Content{Role: genai.RoleUser, Parts: message.parts()})
		case "assistant":
			contents = append(contents, &genai.Content{Role: genai.RoleModel, Parts: message.parts()})
			for _, call := range message.Calls {
				namesByID[call.ID] = call.Function.Name
			}
		case "tool":
			if i == 0 || c.Messages[i-1].Role != "tool" {
				contents = append(contents, &genai.Content{Role: genai.RoleUser})
			}
			result := &genai.FunctionResponse{
				ID:       message.CallID,
				Name:     namesByID[message.CallID],
				Response: chatObject(message.Content.text()),
			}
			results := contents[len(contents)-1]
			results.Parts = append(results.Parts, &genai.Part{FunctionResponse: result})
		}
	}
	return contents
}

func (m chatMessage) parts() []*genai.Part {
	var parts []*genai.Part
	if thought := m.thought(); thought != "" {
		parts = append(parts, &genai.Part{Text: thought, Thought: true})
	}
	for _, part := range m.Content {
		switch {
		case part.Type == "image_url":
			parts = append(parts, chatFile(part.Image.URL))
		case part.Type == "file":
			parts = append(parts, chatFile(part.File.Data))
		case part.Text != "":
			parts = append(parts, &genai.Part{Text: part.Text})
		}
	}
	for _, call := range m.Calls {
		made := &genai.FunctionCall{ID: call.ID, Name: call.Function.Name, Args: chatObject(call.Function.Arguments)}
		parts = append(parts, &genai.Part{FunctionCall: made})
	}
	return parts
}

// thought is the thinking that came back with a reply, in whichever form.
func (m chatMessage) thought() string {
	if m.ReasoningContent != nil {
		return *m.ReasoningContent
	}
	var thought strings.Builder
	for _, detail := range m.Details {
		thought.WriteString(detail.Text)
	}
	for _, part := range m.Content {
		thought.WriteString(part.Thinking.text())
	}
	if thought.Len() == 0 {
		return m.Reasoning
	}
	return thought.String()
}

// chatFile reads a data URL as inline data, and any other as a reference.
func chatFile(url string) *genai.Part {
	header, encoded, _ := strings.Cut(url, ";base64,")
	mimeType, inline := strings.CutPrefix(header, "data:")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if !inline || err != nil {
		return &genai.Part{FileData: &genai.FileData{FileURI: url}}
	}
	return &genai.Part{InlineData: &genai.Blob{MIMEType: mimeType, Data: data}}
}

// chatObject reads a JSON object. Other text goes under the key "result".
func chatObject(text string) map[string]any {
	var object map[string]any
	if err := decodeJSON([]byte(text), &object); err != nil {
		return map[string]any{"result": text}
	}
	return object
}
