package sessionstore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/record"
)

// InterruptedResult returns the result of a call that was stored and never answered.
func InterruptedResult() map[string]any {
	return map[string]any{"error": "interrupted, outcome unknown: the call may or may not have taken effect, and was not run again"}
}

// An openCall is a stored tool call with no stored result. The head lists them,
// so that any instance can close them without reading the log.
type openCall struct {
	ID         string `json:"id,omitempty"`
	Name       string `json:"name"`
	Seq        int64  `json:"seq"`
	Invocation string `json:"invocation,omitempty"`
	Author     string `json:"author"`
	Branch     string `json:"branch,omitempty"`
	// Made is the call's own seq if a rewind has opened it again. Seq is then that of the rewind,
	// so that a release which knows no more than Seq closes the call when the rewind is undone.
	Made int64 `json:"made,omitempty"`
	// ForClient marks a call that outlives its turn, for the client to answer.
	ForClient bool `json:"forClient,omitempty"`
	// Flow is that of the turn which made the call.
	Flow string `json:"flow,omitempty"`
	// Guards is the call that this one asks approval for.
	Guards *guardedCall `json:"guards,omitempty"`
}

type guardedCall struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
}

// findOpenCall returns the place of the call that an event's result answers, or -1. Some models use the same ids in every reply.
func findOpenCall(open []openCall, event *Event, result *genai.FunctionResponse) int {
	matches := func(c openCall) bool {
		return conversation.Answers(result, c.ID, c.Name) && (event.Author == UserAuthor || !c.ForClient && c.Branch == event.Branch)
	}
	for i, call := range slices.Backward(open) {
		if matches(call) {
			return i
		}
	}
	return -1
}

// staysOpenAfter reports whether a result only tells of a long-running call's progress.
func (c openCall) staysOpenAfter(result *genai.FunctionResponse) bool {
	return c.ForClient && c.Name != ConfirmationCall && conversation.IsProgress(result)
}

// madeAt returns the seq of the event that has the call.
func (c openCall) madeAt() int64 { return cmp.Or(c.Made, c.Seq) }

func bySeq(a, b openCall) int { return cmp.Compare(a.Seq, b.Seq) }

func (h *head) trackCalls(event *Event, seq int64) {
	for _, result := range event.Results() {
		h.Turn.settleAnswer(event, result)
		i := findOpenCall(h.Open, event, result)
		if i < 0 || h.Open[i].staysOpenAfter(result) {
			continue
		}
		call := h.Open[i]
		h.Open = slices.Delete(h.Open, i, i+1)
		if call.Guards == nil {
			continue
		}
		// An approved call is as open as a new one, so a crash while it runs is closed the same way.
		if answer, _ := ReadConfirmation(result); answer.Confirmed {
			h.Open = append(h.Open, openCall{
				ID: call.Guards.ID, Name: call.Guards.Name, Seq: seq, Invocation: event.InvocationID, Author: call.Author, Branch: call.Branch,
			})
		}
	}
	for _, call := range event.Calls() {
		open := openCall{
			ID: call.ID, Name: call.Name, Seq: seq, Invocation: event.InvocationID, Author: event.Author,
			Branch: event.Branch, ForClient: slices.Contains(event.LongRunningToolIDs, call.ID),
		}
		if open.ForClient && event.InvocationID == h.Turn.Invocation {
			open.Flow = h.Turn.Flow
		}
		if call.Name == ConfirmationCall {
			_ = jsonx.Convert(call.Args["originalFunctionCall"], &open.Guards) // An imported one may guard nothing.
		}
		h.Open = append(h.Open, open)
	}
}

// closeCalls answers the open calls that match as interrupted, or as not run, with one event for each reply that made some.
func (c *change) closeCalls(match func(openCall) bool) error {
	var events []*Event
	var last openCall
	for _, call := range c.head.Open {
		if !match(call) {
			continue
		}
		if call.Seq != last.Seq || call.Author != last.Author || call.Branch != last.Branch {
			last = call
			events = append(events, &Event{
				InvocationID: call.Invocation, Author: call.Author, Branch: call.Branch,
				Content: &genai.Content{Role: genai.RoleUser},
			})
		}
		result := InterruptedResult()
		if c.head.Turn.neverStarted(call) {
			result = notRunResult()
		}
		content := events[len(events)-1].Content
		content.Parts = append(content.Parts, &genai.Part{
			FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: result},
		})
	}
	// The rest are set aside meanwhile, or a result could be taken for that of another call with its id.
	rest := slices.DeleteFunc(c.head.Open, match)
	c.head.Open = nil
	err := c.appendEvents(events...)
	c.head.Open = rest
	return err
}

func endsWithTurn(call openCall) bool { return !call.ForClient }

func anyCall(openCall) bool { return true }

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
		i := findOpenCall(open, message, result)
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

