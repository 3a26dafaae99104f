package sessionstore

import (
	"encoding/json"
	"time"
)

// This file has what callers see of a run, which is a turn that nobody waits for, and of the news that is sent about it.

// A RunStatus says how far a run has come.
type RunStatus string

// The statuses. A run ends once, with one of the last three.
const (
	RunScheduled RunStatus = "scheduled"
	RunRunning   RunStatus = "running"
	// RunWaiting is for a run whose turn has paused, for an approval or a long-running tool. The turn that answers carries it on.
	RunWaiting   RunStatus = "waiting"
	RunSucceeded RunStatus = "succeeded"
	RunFailed    RunStatus = "failed"
	RunCancelled RunStatus = "cancelled"
)

// Ended reports whether the status is final.
func (s RunStatus) Ended() bool { return s == RunSucceeded || s == RunFailed || s == RunCancelled }

// A Run is a stored request for a turn, and what has come of it.
type Run struct {
	ID        string    `json:"id"`
	App       string    `json:"-"`
	User      string    `json:"-"`
	SessionID string    `json:"sessionId"`
	Status    RunStatus `json:"status"`
	// RunAt is when the run is or was due. For a cron run, which stays scheduled, it is the next time.
	RunAt    time.Time `json:"runAt"`
	Cron     string    `json:"cron,omitempty"`
	TimeZone string    `json:"timeZone,omitempty"`
	Trigger  string    `json:"trigger,omitempty"`
	// StaffAnswer says that the run brings staff's Answer to an Approval. Until it has acted on that, only staff should cancel it.
	StaffAnswer bool `json:"staffAnswer,omitempty"`
	// Preview is the message's text. A long one lacks its middle.
	Preview string `json:"preview,omitempty"`
	RunResult
	// ContinuedBy is the id of the run that brought what this one waited for. That run has the answer.
	ContinuedBy string `json:"continuedBy,omitempty"`
	// Last is the latest outcome of a cron run.
	Last *LastRun `json:"last,omitempty"`
}

// Session names the run's session.
func (r Run) Session() Key { return Key{App: r.App, User: r.User, ID: r.SessionID} }

// A RunResult is what came of a run's turn.
type RunResult struct {
	InvocationID string `json:"invocationId,omitempty"`
	// Answer is the text of the turn's last answer. One of over 256 KiB lacks its middle; the session has all of it.
	Answer string `json:"answer,omitempty"`
	// Error and ErrorCode say why the run failed, as the event that ended its turn does.
	Error     string `json:"error,omitempty"`
	ErrorCode string `json:"errorCode,omitempty"`
}

// Values of RunResult.ErrorCode that no event has.
const (
	// CodeRefused fails a run whose turn could not begin when its time came.
	CodeRefused = "REFUSED"
	// CodeWaitEnded cancels a run whose open calls were answered or closed without its knowing.
	CodeWaitEnded = "WAIT_ENDED"
)

// A LastRun is the outcome of one turn of a cron run.
type LastRun struct {
	Status RunStatus `json:"status"`
	RunAt  time.Time `json:"runAt"`
	RunResult
}

// A Job is a reason to look at a session at some time: at its runs, or at one of its deliveries.
// It holds no work itself, so one that is repeated, early or out of date does no harm.
type Job struct {
	App       string `json:"appName"`
	User      string `json:"userId"`
	SessionID string `json:"sessionId"`
	// DeliveryID names one of the session's deliveries. It is empty for the session's runs.
	DeliveryID string    `json:"delivery,omitempty"`
	At         time.Time `json:"at"`
}

func (j Job) key() Key { return Key{App: j.App, User: j.User, ID: j.SessionID} }

func (k Key) jobAt(t time.Time) Job { return Job{App: k.App, User: k.User, SessionID: k.ID, At: t} }

// The values of Delivery.Type.
const (
	DeliveryRunSucceeded      = "run.succeeded"
	DeliveryRunFailed         = "run.failed"
	DeliveryRunWaiting        = "run.waiting"
	DeliveryApprovalRequested = "approval.requested"
)

// A Delivery is news of a run or of an approval. It is the same each time that it is sent.
type Delivery struct {
	// ID tells a repeat from other news.
	ID   string
	Type string
	// Time is when it happened.
	Time time.Time
	// One of Run and Approval is set.
	Run      *Run
	Approval *Approval
}

// MarshalJSON writes the body of a webhook: {"type", "timestamp", "data"}.
func (d Delivery) MarshalJSON() ([]byte, error) {
	type owner struct {
		App  string `json:"appName"`
		User string `json:"userId"`
	}
	body := struct {
		Type string    `json:"type"`
		Time time.Time `json:"timestamp"`
		Data any       `json:"data"`
	}{Type: d.Type, Time: d.Time}
	if d.Run != nil {
		body.Data = struct {
			*Run
			owner
		}{d.Run, owner{App: d.Run.App, User: d.Run.User}}
	}
	if d.Approval != nil {
		body.Data = struct {
			*Approval
			owner
		}{d.Approval, owner{App: d.Approval.App, User: d.Approval.User}}
	}
	return json.Marshal(body)
}
