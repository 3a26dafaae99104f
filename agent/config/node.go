package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/hearth/hearth/internal/base/textfile"
)

// This file parses YAML into nodes, with aliases and merge keys resolved.
// Each node keeps its file, line and key, for errors.

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// A node is a YAML value that knows its place, so that any fault can name it.
type node struct {
	file string
	line int
	// path leads from the top of the file to the node, and key is its last step in a mapping.
	path, key string

	kind kind
	// value is a scalar with the type that YAML gives it. text is the scalar as it was written.
	value    any
	text     string
	children []node
	// source is where a scalar's text is in the file. For an alias, that is at the anchor.
	source excerpt
}

// An excerpt is a file from some point on.
type excerpt struct {
	lines []string
	// These count from 1, and column counts characters.
	line, column int
}

func (n node) fail(err error) error { return &Error{File: n.file, Line: n.line, Key: n.path, Err: err} }

func (n node) failf(format string, args ...any) error { return n.fail(fmt.Errorf(format, args...)) }

// has reports whether a mapping has a key, spelled exactly so.
func (n node) has(key string) bool {
	return slices.ContainsFunc(n.children, func(child node) bool { return child.key == key })
}

// at returns the value of a snake_case key, which the file may spell in camelCase.
// For a missing key it returns a null node on the mapping's line.
func (n node) at(key string) node {
	for _, child := range n.children {
		if snakeCase(child.key) == key {
			return child
		}
	}
	return n.child(key, n.line)
}

// child returns a null node that is placed under a key of n.
func (n node) child(key string, line int) node {
	return node{file: n.file, line: line, key: key, path: strings.TrimPrefix(n.path+"."+key, ".")}
}

// isBlank reports whether a value is null, false, blank text or an empty collection.
func (n node) isBlank() bool {
	if n.kind == scalar {
		return n.value == false || strings.TrimSpace(n.text) == ""
	}
	return len(n.children) == 0
}

// lineOfBrace returns the file's line for the { at an offset of a scalar's text.
// It counts braces, because folding and escapes change the text's line breaks but not its braces.
func (n node) lineOfBrace(offset int) int {
	before := strings.Count(n.text[:offset], "{")
	for line := n.source.line; line <= len(n.source.lines); line++ {
		text := []rune(n.source.lines[line-1])
		if line == n.source.line {
			text = text[min(max(n.source.column-1, 0), len(text)):]
		}
		before -= strings.Count(string(text), "{")
		if before < 0 {
			return line
		}
	}
	return n.line
}

// parse reads a file that holds one YAML document.
func parse(file string, data []byte) (node, error) {
	top := node{file: file, line: 1}
	text, err := textfile.Decode(data)
	if err != nil {
		return top, top.fail(err)
	}
	// End every line with LF. YAML allows CR and CRLF too, but the parser then miscounts lines.
	source := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return top, &Error{File: file, Line: i + 1, Err: errors.New("this is not UTF-8 text: save the file as UTF-8")}
		}
	}
	parsed, err := parser.ParseBytes([]byte(source), 0)
	if err != nil {
		return top, syntaxError(top, source, err)
	}
	documents := slices.DeleteFunc(parsed.Docs, func(document *ast.DocumentNode) bool {
		return document.Body == nil || document.Body.Type() == ast.DirectiveType
	})
	if len(documents) == 0 {
		return top, top.failf("the file is empty")
	}
	if len(documents) > 1 {
		top.line = documents[1].Body.GetToken().Position.Line
		return top, top.failf("this is a second YAML document, and a file holds one agent")
	}
	tree := &reader{lines: lines, anchors: map[string]ast.Node{}}
	return tree.read(top, documents[0].Body, 0)
}

// syntaxError gives the parser's error its line, and points out a no-break space, which is hard to see.
func syntaxError(top node, source string, err error) error {
	var located yaml.Error
	if errors.As(err, &located) && located.GetToken() != nil {
		top.line = located.GetToken().Position.Line
		err = errors.New(located.GetMessage())
	}
	if before, _, found := strings.Cut(source, "\u00a0"); found {
		line := strings.Count(before, "\n") + 1
		err = fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, line)
	}
	return top.failf("not valid YAML: %w", err)
}

// These limits exist because aliases can expand a short file to a huge or an endless value.
const (
	maxNodes = 100_000
	maxDepth = 100
)

// A reader turns a syntax tree into nodes, and resolves its aliases and merges.
type reader struct {
	lines   []string
	anchors map[string]ast.Node
	count   int
}

// read returns n with its value filled in from source. The caller has set n's file, line and path.
func (r *reader) read(n node, source ast.Node, depth int) (node, error) {
	r.count++
	if r.count > maxNodes || depth > maxDepth {
		return n, n.failf("the file has more than %d values or %d levels", maxNodes, maxDepth)
	}
	switch source := source.(type) {
	case nil, *ast.NullNode:
		return n, nil
	case *ast.AnchorNode:
		r.anchors[source.Name.GetToken().Value] = source.Value
		return r.read(n, source.Value, depth+1)
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		target, ok := r.anchors[name]
		if !ok {
			return n, n.failf("there is no anchor &%s; if *%s is text, put it in quotes", name, name)
		}
		return r.read(n, target, depth+1)
	case *ast.TagNode:
		if source.Start.Value != "!!str" {
			return n, n.failf("the YAML tag %s is not supported", source.Start.Value)
		}
		n, err := r.read(n, source.Value, depth+1)
		n.value = n.text
		return n, err
	case *ast.MappingNode:
		return r.readMapping(n, source, depth)
	case *ast.SequenceNode:
		return r.readList(n, source, depth)
	case *ast.LiteralNode:
		n.kind = scalar
		n.value = source.Value.Value
		n.text = source.Value.Value
		n.source = excerpt{lines: r.lines, line: source.Start.Position.Line + 1, column: 1}
		return n, nil
	case ast.ScalarNode:
		n.kind = scalar
		n.value = source.GetValue()
		n.text = source.GetToken().Value
		start := source.GetToken().Position
		n.source = excerpt{lines: r.lines, line: start.Line, column: start.Column}
		return n, nil
	default:
		return n, n.failf("a YAML %s is not supported here", source.Type())
	}
}

func (r *reader) readList(n node, source *ast.SequenceNode, depth int) (node, error) {
	n.kind = list
	for i, value := range source.Values {
		place := node{file: n.file, line: value.GetToken().Position.Line, path: fmt.Sprintf("%s[%d]", n.path, i)}
		item, err := r.read(place, value, depth+1)
		if err != nil {
			return n, err
		}
		n.children = append(n.children, item)
	}
	return n, nil
}

// readMapping resolves merge keys (<<). A key of the mapping itself takes precedence over a merged key.
func (r *reader) readMapping(n node, source *ast.MappingNode, depth int) (node, error) {
	place := n
	n.kind = mapping
	var merged []node
	for _, pair := range source.Values {
		key := pair.Key.GetToken()
		if !pair.Key.IsMergeKey() {
			child, err := r.read(n.child(key.Value, key.Position.Line), pair.Value, depth+1)
			if err != nil {
				return n, err
			}
			n.children = append(n.children, child)
			continue
		}
		base, err := r.read(place, pair.Value, depth+1)
		if err != nil {
			return n, err
		}
		if base.kind != mapping {
			return n, n.child(key.Value, key.Position.Line).failf("must be one mapping")
		}
		merged = append(merged, base.children...)
	}
	for _, child := range merged {
		if !n.has(child.key) {
			n.children = append(n.children, child)
		}
	}
	return n, nil
}
