package sessionstore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/record"
)

// This file tracks the tool calls that have no result yet. It closes those that never will,
// and keeps those that wait for the client, such as approvals, across turns and rewinds.

// InterruptedResult returns the result of a call that was stored and never answered.
func InterruptedResult() map[string]any {
	return map[string]any{"error": "interrupted, outcome unknown: the call may or may not have taken effect, and was not run again"}
}

// An openCall is a stored tool call with no stored result. The head lists them,
// so that any instance can close them without reading the log.
type openCall struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	// Seq is that of the event that opened the call: its own, an approval, or a rewind.
	Seq        int64  `json:"seq"`
	Invocation string `json:"invocation,omitempty"`
	Author     string `json:"author"`
	Branch     string `json:"branch,omitempty"`
	// Made is the call's own seq, if a rewind has opened it again. Seq is then that of the rewind,
	// so that a release without this field closes the call when the rewind is undone.
	Made int64 `json:"made,omitempty"`
	// ForClient marks a call that outlives its turn, for the client to answer: a long-running call, or a question.
	ForClient bool `json:"forClient,omitempty"`
	// Flow names the paused work that the client's answer carries on.
	Flow string `json:"flow,omitempty"`
	// Guards is set on a question. It is the call that the question asks approval for.
	Guards *guardedCall `json:"guards,omitempty"`
	// Foreign marks a question that another program asked, in a store that it shares. Hearth has no checkpoint to carry on from.
	Foreign bool `json:"foreign,omitempty"`
}

type guardedCall struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
}

// findOpenCall returns the index of the call that one of an event's results answers, or -1.
// It takes the latest match, because some models use the same ids in every reply.
func findOpenCall(open []openCall, event *Event, result *genai.FunctionResponse) int {
	for i, call := range slices.Backward(open) {
		if call.mayBeAnsweredBy(event) && conversation.Answers(result, call.ID, call.Name) {
			return i
		}
	}
	return -1
}

// mayBeAnsweredBy lets the user answer any call, and an agent only the ordinary calls of its own branch.
func (c openCall) mayBeAnsweredBy(event *Event) bool {
	if event.Author == UserAuthor {
		return true
	}
	return !c.ForClient && c.Branch == event.Branch
}

// staysOpenAfter reports whether a result only tells of a long-running call's progress.
func (c openCall) staysOpenAfter(result *genai.FunctionResponse) bool {
	return c.ForClient && c.Name != ConfirmationCall && conversation.IsProgress(result)
}

// madeAt returns the seq of the event that has the call.
func (c openCall) madeAt() int64 { return cmp.Or(c.Made, c.Seq) }

func bySeq(a, b openCall) int { return cmp.Compare(a.Seq, b.Seq) }

// trackCalls keeps the head's open calls in step with an event that is being added at a seq.
func (h *head) trackCalls(event *Event, seq int64) {
	for _, result := range event.Results() {
		h.trackResult(event, result, seq)
	}
	for _, call := range event.Calls() {
		h.trackCall(event, call, seq)
	}
}

// trackResult closes the call that a result answers. If that was a question and the answer is yes, it opens the approved call.
func (h *head) trackResult(event *Event, result *genai.FunctionResponse, seq int64) {
	h.Turn.settleAnswer(event, result)
	i := findOpenCall(h.Open, event, result)
	if i < 0 || h.Open[i].staysOpenAfter(result) {
		return
	}
	closed := h.Open[i]
	h.Open = slices.Delete(h.Open, i, i+1)
	if closed.Guards == nil {
		return
	}
	answer, _ := ReadConfirmation(result) // An answer that cannot be read approves nothing.
	if !answer.Confirmed {
		return
	}
	// Track an approved call like a new one, so that a crash while it runs is closed the same way.
	h.Open = append(h.Open, openCall{
		ID:         closed.Guards.ID,
		Name:       closed.Guards.Name,
		Seq:        seq,
		Invocation: event.InvocationID,
		Author:     closed.Author,
		Branch:     closed.Branch,
	})
}

func (h *head) trackCall(event *Event, call *genai.FunctionCall, seq int64) {
	open := openCall{
		ID:         call.ID,
		Name:       call.Name,
		Seq:        seq,
		Invocation: event.InvocationID,
		Author:     event.Author,
		Branch:     event.Branch,
		ForClient:  slices.Contains(event.LongRunningToolIDs, call.ID),
	}
	if open.ForClient && event.InvocationID == h.Turn.Invocation {
		open.Flow = h.Turn.Flow
	}
	if call.Name == ConfirmationCall {
		_ = jsonx.Convert(call.Args["originalFunctionCall"], &open.Guards) // An imported question may guard nothing.
	}
	h.Open = append(h.Open, open)
}

