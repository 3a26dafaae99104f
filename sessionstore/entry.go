package sessionstore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// An entry is one line of the log: what a reader needs to choose among events,
// and then the event itself or a pointer to it.
type entry struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Invocation string    `json:"invocation,omitempty"`
	OpensTurn  bool      `json:"opensTurn,omitempty"`
	// Artifacts holds the name and version of each that the event saved.
	Artifacts []Artifact `json:"artifacts,omitempty"`
	// View is set on a rewind and on a summary.
	View *view `json:"view,omitempty"`
	// A long list is mirrored whole by every append to it. As a blob it stays out of a turn's reads.
	Mirror     State `json:"mirror,omitempty"`
	MirrorBlob *blob `json:"mirrorBlob,omitempty"`
	BodyBlob   *blob `json:"bodyBlob,omitempty"`
	// Short, or else ShortBlob, may hold a short form of a body that is a blob.
	Short     json.RawMessage `json:"short,omitempty"`
	ShortBlob *blob           `json:"shortBlob,omitempty"`
	Body      *eventBody      `json:"body,omitempty"`

	seq int64
	// split is set only on a placed entry, and may be nil there too.
	split *splitBody
}

func (e *entry) blobBytes() (size int) {
	for _, b := range []*blob{e.BodyBlob, e.MirrorBlob} {
		if b != nil {
			size += b.Size
		}
	}
	return size
}

// eventFields is an Event that encodes by its field tags, which are the stored format.
type eventFields Event

// An eventBody is the part of an event that does not depend on where it lands in the log.
type eventBody struct {
	eventFields
	Foreign []jsonx.Member `json:"foreign,omitempty"`
}

// event joins the entry's two parts. The result shares the entry's memory.
func (e *entry) event() *Event {
	event := Event(e.Body.eventFields)
	event.ID, event.Seq, event.Time, event.InvocationID = e.ID, e.seq, e.Time, e.Invocation
	event.Artifacts, event.mirror, event.foreign = slices.Clone(e.Artifacts), e.Mirror, e.Body.Foreign
	return &event
}

// A draft is an event that is checked and encoded once, however often its commit is tried.
type draft struct {
	event     Event
	body      []byte
	short     []byte
	split     *splitBody
	artifacts []artifactDraft
	// view is the one that the event leaves, if it changes that.
	view *view
}

// bodyDepth is how many levels of an encoded event lie above a call's arguments.
const bodyDepth = 5

func newDraft(event *Event) (*draft, error) {
	if event == nil {
		return nil, invalid("the event is null")
	}
	d := &draft{event: *event}
	if d.event.ID == "" {
		d.event.ID = uuid.NewString()
	}
	if err := d.event.check(); err != nil {
		return nil, err
	}
	delta, err := event.Delta.normalized()
	if err != nil {
		return nil, err
	}
	d.event.Delta = delta.In(storedScopes...)
	if d.artifacts, d.event.Artifacts, err = artifactDrafts(event.Artifacts); err != nil {
		return nil, err
	}
	if d.body, err = jsonx.Marshal(eventBody{eventFields(d.event), event.foreign}); err != nil {
		return nil, invalid("the event is not JSON: %v", err)
	}
	if len(d.body) > MaxEventBytes {
		return nil, fmt.Errorf("%w: the event has %d bytes and the limit is %d (16 MiB)", ErrTooLarge, len(d.body), MaxEventBytes)
	}
	if jsonx.Depth(d.body) > bodyDepth+MaxDepth {
		return nil, invalid("the event holds a value with more than %d levels of nesting", MaxDepth)
	}
	if len(d.body) <= inlineBodyBytes {
		return d, nil
	}
	if d.split, err = splitBodyOf(d.event); err != nil {
		return nil, err
	}
	return d, d.shorten()
}

func newDrafts(events []*Event) ([]*draft, error) {
	drafts := make([]*draft, len(events))
	for i, event := range events {
		var err error
		if drafts[i], err = newDraft(event); err != nil {
			return nil, err
		}
	}
	return drafts, nil
}

func (e *Event) check() error {
	switch i := slices.Index(e.parts(), nil); {
	case i >= 0:
		return invalid("content.parts[%d] is null", i)
	case e.Partial:
		return invalid("a partial event cannot be stored")
	case len(e.InvocationID) > MaxIDBytes:
		return checkID("invocation id", e.InvocationID)
	case e.Summary != nil && e.Summary.Content != nil && slices.Contains(e.Summary.Content.Parts, nil):
		return invalid("a part of the summary is null")
	case !fitsADK(e.Time) || e.Summary != nil && (!fitsADK(e.Summary.From) || !fitsADK(e.Summary.To)):
		return invalid("a time in the event is outside the years 1970 to 5138, which ADK's timestamps can carry")
	case e.Metadata[seqKey] != nil || e.Metadata[stateOpsKey] != nil:
		return invalid("the metadata keys %q and %q are reserved", seqKey, stateOpsKey)
	}
	return cmp.Or(checkID("event id", e.ID), checkID("event's author", e.Author))
}

// A placement is a draft at its place in the log.
type placement struct {
	entry entry
	body  json.RawMessage
}

func (d *draft) placedAt(e entry) placement {
	e.split = d.split
	return placement{e, d.body}
}

// event returns a copy of the event as a reader will find it.
func (p placement) event() (*Event, error) {
	e := p.entry
	if e.Mirror != nil {
		e.Mirror = e.Mirror.clone()
	}
	var err error
	if e.split != nil {
		e.Body, err = e.split.decode()
	} else {
		err = jsonx.Unmarshal(p.body, &e.Body)
	}
	if err != nil {
		return nil, err
	}
	return e.event(), nil
}

func eventsOf(placements []placement) ([]*Event, error) {
	events := make([]*Event, len(placements))
	for i, p := range placements {
		var err error
		if events[i], err = p.event(); err != nil {
			return nil, err
		}
	}
	return events, nil
}
