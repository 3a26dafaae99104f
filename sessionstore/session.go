package sessionstore

import (
	"time"

	"github.com/hearth/hearth/internal/jsonx"
)

// A Session is a copy of a conversation as it stood when it was read. As JSON it
// has the shape of ADK's Session.
type Session struct {
	Key Key
	// State merges the session's own keys with those of its user and its app.
	State State
	// Events are oldest first.
	Events []*Event
	// Updated is when the session was created or last gained an event.
	Updated time.Time
}

type adkSession struct {
	ID             string   `json:"id"`
	AppName        string   `json:"appName"`
	UserID         string   `json:"userId"`
	State          State    `json:"state"`
	Events         []*Event `json:"events"`
	LastUpdateTime adkTime  `json:"lastUpdateTime"`
}

// MarshalJSON writes ADK's shape.
func (s Session) MarshalJSON() ([]byte, error) {
	out := adkSession{s.Key.ID, s.Key.App, s.Key.User, s.State, s.Events, adkTime{s.Updated}}
	if out.State == nil {
		out.State = State{}
	}
	if out.Events == nil {
		out.Events = []*Event{}
	}
	return jsonx.Marshal(out)
}

// UnmarshalJSON reads a session as ADK's Python, Go or JavaScript runtime writes it.
func (s *Session) UnmarshalJSON(data []byte) error {
	var in adkSession
	if _, err := jsonx.DecodeADK(data, &in); err != nil {
		return err
	}
	*s = Session{Key{in.AppName, in.UserID, in.ID}, in.State, in.Events, in.LastUpdateTime.Time}
	return nil
}
