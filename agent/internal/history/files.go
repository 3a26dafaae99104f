package history

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// This file finds and names the files in a conversation, and writes what the model
// is shown for a file that is left out, or that it has asked to load.

// maxLabelBytes bounds a file's name and type, which are whatever the sender chose.
const maxLabelBytes = 200

// A File is a file in the conversation, or an artifact.
type File struct {
	Name string
	// Part is nil for a file that could not be loaded.
	Part *genai.Part
	// Seq and Index are the event and the part that hold the file. An artifact has neither.
	Seq   int64
	Index int
}

// Files returns the files in the view, newest first. A file of an earlier turn may lack its bytes.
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

// FindFile returns the newest file in the view that has the given name or id.
func (v View) FindFile(name string) (File, bool) {
	for _, file := range v.Files() {
		if file.Name == name || file.id() == name {
			return file, true
		}
	}
	return File{}, false
}

// fileAt returns the file in one part of an event. A file with no name is named by its id.
func fileAt(event *sessionstore.Event, index int) File {
	file := File{Part: event.Content.Parts[index], Seq: event.Seq, Index: index}
	if file.Part.InlineData != nil {
		file.Name = file.Part.InlineData.DisplayName
	} else {
		file.Name = file.Part.FileData.DisplayName
	}
	file.Name = abridge.Text(file.Name, maxLabelBytes)
	if file.Name == "" {
		file.Name = file.id()
	}
	return file
}

// hasNoFiles reports whether an event has no file, either as a part or attached to a result.
func hasNoFiles(event *sessionstore.Event) bool {
	hasFiles := func(part *genai.Part) bool {
		resultHasFiles := part.FunctionResponse != nil && len(part.FunctionResponse.Parts) > 0
		return isFile(part) || resultHasFiles
	}
	return !slices.ContainsFunc(event.Content.Parts, hasFiles)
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

// describe returns the file's name, type and size. It leaves out a link's URI,
// which may be signed, and may be the very thing that a provider refuses.
func (f File) describe() string {
	var mimeType, size string
	if f.Part.InlineData != nil {
		mimeType = f.Part.InlineData.MIMEType
		size = fmt.Sprintf("%d bytes", abridge.FileSize(f.Part))
	} else {
		mimeType = f.Part.FileData.MIMEType
		size = "a link"
	}
	mimeType = cmp.Or(mimeType, "unknown type")
	mimeType = abridge.Text(mimeType, maxLabelBytes)
	return fmt.Sprintf("%q (%s, %s)", f.Name, mimeType, size)
}

// placeholder returns the line that the model reads in place of a file that is not shown.
func (f File) placeholder() *genai.Part {
	line := fmt.Sprintf("The file %s is not shown.", f.describe())
	if f.Name != f.id() {
		line += fmt.Sprintf(" Its other name is %q.", f.id())
	}
	return &genai.Part{Text: "[" + line + "]"}
}

// loadedParts returns the parts that show the model a file that it asked for.
func (f File) loadedParts(format eventFormat) []*genai.Part {
	if !f.canBeShown(format) {
		line := fmt.Sprintf("[The file %q cannot be shown to you. Do not load it again.]", f.Name)
		return []*genai.Part{{Text: line}}
	}
	heading := &genai.Part{Text: fmt.Sprintf("The file %q, as you asked:", f.Name)}
	if isFile(f.Part) {
		return []*genai.Part{heading, {InlineData: f.Part.InlineData, FileData: f.Part.FileData}}
	}
	text := cmp.Or(f.Part.Text, "(empty)")
	text = abridge.Text(text, format.resultBytes)
	return []*genai.Part{heading, {Text: text}}
}

// canBeShown reports whether a loaded file is shown in a format. A text artifact is shown for as long as results are.
func (f File) canBeShown(format eventFormat) bool {
	if f.Part == nil {
		return false
	}
	if isFile(f.Part) {
		return format.showsFile(f.Part)
	}
	return format.reduction < namesOnly
}
