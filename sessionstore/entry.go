package sessionstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/abridge"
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
	// Bounds is set on a rewind and on a summary.
	Bounds *historyBounds `json:"view,omitempty"`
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
	// bounds is the one that the event leaves, if it changes that.
	bounds *historyBounds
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

// A placedEvent is a draft at its place in the log.
type placedEvent struct {
	entry entry
	body  json.RawMessage
}

func (d *draft) placedAt(e entry) placedEvent {
	e.split = d.split
	return placedEvent{e, d.body}
}

// event returns a copy of the event as a reader will find it.
func (p placedEvent) event() (*Event, error) {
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

func eventsOf(placements []placedEvent) ([]*Event, error) {
	events := make([]*Event, len(placements))
	for i, p := range placements {
		var err error
		if events[i], err = p.event(); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// encodeEntry returns an entry's line in the log. What is too large for a page goes in blobs.
func (c *change) encodeEntry(e entry, body []byte) ([]byte, error) {
	full := c.lineBytes >= inlineCommitBytes
	e.Mirror = storedMirror(e.Mirror)
	if e.Mirror.size(SessionScope) > inlineMirrorBytes || full && e.Mirror != nil {
		data, err := jsonx.Marshal(e.Mirror)
		if err != nil {
			return nil, err
		}
		e.Mirror, e.MirrorBlob = nil, c.addBlob(data)
	}
	if len(body) > inlineBodyBytes || full {
		e.BodyBlob = c.addBlob(body)
		return jsonx.Marshal(e)
	}
	line, err := jsonx.Marshal(e)
	if err != nil {
		return nil, err
	}
	return slices.Concat(line[:len(line)-1], []byte(`,"body":`), body, []byte("}")), nil
}

// An event's mirror is what its adds, appends and deletes left in session scope. It is for
// ADK's clients, which know only sets. The store itself never applies one.

// maxMirrorBytes bounds a stored mirror, or each append would store its whole list again.
const maxMirrorBytes = 4 << 10

// mirror returns the whole mirror of a delta, given the state that it led to.
func mirror(delta Delta, after State) State {
	var mirrored State
	for _, op := range delta.In(SessionScope) {
		if op.Kind == OpSet {
			continue
		}
		if mirrored == nil {
			mirrored = State{}
		}
		mirrored[op.Key] = mirroredValue(after, op.Key)
	}
	return mirrored
}

// mirroredValue is null for a key that was deleted.
func mirroredValue(state State, key string) json.RawMessage {
	if state[key] == nil {
		return json.RawMessage("null")
	}
	return state[key]
}

// storedMirror returns as many keys of a mirror as fit maxMirrorBytes, the smallest values first.
func storedMirror(whole State) State {
	bySize := func(a, b string) int {
		return cmp.Or(cmp.Compare(len(whole[a]), len(whole[b])), cmp.Compare(a, b))
	}
	var kept State
	size := len("{")
	for _, key := range slices.SortedFunc(maps.Keys(whole), bySize) {
		quotedKey, _ := jsonx.Marshal(key) // A string always encodes.
		size += len(quotedKey) + len(":") + len(whole[key]) + len(",")
		if size > maxMirrorBytes {
			break
		}
		if kept == nil {
			kept = State{}
		}
		kept[key] = whole[key]
	}
	return kept
}

// A large event is stored with a short form beside it: no bytes of files, and very
// long results cut. A window that has no room for the event holds that.
const (
	shortResultBytes = 256 << 10
	// A larger short form is a blob, since each append rewrites its page.
	inlineShortBytes = 4 << 10
)

// encodeShort returns the body of an event's short form.
func encodeShort(event *Event) ([]byte, error) {
	short := *event
	short.Content = abridge.Content(event.Content, shortResultBytes)
	return jsonx.Marshal(eventBody{eventFields: eventFields(short)})
}

// shorten gives a draft whose body is a blob a short form, if that saves a quarter of it.
func (d *draft) shorten() error {
	canBeCut := func(part *genai.Part) bool { return part.InlineData != nil || part.FunctionResponse != nil }
	if !slices.ContainsFunc(d.event.parts(), canBeCut) && len(d.event.foreign) == 0 {
		return nil
	}
	short, err := encodeShort(&d.event)
	if err != nil {
		return err
	}
	if len(short) <= len(d.body)*3/4 {
		d.short = short
	}
	return nil
}

// addShort puts a short form in its entry, or in a blob.
func (c *change) addShort(e *entry, short json.RawMessage) {
	switch {
	case short == nil:
	case len(short) > inlineShortBytes || c.lineBytes >= inlineCommitBytes:
		e.ShortBlob = c.addBlob(short)
	default:
		e.Short = short
	}
}

func (e *entry) hasShort() bool { return e.Short != nil || e.ShortBlob != nil }

// smallestBlobBytes is the size of the entry's smallest form, if its body is a blob.
func (e *entry) smallestBlobBytes() int {
	switch {
	case e.BodyBlob == nil:
		return 0
	case e.ShortBlob != nil:
		return e.ShortBlob.Size
	case e.Short != nil:
		return len(e.Short)
	}
	return e.BodyBlob.Size
}

// useShort makes the entry resolve to its short form, if it has one that can be read.
func (e *entry) useShort() {
	if e.ShortBlob != nil {
		e.BodyBlob = e.ShortBlob
		return
	}
	short := new(eventBody)
	if e.Short != nil && jsonx.Unmarshal(e.Short, short) == nil {
		e.Body, e.BodyBlob = short, nil
	}
}

// readShort makes the short form of an entry that was stored without one. It keeps nothing else of the body.
func (s *Store) readShort(ctx context.Context, snap *snapshot, e *entry) error {
	scratch := *e
	events, err := s.readEvents(ctx, snap, []*entry{&scratch})
	if err != nil {
		return err
	}
	e.Short, err = encodeShort(events[0])
	return err
}

// bulkBytes is the size from which a part's text or file is worth setting aside.
const bulkBytes = 4 << 10

// A splitBody is a large event's body with its long texts and files set aside.
// JSON would give those back unchanged, so a copy of the event need not decode them.
type splitBody struct {
	rest []byte
	bulk []bulkPart
	// sharesFiles says that the files stay as they are for as long as a copy is in use, so that it may share them.
	sharesFiles bool
}

// A bulkPart is what was taken out of one of the content's parts.
type bulkPart struct {
	index int
	text  string
	file  []byte
}

// splitBodyOf returns nil if the event has nothing to set aside.
func splitBodyOf(event Event) (*splitBody, error) {
	parts := slices.Clone(event.parts())
	var bulk []bulkPart
	for i, original := range parts {
		// JSON replaces what is not UTF-8.
		hasText := len(original.Text) >= bulkBytes && utf8.ValidString(original.Text)
		hasFile := original.InlineData != nil && len(original.InlineData.Data) >= bulkBytes
		if !hasText && !hasFile {
			continue
		}
		part, taken := *original, bulkPart{index: i}
		if hasText {
			taken.text, part.Text = part.Text, ""
		}
		if hasFile {
			file := *part.InlineData
			taken.file, file.Data = file.Data, nil
			part.InlineData = &file
		}
		parts[i] = &part
		bulk = append(bulk, taken)
	}
	if len(bulk) == 0 {
		return nil, nil
	}
	event.Content = &genai.Content{Role: event.Content.Role, Parts: parts}
	rest, err := jsonx.Marshal(eventBody{eventFields(event), event.foreign})
	return &splitBody{rest: rest, bulk: bulk}, err
}

// decode returns what decoding the whole body would.
func (s *splitBody) decode() (*eventBody, error) {
	body := new(eventBody)
	if err := jsonx.Unmarshal(s.rest, body); err != nil {
		return nil, err
	}
	for _, taken := range s.bulk {
		part := body.Content.Parts[taken.index]
		if taken.text != "" {
			part.Text = taken.text
		}
		switch {
		case taken.file == nil:
		case s.sharesFiles:
			part.InlineData.Data = taken.file
		default:
			part.InlineData.Data = slices.Clone(taken.file)
		}
	}
	return body, nil
}
