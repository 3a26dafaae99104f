package openaichat

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"
)

// This file says which of Gemini's generation settings such a server is sent, so that an app can be checked before it runs.

// sentSettings are those that reach the server, in one form or another.
var sentSettings = []string{
	"system_instruction", "temperature", "top_p", "presence_penalty", "frequency_penalty", "stop_sequences", "seed",
	"max_output_tokens", "response_json_schema", "thinking_config",
}

// CheckConfig says what the model cannot do with generation settings. It returns
// the names, as in YAML, of those that are never sent, such as top_k or
// thinking_config.thinking_budget. The error is for one that fails every call.
func (m *Model) CheckConfig(config *genai.GenerateContentConfig) (ignored []string, err error) {
	if config == nil {
		return nil, nil
	}
	if err := checkSendable(config); err != nil {
		return nil, err
	}
	for _, name := range namesOfSetFields(config) {
		if !takesEffect(name, config) {
			ignored = append(ignored, name)
		}
	}
	if config.ThinkingConfig != nil {
		for _, name := range namesOfSetFields(config.ThinkingConfig) {
			if name != "thinking_level" {
				ignored = append(ignored, "thinking_config."+name)
			}
		}
	}
	return ignored, nil
}

// checkSendable returns an error for a setting that only Gemini has, and that cannot just be ignored.
func checkSendable(config *genai.GenerateContentConfig) error {
	if len(config.Tools) > 0 {
		return errors.New("google_search and Gemini's other tools need a Gemini model")
	}
	if config.ResponseSchema != nil {
		return errors.New("response_schema needs a Gemini model: use output_schema or response_json_schema")
	}
	return nil
}

// takesEffect reports whether a setting is sent, or asks for what every server does anyway.
func takesEffect(name string, config *genai.GenerateContentConfig) bool {
	switch name {
	case "response_mime_type":
		return config.ResponseMIMEType == "application/json" || config.ResponseMIMEType == "text/plain"
	case "candidate_count":
		return config.CandidateCount == 1
	}
	return slices.Contains(sentSettings, name)
}

var capital = regexp.MustCompile(`[A-Z]`)

// namesOfSetFields returns the snake_case names of the fields that are set in *settings.
func namesOfSetFields(settings any) []string {
	var names []string
	for field, value := range reflect.ValueOf(settings).Elem().Fields() {
		if value.IsZero() {
			continue
		}
		camelCase, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		underscored := capital.ReplaceAllString(camelCase, "_$0")
		names = append(names, strings.ToLower(underscored))
	}
	return names
}
