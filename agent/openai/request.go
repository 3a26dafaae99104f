package openai

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/toolname"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// A chat is a request in the form that one server takes.
type chat struct {
	body   []byte
	quirks quirks
	origin string
	// optional holds the fields that were sent and can be done without, each under the quirk that leaves it out.
	optional map[quirk]field
}

// A field is a setting of the request, or else something attached to a reply in its history.
type field struct {
	name     string
	attached bool
}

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
	instruction := instructionOf(request.Instruction, config)
	reminder, err := c.addFormat(body, config)
	if err != nil {
		return nil, err
	}
	body["messages"] = c.layOut(joinTexts(instruction, reminder), request.Contents)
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

// offerBack is offer for a field of a reply or a call.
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
	if config.Seed != nil && c.quirks[wantsRandomSeed] {
		c.offer(body, "random_seed", *config.Seed)
	} else if config.Seed != nil {
		c.offer(body, "seed", *config.Seed)
	}
	if config.MaxOutputTokens > 0 {
		// The older name comes first, since servers that do not know the newer one may ignore it.
		// The limit is never left out.
		offered := c.offer(body, "max_tokens", config.MaxOutputTokens)
		if !offered {
			body["max_completion_tokens"] = config.MaxOutputTokens
		}
	}
	if config.ThinkingConfig != nil {
		c.addEffort(body, config.ThinkingConfig.ThinkingLevel)
	}
}

// addEffort keeps each value apart, since a server may refuse one and take another.
func (c *chat) addEffort(body object, level genai.ThinkingLevel) {
	for _, effort := range efforts[genai.ThinkingLevel(strings.ToUpper(string(level)))] {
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

// addFormat asks for JSON, if the settings do. It returns what must be said in words instead.
func (c *chat) addFormat(body object, config *genai.GenerateContentConfig) (reminder string, err error) {
	if config.ResponseJsonSchema == nil && config.ResponseMIMEType != "application/json" {
		return "", nil
	}
	// Servers refuse JSON mode unless the chat has the word.
	reminder = "Answer in JSON."
	if config.ResponseJsonSchema != nil {
		schema, err := jsonx.Marshal(config.ResponseJsonSchema)
		if err != nil {
			return "", fmt.Errorf("the answer's schema: %w", err)
		}
		if !c.quirks[refusesJSONSchema] {
			body["response_format"] = object{"type": "json_schema", "json_schema": object{"name": "answer", "schema": c.answerSchema(schema)}}
			return "", nil
		}
		reminder = "Answer in JSON that fits this schema: " + string(schema)
	}
	if !c.quirks[refusesJSONMode] {
		body["response_format"] = object{"type": "json_object"}
	}
	return reminder, nil
}

// answerSchema keeps the order of the keys if it can, since the model writes in that order.
func (c *chat) answerSchema(schema json.RawMessage) any {
	var decoded object
	if !c.quirks[wantsPlainSchemas] || jsonx.Unmarshal(schema, &decoded) != nil {
		return schema
	}
	return plainSchema(decoded)
}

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

func joinTexts(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}
