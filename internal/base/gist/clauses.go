package gist

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/sentences"

	"github.com/hearth/hearth/internal/base/rank"
)

// This file takes a text apart into sentences and clauses.

// A Sentence is its clauses.
type Sentence []Clause

// A Clause is a part of a sentence. The texts of all the clauses add up to the whole text.
type Clause struct {
	Text string
	Gist Gist
	// Personal says that it begins with the speaker, as "and I am five" and "my son is five" do.
	Personal bool
	// Stands says that it can be read alone. "and is allergic" cannot after "My son is five", since it is not about the speaker.
	Stands bool
}

// Gist returns that of the whole sentence.
func (s Sentence) Gist() Gist {
	var parts []Gist
	for _, clause := range s {
		parts = append(parts, clause.Gist)
	}
	return Join(parts...)
}

// OwnStatements returns the gists of the clauses in which the speaker says something of themselves. Questions and requests to forget are none.
func OwnStatements(text []Sentence) []Gist {
	var statements []Gist
	for _, clause := range slices.Concat(text...) {
		asks := strings.ContainsAny(clause.Text, "?？") || slices.Contains(rank.Words(clause.Text), "forget")
		if clause.Personal && !asks {
			statements = append(statements, clause.Gist)
		}
	}
	return statements
}

// Sentences takes a text apart.
func (r *Reader) Sentences(text string) []Sentence {
	var all []Sentence
	split := sentences.FromString(text)
	for split.Next() {
		sentence := r.readSentence(split.Value())
		markSubjects(sentence)
		all = append(all, sentence)
	}
	return all
}

// fieldEnds are the dash, and the commas of scripts without spaces.
const fieldEnds = "，、；—"

// field matches a word with the marks and the space that follow it. One of fieldEnds ends it too.
var field = regexp.MustCompile(`\s*[^\s` + fieldEnds + `]*[` + fieldEnds + `]?\s*`)

// readSentence starts a clause after a comma, a semicolon or a dash, and before a conjunction.
func (r *Reader) readSentence(text string) Sentence {
	isShouted := !strings.ContainsFunc(text, unicode.IsLower)
	var sentence Sentence
	start, previous := 0, ""
	for _, at := range field.FindAllStringIndex(text, -1) {
		word := strings.TrimSpace(text[at[0]:at[1]])
		last, _ := utf8.DecodeLastRuneInString(previous)
		if len(sentence) == 0 || conjunctions[word] || strings.ContainsRune(",;，、；-–—", last) {
			sentence = append(sentence, Clause{Gist: Gist{}})
			start = at[0]
		}
		clause := &sentence[len(sentence)-1]
		clause.Text = text[start:at[1]]
		// A word that starts a sentence or an item of a list has a capital whatever it is.
		followsWord := strings.ContainsFunc(previous, unicode.IsLetter) && last != ':'
		r.addTerms(clause.Gist, word, followsWord && !isShouted && strings.ContainsFunc(word, unicode.IsUpper))
		previous = word
	}
	return sentence
}

// markSubjects sets Personal and Stands.
func markSubjects(sentence Sentence) {
	aboutOther := false
	for i := range sentence {
		clause := &sentence[i]
		first := subjectWord(clause.Text, i == 0)
		clause.Personal = selves[first] || owners[first]
		clause.Stands = clause.Personal || !aboutOther
		switch {
		case selves[first]:
			aboutOther = false
		case clause.Gist.Tells() && (owners[first] || !slices.ContainsFunc(sentence[:i], isPersonal)):
			aboutOther = true
		}
	}
}

func isPersonal(c Clause) bool { return c.Personal }

// leadIn matches the openers of several words. Alone, "that" goes on with what came before.
var leadIn = regexp.MustCompile(`(?i)\b(remember that|note that|by the way)\b`)

// subjectWord returns a clause's firstWord, or "" if that is written as a name: "Mia" and "MA" are no pronouns.
func subjectWord(clause string, startsSentence bool) string {
	clause = leadIn.ReplaceAllString(clause, "")
	for written := range strings.FieldsSeq(clause) {
		word := firstWord(written)
		if word == "" {
			continue
		}
		if namesakes[word] && isWrittenAsName(written, word, startsSentence) {
			return ""
		}
		return word
	}
	return ""
}

func isWrittenAsName(written, word string, startsSentence bool) bool {
	hasCapital := strings.ContainsFunc(written, unicode.IsUpper)
	isAllCapitals := !strings.ContainsFunc(written, unicode.IsLower)
	return hasCapital && (isAllCapitals || !startsSentence || givenNames[word])
}

// firstWord returns a text's first word that is no mere opener, up to any apostrophe.
func firstWord(text string) string {
	for _, word := range rank.Words(text) {
		if !conjunctions[word] && !openers[word] {
			word, _, _ = strings.Cut(word, "'")
			return word
		}
	}
	return ""
}
