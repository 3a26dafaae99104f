package openaichat

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/toolname"
)

// This file builds the body of a request: its settings, its tools and the format of its answer. messages.go adds the history.

// A chat is a request in the form that one server takes.
type chat struct {
	body []byte
	// quirks are those that the body was built with.
	quirks quirks
	// origin is the Model's. Only notes with this origin are sent back.
	origin string
	// optional holds the fields in the body that could be left out. The key of each is the quirk that would do so.
	optional map[quirk]field
}

// A field is a setting of the request, or else something attached to a reply in its history.
type field struct {
	name     string
	attached bool
}

// newChat builds a request for a server with the given quirks.
func (m *Model) newChat(request *agent.ModelRequest, quirks quirks) (*chat, error) {
	config := request.Config
	if config == nil {
		config = &genai.GenerateContentConfig{}
	}
	if err := checkSendable(config); err != nil {
		return nil, err
	}

	c := &chat{quirks: quirks, origin: m.origin, optional: map[quirk]field{}}
	body := object{"model": m.name}
	if request.Stream {
		body["stream"] = true
		c.offer(body, "stream_options", object{"include_usage": true})
	}
	c.addSettings(body, config)
	if err := c.addTools(body, request.Tools); err != nil {
		return nil, err
	}
	reminder, err := c.addFormat(body, config)
	if err != nil {
		return nil, err
	}
	instruction := instructionOf(request.Instruction, config)
	instruction = joinTexts(instruction, reminder)
	body["messages"] = c.layOut(instruction, request.Contents)

	c.body, err = jsonx.Marshal(body)
	return c, err
}

// offer adds a setting unless the server is known to refuse it, and reports whether it did.
func (c *chat) offer(body object, name string, value any) bool {
	if c.quirks[refusesField(name)] {
		return false
	}
	body[name] = value
	c.optional[refusesField(name)] = field{name: name}
	return true
}

// offerBack adds a field that the server attached to a reply or a call, unless the server is known to refuse it.
func (c *chat) offerBack(fields object, name string, value any) {
	if c.quirks[refusesAttached(name)] {
		return
	}
	fields[name] = value
	c.optional[refusesAttached(name)] = field{name: name, attached: true}
}

func (c *chat) addSettings(body object, config *genai.GenerateContentConfig) {
	decimals := map[string]*float32{
		"temperature": config.Temperature, "top_p": config.TopP,
		"presence_penalty": config.PresencePenalty, "frequency_penalty": config.FrequencyPenalty,
	}
	for name, value := range decimals {
		if value != nil {
			c.offer(body, name, *value)
		}
	}
	if len(config.StopSequences) > 0 {
		c.offer(body, "stop", config.StopSequences)
	}
	if config.Seed != nil {
		name := "seed"
		if c.quirks[wantsRandomSeed] {
			name = "random_seed"
		}
		c.offer(body, name, *config.Seed)
	}
	if config.MaxOutputTokens > 0 {
		// Try the older name first, since a server that does not know the newer one may silently ignore it.
		// The newer name is not optional, so that the limit is never left out.
		offered := c.offer(body, "max_tokens", config.MaxOutputTokens)
		if !offered {
			body["max_completion_tokens"] = config.MaxOutputTokens
		}
	}
	if config.ThinkingConfig != nil {
		c.addEffort(body, config.ThinkingConfig.ThinkingLevel)
	}
}

// addEffort adds the best reasoning_effort for a level that the server has not refused.
// Each value has a quirk of its own, since a server may refuse one and take another.
func (c *chat) addEffort(body object, level genai.ThinkingLevel) {
	level = genai.ThinkingLevel(strings.ToUpper(string(level)))
	for _, effort := range efforts[level] {
		refused := refusesField("reasoning_effort " + effort)
		if !c.quirks[refused] {
			body["reasoning_effort"] = effort
			c.optional[refused] = field{name: "reasoning_effort"}
			return
		}
	}
}

func (c *chat) addTools(body object, specs []agent.ToolSpec) error {
	var tools []object
	for _, spec := range specs {
		var schema any
		if len(spec.Parameters) > 0 {
			if err := jsonx.Unmarshal(spec.Parameters, &schema); err != nil {
				return fmt.Errorf("the parameters of tool %s: %w", spec.Name, err)
			}
		}
		parameters := parametersOf(schema)
		if c.quirks[wantsPlainSchemas] {
			parameters = plainSchema(parameters)
		}
		function := object{"name": toolname.Portable(spec.Name), "description": spec.Description, "parameters": parameters}
		tools = append(tools, object{"type": "function", "function": function})
	}
	if len(tools) > 0 {
		body["tools"] = tools
	}
	return nil
}

// addFormat asks for JSON, if the settings do. It returns what the instruction must say, where response_format cannot say it.
func (c *chat) addFormat(body object, config *genai.GenerateContentConfig) (reminder string, err error) {
	if config.ResponseJsonSchema == nil && config.ResponseMIMEType != "application/json" {
		return "", nil
	}
	// Ask in words too, because servers refuse JSON mode unless the word "JSON" is in the chat.
	reminder = "Answer in JSON."
	if config.ResponseJsonSchema != nil {
		schema, err := jsonx.Marshal(config.ResponseJsonSchema)
		if err != nil {
			return "", fmt.Errorf("the answer's schema: %w", err)
		}
		if !c.quirks[refusesJSONSchema] {
			named := object{"name": "answer", "schema": c.answerSchema(schema)}
			body["response_format"] = object{"type": "json_schema", "json_schema": named}
			return "", nil
		}
		reminder = "Answer in JSON that fits this schema: " + string(schema)
	}
	if !c.quirks[refusesJSONMode] {
		body["response_format"] = object{"type": "json_object"}
	}
	return reminder, nil
}

// answerSchema returns the schema to send for the answer. It is left undecoded where possible,
// because that keeps the order of its keys, and the model writes them in that order.
func (c *chat) answerSchema(schema json.RawMessage) any {
	if !c.quirks[wantsPlainSchemas] {
		return schema
	}
	var decoded object
	if err := jsonx.Unmarshal(schema, &decoded); err != nil {
		return schema
	}
	return plainSchema(decoded)
}

// instructionOf returns the agent's instruction, followed by the one in the config.
func instructionOf(instruction string, config *genai.GenerateContentConfig) string {
	if config.SystemInstruction == nil {
		return instruction
	}
	for _, part := range config.SystemInstruction.Parts {
		if part != nil {
			instruction = joinTexts(instruction, part.Text)
		}
	}
	return instruction
}

// joinTexts puts a blank line between two texts, unless one is empty.
func joinTexts(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}
