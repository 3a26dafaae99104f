package functions

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A document is a JSON response that may be too large to hold. Nothing is sent
// until it outgrows one chunk, so an early failure still gets its own status.
type document struct {
	x       *exchange
	pending []byte
	// last is the last byte written, and err the first failure.
	last byte
	err  error
}

func (d *document) text(text string) *document { return d.raw([]byte(text)) }

func (d *document) value(v any) *document {
	data, err := jsonx.Marshal(v)
	if d.err = cmp.Or(d.err, err); err != nil {
		return d
	}
	return d.raw(data)
}

// item prepares for the next item of an array.
func (d *document) item() *document {
	if d.last == '[' || d.last == 0 {
		return d
	}
	return d.text(",")
}

func (d *document) raw(data []byte) *document {
	if d.pending, d.last = append(d.pending, data...), data[len(data)-1]; len(d.pending) > writeChunk {
		d.flush()
	}
	return d
}

func (d *document) flush() {
	if d.err == nil && d.x.status == 0 {
		d.x.begin(http.StatusOK, "application/json")
	}
	if d.err == nil && d.x.write(d.pending) != nil {
		d.err = errClientLeft
	}
	d.pending = d.pending[:0]
}

func (d *document) close() error {
	d.flush()
	return d.err
}

// session writes a session whose events are read as they are sent. It leaves the object open for more members.
func (d *document) session(session *sessionstore.Session, events events) error {
	session.State = d.x.visibleState(session.State)
	data, err := session.MarshalJSON()
	if err != nil {
		return err
	}
	const empty = `"events":[]`
	inside := bytes.LastIndex(data, []byte(empty)) + len(empty) - 1
	d.raw(data[:inside])
	for event, err := range d.x.visibleEvents(events) {
		if err := cmp.Or(err, d.err); err != nil {
			return err
		}
		d.item().value(event)
	}
	return d.raw(data[inside : len(data)-1]).err
}
