package webpage

import (
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"
)

// textOf returns a body as UTF-8, less its markup if it is HTML.
func textOf(body []byte, contentType string) (string, error) {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if mediaType == "" {
		mediaType, _, _ = strings.Cut(http.DetectContentType(body), ";")
	}
	isHTML := mediaType == "text/html" || mediaType == "application/xhtml+xml"
	if !isHTML && !isText(mediaType) {
		return "", fmt.Errorf("the page is not text: its type is %.80q", mediaType)
	}
	text, err := decode(body, contentType)
	if err != nil {
		return "", err
	}
	if isHTML {
		return readable(text), nil
	}
	return text, nil
}

func isText(mediaType string) bool {
	kind, format, _ := strings.Cut(mediaType, "/")
	format = format[strings.LastIndexByte(format, '+')+1:]
	isTextFormat := format == "json" || format == "xml" || format == "yaml"
	return kind == "text" || (kind == "application" && isTextFormat)
}

func decode(body []byte, contentType string) (string, error) {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// The library guesses Windows-1252 whenever the first kilobyte is ASCII.
	wrongGuess := !certain && name == "windows-1252" && isUTF8(body)
	if wrongGuess {
		return strings.ToValidUTF8(string(body), "\uFFFD"), nil
	}
	decoded, err := encoding.NewDecoder().Bytes(body)
	if err != nil {
		return "", fmt.Errorf("the page is not %s text: %w", name, err)
	}
	return strings.TrimPrefix(strings.ToValidUTF8(string(decoded), "\uFFFD"), "\uFEFF"), nil
}

// isUTF8 allows for a body that the limit on size has cut within a character.
func isUTF8(body []byte) bool {
	if len(body) <= maxBodyBytes {
		return utf8.Valid(body)
	}
	for cut := range utf8.UTFMax {
		if utf8.Valid(body[:len(body)-cut]) {
			return true
		}
	}
	return false
}

// readable returns the text of a page, with a line for each block.
// It reads tokens and builds no tree, so that no nesting makes it slow.
func readable(page string) string {
	var out lines
	// These count the open elements of their kind.
	var unseen, preformatted int
	tokens := html.NewTokenizer(strings.NewReader(page))
	for tokens.Next() != html.ErrorToken {
		token := tokens.Token()
		depthChange := 0
		switch token.Type {
		case html.StartTagToken:
			depthChange = 1
		case html.EndTagToken:
			depthChange = -1
		case html.SelfClosingTagToken:
			// Otherwise a <title/> in a drawing would swallow the rest of the page.
			tokens.NextIsNotRawText()
		case html.TextToken:
			if unseen == 0 {
				out.write(token.Data, preformatted > 0)
			}
		}
		switch token.DataAtom {
		case atom.Script, atom.Style, atom.Template, atom.Noscript, atom.Iframe, atom.Noembed, atom.Noframes:
			unseen = max(unseen+depthChange, 0)
		case atom.Pre:
			preformatted = max(preformatted+depthChange, 0)
			out.endLine()
		case atom.Td, atom.Th, atom.Button, atom.Label:
			out.write(" ", false)
		case atom.Title, atom.P, atom.Div, atom.Br, atom.Hr, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6,
			atom.Ul, atom.Ol, atom.Li, atom.Dl, atom.Dt, atom.Dd, atom.Table, atom.Caption, atom.Tr, atom.Option,
			atom.Main, atom.Article, atom.Section, atom.Header, atom.Footer, atom.Nav, atom.Aside, atom.Address,
			atom.Blockquote, atom.Figure, atom.Figcaption, atom.Form, atom.Legend, atom.Details, atom.Summary:
			out.endLine()
		}
	}
	return out.text.String()
}

// lines gathers text as a browser lays it out: a run of white space is one gap.
type lines struct {
	text strings.Builder
	// gap goes before the next character, unless that is the first.
	gap string
}

func (l *lines) endLine() { l.gap = "\n" }

func (l *lines) write(text string, keepSpace bool) {
	for _, r := range text {
		if unicode.IsSpace(r) && !keepSpace {
			if l.gap == "" {
				l.gap = " "
			}
			continue
		}
		if l.text.Len() > 0 {
			l.text.WriteString(l.gap)
		}
		l.gap = ""
		l.text.WriteRune(r)
	}
}
