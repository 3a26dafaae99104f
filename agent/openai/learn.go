package openai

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

// quirks is a set.
type quirks map[quirk]bool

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

// maxLearned ends the learning of attached fields, since an imported history may name any number.
const maxLearned = 100

// add reports whether the lesson is kept, and was not known.
func (l *learned) add(found lesson) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quirks[found.quirk] || found.attached && len(l.quirks) >= maxLearned {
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
	// doubtful is set if the server may only have quoted the complaint's words.
	// One user's text must not change another's requests.
	doubtful bool
}

// lessonsIn returns the changes that a refusal of the chat asks for, and that it does not have yet.
func (c *chat) lessonsIn(message string) []lesson {
	var lessons []lesson
	for _, rule := range rules {
		isDue := !c.quirks[rule.quirk] && (rule.after == "" || c.quirks[rule.after])
		if isDue {
			lessons = append(lessons, lesson{quirk: rule.quirk, find: rule.words.FindString})
		}
	}
	for quirk, field := range c.optional {
		lessons = append(lessons, lesson{quirk: quirk, find: field.complaintIn, attached: field.attached})
	}
	return slices.DeleteFunc(lessons, func(l lesson) bool { return l.find(message) == "" })
}

// markDoubtful marks the lessons that a refusal may owe to what it quoted of the chat.
// The instruction is not searched, or one that speaks of the temperature would keep that from ever being learned.
func (c *chat) markDoubtful(lessons []lesson, message string) {
	quotesAll := quotedRequestWords.MatchString(message)
	// The messages are read back, because to keep them beside the body would be another copy of each file.
	var sent struct {
		Messages []object `json:"messages"`
	}
	_ = jsonx.Unmarshal(c.body, &sent) // newChat wrote it.
	said := lowerJSONOf(sent.Messages, "user", "tool")
	replied := lowerJSONOf(sent.Messages, "assistant")
	for i, lesson := range lessons {
		words := strings.Trim(lowerJSON(lesson.find(message)), `"`)
		// The replies always name their own fields.
		inReplies := !lesson.attached && strings.Contains(replied, words)
		lessons[i].doubtful = quotesAll || inReplies || strings.Contains(said, words)
	}
}

// lowerJSONOf returns the messages that have one of the roles.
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
	data, _ := jsonx.Marshal(value) // It is text, or a part of a body that was sent.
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

func namesAsRefused(message, name string) bool {
	// A name that is also a common word counts only where it is set apart as a name.
	before := "(^|['\"`.]|: |support |parameter |field )"
	if strings.Contains(name, "_") {
		before = `\b`
	}
	named := regexp.MustCompile(before + regexp.QuoteMeta(name) + `\b`)
	return slices.ContainsFunc(strings.Split(message, "\n"), func(line string) bool {
		return named.MatchString(line) && refusedFieldWords.MatchString(line)
	})
}

// remember keeps the lessons that helped: those that the server's last complaint, if any, does not repeat.
func (m *Model) remember(ctx context.Context, tried []lesson, complaint string) {
	for _, lesson := range tried {
		if lesson.doubtful || lesson.find(complaint) != "" {
			continue
		}
		isNew := m.learned.add(lesson)
		if isNew {
			slog.WarnContext(ctx, "the model's server refused a request, so its requests are changed from now on", "model", m.Name(), "change", string(lesson.quirk))
		}
	}
}

// anyCase compiles a choice of patterns.
func anyCase(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
}