// updatePaused keeps the checkpoint of a turn that paused, for as long as one of its calls is open.
func (h *head) updatePaused(turn turnRecord) {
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
	c.head.updatePaused(turn)
	return c.closeCalls(endsWithTurn)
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

// closeAfterTurn closes what a turn that will go no further left open. If its work
// ends with it, that takes its approvals, since nothing could act on them.
func (c *change) closeAfterTurn(turn turnRecord) error {
	if c.head.leavesWorkPaused(turn) {
		return c.pause(turn)
	}
	err := c.closeCalls(func(call openCall) bool { return endsWithTurn(call) || turn.ownsQuestion(call) })
	c.head.updatePaused(turn)
	return err
}

func (c *change) closeExcessCalls() error {
	if len(c.head.Open) <= maxClientCalls {
		return nil
	}
	if err := c.saveClientWait(); err != nil {
		return err
	}
	newest := c.head.Open[len(c.head.Open)-maxClientCalls-1].Seq
	return c.closeCalls(func(call openCall) bool { return call.Seq <= newest })
}

// An approved call is in one of two states until its result is stored. While its question is in
// turnRecord.Answered it has certainly not started, so a failure costs nothing. StartApproved takes
// the question out, and from then on the call may have taken effect.

// notRunResult is the result of an approved call whose turn ended before it started.
func notRunResult() map[string]any {
	return map[string]any{"error": "this call did not run: its turn ended before it could start"}
}

// Awaits reports whether the call with an id, in the work that this turn carries on, waits for the client's answer.
func (t *Turn) Awaits(callID string) bool {
	h := t.latest().head
	return slices.ContainsFunc(h.Open, func(call openCall) bool {
		return call.ForClient && call.ID == callID && call.Flow == h.Turn.Flow
	})
}

// Unstarted reports whether the call that the turn's message approves, by answering
// the question with this id, is known not to have started in any attempt at the turn.
func (t *Turn) Unstarted(questionID string) bool {
	return slices.ContainsFunc(t.latest().head.Turn.Answered, func(question openCall) bool {
		return question.ID == questionID
	})
}

// StartApproved records that the calls behind these questions are about to run. Call it just before
// they do. If a turn fails without it, its questions are open again for whichever turn comes next.
func (t *Turn) StartApproved(questionIDs []string) error {
	t.commitLock <- struct{}{}
	defer func() { <-t.commitLock }()
	_, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		// Once the mark is set the calls are in doubt, so a turn that has been stopped does not set it.
		if err := context.Cause(t.ctx); err != nil {
			return err
		}
		c.head.Turn.Answered = slices.DeleteFunc(c.head.Turn.Answered, func(question openCall) bool {
			return slices.Contains(questionIDs, question.ID)
		})
		return nil
	})
	return err
}

// guards reports whether a question is the one that was asked about a call.
func (question openCall) guards(callID, branch string) bool {
	return question.Guards != nil && question.Guards.ID == callID && question.Branch == branch
}

// settleAnswer forgets the question about a call that now has a result, such as one that was declined.
func (t *turnRecord) settleAnswer(event *Event, result *genai.FunctionResponse) {
	t.Answered = slices.DeleteFunc(t.Answered, func(question openCall) bool {
		return question.guards(result.ID, event.Branch)
	})
}

// neverStarted reports whether an open call is one that was approved in this turn and has not started.
func (t turnRecord) neverStarted(call openCall) bool {
	return !call.ForClient && call.Seq == t.First && slices.ContainsFunc(t.Answered, func(question openCall) bool {
		return question.guards(call.ID, call.Branch)
	})
}

// reopenQuestions leaves the work of a turn that stopped before it acted on its answers paused, as if they had not come.
func (c *change) reopenQuestions() error {
	turn := c.head.Turn
	c.head.Open = slices.DeleteFunc(c.head.Open, turn.neverStarted)
	c.head.Open = append(c.head.Open, turn.Answered...)
	slices.SortStableFunc(c.head.Open, bySeq)
	return c.pause(turn)
}

// clientWait is what a session waits for from its client: the calls, and the work that their answers carry on.
//
// The log does not hold paused work, so a rewind could not find it there. Before an
// event that takes something away from it, it is kept in a record named by that event's seq.
type clientWait struct {
	Open   []openCall                 `json:"open,omitempty"`
	Paused map[string]json.RawMessage `json:"paused,omitempty"`
}

func (h head) clientWait() clientWait {
	return clientWait{Open: slices.DeleteFunc(slices.Clone(h.Open), endsWithTurn), Paused: h.Paused}
}

// saveClientWait stores what the session waits for, as it stands before its next event.
func (c *change) saveClientWait() error {
	return c.putRecord(c.key.record(waitingName(c.head.Seq+1)), c.head.clientWait())
}

// answersClientCall reports whether an event gives a result, or progress, for a call that waits for the client.
func (h head) answersClientCall(event *Event) bool {
	for _, result := range event.Results() {
		i := findOpenCall(h.Open, event, result)
		if i >= 0 && h.Open[i].ForClient {
			return true
		}
	}
	return false
}

// clientWaitBefore returns what the session waited for just before a seq.
func (c *change) clientWaitBefore(seq int64) (clientWait, error) {
	scan := record.Prefix(c.key.Owner().partition(), c.key.record(waitingPrefix).ID, 1)
	scan.From = c.key.record(waitingName(seq)).ID
	records, err := c.scan(scan)
	if err != nil {
		return clientWait{}, err
	}
	// Up to the first record from that point on, or else up to now, calls have only been added.
	later := c.head.clientWait()
	if len(records) > 0 {
		later = clientWait{}
		if err := record.Decode(records[0], &later); err != nil {
			return clientWait{}, err
		}
	}
	then := clientWait{Paused: map[string]json.RawMessage{}}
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

// rewindClientWait makes the session wait for what it did just before a seq. The rewind's own event must come next.
func (c *change) rewindClientWait(seq int64) error {
	then, err := c.clientWaitBefore(seq)
	if err != nil {
		return err
	}
	if len(c.head.Open)+len(then.Open) > 0 {
		if err := c.saveClientWait(); err != nil {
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
