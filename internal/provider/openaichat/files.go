package openaichat

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// This file turns the user's parts into the content of a message. Most of it is about files, which servers take in different forms.

// userContent returns the content of a user's message. That is one string if all the parts are text, since some servers take nothing else.
func (c *chat) userContent(parts []*genai.Part) any {
	var texts []string
	var converted []object
	for _, part := range parts {
		one := c.userPart(part)
		converted = append(converted, one)
		if text, isText := one["text"].(string); isText {
			texts = append(texts, text)
		}
	}
	if len(texts) == len(converted) {
		return strings.Join(texts, "\n\n")
	}
	return converted
}

// userPart converts one part. A file that cannot be sent is described in words,
// because an error would end every session that has such a file.
func (c *chat) userPart(part *genai.Part) object {
	switch {
	case part.InlineData != nil:
		return c.inlineFilePart(part.InlineData)
	case part.FileData != nil:
		return c.linkedFilePart(part.FileData)
	}
	return textPart(part.Text)
}

func (c *chat) inlineFilePart(blob *genai.Blob) object {
	isText := strings.HasPrefix(blob.MIMEType, "text/") || blob.MIMEType == "application/json"
	switch {
	case c.takesAsImage(blob.MIMEType):
		return imagePart(dataURL(blob))
	case blob.MIMEType == "application/pdf" && !c.quirks[refusesPDFs]:
		name := cmp.Or(blob.DisplayName, "file.pdf")
		return object{"type": "file", "file": object{"file_data": dataURL(blob), "filename": name}}
	case isText:
		text, _ := textfile.Decode(blob.Data) // What cannot be read is left out.
		return textFilePart(string(text), blob)
	}
	return unreadablePart(blob)
}

func (c *chat) linkedFilePart(file *genai.FileData) object {
	if c.takesAsImage(file.MIMEType) && strings.HasPrefix(file.FileURI, "http") {
		return imagePart(file.FileURI)
	}
	return textPart(fmt.Sprintf("[A file at %s, which this model cannot read]", file.FileURI))
}

// textFilePart returns a text file's text, unless its JSON would be larger than any event may be.
// That happens when binary data is labelled as text, and most of its bytes need escapes.
func textFilePart(text string, blob *genai.Blob) object {
	if abridge.Size(text) > sessionstore.MaxEventBytes {
		return unreadablePart(blob)
	}
	return textPart(text)
}

func unreadablePart(blob *genai.Blob) object {
	return textPart(fmt.Sprintf("[A file of type %s, which this model cannot read]", blob.MIMEType))
}

func (c *chat) takesAsImage(mimeType string) bool {
	return strings.HasPrefix(mimeType, "image/") && !c.quirks[refusesImages]
}

// filesOf returns the files of a tool's result, as parts of a message.
func filesOf(result *genai.FunctionResponse) []*genai.Part {
	var files []*genai.Part
	for _, part := range result.Parts {
		switch {
		case part == nil:
		case part.InlineData != nil:
			files = append(files, genai.NewPartFromBytes(part.InlineData.Data, part.InlineData.MIMEType))
		case part.FileData != nil:
			files = append(files, genai.NewPartFromURI(part.FileData.FileURI, part.FileData.MIMEType))
		}
	}
	return files
}

func textPart(text string) object { return object{"type": "text", "text": text} }

func imagePart(url string) object {
	return object{"type": "image_url", "image_url": object{"url": url}}
}

func dataURL(blob *genai.Blob) string {
	prefix := "data:" + blob.MIMEType + ";base64,"
	var url strings.Builder
	url.Grow(len(prefix) + base64.StdEncoding.EncodedLen(len(blob.Data)))
	url.WriteString(prefix)
	// The errors are ignored because a write to a Builder cannot fail.
	encoder := base64.NewEncoder(base64.StdEncoding, &url)
	_, _ = encoder.Write(blob.Data)
	_ = encoder.Close()
	return url.String()
}
