package history

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// maxLabelBytes bounds a file's name and type, which are whatever the sender chose.
const maxLabelBytes = 200

// A File is a file in the conversation, or an artifact.
type File struct {
	Name string
	// Part is nil for a file that could not be loaded.
	Part *genai.Part
	// Seq and Index are its place in the log. An artifact has none.
	Seq   int64
	Index int
}

// Files returns the files in the view, newest first. The bytes of an earlier one may be missing.
func (v View) Files() []File {
	var files []File
	for _, event := range slices.Backward(v.events()) {
		for i, part := range event.Content.Parts {
			if isFile(part) {
				files = append(files, fileAt(event, i))
			}
		}
	}
	return files
}

// FindFile returns the newest file in the view that goes by a name.
func (v View) FindFile(name string) (File, bool) {
	for _, file := range v.Files() {
		if file.Name == name || file.id() == name {
			return file, true
		}
	}
	return File{}, false
}

func fileAt(event *sessionstore.Event, index int) File {
	file := File{Part: event.Content.Parts[index], Seq: event.Seq, Index: index}
	if file.Part.InlineData != nil {
		file.Name = file.Part.InlineData.DisplayName
	} else {
		file.Name = file.Part.FileData.DisplayName
	}
	file.Name = cmp.Or(abridge.Text(file.Name, maxLabelBytes), file.id())
	return file
}

func hasNoFiles(event *sessionstore.Event) bool {
	hasFiles := func(part *genai.Part) bool {
		return isFile(part) || part.FunctionResponse != nil && len(part.FunctionResponse.Parts) > 0
	}
	return !slices.ContainsFunc(event.Content.Parts, hasFiles)
}

// lacksBytes reports whether the window had no room for a file.
func lacksBytes(part *genai.Part) bool {
	return part.InlineData != nil && len(part.InlineData.Data) == 0
}

// Bytes is how much the file adds to a request.
func (f File) Bytes() int {
	switch {
	case f.Part == nil:
		return 0
	case f.Part.InlineData != nil:
		return len(f.Part.InlineData.Data)
	}
	return len(f.Part.Text)
}

// id tells apart files that have the same name.
func (f File) id() string { return fmt.Sprintf("file-%d-%d", f.Seq, f.Index) }

// describe leaves out a link's URI, which may be signed, and may be the very thing that a provider refuses.
func (f File) describe() string {
	var mimeType, size string
	if f.Part.InlineData != nil {
		mimeType, size = f.Part.InlineData.MIMEType, fmt.Sprintf("%d bytes", abridge.FileSize(f.Part))
	} else {
		mimeType, size = f.Part.FileData.MIMEType, "a link"
	}
	mimeType = abridge.Text(cmp.Or(mimeType, "unknown type"), maxLabelBytes)
	return fmt.Sprintf("%q (%s, %s)", f.Name, mimeType, size)
}

// placeholder is the line that stands for a file which is not shown.
func (f File) placeholder() *genai.Part {
	line := fmt.Sprintf("The file %s is not shown.", f.describe())
	if f.Name != f.id() {
		line += fmt.Sprintf(" Its other name is %q.", f.id())
	}
	return &genai.Part{Text: "[" + line + "]"}
}

// loaded shows a file that the model asked for.
func (f File) loaded(s eventFormat) []*genai.Part {
	heading := &genai.Part{Text: fmt.Sprintf("The file %q, as you asked:", f.Name)}
	switch {
	case f.Part == nil, s.reduction >= namesOnly, s.reduction >= noFiles && isFile(f.Part), lacksBytes(f.Part):
		return []*genai.Part{{Text: fmt.Sprintf("[The file %q cannot be shown to you. Do not load it again.]", f.Name)}}
	case isFile(f.Part):
		return []*genai.Part{heading, {InlineData: f.Part.InlineData, FileData: f.Part.FileData}}
	}
	text := abridge.Text(cmp.Or(f.Part.Text, "(empty)"), s.resultBytes)
	return []*genai.Part{heading, {Text: text}}
}
