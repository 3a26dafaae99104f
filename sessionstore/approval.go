package sessionstore

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file says who may answer a request for approval, and records who did.
//
// Both facts are in the log: the question names its approver, and the message that answers names its sender.
// They cannot be in the head, from which an earlier release would drop them.

// The values of Approval.Approver.
const (
	// ApproverUser lets the session's user answer, or staff in their place.
	ApproverUser = "user"
	// ApproverStaff lets no end user answer.
	ApproverStaff = "staff"
)

// An Approval is a request to approve a tool call.
type Approval struct {
	// ID is the id of the question, which the answer must carry.
	ID        string `json:"id"`
	App       string `json:"-"`
	User      string `json:"-"`
	SessionID string `json:"sessionId"`
	Tool      string `json:"tool"`
	// Args is null if they have over 256 KiB. In a Delivery the calls that wait together share that limit. The session has them.
	Args       json.RawMessage `json:"args"`
	Hint       string          `json:"hint"`
	Approver   string          `json:"approver"`
	CreateTime time.Time       `json:"createTime"`
	// Reopened says that a rewind has opened the question again, so the tool may have run on an earlier answer.
	Reopened bool `json:"reopened,omitempty"`
	// LastAnswer is that earlier answer, if it is known.
	LastAnswer *LastAnswer `json:"lastAnswer,omitempty"`
}

// A LastAnswer is the answer that a question had before a rewind opened it again.
type LastAnswer struct {
	Confirmed  bool     `json:"confirmed"`
	Reason     string   `json:"reason,omitempty"`
	AnsweredBy Answerer `json:"answeredBy"`
}

// approvalOf reads a question. It sets no time.
func approvalOf(session Key, call *genai.FunctionCall) (Approval, error) {
	var question struct {
		Call struct {
			Name string          `json:"name"`
			Args json.RawMessage `json:"args"`
		} `json:"originalFunctionCall"`
		Confirmation Confirmation `json:"toolConfirmation"`
	}
	question.Call.Args = json.RawMessage("{}")
	if err := jsonx.Convert(call.Args, &question); err != nil {
		return Approval{}, invalid("the request for approval %.80q: %v", call.ID, err)
	}
	approval := Approval{
		ID: call.ID, App: session.App, User: session.User, SessionID: session.ID,
		Tool: question.Call.Name, Args: question.Call.Args,
		Hint: abridge.Text(question.Confirmation.Hint, maxErrorBytes), Approver: ApproverUser,
	}
	if call.Args[conversation.ApproverArg] == ApproverStaff {
		approval.Approver = ApproverStaff
	}
	return approval, nil
}

// approvalIn reads one of an event's questions.
func approvalIn(session Key, event *Event, id string) (Approval, error) {
	for _, call := range event.Calls() {
		if call.Name == ConfirmationCall && call.ID == id {
			return approvalOf(session, call)
		}
	}
	return Approval{}, fmt.Errorf("%w: the event %d lacks the request for approval %.80q", ErrFormat, event.Seq, id)
}

// questions returns the requests for approval that have no final answer. One that the latest
// turn's message answers is among them until its call starts, since it opens again if that turn fails.
func (h head) questions() []openCall {
	isOther := func(call openCall) bool {
		return call.Guards == nil || !call.ForClient || call.Flow == "" || call.Foreign
	}
	calls := slices.Clone(h.Open)
	if h.Turn.resumable() {
		calls = append(calls, h.Turn.Answered...)
	}
	return slices.DeleteFunc(calls, isOther)
}

func questionWithID(questions []openCall, id string) (openCall, bool) {
	i := slices.IndexFunc(questions, func(question openCall) bool { return question.ID == id })
	if i < 0 {
		return openCall{}, false
	}
	return questions[i], true
}

// hasAnswerUnderWay reports whether one of the head's questions has an answer that a turn or a run has yet to act on.
func (h head) hasAnswerUnderWay(id string, runs agenda, now time.Time) bool {
	_, inTurn := questionWithID(h.Turn.Answered, id)
	turnGoesOn := h.Turn.OfRun || h.Turn.Lease.isLive(now)
	return inTurn && turnGoesOn || runs.answerer(id) != ""
}

// answerer returns the id of the run that brings the answer to a question, or "".
func (a agenda) answerer(questionID string) string {
	for _, entry := range a.Runs {
		if slices.Contains(entry.Answers, questionID) && entry.Stage != RunWaiting {
			return entry.ID
		}
	}
	return ""
}

// Answers.

// MaxReasonBytes bounds the reason of an answer, and the comment of a Feedback.
const MaxReasonBytes = 4 << 10

// An Answer grants or declines an Approval.
type Answer struct {
	Session Key
	// ID is that of the Approval.
	ID        string
	Confirmed bool
	// Reason is shown to the model, and the session's user can read it. It may be empty.
	Reason string
	// Sender is the id of whoever answers, if that is known. EndUser says that they are not staff.
	Sender  string
	EndUser bool
}

