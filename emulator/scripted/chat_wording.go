package scripted

import (
	"fmt"
	"net/http"
)

// A chatWording is how one server words its ids and its errors.
type chatWording struct {
	idPrefix string
	// overflow is a format for the request's tokens and the window's.
	overflow string
	// field refuses the fields of a request or of a message. Each is a path, such as messages.2.reasoning.
	field func(paths []string) *Refusal
	// part is a format for the type of a content part that it does not take.
	part string
	// image and roles, if set, refuse an image and roles that do not take turns.
	image, roles *Refusal
	// effort is a format for a value of reasoning_effort.
	effort string
	// body lays out an error.
	body func(*Refusal) any
}

const rolesMustAlternate = "After the optional system message, " +
	"conversation roles must alternate user and assistant roles except for tool calls and results."

var (
	openAIWording = chatWording{
		idPrefix: "call_",
		overflow: "This model's maximum context length is %[2]d tokens. However, your messages resulted in %[1]d tokens. " +
			"Please reduce the length of the messages.",
		field:  unsupportedParameter,
		part:   "Invalid content type. %s is only supported by certain models.",
		effort: "Unsupported value: 'reasoning_effort' does not support '%s' with this model.",
		body:   openAIErrorBody,
	}
	ollamaWording = chatWording{
		idPrefix: "call_",
		overflow: "prompt too long; exceeded max context length (%d tokens, of %d)",
		field:    unsupportedParameter,
		part:     "invalid message format%.0s",
		effort:   `invalid reasoning value: '%s' (must be "high", "medium", "low", or "none")`,
		body:     openAIErrorBody,
	}
	vllmWording = chatWording{
		idPrefix: "chatcmpl-tool-",
		overflow: "This model's maximum context length is %[2]d tokens. However, your request has %[1]d input tokens. " +
			"Please reduce the length of the input messages.",
		field:  unsupportedParameter,
		part:   "Unknown part type: %s",
		image:  badChat("scripted is not a multimodal model"),
		effort: openAIWording.effort,
		body:   flatErrorBody,
	}
	llamaCppWording = chatWording{
		overflow: "request (%d tokens) exceeds the available context size (%d tokens), try increasing it",
		field:    unsupportedParameter,
		part:     "unsupported content[].type%.0s",
		image: &Refusal{
			Status:  http.StatusInternalServerError,
			Message: "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
		},
		roles:  &Refusal{Status: http.StatusInternalServerError, Message: "Jinja Exception: " + rolesMustAlternate},
		effort: openAIWording.effort,
		body:   llamaCppErrorBody,
	}
	mistralWording = chatWording{
		overflow: "Prompt contains %d tokens and 0 draft tokens, too large for model with %d maximum context length",
		field:    extraInputs,
		part:     "Input tag '%s' found using 'type' does not match any of the expected tags",
		effort:   "reasoning_effort %s is not supported for this model",
		body:     flatErrorBody,
	}
	deepSeekWording = chatWording{
		idPrefix: "call_00_",
		overflow: "This model's maximum context length is %[2]d tokens. However, you requested %[1]d tokens " +
			"(%[1]d in the messages, 0 in the completion). Please reduce the length of the messages or completion.",
		field:  unsupportedParameter,
		part:   "Failed to deserialize the JSON body into the target type: unknown variant `%s`, expected `text`",
		effort: openAIWording.effort,
		body:   openAIErrorBody,
	}
	openRouterWording = chatWording{
		idPrefix: "toolu_",
		overflow: "This endpoint's maximum context length is %[2]d tokens. However, you requested about %[1]d tokens (%[1]d of text input). " +
			"Please reduce the length of either one.",
		field:  unsupportedParameter,
		part:   openAIWording.part,
		image:  &Refusal{Status: http.StatusNotFound, Message: "No endpoints found that support image input"},
		effort: openAIWording.effort,
		body:   openRouterErrorBody,
	}
	geminiChatWording = chatWording{
		idPrefix: "function-call-",
		overflow: "The input token count (%d) exceeds the maximum number of tokens allowed (%d).",
		field:    unknownNames,
		part:     "Invalid content part type: %s",
		effort:   "Invalid reasoning_effort: %s.",
		body:     geminiChatErrorBody,
	}
)

func (d Dialect) words() *chatWording {
	if d.wording == nil {
		return &openAIWording
	}
	return d.wording
}

func badChat(format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}
