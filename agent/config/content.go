package config

import (
	"errors"

	"google.golang.org/genai"
)

// content reads any of ADK's forms: text, a part, a list of those, or {role, parts}.
// check refuses a part that is not allowed in this content.
func (n node) content(check func(*genai.Part) error) (*genai.Content, error) {
	var spec struct {
		Role  string `json:"role"`
		Parts []node `json:"parts"`
	}
	var err error
	switch {
	case n.kind == list:
		err = n.decode(&spec.Parts)
	case n.has("parts") || n.has("role"):
		err = n.decode(&spec)
	case n.kind != null:
		spec.Parts = []node{n}
	}
	if err != nil {
		return nil, err
	}
	if len(spec.Parts) == 0 {
		return nil, n.failf("needs text or parts")
	}
	content := &genai.Content{Role: spec.Role}
	for _, written := range spec.Parts {
		part, err := written.part()
		if err != nil {
			return nil, err
		}
		if err := check(part); err != nil {
			return nil, written.fail(err)
		}
		content.Parts = append(content.Parts, part)
	}
	return content, nil
}

// part reads text, a part, or a file of Gemini's Files API.
func (n node) part() (*genai.Part, error) {
	if n.kind == scalar {
		return &genai.Part{Text: n.text}, nil
	}
	if n.has("uri") {
		var file struct {
			URI         string `json:"uri"`
			MIMEType    string `json:"mime_type"`
			Name        string `json:"name"`
			DisplayName string `json:"display_name"`
		}
		if err := n.decode(&file); err != nil {
			return nil, err
		}
		return genai.NewPartFromURI(file.URI, file.MIMEType), nil
	}
	part := &genai.Part{}
	if err := n.decode(part); err != nil {
		return nil, err
	}
	return part, nil
}

// staticInstruction reads static_instruction. It returns nil if the key is blank.
func staticInstruction(n node) (*genai.Content, error) {
	if n.isBlank() {
		return nil, nil
	}
	content, err := n.content(checkInstructionPart)
	if err != nil {
		return nil, err
	}
	content.Role = genai.RoleUser
	return content, nil
}

func checkInstructionPart(part *genai.Part) error {
	switch {
	case part.FileData != nil && part.FileData.FileURI == "":
		return errors.New("file_data needs a file_uri")
	case part.InlineData != nil && (len(part.InlineData.Data) == 0 || part.InlineData.MIMEType == ""):
		return errors.New("inline_data needs data and a mime_type")
	case part.Text == "" && part.FileData == nil && part.InlineData == nil:
		return errors.New("must have text, file_data or inline_data")
	}
	return nil
}
