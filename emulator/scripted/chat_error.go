package scripted

import (
	"fmt"
	"net/http"
	"strings"
)

const extraInputsMessage = "Extra inputs are not permitted"

// unsupportedParameter names only the first field, as OpenAI does.
func unsupportedParameter(paths []string) *Refusal {
	refusal := badChat("Unsupported parameter: '%s' is not supported with this model.", paths[0])
	if paths[0] == "max_tokens" {
		refusal.Message += " Use 'max_completion_tokens' instead."
	}
	return refusal
}

// extraInputs is the refusal of a server that validates with Pydantic.
func extraInputs(paths []string) *Refusal {
	return &Refusal{Status: http.StatusUnprocessableEntity, Message: extraInputsMessage + ": " + strings.Join(paths, " ")}
}

// unknownNames is the refusal of a Google API.
func unknownNames(paths []string) *Refusal {
	var lines []string
	for _, path := range paths {
		lines = append(lines, fmt.Sprintf("Invalid JSON payload received. Unknown name %q: Cannot find field.", path))
	}
	return badChat("%s", strings.Join(lines, "\n"))
}

func chatErrorType(refusal *Refusal) string {
	if refusal.Status >= http.StatusInternalServerError {
		return "server_error"
	}
	return "invalid_request_error"
}

func openAIErrorBody(refusal *Refusal) any {
	detail := map[string]any{"message": refusal.Message, "type": chatErrorType(refusal), "param": nil, "code": nil}
	if refusal.overflow != nil {
		detail["code"] = "context_length_exceeded"
	}
	return map[string]any{"error": detail}
}

func llamaCppErrorBody(refusal *Refusal) any {
	detail := map[string]any{"code": refusal.Status, "message": refusal.Message, "type": chatErrorType(refusal)}
	if overflow := refusal.overflow; overflow != nil {
		detail["type"] = "exceed_context_size_error"
		detail["n_prompt_tokens"] = overflow.tokens
		detail["n_ctx"] = overflow.window
	}
	return map[string]any{"error": detail}
}

// flatErrorBody has no "error" key. Its message is an object if it lists fields.
func flatErrorBody(refusal *Refusal) any {
	body := map[string]any{
		"object":  "error",
		"message": refusal.Message,
		"type":    chatErrorType(refusal),
		"param":   nil,
		"code":    refusal.Status,
	}
	paths, listsFields := strings.CutPrefix(refusal.Message, extraInputsMessage+": ")
	if !listsFields {
		return body
	}
	var details []any
	for path := range strings.FieldsSeq(paths) {
		details = append(details, map[string]any{
			"type": "extra_forbidden",
			"loc":  strings.Split("body."+path, "."),
			"msg":  extraInputsMessage,
		})
	}
	body["message"] = map[string]any{"detail": details}
	body["code"] = nil
	return body
}

// openRouterErrorBody hides the reason in metadata, unless OpenRouter itself refused.
func openRouterErrorBody(refusal *Refusal) any {
	detail := map[string]any{"code": refusal.Status, "message": refusal.Message}
	ownRefusal := refusal.overflow != nil || refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusNotFound
	if !ownRefusal {
		detail["message"] = "Provider returned error"
		detail["metadata"] = map[string]any{"provider_name": "Scripted", "raw": toJSON(openAIErrorBody(refusal))}
	}
	return map[string]any{"error": detail}
}

// geminiChatErrorBody is Google's error, in a list.
func geminiChatErrorBody(refusal *Refusal) any {
	detail := map[string]any{"code": refusal.Status, "message": refusal.Message, "status": statusNames[refusal.Status]}
	return []any{map[string]any{"error": detail}}
}
