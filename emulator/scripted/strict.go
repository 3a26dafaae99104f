package scripted

import (
	"fmt"
	"net/http"
	"slices"

	"google.golang.org/genai"
)

func invalidArgument(format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

// parts returns the parts of all the contents.
func (r *Request) parts() []*genai.Part {
	var parts []*genai.Part
	for _, content := range r.Contents {
		parts = append(parts, content.Parts...)
	}
	return parts
}

// RequestSize refuses a request to Gemini whose body has more than so many bytes.
func RequestSize(bytes int) Check {
	return func(request *Request) *Refusal {
		if request.size <= bytes {
			return nil
		}
		return invalidArgument("Request payload size exceeds the limit: %d bytes.", bytes)
	}
}

// UnsupportedMIMETypes refuses a request with a file of one of these types, inline or by URI.
func UnsupportedMIMETypes(types ...string) Check {
	return func(request *Request) *Refusal {
		for _, part := range request.parts() {
			var mimeType string
			switch {
			case part.InlineData != nil:
				mimeType = part.InlineData.MIMEType
			case part.FileData != nil:
				mimeType = part.FileData.MIMEType
			default:
				continue
			}
			if slices.Contains(types, mimeType) {
				return invalidArgument("Unable to submit request because it has a mimeType parameter "+
					"with value %s, which is not supported.", mimeType)
			}
		}
		return nil
	}
}

// RefInResponse refuses a function response that has a $ref key at any depth,
// unless its value is the display name of a file in that response's parts.
func RefInResponse() Check {
	return func(request *Request) *Refusal {
		for _, part := range request.parts() {
			response := part.FunctionResponse
			if response == nil {
				continue
			}
			for _, name := range refsIn(response.Response) {
				if !hasFileNamed(response, name) {
					return invalidArgument("The referenced name `%s` in function_response.response "+
						"does not match to a display_name in the function_response.parts.", name)
				}
			}
		}
		return nil
	}
}

func refsIn(value any) []string {
	var names []string
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if key == "$ref" {
				names = append(names, fmt.Sprint(member))
			}
			names = append(names, refsIn(member)...)
		}
	case []any:
		for _, item := range value {
			names = append(names, refsIn(item)...)
		}
	}
	return names
}

func hasFileNamed(response *genai.FunctionResponse, name string) bool {
	return slices.ContainsFunc(response.Parts, func(part *genai.FunctionResponsePart) bool {
		if part == nil {
			return false
		}
		inline := part.InlineData != nil && part.InlineData.DisplayName == name
		byURI := part.FileData != nil && part.FileData.DisplayName == name
		return inline || byURI
	})
}
