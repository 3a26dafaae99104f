package gate

import (
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
)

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