// RunRequest returns the request for the run that acts on the answer. Give it to runs.Dispatcher.Create, which may refuse
// it with ErrNoApproval, ErrAnswered or ErrForbidden. Staff's answer is accepted even if the user is over their budget.
func (a Answer) RunRequest() (RunRequest, error) {
	if err := checkID("approval id", a.ID); err != nil {
		return RunRequest{}, err
	}
	if len(a.Reason) > MaxReasonBytes {
		return RunRequest{}, invalid("the reason has %d bytes and the limit is %d", len(a.Reason), MaxReasonBytes)
	}
	response := &genai.FunctionResponse{ID: a.ID, Name: ConfirmationCall, Response: map[string]any{"confirmed": a.Confirmed}}
	if a.Reason != "" {
		response.Response["reason"] = a.Reason
	}
	message := genai.NewContentFromParts([]*genai.Part{{FunctionResponse: response}}, genai.RoleUser)
	return RunRequest{Session: a.Session, Message: message, Sender: a.Sender, EndUser: a.EndUser, answers: a.ID}, nil
}

// An Answerer is whoever answered a request for approval.
type Answerer struct {
	// ID is empty for a trusted caller that gave none.
	ID    string `json:"id,omitempty"`
	Staff bool   `json:"staff"`
}

// AnsweredBy returns who sent a message that answers a request for approval. It is zero if that was not recorded.
func (e *Event) AnsweredBy() Answerer {
	var who Answerer
	if e.Author == UserAuthor && e.Metadata[conversation.AnsweredByKey] != nil {
		_ = json.Unmarshal(e.Metadata[conversation.AnsweredByKey], &who) // An imported event may use the key for something else.
	}
	return who
}

// noteAnswerer records a request's sender on its message, if that answers a request for approval.
func (r TurnRequest) noteAnswerer(message *Event) error {
	isAnswer := func(result *genai.FunctionResponse) bool { return result.Name == ConfirmationCall }
	if !slices.ContainsFunc(message.Results(), isAnswer) {
		return nil
	}
	who := Answerer{ID: r.Sender, Staff: !r.EndUser}
	if due := inside.Of(&r).Run; due != nil {
		who.ID = due.seen.Sender
	}
	if r.EndUser {
		who.ID = r.Session.User
	}
	if who.ID != "" {
		if err := checkID("id of whoever answers", who.ID); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(who)
	message.setMetadata(conversation.AnsweredByKey, encoded)
	return err
}

// checkAnswerer refuses an end user's answer to a question that is for staff.
func (c *change) checkAnswerer(questions []openCall, endUser bool) error {
	if !endUser {
		return nil
	}
	for _, question := range questions {
		event, err := c.eventAt(question.madeAt())
		if err != nil {
			return err
		}
		approval, err := approvalIn(c.key, event, question.ID)
		if err != nil {
			return err
		}
		if approval.Approver == ApproverStaff {
			return fmt.Errorf("%w: only staff can answer the request to approve %s", ErrForbidden, approval.Tool)
		}
	}
	return nil
}

// checkAnswers refuses a turn's answers that its sender may not give, or that come after one which a run has accepted.
func (a *admission) checkAnswers(c *change, questions []openCall) error {
	if err := c.checkAnswerer(questions, a.EndUser); err != nil {
		return err
	}
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	for _, question := range questions {
		runID := book.agenda.answerer(question.ID)
		isOwn := a.Run != nil && a.Run.run().ID == runID
		// A run that has its turn already is being overtaken by this one, and will never act on its answer.
		isAhead := slices.ContainsFunc(book.agenda.inStage(RunScheduled), func(entry agendaEntry) bool { return entry.ID == runID })
		if isAhead && !isOwn {
			return alreadyAnswered(question.ID)
		}
	}
	return nil
}

// noteAnswers records on a new run which questions its message answers, and who did that.
func (d *runDraft) noteAnswers(request RunRequest) {
	for _, result := range d.message.event.Results() {
		if result.Name != ConfirmationCall {
			continue
		}
		d.run.Sender = request.Sender
		// An answer that is set for later, such as a refusal after a day, holds back no other.
		if !d.isForLater() {
			d.run.Answers = append(d.run.Answers, result.ID)
		}
	}
	d.run.Run.StaffAnswer = request.answers != "" && !request.EndUser
}

// checkHasQuestion tells why an Answer is to no open question: that is closed, or it never existed.
func (c *change) checkHasQuestion(id string) error {
	if _, isOpen := questionWithID(c.head.questions(), id); isOpen {
		return nil
	}
	r, err := c.readRecord(c.key.approvalRecord(id))
	if err != nil {
		return err
	}
	if r.Version == backend.Absent {
		return fmt.Errorf("%w: %.80s", ErrNoApproval, id)
	}
	return alreadyAnswered(id)
}

func alreadyAnswered(id string) error { return fmt.Errorf("%w: %.80s", ErrAnswered, id) }
