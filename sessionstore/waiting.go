package sessionstore

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
)

// waiting is what a session waits for from its client: the calls, and the work that their answers carry on.
//
// The log does not hold paused work, so a rewind could not find it there. Before an
// event that takes something away from it, it is kept in a record named by that event's seq.
type waiting struct {
	Open   []openCall                 `json:"open,omitempty"`
	Paused map[string]json.RawMessage `json:"paused,omitempty"`
}

const waitingPrefix = "waiting."

func waitingName(seq int64) string { return fmt.Sprintf("%s%016x", waitingPrefix, seq) }

func (h head) waiting() waiting {
	return waiting{Open: slices.DeleteFunc(slices.Clone(h.Open), abandoned), Paused: h.Paused}
}

// keepWaiting stores what the session waits for, as it stands before its next event.
func (c *change) keepWaiting() error {
	return c.put(c.key.record(waitingName(c.head.Seq+1)), c.head.waiting())
}

// answersClientCall reports whether an event gives a result, or progress, for a call that waits for the client.
func (h head) answersClientCall(event *Event) bool {
	for _, result := range event.Results() {
		i := findOpen(h.Open, event, result)
		if i >= 0 && h.Open[i].ForClient {
			return true
		}
	}
	return false
}

// waitingBefore returns what the session waited for just before a seq.
func (c *change) waitingBefore(seq int64) (waiting, error) {
	scan := record.Prefix(c.key.Owner().partition(), c.key.record(waitingPrefix).ID, 1)
	scan.From = c.key.record(waitingName(seq)).ID
	records, err := c.scan(scan)
	if err != nil {
		return waiting{}, err
	}
	// Up to the first record from that point on, or else up to now, calls have only been added.
	later := c.head.waiting()
	if len(records) > 0 {
		later = waiting{}
		if err := record.Decode(records[0], &later); err != nil {
			return waiting{}, err
		}
	}
	then := waiting{Paused: map[string]json.RawMessage{}}
	for _, call := range later.Open {
		if call.madeAt() >= seq {
			continue
		}
		then.Open = append(then.Open, call)
		if checkpoint := later.Paused[call.Flow]; checkpoint != nil {
			then.Paused[call.Flow] = checkpoint
		}
	}
	return then, nil
}

// rewindWaiting makes the session wait for what it did just before a seq. The rewind's own event must come next.
func (c *change) rewindWaiting(seq int64) error {
	then, err := c.waitingBefore(seq)
	if err != nil {
		return err
	}
	if len(c.head.Open)+len(then.Open) > 0 {
		if err := c.keepWaiting(); err != nil {
			return err
		}
	}
	for i, call := range then.Open {
		now := slices.IndexFunc(c.head.Open, func(open openCall) bool { return open.ID == call.ID && open.madeAt() == call.madeAt() })
		if now >= 0 {
			then.Open[i] = c.head.Open[now]
		} else {
			then.Open[i].Made, then.Open[i].Seq = call.madeAt(), c.head.Seq+1
		}
	}
	others := slices.DeleteFunc(c.head.Open, func(call openCall) bool { return call.ForClient })
	c.head.Open = slices.Concat(then.Open, others)
	slices.SortStableFunc(c.head.Open, bySeq)
	c.head.Paused = then.Paused
	return nil
}
