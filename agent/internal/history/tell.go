package history

import (
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// A telling is the choices with which a View is told.
type telling struct {
	repair Repair
	// earlier are the events before the message that are shown, at most.
	earlier []*sessionstore.Event
	summary string
	// earlierForm is the fullest form of those events.
	earlierForm form
	// These bound the summary, each part before the message, and each after it.
	summaryBytes, earlierBytes, currentBytes int
	// Of the events after the message, the first retold are plain at best, and the first dropped are only counted.
	retold, dropped int
}

// Contents returns the history that the model is sent.
func (v View) Contents(repair Repair) []*genai.Content {
	room := repair.Room(v.Overhead)
	if room > 0 {
		v = v.withResultsCut(room)
	}
	t := telling{repair: repair, earlier: v.earlier, summaryBytes: unlimited, earlierBytes: unlimited, currentBytes: unlimited}
	if !repair.hides(v.summary) {
		t.summary = summaryFor(v.Reader, v.summary)
	}
	contents := v.tell(t)
	if room == 0 || size(contents) <= room {
		return contents
	}
	v, t = v.reopen(t)
	return v.tell(v.fit(t, room))
}

// Alone returns the message with no history at all.
func (v View) Alone() []*genai.Content {
	v.since, v.Loaded = nil, nil
	return v.tell(telling{repair: Repair{}.with(hidden, v.ownTraffic())})
}

// ownTraffic returns the message if it brings a client's results, which a repair may change as it does any other.
func (v View) ownTraffic() []*sessionstore.Event {
	if len(v.message.Results()) == 0 {
		return nil
	}
	return []*sessionstore.Event{v.message}
}

func (v View) tell(t telling) []*genai.Content {
	script := transcript{agent: v.Agent}
	script.add(genai.RoleUser, v.Opening)
	if t.summary != "" {
		text := abridge.Text(t.summary, t.summaryBytes)
		script.add(genai.RoleUser, []*genai.Part{{Text: summaryPreface + text}})
	}
	// Nothing may come between a call and the message that answers it.
	prefaceAt := len(t.earlier) - len(v.carriedOn(t.earlier))
	t.addEarlier(&script, t.earlier[:prefaceAt])
	script.add(genai.RoleUser, v.Preface)
	t.addEarlier(&script, t.earlier[prefaceAt:])

	last := newShape(t.repair.formOf(v.message.Seq), t.currentBytes, true)
	asMessage := last
	asMessage.message = !v.reopened
	script.addEvent(v.message, asMessage)
	script.addDropped(v.since[:t.dropped])
	for i := t.dropped; i < len(v.since); i++ {
		f := t.repair.formOf(v.since[i].Seq)
		if i < t.retold {
			f = max(f, plain)
		}
		last = newShape(f, t.currentBytes, true)
		script.addEvent(v.since[i], last)
	}
	for _, file := range v.Loaded {
		script.add(genai.RoleUser, file.loaded(last))
	}
	script.yieldToModel()
	return script.contents
}

// carriedOn returns the last of the earlier turns if the message answers a call, and so carries that turn on.
func (v View) carriedOn(earlier []*sessionstore.Event) []*sessionstore.Event {
	if startsAfresh(v.message) {
		return nil
	}
	return lastTurnOf(earlier)
}

func (t telling) addEarlier(script *transcript, events []*sessionstore.Event) {
	for _, event := range events {
		f := max(t.repair.formOf(event.Seq), t.earlierForm)
		if f == hidden {
			script.settle(event.Results(), resultNotShown)
			continue
		}
		script.addEvent(event, newShape(f, t.earlierBytes, false))
	}
}
