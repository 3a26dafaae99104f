package sessionstore

import (
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// ConfirmationCall names the call with which ADK's protocol asks a client to approve another call.
const ConfirmationCall = "adk_request_confirmation"

// maxClientCalls bounds the calls that wait for a client. Past it, a new turn closes the oldest.
const maxClientCalls = 100

// ReadConfirmation reads a client's answer to a ConfirmationCall, in either of ADK's forms.
func ReadConfirmation(result *genai.FunctionResponse) (Confirmation, error) {
	var answer struct {
		Confirmed *bool           `json:"confirmed"`
		Payload   json.RawMessage `json:"payload"`
	}
	data, err := jsonx.Marshal(result.Response)
	if wrapped, ok := result.Response["response"].(string); ok && len(result.Response) == 1 {
		data = []byte(wrapped)
	}
	if err != nil || json.Unmarshal(data, &answer) != nil || answer.Confirmed == nil {
		return Confirmation{}, invalid(`the response to %s must be {"confirmed": true} or {"confirmed": false}`, ConfirmationCall)
	}
	return Confirmation{Confirmed: *answer.Confirmed, Payload: answer.Payload}, nil
}

// answers is what a message's function responses bring to paused work.
type answers struct {
	// flow is the work that they carry on. It is empty if there is none.
	flow string
	// questions are that work's requests for approval among the calls that they answer.
	questions []openCall
	// ended counts those of its calls that they close.
	ended int
}

func (a answers) onlyProgress() bool { return a.flow != "" && a.ended == 0 }

// readAnswers checks a message's function responses against the open calls.
func (h head) readAnswers(message *Event) (answers, error) {
	var found answers
	open := slices.Clone(h.Open)
	for _, result := range message.Results() {
		i := findOpen(open, message, result)
		if i < 0 {
			return answers{}, invalid("newMessage has a functionResponse with the id %.80q, which answers no open call", result.ID)
		}
		call := open[i]
		if err := call.checkAnswer(result); err != nil {
			return answers{}, err
		}
		if !call.staysOpenAfter(result) {
			open = slices.Delete(open, i, i+1)
		}
		if h.Paused[call.Flow] == nil {
			continue
		}
		if found.flow != "" && found.flow != call.Flow {
			return answers{}, invalid("newMessage answers calls of different turns; send a message for each")
		}
		found.flow = call.Flow
		if !call.staysOpenAfter(result) {
			found.ended++
		}
		if call.Guards != nil {
			found.questions = append(found.questions, call)
		}
	}
	return found, nil
}

func (c openCall) checkAnswer(result *genai.FunctionResponse) error {
	if result.Name != c.Name {
		return invalid("the functionResponse with the id %.80q must have the name %q", result.ID, c.Name)
	}
	if c.Name != ConfirmationCall {
		return nil
	}
	_, err := ReadConfirmation(result)
	return err
}

// setAside keeps the checkpoint of a turn that paused, for as long as one of its calls is open.
func (h *head) setAside(turn turnRecord) {
	paused := map[string]json.RawMessage{}
	for _, call := range h.Open {
		checkpoint := h.Paused[call.Flow]
		if call.Flow == turn.Flow {
			checkpoint = nil
			if turn.Outcome == Paused {
				checkpoint = turn.Checkpoint
			}
		}
		if checkpoint != nil {
			paused[call.Flow] = checkpoint
		}
	}
	h.Paused = paused
}

// pause keeps a turn's work for the answers that it waits for, and closes its other calls.
func (c *change) pause(turn turnRecord) error {
	turn.Outcome = Paused
	c.head.setAside(turn)
	return c.closeCalls(abandoned)
}

// leavesWorkPaused reports whether the work of a turn that will go no further outlasts it.
func (h head) leavesWorkPaused(turn turnRecord) bool {
	switch {
	case turn.Outcome == Completed:
		return false
	case turn.OnlyProgress:
		return true
	case turn.Outcome == Cancelled:
		return false
	}
	// The turn failed or died, which must not cost the client a call that it has yet to answer.
	return slices.ContainsFunc(h.Open, func(call openCall) bool { return turn.ownsQuestion(call) || turn.inherits(call) })
}

// inherits reports whether an open call is one that the turn's work had left to the client before the turn began.
func (t turnRecord) inherits(call openCall) bool {
	return call.Flow == t.Flow && call.ForClient && call.Seq < t.First
}

// ownsQuestion reports whether an open call is a request for approval by the turn's work.
func (t turnRecord) ownsQuestion(call openCall) bool {
	return call.Flow == t.Flow && call.Guards != nil
}

// abandon closes what a turn that will go no further left open. If its work
// ends with it, that takes its approvals, since nothing could act on them.
func (c *change) abandon(turn turnRecord) error {
	if c.head.leavesWorkPaused(turn) {
		return c.pause(turn)
	}
	err := c.closeCalls(func(call openCall) bool { return abandoned(call) || turn.ownsQuestion(call) })
	c.head.setAside(turn)
	return err
}

func (c *change) closeOldest() error {
	if len(c.head.Open) <= maxClientCalls {
		return nil
	}
	if err := c.keepWaiting(); err != nil {
		return err
	}
	newest := c.head.Open[len(c.head.Open)-maxClientCalls-1].Seq
	return c.closeCalls(func(call openCall) bool { return call.Seq <= newest })
}

// Event returns one of the session's events, whole, however old.
func (t *Turn) Event(ctx context.Context, seq int64) (*Event, error) {
	for _, event := range slices.Concat(t.Events(), t.Window()) {
		if event.Seq == seq && !t.history.shortened[seq] {
			return event, nil
		}
	}
	return t.store.eventAt(ctx, t.latest(), seq)
}
