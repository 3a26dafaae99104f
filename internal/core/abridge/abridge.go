// Package abridge makes shorter forms of what an event holds. It never changes what it is given.
package abridge

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// sizeKey, in a part's metadata, holds the size of the file whose bytes were taken out of it.
const sizeKey = "hearth/bytes"

// Content returns the content with no bytes of files, and with each tool's
// result cut to about maxBytes. What was said stays whole.
func Content(content *genai.Content, maxBytes int) *genai.Content {
	if content == nil {
		return nil
	}
	short := &genai.Content{Role: content.Role, Parts: slices.Clone(content.Parts)}
	for i, part := range short.Parts {
		switch {
		case part == nil:
		case part.InlineData != nil:
			short.Parts[i] = withoutBytes(part.InlineData)
		case part.FunctionResponse != nil:
			short.Parts[i] = &genai.Part{FunctionResponse: Result(WithoutFiles(part.FunctionResponse), maxBytes)}
		}
	}
	return short
}

func withoutBytes(file *genai.Blob) *genai.Part {
	return &genai.Part{
		InlineData:   &genai.Blob{MIMEType: file.MIMEType, DisplayName: file.DisplayName},
		PartMetadata: map[string]any{sizeKey: json.Number(strconv.Itoa(len(file.Data)))},
	}
}

// FileSize returns the size of a part's inline file, even if Content took its bytes out.
func FileSize(part *genai.Part) int {
	if len(part.InlineData.Data) > 0 {
		return len(part.InlineData.Data)
	}
	noted, _ := part.PartMetadata[sizeKey].(json.Number)
	size, _ := strconv.Atoi(noted.String()) // An imported file may simply be empty.
	return size
}

// WithoutFiles returns a result without the files that came with it.
func WithoutFiles(result *genai.FunctionResponse) *genai.FunctionResponse {
	if len(result.Parts) == 0 {
		return result
	}
	bare := *result
	bare.Parts = nil
	return &bare
}

// Result returns a result as it is if its JSON fits maxBytes, and otherwise as Quoted does.
func Result(result *genai.FunctionResponse, maxBytes int) *genai.FunctionResponse {
	if Size(result.Response) <= maxBytes {
		return result
	}
	return Quoted(result, maxBytes)
}

// Quoted returns a result whose JSON has become one string, of about maxBytes at most.
func Quoted(result *genai.FunctionResponse, maxBytes int) *genai.FunctionResponse {
	// A result that was cut before is not quoted a second time.
	text, isText := result.Response["result"].(string)
	wasCut := isText && len(result.Response) == 2 && result.Response["truncated"] == true
	if !wasCut {
		text = JSON(result.Response)
	}
	response := map[string]any{"result": Text(text, maxBytes)}
	if wasCut || len(text) > maxBytes {
		response["truncated"] = true
	}
	return &genai.FunctionResponse{ID: result.ID, Name: result.Name, Response: response}
}

// Text keeps the start and the end of a text that is over maxBytes. The mark between them is not counted.
func Text(text string, maxBytes int) string {
	maxBytes = max(maxBytes, 0)
	if len(text) <= maxBytes {
		return text
	}
	half := maxBytes / 2
	return strings.ToValidUTF8(text[:half]+" […] "+text[len(text)-half:], "")
}

// Size is about the length of a value's JSON. It is far quicker than writing that.
func Size(value any) int {
	const punctuation, scalar = 2, 4
	size := punctuation
	switch value := value.(type) {
	case string:
		size += len(value) + escapeBytes(value)
	case json.Number:
		size = len(value)
	case []any:
		for _, item := range value {
			size += Size(item) + 1
		}
	case map[string]any:
		for key, member := range value {
			size += Size(key) + Size(member) + punctuation
		}
	default:
		size = scalar
	}
	return size
}

// escapeBytes is what JSON's escapes add to a text. Binary data may grow six times.
func escapeBytes(text string) int {
	added := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"', c == '\\', c == '\n', c == '\r', c == '\t':
			added++
		case c < ' ':
			added += len(`\u0000`) - 1
		}
	}
	return added
}

// JSON writes the arguments or the result of a call. It cannot fail on a value that was read from JSON.
func JSON(object map[string]any) string {
	data, err := jsonx.Marshal(object)
	if err != nil || object == nil {
		return "{}"
	}
	return string(data)
}
