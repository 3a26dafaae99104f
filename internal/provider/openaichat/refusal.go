package openaichat

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/openaiapi"
)

// This file reads a server's error, in any of the shapes that servers use: its status, its words and the wait that it asks for.

// A refusal is an error that a server reported.
type refusal struct {
	// status is 0 for an error inside a reply that carries none.
	status     int
	message    string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	if r.status == 0 {
		return r.message
	}
	return fmt.Sprintf("%d %s: %s", r.status, http.StatusText(r.status), r.message)
}

const (
	// maxReadLength is how much of a message is searched for lessons.
	maxReadLength = 8000
	// maxShownLength is how much of it goes in the error.
	maxShownLength = 2000
	// minSecretLength is the shortest key that is hidden. A shorter one is a placeholder, such as "none", and may be a word of the message.
	minSecretLength = 8
)

// withoutKey returns the error to show, with the key hidden. It replaces
// the whole message of a 401, because that may quote any part of the key.
func (r *refusal) withoutKey(key string) error {
	shown := *r
	if r.status == http.StatusUnauthorized {
		shown.message = "check OPENAI_API_KEY"
	}
	if len(key) >= minSecretLength {
		shown.message = strings.ReplaceAll(shown.message, key, "[OPENAI_API_KEY]")
	}
	shown.message = clip(shown.message, maxShownLength)
	return errors.New(shown.Error())
}

func clip(message string, length int) string {
	if len(message) <= length {
		return message
	}
	return strings.ToValidUTF8(message[:length], "") + "…"
}

// refusalOf reads a response with an error status.
func refusalOf(response *http.Response, body []byte) *refusal {
	var decoded any
	if err := jsonx.Unmarshal(body, &decoded); err != nil {
		decoded = string(body)
	}
	message := messageOf(decoded)
	wait := openaiapi.RetryAfter(response.Header)
	if wait == 0 {
		detail := errorObject(decoded)
		wait = retryInfo(detail)
	}
	return &refusal{status: response.StatusCode, message: clip(message, maxReadLength), retryAfter: wait}
}

// refusalIn returns the error that a body or a chunk holds in place of a reply, or nil.
func refusalIn(decoded any) *refusal {
	body, isObject := decoded.(object)
	if isObject && isReply(body) {
		// Even a reply can hold an error, in its choice.
		decoded = firstChoice(body)["error"]
		if messageOf(decoded) == "" {
			return nil
		}
	}
	detail := errorObject(decoded)
	message := messageOf(decoded)
	message = clip(message, maxReadLength)
	if message == "" {
		message = "the server's answer is not a chat completion"
	}
	return &refusal{status: statusIn(detail), message: message, retryAfter: retryInfo(detail)}
}

// isReply reports whether a body is a reply and not an error. A chunk with no choices is one too, unless it has a message.
func isReply(body object) bool {
	hasError := messageOf(body["error"]) != ""
	if hasError {
		return false
	}
	return body["choices"] != nil || messageOf(body) == ""
}

// errorObject finds the object that describes an error. Gemini has it in a list, and most have it under "error".
func errorObject(decoded any) object {
	if list, ok := decoded.([]any); ok && len(list) > 0 {
		decoded = list[0]
	}
	body, _ := decoded.(object)
	if inner, ok := body["error"].(object); ok {
		return inner
	}
	return body
}

// statusesByName are for an error that has a name in place of a number.
var statusesByName = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"invalid_api_key":       http.StatusUnauthorized,
	"rate_limit_exceeded":   http.StatusTooManyRequests,
	"server_error":          http.StatusInternalServerError,
}

// statusIn returns the HTTP status that an error gives by number or by name, or 0.
func statusIn(detail object) int {
	for _, name := range []string{"code", "status", "type"} {
		text := fmt.Sprint(detail[name])
		if status, err := strconv.Atoi(text); err == nil && status >= 400 && status < 600 {
			return status
		}
		if status, known := statusesByName[text]; known {
			return status
		}
	}
	return 0
}

// messageOf finds the words in an error of any shape, with a line for each complaint.
func messageOf(decoded any) string {
	switch value := decoded.(type) {
	case string:
		return messageOfText(value)
	case []any:
		var lines []string
		for _, item := range value {
			lines = append(lines, messageOf(item))
		}
		return strings.Join(lines, "\n")
	case object:
		return messageOfObject(value)
	}
	return ""
}

// messageOfText returns an error's text. If that is JSON, it returns the message within, since a gateway quotes the body that it got.
func messageOfText(text string) string {
	text = strings.TrimSpace(text)
	mayBeJSON := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
	if !mayBeJSON {
		return text
	}
	var quoted any
	if err := jsonx.Unmarshal([]byte(text), &quoted); err != nil {
		return text
	}
	if message := messageOf(quoted); message != "" {
		return message
	}
	return text
}

// messageOfObject joins the messages in an error's fields, and adds its param and code if they are not among the words.
func messageOfObject(detail object) string {
	if childText(detail, "msg") != "" {
		return pydanticMessage(detail)
	}

	metadata := childObject(detail, "metadata")
	places := []any{detail["error"], detail["message"], detail["detail"], metadata["raw"]}
	var messages []string
	for _, place := range places {
		message := messageOf(place)
		if message != "" && !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}

	message := strings.Join(messages, ": ")
	for _, name := range []string{"param", "code"} {
		label := childText(detail, name)
		if !strings.Contains(message, label) {
			message = strings.TrimSpace(message + " (" + label + ")")
		}
	}
	return message
}

// pydanticMessage returns where a fault is and what it is, from one of Pydantic's complaints.
// It leaves out the complaint's "input", which is the user's text.
func pydanticMessage(detail object) string {
	var path []string
	for _, step := range childList(detail, "loc") {
		path = append(path, fmt.Sprint(step))
	}
	message := strings.Join(path, ".") + ": " + childText(detail, "msg")
	return strings.TrimPrefix(message, ": ")
}

// retryInfo reads the wait that Google puts among an error's details, or 0.
func retryInfo(detail object) time.Duration {
	for _, item := range childList(detail, "details") {
		info, _ := item.(object)
		if delay := childText(info, "retryDelay"); delay != "" {
			return openaiapi.WaitOf(strings.TrimSuffix(delay, "s"), time.Second)
		}
	}
	return 0
}
