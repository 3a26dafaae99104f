package gemini

import (
	"bufio"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/genai"
)

// A path that is read can be written with quoted keys, and then reads the same.
func FuzzJSONPaths(f *testing.F) {
	f.Add(`$.stops[0]['post \'code\'']["a\\"]`)
	f.Add(`plain.[12].ä`)
	f.Fuzz(func(t *testing.T, path string) {
		steps, err := parsePath(path)
		if err != nil || !utf8.ValidString(path) {
			return
		}
		written := "$"
		for _, step := range steps {
			var subscript any = step.key
			if step.isIndex {
				subscript = step.index
			}
			text, _ := json.Marshal([]any{subscript}) // A string or an int always encodes.
			written += string(text)
		}
		again, err := parsePath(written)
		if err != nil || !slices.Equal(again, steps) {
			t.Fatalf("%s is %v, but %s is %v: %v", path, steps, written, again, err)
		}
	})
}

// Each line is a piece of a call, as PATH=TEXT. Unless the paths clash, the call ends with the text of the last one in its arguments.
func FuzzStreamedArguments(f *testing.F) {
	f.Add("$.a[2].b=x\n$.a[2].b=y\n$.c=z")
	f.Add("$.a=x\n$.a[0]=y")
	f.Fuzz(func(t *testing.T, lines string) {
		var calls streamedCalls
		more := true
		whole := &genai.Part{FunctionCall: &genai.FunctionCall{Name: "tool", WillContinue: &more}}
		calls.add(whole)
		var path, text string
		for line := range strings.SplitSeq(lines, "\n") {
			path, text, _ = strings.Cut(line, "=")
			text += "!" // A piece with no text only ends its path.
			args := []*genai.PartialArg{{JsonPath: path, StringValue: text}}
			calls.add(&genai.Part{FunctionCall: &genai.FunctionCall{PartialArgs: args, WillContinue: &more}})
		}
		calls.add(&genai.Part{FunctionCall: &genai.FunctionCall{}})
		if err := calls.finish(); err != nil {
			return
		}
		steps, _ := parsePath(path) // A bad path would have failed the call.
		var value any = whole.FunctionCall.Args
		for _, step := range steps {
			if step.isIndex {
				value = value.([]any)[step.index]
			} else {
				value = value.(map[string]any)[step.key]
			}
		}
		if !strings.HasSuffix(value.(string), text) {
			t.Fatalf("%s is %q, and lacks %q", path, value, text)
		}
	})
}

// Whatever a stream holds, the SDK gets only data lines, each with a blank line after it.
func FuzzEventStreams(f *testing.F) {
	f.Add("\uFEFF: ping\r\n\r\ndata: {\"a\":\rdata: 1}\n\nevent: error\ndata: down\n\ndata: [DONE]\n\n{\"error\":\n{}}")
	f.Fuzz(func(t *testing.T, stream string) {
		tidied, err := io.ReadAll(&eventReader{source: bufio.NewReader(strings.NewReader(stream)), exchange: &exchange{}})
		if err != nil {
			t.Fatal(err)
		}
		for rest := string(tidied); rest != ""; {
			line, after, isEnded := strings.Cut(rest, "\n\n")
			if !isEnded || !strings.HasPrefix(line, "data:") || strings.ContainsAny(line, "\r\n") {
				t.Fatalf("the SDK gets %q", tidied)
			}
			rest = after
		}
	})
}
