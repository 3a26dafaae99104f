package scripted

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const maxChatIDLength = 40

var (
	chatFunctionName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	shortChatID      = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)

	chatMessageFields = []string{"role", "content", "name", "tool_calls", "tool_call_id"}
	chatCallFields    = []string{"id", "type", "function", "index"}
)

// check returns the reason why the dialect's server would refuse a chat, or nil.
func (d Dialect) check(chat *chatRequest) *Refusal {
	if chat.Model == "" || len(chat.Messages) == 0 {
		return badChat("You must provide a model and at least one message.")
	}
	checks := []func(*chatRequest) *Refusal{
		d.checkFields, d.checkSettings, d.checkTools, d.checkParts,
		d.checkCalls, checkChatPairs, d.checkRoles, d.checkAlternation, d.checkReasoning, d.checkSignatures,
	}
	for _, check := range checks {
		if refusal := check(chat); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (d Dialect) checkFields(chat *chatRequest) *Refusal {
	var refused []string
	for _, name := range d.Refuses {
		if _, sent := chat.fields[name]; sent {
			refused = append(refused, name)
		}
	}
	if d.strictFields {
		refused = append(refused, extraChatFields("messages", chat.fields["messages"], chatMessageFields)...)
	}
	if len(refused) == 0 {
		return nil
	}
	return d.words().field(refused)
}

// extraChatFields returns the paths of the unknown fields in a list of messages or of calls.
func extraChatFields(path string, list any, known []string) []string {
	var extra []string
	items, _ := list.([]any)
	for i, item := range items {
		fields, _ := item.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if !slices.Contains(known, name) {
				extra = append(extra, fmt.Sprintf("%s.%d.%s", path, i, name))
			}
		}
		extra = append(extra, extraChatFields(fmt.Sprintf("%s.%d.tool_calls", path, i), fields["tool_calls"], chatCallFields)...)
	}
	return extra
}

func (d Dialect) checkSettings(chat *chatRequest) *Refusal {
	effort, hasEffort := chat.fields["reasoning_effort"].(string)
	mentionsJSON := func(message chatMessage) bool {
		return strings.Contains(strings.ToLower(message.Content.text()), "json")
	}
	format := chat.ResponseFormat.Type
	switch {
	case hasEffort && d.efforts != nil && !slices.Contains(d.efforts, effort):
		return badChat(d.words().effort, effort)
	case chat.fields["stream_options"] != nil && !chat.Stream:
		return badChat("The 'stream_options' parameter is only allowed when 'stream' is enabled.")
	case format == "json_schema" && d.NoJSONSchema:
		return badChat("This response_format type is unavailable now")
	case format == "json_object" && !slices.ContainsFunc(chat.Messages, mentionsJSON):
		return badChat("Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'.")
	}
	return nil
}

func (d Dialect) checkTools(chat *chatRequest) *Refusal {
	for i, tool := range chat.Tools {
		function := tool.Function
		if !chatFunctionName.MatchString(function.Name) {
			return badChat("Invalid 'tools[%d].function.name': expected a string that matches the pattern '%s'.", i, chatFunctionName)
		}
		if d.anchoredPatterns && anyObject(function.Parameters, hasLoosePattern) {
			return badChat("JSON schema conversion failed:\nPattern must start with '^' and end with '$'")
		}
		if !d.strictSchemas || function.Parameters == nil {
			continue
		}
		if fault := chatSchemaFault(function.Parameters); fault != "" {
			return badChat("Invalid schema for function '%s': %s.", function.Name, fault)
		}
	}
	return nil
}

func chatSchemaFault(schema map[string]any) string {
	isSet := func(keyword string) bool { return schema[keyword] != nil }
	switch {
	case schema["type"] != "object" || slices.ContainsFunc([]string{"oneOf", "anyOf", "allOf", "enum", "not"}, isSet):
		return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
	case !isSet("properties"):
		return "object schema missing properties"
	case anyObject(schema, lacksItems):
		return "array schema missing items"
	}
	return ""
}

func lacksItems(schema map[string]any) bool {
	types, _ := schema["type"].([]any)
	isArray := schema["type"] == "array" || slices.Contains(types, any("array"))
	return isArray && schema["items"] == nil
}

func hasLoosePattern(schema map[string]any) bool {
	pattern, hasPattern := schema["pattern"].(string)
	anchored := strings.HasPrefix(pattern, "^") && strings.HasSuffix(pattern, "$")
	return hasPattern && !anchored
}

// anyObject reports whether a JSON value holds, at any depth, an object that passes the test.
func anyObject(value any, test func(map[string]any) bool) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyObject(item, test) })
	case map[string]any:
		return test(value) || anyObject(slices.Collect(maps.Values(value)), test)
	}
	return false
}