// closeCalls gives each open call that matches a result, which says that it was interrupted or did not run.
func (c *change) closeCalls(match func(openCall) bool) error {
	events := c.head.closingEvents(match)
	// Hide the other calls while the results are added, or one with the same id could be taken as answered.
	stillOpen := slices.DeleteFunc(c.head.Open, match)
	c.head.Open = nil
	err := c.appendEvents(events...)
	c.head.Open = stillOpen
	return err
}

// closingEvents returns the results for the open calls that match, in one event for each reply that made some.
func (h head) closingEvents(match func(openCall) bool) []*Event {
	var events []*Event
	var previous openCall
	for _, call := range h.Open {
		if !match(call) {
			continue
		}
		sameReply := call.Seq == previous.Seq && call.Author == previous.Author && call.Branch == previous.Branch
		previous = call
		if !sameReply {
			events = append(events, &Event{
				InvocationID: call.Invocation,
				Author:       call.Author,
				Branch:       call.Branch,
				Content:      &genai.Content{Role: genai.RoleUser},
			})
		}
		result := InterruptedResult()
		if h.Turn.neverStarted(call) {
			result = notRunResult()
		}
		content := events[len(events)-1].Content
		content.Parts = append(content.Parts, &genai.Part{
			FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: result},
		})
	}
	return events
}

// endsWithTurn matches the calls that only their own turn could have answered.
func endsWithTurn(call openCall) bool { return !call.ForClient }

func anyCall(openCall) bool { return true }

// Pausing for the client.
//
// A turn that leaves calls for the client ends as Paused, and its checkpoint stays in head.Paused under the
// name of its flow. A later message that answers one of those calls starts its turn from that checkpoint.

// ConfirmationCall names the call with which ADK's protocol asks a client to approve another call.
const ConfirmationCall = "adk_request_confirmation"

// maxClientCalls bounds the calls that wait for a client. Past it, a new turn closes the oldest.
const maxClientCalls = 100

// ReadConfirmation reads a client's answer to a ConfirmationCall, in either of ADK's forms.
func ReadConfirmation(result *genai.FunctionResponse) (Confirmation, error) {
	var answer struct {
		Confirmed *bool           `json:"confirmed"`
		Payload   json.RawMessage `json:"payload"`
		Reason    json.RawMessage `json:"reason"`
	}
	err := decodeResponse(result.Response, &answer)
	if err != nil || answer.Confirmed == nil {
		return Confirmation{}, invalid(`the response to %s must be {"confirmed": true} or {"confirmed": false}`, ConfirmationCall)
	}
	var reason string
	_ = json.Unmarshal(answer.Reason, &reason) // It may be missing, or a client's own field of another type.
	return Confirmation{Confirmed: *answer.Confirmed, Payload: answer.Payload, Reason: abridge.Text(reason, MaxReasonBytes)}, nil
}

