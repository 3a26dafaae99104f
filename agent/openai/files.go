package openai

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

// userContent is plain text if it can be, since that is all that some servers take.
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

// userPart describes a file that cannot be sent. To refuse it would end every session that has one.
func (c *chat) userPart(part *genai.Part) object {
	switch blob, file := part.InlineData, part.FileData; {
	case blob != nil && c.sees(blob.MIMEType):
		return imagePart(dataURL(blob))
	case blob != nil && blob.MIMEType == "application/pdf" && !c.quirks[refusesPDFs]:
		return object{"type": "file", "file": object{"file_data": dataURL(blob), "filename": cmp.Or(blob.DisplayName, "file.pdf")}}
	case blob != nil && (strings.HasPrefix(blob.MIMEType, "text/") || blob.MIMEType == "application/json"):
		text, _ := textfile.Decode(blob.Data) // What cannot be read is left out.
		return textFilePart(string(text), blob)
	case blob != nil:
		return unreadablePart(blob)
	case file != nil && c.sees(file.MIMEType) && strings.HasPrefix(file.FileURI, "http"):
		return imagePart(file.FileURI)
	case file != nil:
		return textPart(fmt.Sprintf("[A file at %s, which this model cannot read]", file.FileURI))
	}
	return textPart(part.Text)
}

// textFilePart leaves out binary data that is called text, if its escapes would outgrow any message.
func textFilePart(text string, blob *genai.Blob) object {
	if abridge.Size(text) > sessionstore.MaxEventBytes {
		return unreadablePart(blob)
	}
	return textPart(text)
}

func unreadablePart(blob *genai.Blob) object {
	return textPart(fmt.Sprintf("[A file of type %s, which this model cannot read]", blob.MIMEType))
}

func (c *chat) sees(mimeType string) bool {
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
	// A Builder takes every write.
	encoder := base64.NewEncoder(base64.StdEncoding, &url)
	_, _ = encoder.Write(blob.Data)
	_ = encoder.Close()
	return url.String()
}
