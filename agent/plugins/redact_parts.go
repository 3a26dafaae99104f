package plugins

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/sessionstore"
)

// This file redacts the parts of a message or a reply. It keeps the ids and names of calls,
// and a model's signatures, since a provider refuses a history that has lost them.

func (r redactor) content(content *genai.Content) *genai.Content {
	if content == nil {
		return nil
	}
	parts := slices.Clone(content.Parts)
	r.replaceTexts(parts, func(part *genai.Part) bool { return part.Thought })
	r.replaceTexts(parts, func(part *genai.Part) bool { return !part.Thought })
	for i, part := range parts {
		parts[i] = r.allButText(part)
	}
	if slices.Equal(parts, content.Parts) {
		return content
	}
	return &genai.Content{Role: content.Role, Parts: parts}
}

func (r redactor) artifactPart(part *genai.Part) *genai.Part {
	return r.content(&genai.Content{Parts: []*genai.Part{part}}).Parts[0]
}

// replaceTexts redacts the texts of the chosen parts as one text, since that is how they are shown.
func (r redactor) replaceTexts(parts []*genai.Part, chosen func(*genai.Part) bool) {
	var places []int
	var texts []string
	for i, part := range parts {
		if part != nil && part.Text != "" && chosen(part) {
			places = append(places, i)
			texts = append(texts, part.Text)
		}
	}
	r.pieces(texts)
	for i, place := range places {
		if texts[i] == parts[place].Text {
			continue
		}
		part := *parts[place]
		part.Text = texts[i]
		// The note may hold the text in pieces that are too short to match, and a signature that no longer fits.
		part.PartMetadata = withoutInNote(part.PartMetadata, "message", "thinking")
		parts[place] = &part
	}
}

// allButText redacts the other fields of a part.
func (r redactor) allButText(original *genai.Part) *genai.Part {
	if original == nil {
		return nil
	}
	part := *original
	e := &edit{redactor: r}
	e.metadata(&part.PartMetadata)
	editCopy(&part.FunctionCall, e.call)
	editCopy(&part.FunctionResponse, e.result)
	editCopy(&part.InlineData, func(file *genai.Blob) { e.file(&file.DisplayName, file.MIMEType, &file.Data) })
	editCopy(&part.FileData, func(file *genai.FileData) { e.texts(&file.DisplayName, &file.FileURI) })
	editCopy(&part.ExecutableCode, func(code *genai.ExecutableCode) { e.texts(&code.Code) })
	editCopy(&part.CodeExecutionResult, func(result *genai.CodeExecutionResult) { e.texts(&result.Output) })
	editCopy(&part.ToolCall, func(call *genai.ToolCall) { e.object(&call.Args) })
	editCopy(&part.ToolResponse, func(result *genai.ToolResponse) { e.object(&result.Response) })
	editCopy(&part.AudioTranscription, e.transcription)
	if !e.changed {
		return original
	}
	return &part
}

// editCopy replaces what a field points to with an edited copy, unless the field is nil.
func editCopy[T any](field **T, change func(*T)) {
	if *field == nil {
		return
	}
	copied := **field
	change(&copied)
	*field = &copied
}

// An edit redacts the fields of a copy of a part, and notes whether any changed.
type edit struct {
	redactor redactor
	changed  bool
}

func (e *edit) texts(fields ...*string) {
	for _, field := range fields {
		text := e.redactor.text(*field)
		e.changed = e.changed || text != *field
		*field = text
	}
}

func (e *edit) object(field *map[string]any) {
	object, changed := e.redactor.object(*field)
	e.changed = e.changed || changed
	*field = object
}

// values returns an object with the values of some keys redacted, and with all its keys as they were.
func (e *edit) values(object map[string]any, keys ...string) map[string]any {
	redacted := maps.Clone(object)
	for _, key := range keys {
		value, changed := e.redactor.value(object[key])
		if changed {
			redacted[key] = value
			e.changed = true
		}
	}
	return redacted
}

