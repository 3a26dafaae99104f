package sessionstore

import (
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/abridge"
)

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

// leastBlobBytes is the size of the entry's smallest form, if its body is a blob.
func (e *entry) leastBlobBytes() int {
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
	events, err := s.resolve(ctx, snap, []*entry{&scratch})
	if err != nil {
		return err
	}
	e.Short, err = encodeShort(events[0])
	return err
}
