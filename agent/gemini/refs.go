package gemini

import (
	"bytes"
	"encoding/json"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file encodes the contents of a request. On the way, it hides from Gemini any "$ref" key that a tool returned.

// refKey is the key with which a function response refers to one of its own files. Any other use of it,
// such as in a JSON Schema that a tool returned, is called stray here. Gemini refuses a stray one.
const refKey = "$ref"

// encodeContents writes prepared contents as JSON, with no refKey that Gemini would refuse.
func encodeContents(contents []*genai.Content) (json.RawMessage, error) {
	encoded, err := jsonx.Marshal(contents)
	if err != nil {
		return nil, err
	}
	mayHaveRef := bytes.Contains(encoded, []byte(`"`+refKey+`"`))
	if !mayHaveRef {
		return encoded, nil
	}

	for _, content := range contents {
		for _, part := range content.Parts {
			if !isResponse(part) {
				continue
			}
			if err := quoteRefs(part.FunctionResponse); err != nil {
				return nil, err
			}
		}
	}
	return jsonx.Marshal(contents)
}

// quoteRefs replaces a response's result with a copy in which each member that holds a stray
// refKey is JSON text. If the stray key is at the top of the result, the whole result becomes text.
func quoteRefs(response *genai.FunctionResponse) error {
	var result map[string]any
	if err := jsonx.Convert(response.Response, &result); err != nil {
		return err
	}
	files := fileNames(response)
	if isStrayRef(result, files) {
		result = map[string]any{"result": result}
	}
	for key, member := range result {
		if !holdsStrayRef(member, files) {
			continue
		}
		text, err := jsonx.Marshal(member)
		if err != nil {
			return err
		}
		result[key] = string(text)
		response.Response = result
	}
	return nil
}

func fileNames(response *genai.FunctionResponse) []string {
	var names []string
	for _, part := range response.Parts {
		switch {
		case part == nil:
		case part.InlineData != nil:
			names = append(names, part.InlineData.DisplayName)
		case part.FileData != nil:
			names = append(names, part.FileData.DisplayName)
		}
	}
	return names
}

// isStrayRef reports whether an object has a refKey of its own that names none of the files.
func isStrayRef(object map[string]any, files []string) bool {
	ref, found := object[refKey]
	name, _ := ref.(string)
	namesFile := name != "" && slices.Contains(files, name)
	return found && !namesFile
}

// holdsStrayRef reports whether a value has a stray refKey at any depth.
func holdsStrayRef(value any, files []string) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			if holdsStrayRef(member, files) {
				return true
			}
		}
		return isStrayRef(value, files)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return holdsStrayRef(item, files) })
	}
	return false
}
