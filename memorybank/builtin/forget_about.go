package builtin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/hearth/hearth/internal/base/gist"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin/internal/facts"
	"github.com/hearth/hearth/memorybank/builtin/internal/trace"
	"github.com/hearth/hearth/memorybank/internal/topic"
	"github.com/hearth/hearth/sessionstore"
)

// This file forgets by subject, for a user who asks for it in a conversation.

// ForgetAbout implements [memorybank.FactBank].
func (b *Bank) ForgetAbout(
	ctx context.Context, user sessionstore.User, request memorybank.ForgetRequest,
) (forgotten []memorybank.Memory, err error) {
	requestID := cmp.Or(request.EventID, rand.Text()) // A retry is known by it.
	err = b.edit(ctx, user, func(d *draft) error {
		found, err := d.forgetAbout(ctx, request.Subject, requestID)
		// A retry after a lost reply finds nothing more, which a vague subject takes for a mistake.
		if len(forgotten) > 0 && errors.Is(err, sessionstore.ErrInvalid) {
			return nil
		}
		if len(found) > 0 {
			forgotten = found
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return forgotten, b.finishForgetting(ctx, user)
}

// forgetAbout forgets what is about a subject. It returns those facts, and those of the user's messages that are not just their sources.
func (d *draft) forgetAbout(ctx context.Context, words, requestID string) ([]memorybank.Memory, error) {
	reader := &gist.Reader{}
	subject := reader.Read(words)
	matches, err := d.findAbout(ctx, reader, subject, requestID)
	if err != nil {
		return nil, err
	}
	chosen, exact, err := matches.Choose()
	if err != nil {
		return nil, err
	}
	ofSubject := trace.OfSubject(subject, exact, requestID)
	if d.traces.HasAnswered(ofSubject) {
		return nil, nil // With the closest matches gone, a repeat would go on to those that were spared.
	}

	// "Forget Oulu" names its subject in fewer words than "Lives in Oulu" has.
	named := trace.OfSubject(subject.AtLeast(gist.Doubtful), false, requestID)
	asked := forgetting{requestID: requestID, named: named}
	if len(chosen) > 0 {
		asked.traces = []trace.Trace{ofSubject}
	} else {
		// No saved reply can be an echo of nothing. But the user may have said it in a session that is not saved yet.
		asked.unsaved = []trace.Trace{ofSubject}
	}
	var forgotten []memorybank.Memory
	for _, c := range chosen {
		if c.fact != nil {
			asked.facts = append(asked.facts, *c.fact)
		} else {
			part := d.addMessageAbout(&asked, reader, *c.message, subject, ofSubject)
			forgotten = append(forgotten, part.memory(0))
		}
	}
	for _, f := range asked.facts {
		if !slices.ContainsFunc(forgotten, func(m memorybank.Memory) bool { return m.ID == f.ID() }) {
			forgotten = append(forgotten, memoryOfFact(f, 0))
		}
	}
	return forgotten, d.forget(ctx, asked)
}

// A candidate is a fact or a message.
type candidate struct {
	fact    *facts.Fact
	message *entry
}

// findAbout returns the facts and the user's messages that match a subject, but for the request. A message of a fact that matches is left to that fact.
func (d *draft) findAbout(ctx context.Context, reader *gist.Reader, subject gist.Gist, requestID string) (*topic.Matches[candidate], error) {
	matches := &topic.Matches[candidate]{Subject: subject}
	cited := map[int]bool{}
	for _, f := range d.book.Facts {
		if !matches.OfferFact(candidate{fact: &f}, reader.Read(f.Text), f.Holds()) {
			continue
		}
		for _, source := range f.Messages() {
			cited[source.Number] = true
		}
	}
	isOfSubject := func(term string) bool { return subject[term] != 0 }
	err := d.shelf.forward(ctx, 0, func(e entry) (more bool) {
		isCandidate := e.byUser() && !cited[e.Number] && e.Event != requestID
		if isCandidate && reader.MayHave(e.Text, isOfSubject) {
			matches.OfferMessage(candidate{message: &e}, reader.Sentences(e.Text))
		}
		return true
	})
	return matches, err
}

// addMessageAbout adds the part of a message that is about a subject, with the facts that came from that part. It returns the part.
func (d *draft) addMessageAbout(asked *forgetting, reader *gist.Reader, message entry, subject gist.Gist, ofSubject trace.Trace) (part entry) {
	gone, rest := message.Text, ""
	if !ofSubject.IsBlank() {
		gone, rest = trace.Split(trace.Read(reader, message.Text, message.Time), []trace.Trace{ofSubject})
	}
	asked.traces = append(asked.traces, trace.OfMessage(trace.Read(reader, gone, message.Time)))
	if rest == "" {
		asked.messages = append(asked.messages, message)
	}

	// "Lives in Tartu" is not what the user means by the Oulu of "We moved from Oulu to Tartu".
	// But "Is a vegetarian", which has no word of "I never eat meat", can only be that in other words.
	inMessage := reader.Read(message.Text).AtLeast(gist.Doubtful)
	for _, f := range d.factsOf(message) {
		inFact := reader.Read(f.Text)
		isParaphrase := rest == "" && !inFact.Meets(inMessage)
		if isParaphrase || inFact.Meets(subject.AtLeast(gist.Doubtful)) {
			asked.facts = append(asked.facts, f)
		}
	}
	message.Text = gone
	return message
}
