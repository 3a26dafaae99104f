package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// A Value is JSON that is yet to be written. Only this package can make one, so
// a state, an event or a session can get into a reply only through its filter.
type Value struct {
	write func(*document) error
}

// Events are read as they are sent.
type Events = iter.Seq2[*sessionstore.Event, error]

// stateless lists the types that can hold no state and no event, and so are the same for every caller.
type stateless interface {
	string | bool | int | []string | *genai.Part | *sessionstore.Artifact | ArtifactVersion |
		memorybank.Memory | sessionstore.SweepReport
}

// ArtifactVersion is ADK's ArtifactVersion.
type ArtifactVersion struct {
	Version      int                        `json:"version"`
	CanonicalURI string                     `json:"canonicalUri"`
	Metadata     map[string]json.RawMessage `json:"customMetadata"`
	CreateTime   float64                    `json:"createTime"`
	MIMEType     string                     `json:"mimeType,omitempty"`
}

// Plain is a value that needs no filter.
func Plain[T stateless](v T) Value {
	return Value{func(d *document) error { return d.encode(v) }}
}

// Null is JSON's null.
func Null() Value { return Static([]byte("null")) }

// Static is JSON that is part of the program. It is not for anything that was read from a store.
func Static(data []byte) Value {
	return Value{func(d *document) error { return d.raw(data) }}
}

// State is as much of a state as the caller may see.
func State(state sessionstore.State) Value {
	return Value{func(d *document) error { return d.encode(d.gate.audience.state(state)) }}
}

// Event is as much of an event as the caller may see.
func Event(event *sessionstore.Event) Value {
	return Value{func(d *document) error {
		data, err := d.gate.encode(func() ([]byte, error) { return d.gate.audience.encodeEvent(event) })
		if err != nil {
			return err
		}
		return d.raw(data)
	}}
}

// Session is as much of a session as the caller may see, with the given events, which may be nil, and any more members.
func Session(session *sessionstore.Session, events Events, more ...Member) Value {
	if events == nil {
		events = Items(session.Events)
	}
	return Value{func(d *document) error {
		visible := *session
		visible.State, visible.Events = d.gate.audience.state(session.State), nil
		data, err := visible.MarshalJSON()
		if err != nil {
			return err
		}
		// The state could hold the same text, but it comes first.
		listAt := bytes.LastIndex(data, []byte(`"events":[]`)) + len(`"events":`)
		if err := d.raw(data[:listAt]); err != nil {
			return err
		}
		if err := List(events, Event).write(d); err != nil {
			return err
		}
		if err := d.raw(data[listAt+len("[]") : len(data)-len("}")]); err != nil {
			return err
		}
		return d.closeObject(",", more)
	}}
}

// A Member is a part of an Object.
type Member struct {
	name  string
	value Value
}

// Field names a value. The name must need no escape.
func Field(name string, value Value) Member { return Member{name, value} }

// Object has the members in the order given.
func Object(members ...Member) Value {
	return Value{func(d *document) error {
		if err := d.text("{"); err != nil {
			return err
		}
		return d.closeObject("", members)
	}}
}

// closeObject writes the last members of an object. The separator goes before the first of them.
func (d *document) closeObject(separator string, members []Member) error {
	for _, member := range members {
		if err := d.text(separator + `"` + member.name + `":`); err != nil {
			return err
		}
		if err := member.value.write(d); err != nil {
			return err
		}
		separator = ","
	}
	return d.text("}")
}

// List is an array whose items are read as they are sent.
func List[T any](items iter.Seq2[T, error], valueOf func(T) Value) Value {
	return Value{func(d *document) error {
		if err := d.text("["); err != nil {
			return err
		}
		separator := ""
		for item, err := range items {
			if err != nil {
				return err
			}
			if err := d.text(separator); err != nil {
				return err
			}
			if err := valueOf(item).write(d); err != nil {
				return err
			}
			separator = ","
		}
		return d.text("]")
	}}
}

// Array is a List of what are already values.
func Array(values iter.Seq2[Value, error]) Value {
	return List(values, func(value Value) Value { return value })
}

// Items lets List take what is already at hand.
func Items[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// MaxHeldBytes bounds what is held of a reply that cannot begin yet.
const MaxHeldBytes = 8 << 20

// roomWait is short because a turn stands still meanwhile, and its events can be read from the store instead.
const roomWait = time.Second

// Hold encodes an event for a reply that cannot begin yet. ok is false if the gate can hold no more.
func (g *Gate) Hold(ctx context.Context, event *sessionstore.Event) (held Value, ok bool) {
	data, err := g.audience.encodeEvent(event)
	size := g.heldBytes + len(data)
	if err != nil || size > MaxHeldBytes || !findRoom(ctx, size) {
		return Value{}, false
	}
	g.heldBytes = size
	return Value{func(d *document) error { return d.raw(data) }}, true
}

// findRoom reports whether the request may hold so many bytes for its client.
func findRoom(ctx context.Context, bytes int) bool {
	if bytes <= writeChunk {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, roomWait)
	defer cancel()
	return membudget.Claim(ctx, membudget.Reply, bytes) == nil
}

// A document is a JSON response that may be too large to hold. Nothing is sent
// until it outgrows its buffer, so an early failure still gets its own status.
type document struct {
	gate    *Gate
	status  int
	pending []byte
}

func (d *document) text(text string) error { return d.raw([]byte(text)) }

// encode writes anything, so its caller must have asked the audience.
func (d *document) encode(v any) error {
	data, err := d.gate.encode(func() ([]byte, error) { return jsonx.Marshal(v) })
	if err != nil {
		return err
	}
	return d.raw(data)
}

func (d *document) raw(data []byte) error {
	if len(d.pending)+len(data) <= d.bufferBytes() {
		d.pending = append(d.pending, data...)
		return nil
	}
	if err := d.flush(); err != nil {
		return err
	}
	return d.gate.write(data)
}

// bufferBytes is larger for a reply that should state its length.
func (d *document) bufferBytes() int {
	if d.gate.status == 0 && d.gate.mayEndEarly.Load() {
		return MaxHeldBytes
	}
	return writeChunk
}

func (d *document) flush() error {
	membudget.Sending(d.gate.account)
	if d.gate.status == 0 {
		d.gate.begin(d.status, "application/json")
	}
	err := d.gate.write(d.pending)
	d.pending = d.pending[:0]
	return err
}

func (d *document) close() error {
	if d.gate.status == 0 {
		d.gate.stateLength(len(d.pending))
	}
	return d.flush()
}
