package memorybank

import (
	"cmp"
	"context"
	"errors"

	"github.com/hearth/hearth/sessionstore"
)

// This file has what a bank may do beyond [Bank]: take facts by hand, and keep facts with their sources and history.

const (
	// MaxFactBytes is the longest text of a fact.
	MaxFactBytes = 4 << 10
	// MaxProfileCharacters is the most text that the profile brings to a turn.
	MaxProfileCharacters = 2000
)

// ErrNoExtractor means that the bank has no model with which to distil facts.
var ErrNoExtractor = errors.New("the memory bank has no model to distil facts")

// An Editor is a Bank whose facts can be written by hand. A Keeper has checked the user and the text.
type Editor interface {
	// AddFact stores a fact and returns it.
	AddFact(ctx context.Context, user sessionstore.User, fact NewFact) (Memory, error)
	// CorrectFact gives a fact another text, and returns it under the same id. An id that the user does not have is ErrNotFound.
	CorrectFact(ctx context.Context, user sessionstore.User, id, text string) (Memory, error)
}

// A NewFact is a fact to add by hand.
type NewFact struct {
	// Text has up to MaxFactBytes.
	Text string
	// Profile says that the fact matters in any conversation. A bank that has no profile ignores it.
	Profile bool
}

// A ForgetRequest is a user's wish to have something forgotten.
type ForgetRequest struct {
	// Subject says what to forget, such as "my sister".
	Subject string
	// EventID names the message in which the user asks. It may be empty.
	EventID string
}

// A FactBank keeps facts beside the messages that they came from, and knows which no longer hold. Hearth's own bank is one.
// Its Search and List go by the zero Filter. A Keeper works with any Bank, so most need not be one.
type FactBank interface {
	Bank
	Editor
	SearchFiltered(ctx context.Context, user sessionstore.User, query string, limit int, filter Filter) ([]Memory, error)
	// ListFiltered gives the facts before the messages.
	ListFiltered(ctx context.Context, user sessionstore.User, page sessionstore.Page, filter Filter) (memories []Memory, next string, err error)
	// Recall is as Keeper.Recall.
	Recall(ctx context.Context, user sessionstore.User, query string, limit int) (profile, found []Memory, err error)
	// ForgetAbout is as Keeper.ForgetAbout, but saves nothing first.
	ForgetAbout(ctx context.Context, user sessionstore.User, request ForgetRequest) (forgotten []Memory, err error)
	// Distil is as Keeper.Distil.
	Distil(ctx context.Context, backlog Backlog) (DistilReport, error)
}

// A Filter chooses among a user's memories. The zero value takes all those that hold.
type Filter struct {
	// Kind, if it is set, leaves out the other kind.
	Kind Kind
	// History adds the facts that no longer hold, and the messages whose facts are all of that kind.
	History bool
}

// Takes reports whether memories of a kind can pass the filter.
func (f Filter) Takes(kind Kind) bool { return f.Kind == "" || f.Kind == kind }

// A Backlog says whose messages to distil. The zero value is what a sweep does: every user with new
// messages, and a share of those whose messages were saved with no model.
type Backlog struct {
	// App, if it is set, takes every user of that app and no other.
	App string
	// User, if it is set, takes that one user of the app.
	User string
	// Again takes up the messages that were given up, too. It needs App.
	Again bool
	// Token is the Next of an earlier report on the same App.
	Token string
}

// A DistilReport counts what was distilled.
type DistilReport struct {
	// Messages counts those that a model has read, and Facts the new facts that it found in them.
	Messages int `json:"messages"`
	Facts    int `json:"facts"`
	// GivenUp counts the messages that were passed over, since no answer about them could be used.
	GivenUp int `json:"givenUp"`
	// Waiting counts the users whose messages must wait, as for the next day's budget.
	Waiting int `json:"waiting"`
	// Failed counts the users whose messages are left for a later try. Cause is that of the last failure.
	Failed int    `json:"failed"`
	Cause  string `json:"cause,omitempty"`
	// Next is empty unless time ran out. It is then the Token with which to go on.
	Next string `json:"nextPageToken,omitempty"`
}

// Add adds the counts of a later report, and takes its Cause if it has one.
func (r *DistilReport) Add(later DistilReport) {
	r.Messages += later.Messages
	r.Facts += later.Facts
	r.GivenUp += later.GivenUp
	r.Waiting += later.Waiting
	r.Failed += later.Failed
	r.Cause = cmp.Or(later.Cause, r.Cause)
}