// decodeResponse reads the object itself, or the JSON text in {"response": "…"}.
func decodeResponse(response map[string]any, into any) error {
	if text, ok := response["response"].(string); ok && len(response) == 1 {
		return json.Unmarshal([]byte(text), into)
	}
	data, err := jsonx.Marshal(response)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// answers is what the function responses in a user's message mean for paused work.
type answers struct {
	// flow names the paused work that they carry on. It is empty if there is none.
	flow string
	// questions are the flow's requests for approval that they answer.
	questions []openCall
	// ended counts the flow's calls that they close.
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
		endsCall := !call.staysOpenAfter(result)
		if endsCall {
			open = slices.Delete(open, i, i+1)
		}
		if h.Paused[call.Flow] == nil {
			continue
		}
		if found.flow != "" && found.flow != call.Flow {
			return answers{}, invalid("newMessage answers calls of different turns; send a message for each")
		}
		found.flow = call.Flow
		if endsCall {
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
	if c.Foreign {
		return invalid("the approval %.80q was asked for by another program, such as ADK, and only that one can act on the answer", c.ID)
	}
	_, err := ReadConfirmation(result)
	return err
}

// updatePaused rebuilds head.Paused after a turn, so that it holds a checkpoint only for flows with an open call.
// The turn's own flow gets the turn's checkpoint if it paused, and none otherwise.
func (h *head) updatePaused(turn turnRecord) {
	var ownCheckpoint json.RawMessage
	if turn.Outcome == Paused {
		ownCheckpoint = turn.Checkpoint
	}
	paused := map[string]json.RawMessage{}
	for _, call := range h.Open {
		checkpoint := h.Paused[call.Flow]
		if call.Flow == turn.Flow {
			checkpoint = ownCheckpoint
		}
		if checkpoint != nil {
			paused[call.Flow] = checkpoint
		}
	}
	h.Paused = paused
}

// pause keeps a turn's checkpoint for the answers that it waits for, and closes its other calls.
func (c *change) pause(turn turnRecord) error {
	turn.Outcome = Paused
	c.head.updatePaused(turn)
	return c.closeCalls(endsWithTurn)
}

// leavesWorkPaused reports whether a turn's flow goes on waiting for the client, though the turn will go no further.
func (h head) leavesWorkPaused(turn turnRecord) bool {
	switch {
	case turn.Outcome == Completed:
		return false
	case turn.OnlyProgress:
		return true
	case turn.Outcome == Cancelled:
		return false
	}
	// The turn failed or died. That must not cost the client a call that it has yet to answer.
	return slices.ContainsFunc(h.Open, func(call openCall) bool { return turn.ownsQuestion(call) || turn.inherits(call) })
}

// inherits reports whether an earlier turn of this turn's flow left an open call to the client.
func (t turnRecord) inherits(call openCall) bool {
	return call.Flow == t.Flow && call.ForClient && call.Seq < t.First
}

// ownsQuestion reports whether an open call is a request for approval in this turn's flow.
func (t turnRecord) ownsQuestion(call openCall) bool {
	return call.Flow == t.Flow && call.Guards != nil
}

// closeAfterTurn closes the calls of a turn that will go no further.
// If its flow ends too, the flow's questions are closed as well, since nothing could act on an answer.
func (c *change) closeAfterTurn(turn turnRecord) error {
	if c.head.leavesWorkPaused(turn) {
		return c.pause(turn)
	}
	err := c.closeCalls(func(call openCall) bool { return endsWithTurn(call) || turn.ownsQuestion(call) })
	if err != nil {
		return err
	}
	c.head.updatePaused(turn)
	return nil
}

// closeExcessCalls closes the oldest open calls, so that no more than maxClientCalls are left.
func (c *change) closeExcessCalls() error {
	excess := len(c.head.Open) - maxClientCalls
	if excess <= 0 {
		return nil
	}
	if err := c.saveClientWait(); err != nil {
		return err
	}
	lastToClose := c.head.Open[excess-1].Seq
	return c.closeCalls(func(call openCall) bool { return call.Seq <= lastToClose })
}

// Approved calls.
//
// An approved call is in one of two states until its result is stored. While its question is in
// turnRecord.Answered it has certainly not started, so a failure costs nothing. StartApproved takes
// the question out, and from then on the call may have taken effect.

// notRunResult is the result of an approved call whose turn ended before it started.
func notRunResult() map[string]any {
	return map[string]any{"error": "this call did not run: its turn ended before it could start"}
}

// Awaits reports whether a call still waits for the client's answer. It looks only in the work that this turn carries on.
func (t turnInside) Awaits(callID string) bool {
	h := t.latest().head
	return slices.ContainsFunc(h.Open, func(call openCall) bool {
		return call.ForClient && call.ID == callID && call.Flow == h.Turn.Flow
	})
}

// Unstarted reports whether an approved call is known not to have started, in any attempt at this turn.
// questionID is the id of the question that the turn's message answered.
func (t turnInside) Unstarted(questionID string) bool {
	return slices.ContainsFunc(t.latest().head.Turn.Answered, func(question openCall) bool {
		return question.ID == questionID
	})
}

// StartApproved records that the calls behind these questions are about to run. Call it just before
// they do. If a turn fails without it, its questions are open again for whichever turn comes next.
func (t turnInside) StartApproved(questionIDs []string) error {
	t.lockCommits()
	defer t.unlockCommits()
	_, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		// Leave the questions alone if the turn has been stopped: without them, the calls count as possibly run.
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

// guards reports whether c is the question that was asked about a call.
func (c openCall) guards(callID, branch string) bool {
	return c.Guards != nil && c.Guards.ID == callID && c.Branch == branch
}

// settleAnswer forgets the question about a call that now has a result, such as one that was declined.
func (t *turnRecord) settleAnswer(event *Event, result *genai.FunctionResponse) {
	t.Answered = slices.DeleteFunc(t.Answered, func(question openCall) bool {
		return question.guards(result.ID, event.Branch)
	})
}

// neverStarted reports whether an open call was approved by this turn's message, and has not started.
func (t turnRecord) neverStarted(call openCall) bool {
	openedByMessage := !call.ForClient && call.Seq == t.First
	return openedByMessage && slices.ContainsFunc(t.Answered, func(question openCall) bool {
		return question.guards(call.ID, call.Branch)
	})
}

// reopenQuestions is for a turn that stopped before it started its approved calls.
// It pauses the turn's flow again, as if the answers had not come.
func (c *change) reopenQuestions() error {
	turn := c.head.Turn
	c.head.Open = slices.DeleteFunc(c.head.Open, turn.neverStarted)
	c.head.Open = append(c.head.Open, turn.Answered...)
	slices.SortStableFunc(c.head.Open, bySeq)
	return c.pause(turn)
}

// Rewinding what waits for the client.

// A clientWait is what a session waits for from its client: the open calls, and the checkpoints that answers start from.
//
// The log holds no checkpoints, so a rewind could not find them there. Before any event that closes
// such a call, the whole clientWait is therefore saved in a record named by that event's seq.
type clientWait struct {
	Open   []openCall                 `json:"open,omitempty"`
	Paused map[string]json.RawMessage `json:"paused,omitempty"`
}

func (h head) clientWait() clientWait {
	forClient := slices.DeleteFunc(slices.Clone(h.Open), endsWithTurn)
	return clientWait{Open: forClient, Paused: h.Paused}
}

// saveClientWait stores what the session waits for, as it stands before its next event.
func (c *change) saveClientWait() error {
	return c.putRecord(c.key.clientWaitRecord(c.head.Seq+1), c.head.clientWait())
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
	later, err := c.nextClientWait(seq)
	if err != nil {
		return clientWait{}, err
	}
	// Between seq and that point calls were only added, so taking those away leaves the answer.
	before := clientWait{Paused: map[string]json.RawMessage{}}
	for _, call := range later.Open {
		if call.madeAt() >= seq {
			continue
		}
		before.Open = append(before.Open, call)
		if checkpoint := later.Paused[call.Flow]; checkpoint != nil {
			before.Paused[call.Flow] = checkpoint
		}
	}
	return before, nil
}

// nextClientWait returns the first clientWait that was saved from a seq on, or else the present one.
func (c *change) nextClientWait(seq int64) (clientWait, error) {
	scan := record.Prefix(c.key.Owner().partition(), c.key.record(waitingPrefix).ID, 1)
	scan.From = c.key.clientWaitRecord(seq).ID
	records, err := c.scan(scan)
	if err != nil {
		return clientWait{}, err
	}
	if len(records) == 0 {
		return c.head.clientWait(), nil
	}
	var saved clientWait
	err = record.Decode(records[0], &saved)
	return saved, err
}

// rewindClientWait makes the session wait for what it did just before a seq. The rewind's own event must come next.
func (c *change) rewindClientWait(seq int64) error {
	before, err := c.clientWaitBefore(seq)
	if err != nil {
		return err
	}
	if len(c.head.Open) > 0 || len(before.Open) > 0 {
		// Save the present too, for an undo of this rewind.
		if err := c.saveClientWait(); err != nil {
			return err
		}
	}
	for i, call := range before.Open {
		before.Open[i] = c.head.reopened(call)
	}
	others := slices.DeleteFunc(c.head.Open, func(call openCall) bool { return call.ForClient })
	c.head.Open = slices.Concat(before.Open, others)
	slices.SortStableFunc(c.head.Open, bySeq)
	c.head.Paused = before.Paused
	return nil
}

// reopened returns a call as it is to stand after a rewind: unchanged if it is still open, or else opened by the next event.
func (h head) reopened(call openCall) openCall {
	for _, open := range h.Open {
		if open.ID == call.ID && open.madeAt() == call.madeAt() {
			return open
		}
	}
	call.Made = call.madeAt()
	call.Seq = h.Seq + 1
	return call
}
