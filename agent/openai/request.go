package openai

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/textfile"
)

func (m *Model) params(request *agent.ModelRequest) (params sdk.ChatCompletionNewParams, err error) {
	params.Model, params.Messages = m.name, messagesOf(request)
	for _, tool := range request.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: sdk.String(tool.Description), Parameters: map[string]any{"type": "object"}}
		if len(tool.Parameters) > 0 {
			if err := json.Unmarshal(tool.Parameters, &function.Parameters); err != nil {
				return params, err
			}
		}
		if function.Parameters["properties"] == nil {
			function.Parameters["properties"] = map[string]any{} // OpenAI wants it even if it is empty.
		}
		params.Tools = append(params.Tools, sdk.ChatCompletionFunctionTool(function))
	}
	config := cmp.Or(request.Config, &genai.GenerateContentConfig{})
	if len(config.Tools) > 0 || config.ResponseSchema != nil {
		return params, errors.New("google_search, Gemini's other tools and response_schema need a Gemini model")
	}
	params.Temperature, params.TopP = decimal(config.Temperature), decimal(config.TopP)
	params.PresencePenalty, params.FrequencyPenalty = decimal(config.PresencePenalty), decimal(config.FrequencyPenalty)
	params.Stop.OfStringArray = config.StopSequences
	if config.MaxOutputTokens > 0 {
		params.MaxTokens = sdk.Int(int64(config.MaxOutputTokens))
	}
	if config.Seed != nil {
		params.Seed = sdk.Int(int64(*config.Seed))
	}
	if config.ResponseJsonSchema != nil {
		params.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{
			JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: config.ResponseJsonSchema},
		}
	} else if config.ResponseMIMEType == "application/json" {
		params.ResponseFormat.OfJSONObject = &shared.ResponseFormatJSONObjectParam{}
	}
	return params, nil
}

// decimal keeps 0.2 from becoming 0.20000000298.
func decimal(value *float32) param.Opt[float64] {
	if value == nil {
		return param.Opt[float64]{}
	}
	return sdk.Float(math.Round(float64(*value)*1e6) / 1e6)
}

func messagesOf(request *agent.ModelRequest) (messages []sdk.ChatCompletionMessageParamUnion) {
	if request.Instruction != "" {
		messages = append(messages, sdk.SystemMessage(request.Instruction))
	}
	// Many chat templates refuse two user messages in a row, so they are joined.
	var said []*genai.Part
	flush := func() {
		if len(said) > 0 {
			messages = append(messages, userMessage(said))
		}
		said = nil
	}
	reply := 0
	for i, content := range request.Contents {
		if content.Role == genai.RoleModel {
			flush()
			reply, messages = i, append(messages, assistantMessage(content, i))
			continue
		}
		for j, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				messages = append(messages, sdk.ToolMessage(objectText(result.Response), callID(result.ID, reply, j)))
			} else {
				said = append(said, part)
			}
		}
	}
	flush()
	return messages
}

// callID makes up an id for a call that another model left without one, or gave one too long.
func callID(id string, reply, index int) string {
	if id == "" || len(id) > 40 {
		return fmt.Sprintf("call_%d_%d", reply, index)
	}
	return id
}

func assistantMessage(content *genai.Content, reply int) sdk.ChatCompletionMessageParamUnion {
	var message sdk.ChatCompletionAssistantMessageParam
	text := ""
	for _, part := range content.Parts {
		if call := part.FunctionCall; call != nil {
			message.ToolCalls = append(message.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: &sdk.ChatCompletionMessageFunctionToolCallParam{
				ID:       callID(call.ID, reply, len(message.ToolCalls)),
				Function: sdk.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: objectText(call.Args)},
			}})
		} else if !part.Thought {
			text += part.Text
		}
	}
	if text != "" || len(message.ToolCalls) == 0 {
		message.Content.OfString = sdk.String(text)
	}
	return sdk.ChatCompletionMessageParamUnion{OfAssistant: &message}
}

// userMessage is plain text if it can be, since that is all that some servers take.
func userMessage(parts []*genai.Part) sdk.ChatCompletionMessageParamUnion {
	var texts []string
	var rich []sdk.ChatCompletionContentPartUnionParam
	for _, part := range parts {
		converted := userPart(part)
		if rich = append(rich, converted); converted.OfText != nil {
			texts = append(texts, converted.OfText.Text)
		}
	}
	if len(texts) == len(rich) {
		return sdk.UserMessage(strings.Join(texts, "\n\n"))
	}
	return sdk.UserMessage(rich)
}

// userPart describes a file that cannot be sent. To refuse it would end every session that has one.
func userPart(part *genai.Part) sdk.ChatCompletionContentPartUnionParam {
	image := func(url string) sdk.ChatCompletionContentPartUnionParam {
		return sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: url})
	}
	switch blob, file := part.InlineData, part.FileData; {
	case blob != nil && strings.HasPrefix(blob.MIMEType, "image/"):
		return image(dataURL(blob))
	case blob != nil && blob.MIMEType == "application/pdf":
		return sdk.FileContentPart(sdk.ChatCompletionContentPartFileFileParam{FileData: sdk.String(dataURL(blob)), Filename: sdk.String(cmp.Or(blob.DisplayName, "file.pdf"))})
	case blob != nil && (strings.HasPrefix(blob.MIMEType, "text/") || blob.MIMEType == "application/json"):
		text, _ := textfile.Decode(blob.Data) // What cannot be read is left out.
		return sdk.TextContentPart(string(text))
	case blob != nil:
		return sdk.TextContentPart(fmt.Sprintf("[A file of type %s, which this model cannot read]", blob.MIMEType))
	case file != nil && strings.HasPrefix(file.MIMEType, "image/") && strings.HasPrefix(file.FileURI, "http"):
		return image(file.FileURI)
	case file != nil:
		return sdk.TextContentPart(fmt.Sprintf("[A file at %s, which this model cannot read]", file.FileURI))
	}
	return sdk.TextContentPart(part.Text)
}

func dataURL(blob *genai.Blob) string {
	return "data:" + blob.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(blob.Data)
}

func objectText(object map[string]any) string {
	data, err := jsonx.Marshal(object)
	if err != nil || object == nil {
		return "{}"
	}
	return string(data)
}
