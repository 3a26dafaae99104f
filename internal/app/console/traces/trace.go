package traces

import (
	"encoding/json"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// This file watches one attempt at a turn, and decides how much of each thing that it sees may be stored.

// A Report is what is known of a turn.
type Report struct {
	// Spans are those of the latest attempt. The other fields have every attempt's.
	Spans    []span          `json:"spans"`
	Requests []request       `json:"requests"`
	Spent    []observe.Spent `json:"spent"`
	// Events are as they were sent, with their temp: changes. They are kept only in RAM.
	Events []json.RawMessage `json:"events"`
}

// A span's times are in milliseconds from the start of the attempt.
type span struct {
	Kind    string  `json:"kind"`
	Name    string  `json:"name"`
	Outcome string  `json:"outcome"`
	Start   float64 `json:"start"`
	Took    float64 `json:"took"`
}

// A request is one call of a model.
type request struct {
	Agent    string          `json:"agent"`
	Messages int             `json:"messages"`
	Body     json.RawMessage `json:"body,omitempty"`
	// Withheld says why there is no Body.
	Withheld string `json:"withheld,omitempty"`
}

// The reasons for which a request's body is not stored.
const (
	withheldForTemp = "temp"
	withheldForSize = "size"
)

// An entry is one thing that an attempt did. It has one of its fields.
type entry struct {
	Span    *span           `json:"span,omitempty"`
	Request *request        `json:"request,omitempty"`
	Spent   *observe.Spent  `json:"spent,omitempty"`
	Event   json.RawMessage `json:"-"`
}

// spanBytes is about what a span or a count of tokens takes.
const spanBytes = 128

func (e entry) size() int {
	if e.Request != nil {
		return spanBytes + len(e.Request.Body)
	}
	return spanBytes + len(e.Event)
}

// addAttempt adds the entries of an attempt that came after those in the report.
func (r *Report) addAttempt(entries []entry) {
	r.Spans = nil
	for _, e := range entries {
		switch {
		case e.Span != nil:
			r.Spans = append(r.Spans, *e.Span)
		case e.Request != nil:
			r.Requests = append(r.Requests, *e.Request)
		case e.Spent != nil:
			r.Spent = append(r.Spent, *e.Spent)
		case e.Event != nil:
			r.Events = append(r.Events, e.Event)
		}
	}
}

// A trace is one attempt at a turn. The keeper's lock guards its fields.
type trace struct {
	keeper *Keeper
	start  time.Time
	// name is empty until the turn has begun.
	name    name
	entries []entry
	// bytes is the size of the entries.
	bytes int
	// dropped says that RAM holds no more of the trace.
	dropped bool
	// hasTemp says that the turn has had a temp: value.
	hasTemp bool
	// storedBodyBytes is the size of the requests' bodies in the trace's file.
	storedBodyBytes int
}

// Worked implements observe.Watcher.
func (t *trace) Worked(s observe.Span) {
	t.keeper.add(t, entry{Span: &span{
		Kind:    s.Kind,
		Name:    s.Name,
		Outcome: s.Outcome,
		Start:   s.Start.Sub(t.start).Seconds() * 1000,
		Took:    s.Took.Seconds() * 1000,
	}})
}

// Saw implements observe.Watcher. A value that does not encode is left out.
func (t *trace) Saw(value any) {
	switch value := value.(type) {
	case observe.Began:
		t.keeper.begin(t, value)
	case observe.HasTemp:
		t.keeper.mu.Lock()
		defer t.keeper.mu.Unlock()
		t.hasTemp = true
	case observe.Spent:
		t.keeper.add(t, entry{Spent: &value})
	case *agent.ModelRequest:
		if body, err := jsonx.Marshal(value); err == nil {
			t.keeper.add(t, entry{Request: &request{Agent: value.Agent, Messages: len(value.Contents), Body: body}})
		}
	case *sessionstore.Event:
		if value.Partial {
			return
		}
		if data, err := jsonx.Marshal(value); err == nil {
			t.keeper.add(t, entry{Event: data})
		}
	}
}

// maxStoredBodyBytes keeps one turn from pushing out the files of all the others.
const maxStoredBodyBytes = maxBytes / 8

// storable returns as much of an entry as may be written to a file, and false if that is nothing.
//
// Code can put a temp: value anywhere in a request, and in any form. So no search for the value would be safe.
func (t *trace) storable(e entry) (entry, bool) {
	if e.Request == nil {
		return e, e.Event == nil
	}
	outline := request{Agent: e.Request.Agent, Messages: e.Request.Messages}
	switch {
	case t.hasTemp:
		outline.Withheld = withheldForTemp
	case t.storedBodyBytes+len(e.Request.Body) > maxStoredBodyBytes:
		outline.Withheld = withheldForSize
	default:
		t.storedBodyBytes += len(e.Request.Body)
		return e, true
	}
	return entry{Request: &outline}, true
}