func (e *edit) call(call *genai.FunctionCall) {
	if call.Name != sessionstore.ConfirmationCall {
		e.object(&call.Args)
		return
	}
	// A request for approval keeps its shape, whatever the patterns match.
	call.Args = maps.Clone(call.Args)
	if guarded, ok := call.Args["originalFunctionCall"].(map[string]any); ok {
		call.Args["originalFunctionCall"] = e.values(guarded, "args")
	}
	if question, ok := call.Args["toolConfirmation"].(map[string]any); ok {
		call.Args["toolConfirmation"] = e.values(question, "hint", "payload")
	}
}

func (e *edit) result(result *genai.FunctionResponse) {
	switch {
	case history.WaitsForApproval(result) && len(result.Response) == 1:
		// Hearth knows this result by its words.
	case result.Name == sessionstore.ConfirmationCall:
		result.Response = e.values(result.Response, slices.Collect(maps.Keys(result.Response))...)
	default:
		e.object(&result.Response)
	}
	result.Parts = slices.Clone(result.Parts)
	for i := range result.Parts {
		editCopy(&result.Parts[i], e.resultPart)
	}
}

func (e *edit) resultPart(part *genai.FunctionResponsePart) {
	editCopy(&part.InlineData, func(file *genai.FunctionResponseBlob) { e.file(&file.DisplayName, file.MIMEType, &file.Data) })
	editCopy(&part.FileData, func(file *genai.FunctionResponseFileData) { e.texts(&file.DisplayName, &file.FileURI) })
}

func (e *edit) transcription(transcription *genai.Transcription) {
	if e.redactor.matches(transcription.Text) {
		transcription.Words = nil // They are the same text again.
	}
	e.texts(&transcription.Text)
}

// file redacts a file's name, and its bytes if they are text. A file that changes becomes UTF-8.
func (e *edit) file(name *string, mimeType string, data *[]byte) {
	e.texts(name)
	if !isText(mimeType, *data) {
		return
	}
	decoded, err := textfile.Decode(*data)
	if err != nil {
		decoded = *data
	}
	text := string(decoded)
	redacted := e.redactor.text(text)
	if redacted != text {
		*data = []byte(redacted)
		e.changed = true
	}
}

// isText goes by a file's type. Where that is not clearly text or media, as with JSON or with no type, it goes by the bytes.
func isText(mimeType string, data []byte) bool {
	mimeType = strings.ToLower(mimeType)
	family, _, _ := strings.Cut(mimeType, "/")
	isMedia := family == "image" || family == "audio" || family == "video" || strings.HasPrefix(mimeType, "application/pdf")
	if isMedia {
		return false
	}
	return family == "text" || utf8.Valid(data) && !bytes.Contains(data, []byte{0})
}

// metadata redacts a part's metadata, but for Hearth's own keys. One of those is the
// openai client's note, which has what a server attached to its reply and wants back.
func (e *edit) metadata(field *map[string]any) {
	if len(*field) == 0 {
		return
	}
	// Such a field may be signed, so drop it whole. The client does without, as it does for another server's reply.
	note, _ := (*field)[modelrules.OpenAIKey].(map[string]any)
	for _, name := range []string{"message", "thinking", "call"} {
		if _, matches := e.redactor.value(note[name]); matches {
			*field = withoutInNote(*field, name)
			e.changed = true
		}
	}

	redacted := maps.Clone(*field)
	maps.DeleteFunc(redacted, func(key string, _ any) bool { return isHearths(key) })
	e.object(&redacted)
	for key, value := range *field {
		if isHearths(key) {
			redacted[key] = value
		}
	}
	*field = redacted
}

// withoutInNote returns a part's metadata without some fields of the openai client's note.
func withoutInNote(metadata map[string]any, names ...string) map[string]any {
	note, hasNote := metadata[modelrules.OpenAIKey].(map[string]any)
	if !hasNote {
		return metadata
	}
	note = maps.Clone(note)
	for _, name := range names {
		delete(note, name)
	}
	metadata = maps.Clone(metadata)
	metadata[modelrules.OpenAIKey] = note
	return metadata
}