func (d Dialect) checkParts(chat *chatRequest) *Refusal {
	taken := map[string]bool{"text": true, "image_url": !d.NoImages, "file": !d.NoPDFs, "thinking": d.thinking == thinkingInParts}
	for _, message := range chat.Messages {
		for _, part := range message.Content {
			if taken[part.Type] {
				continue
			}
			if part.Type == "image_url" && d.words().image != nil {
				return new(*d.words().image)
			}
			return badChat(d.words().part, part.Type)
		}
	}
	return nil
}

func (d Dialect) checkCalls(chat *chatRequest) *Refusal {
	for i, message := range chat.Messages {
		seen := map[string]bool{}
		for _, call := range message.Calls {
			switch {
			case d.shortIDs && !shortChatID.MatchString(call.ID):
				return badChat("Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", call.ID)
			case call.ID == "" || len(call.ID) > maxChatIDLength:
				return badChat("Invalid 'messages[%d].tool_calls[].id': expected a string of 1 to %d characters.", i, maxChatIDLength)
			case seen[call.ID]:
				return badChat("Duplicate tool call id in assistant message")
			case !chatFunctionName.MatchString(call.Function.Name):
				return badChat("Invalid 'messages[%d].tool_calls[].function.name': "+
					"expected a string that matches the pattern '%s'.", i, chatFunctionName)
			}
			seen[call.ID] = true
		}
	}
	return nil
}

// checkChatPairs wants each call answered before anything else is said.
func checkChatPairs(chat *chatRequest) *Refusal {
	unanswered := badChat("An assistant message with 'tool_calls' must be followed " +
		"by tool messages responding to each 'tool_call_id'.")
	open := map[string]bool{}
	for _, message := range chat.Messages {
		if message.Role == "tool" {
			if !open[message.CallID] {
				return badChat("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
			}
			delete(open, message.CallID)
			continue
		}
		if len(open) > 0 {
			return unanswered
		}
		for _, call := range message.Calls {
			open[call.ID] = true
		}
	}
	if len(open) > 0 {
		return unanswered
	}
	return nil
}

func (d Dialect) checkRoles(chat *chatRequest) *Refusal {
	last := ""
	for i, message := range chat.Messages {
		known := message.instructs() || slices.Contains([]string{"user", "assistant", "tool"}, message.Role)
		emptyReply := message.Role == "assistant" && message.Content.text() == "" && len(message.Calls) == 0
		switch {
		case !known:
			return badChat("Invalid value for 'messages[%d].role': '%s'.", i, message.Role)
		case d.strictRoles && last == "tool" && message.Role != "tool" && message.Role != "assistant":
			return badChat("Unexpected role '%s' after role 'tool'", message.Role)
		case d.strictRoles && emptyReply:
			return badChat("Assistant message must have either content or tool_calls, but not none.")
		}
		last = message.Role
	}
	if d.strictRoles && last != "user" && last != "tool" {
		return badChat("Expected last role User or Tool (or Assistant with prefix True) for serving but got %s", last)
	}
	return nil
}

// checkAlternation counts as such templates do: calls and their results are skipped.
func (d Dialect) checkAlternation(chat *chatRequest) *Refusal {
	if !d.alternatingRoles {
		return nil
	}
	due, next := "user", "assistant"
	for i, message := range chat.Messages {
		skipped := (i == 0 && message.instructs()) || message.Role == "tool" || len(message.Calls) > 0
		switch {
		case skipped:
		case message.Role == due:
			due, next = next, due
		case d.words().roles != nil:
			return new(*d.words().roles)
		default:
			return badChat(rolesMustAlternate)
		}
	}
	return nil
}

func (d Dialect) checkReasoning(chat *chatRequest) *Refusal {
	hasCalls := slices.ContainsFunc(chat.Messages, func(message chatMessage) bool { return len(message.Calls) > 0 })
	for i, message := range chat.Messages {
		if d.needsReasoning && hasCalls && message.Role == "assistant" && message.ReasoningContent == nil {
			return badChat("The `reasoning_content` in the thinking mode must be passed back to the API.")
		}
		for _, detail := range message.Details {
			signed := d.thinking == thinkingInDetails && detail.Type == "reasoning.text"
			if signed && detail.Signature != thinkingSignature(detail.Text) {
				return badChat("messages.%d.content.0: Invalid `signature` in `thinking` block", i)
			}
		}
	}
	return nil
}

// checkSignatures looks at the first call of each step of the current turn.
func (d Dialect) checkSignatures(chat *chatRequest) *Refusal {
	for _, message := range slices.Backward(chat.Messages) {
		if !d.signsCalls || message.Role == "user" {
			return nil
		}
		if len(message.Calls) == 0 {
			continue
		}
		first := message.Calls[0]
		switch first.Extra.Google.Signature {
		case chatCallSignature, dummySignature:
		case "":
			return badChat("Function call is missing a thought_signature in functionCall parts. "+
				"Additional data, function call `default_api:%s`.", first.Function.Name)
		default:
			return badChat("Corrupted thought signature.")
		}
	}
	return nil
}
