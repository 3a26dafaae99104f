package openaichat

import (
	"context"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file learns a server's quirks from its refusals. A refusal gives lessons, which are tried on
// the refused request. The Model remembers those that helped, for all later requests.

// quirks is a set of quirks.
type quirks map[quirk]bool

// with returns a copy of the set that also has the lessons' quirks.
func (q quirks) with(lessons []lesson) quirks {
	more := maps.Clone(q)
	for _, lesson := range lessons {
		more[lesson.quirk] = true
	}
	return more
}

// learned is what a Model has found out about its server.
type learned struct {
	mu     sync.Mutex
	quirks quirks
}

func (l *learned) copy() quirks {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.quirks)
}

// maxLearned is the number of quirks at which no more are learned about attached fields.
// An imported history may name any number of such fields.
const maxLearned = 100

// add keeps a lesson. It reports false if the lesson was known already, or if there is no room for it.
func (l *learned) add(found lesson) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.quirks[found.quirk]
	noRoom := found.attached && len(l.quirks) >= maxLearned
	if known || noRoom {
		return false
	}
	l.quirks[found.quirk] = true
	return true
}

// A lesson is a quirk that a refusal points to.
type lesson struct {
	quirk quirk
	// find returns the words by which a server's message makes this complaint, or "".
	find func(message string) string
	// attached is set if it is about a field of a reply or a call.
	attached bool
	// doubtful is set if the server may only have quoted the complaint's words from the chat.
	// Such a lesson is not remembered, because one user's text must not change another's requests.
	doubtful bool
}

// lessonsIn returns the changes that a refusal asks for, of those that the chat does not have yet.
func (c *chat) lessonsIn(message string) []lesson {
	var lessons []lesson
	for _, rule := range rules {
		milderWasTried := rule.after == "" || c.quirks[rule.after]
		if milderWasTried && !c.quirks[rule.quirk] {
			lessons = append(lessons, lesson{quirk: rule.quirk, find: rule.words.FindString})
		}
	}
	for quirk, field := range c.optional {
		lessons = append(lessons, lesson{quirk: quirk, find: field.complaintIn, attached: field.attached})
	}
	notAskedFor := func(l lesson) bool { return l.find(message) == "" }
	return slices.DeleteFunc(lessons, notAskedFor)
}

// markDoubtful marks the lessons whose words the refusal may have quoted from the chat. It does not search the
// instruction. If it did, an instruction that mentions the temperature would keep that quirk from ever being learned.
func (c *chat) markDoubtful(lessons []lesson, message string) {
	quotesAll := quotedRequestWords.MatchString(message)

	// Decode the messages from the body. Keeping them beside it would cost another copy of each file.
	var sent struct {
		Messages []object `json:"messages"`
	}
	_ = jsonx.Unmarshal(c.body, &sent) // This cannot fail: newChat wrote the body.
	said := lowerJSONOf(sent.Messages, "user", "tool")
	replied := lowerJSONOf(sent.Messages, "assistant")

	for i, lesson := range lessons {
		complaint := lesson.find(message)
		words := strings.Trim(lowerJSON(complaint), `"`)
		inSaid := strings.Contains(said, words)
		// Do not look in the replies for an attached field, because its name is always there.
		inReplies := !lesson.attached && strings.Contains(replied, words)
		lessons[i].doubtful = quotesAll || inSaid || inReplies
	}
}

// lowerJSONOf returns, as JSON in lower case, the messages that have one of the roles.
func lowerJSONOf(all []object, roles ...string) string {
	var messages []object
	for _, message := range all {
		if slices.Contains(roles, childText(message, "role")) {
			messages = append(messages, message)
		}
	}
	return lowerJSON(messages)
}

func lowerJSON(value any) string {
	data, _ := jsonx.Marshal(value) // This cannot fail: the value is text, or a part of a body that was sent.
	return strings.ToLower(string(data))
}

// complaintIn returns the words by which a server's message refuses the field, or "".
func (f field) complaintIn(message string) string {
	if words := otherFieldWords[f.name]; words != nil && words.MatchString(message) {
		return words.FindString(message)
	}
	if namesAsRefused(message, f.name) {
		return f.name
	}
	return ""
}

// namesAsRefused reports whether one line of a message both names a field and says that it is refused.
func namesAsRefused(message, name string) bool {
	// A name that is also a common word counts only where it is set apart as a name.
	before := "(^|['\"`.]|: |support |parameter |field )"
	if strings.Contains(name, "_") {
		before = `\b`
	}
	named := regexp.MustCompile(before + regexp.QuoteMeta(name) + `\b`)
	lines := strings.Split(message, "\n")
	return slices.ContainsFunc(lines, func(line string) bool {
		return named.MatchString(line) && refusedFieldWords.MatchString(line)
	})
}

// remember keeps the lessons that helped: those that the server's last complaint, if any, does not repeat.
func (m *Model) remember(ctx context.Context, tried []lesson, complaint string) {
	for _, lesson := range tried {
		helped := lesson.find(complaint) == ""
		if lesson.doubtful || !helped {
			continue
		}
		isNew := m.learned.add(lesson)
		if isNew {
			slog.WarnContext(ctx, "the model's server refused a request, so its requests are changed from now on", "model", m.Name(), "change", string(lesson.quirk))
		}
	}
}
