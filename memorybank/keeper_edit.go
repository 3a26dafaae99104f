package memorybank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/gist"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/memorybank/internal/topic"
	"github.com/hearth/hearth/sessionstore"
)

// This file has what a Keeper changes in a bank beside saving: it adds, corrects, distils and forgets.

// AddFact stores a fact about a user, with no model.
// If the bank is no Editor, the error is sessionstore.ErrUnsupported.
func (k *Keeper) AddFact(ctx context.Context, user sessionstore.User, fact NewFact) (Memory, error) {
	return k.writeFact(ctx, user, fact.Text, func(ctx context.Context, editor Editor, text string) (Memory, error) {
		fact.Text = text
		return editor.AddFact(ctx, user, fact)
	})
}

// CorrectFact gives a fact another text. It keeps its id.
func (k *Keeper) CorrectFact(ctx context.Context, user sessionstore.User, id, text string) (Memory, error) {
	return k.writeFact(ctx, user, text, func(ctx context.Context, editor Editor, text string) (Memory, error) {
		return editor.CorrectFact(ctx, user, id, text)
	})
}

// writeFact checks a text, and has write store it.
func (k *Keeper) writeFact(
	ctx context.Context, user sessionstore.User, text string, write func(context.Context, Editor, string) (Memory, error),
) (Memory, error) {
	editor, ok := k.Bank.(Editor)
	if !ok {
		return Memory{}, fmt.Errorf("%w: this memory bank holds no facts that can be added or corrected", sessionstore.ErrUnsupported)
	}
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return Memory{}, fmt.Errorf("%w: the text of a fact is required", sessionstore.ErrInvalid)
	case !utf8.ValidString(text):
		return Memory{}, fmt.Errorf("%w: the text of a fact must be UTF-8", sessionstore.ErrInvalid)
	case len(text) > MaxFactBytes:
		return Memory{}, fmt.Errorf("%w: the fact has %d bytes and the limit is %d", sessionstore.ErrTooLarge, len(text), MaxFactBytes)
	}
	ctx, err := inside.Of(k.Store).UnlessErasing(ctx, user)
	if err != nil {
		return Memory{}, err
	}
	fact, err := write(ctx, editor, text)
	if err != nil {
		return Memory{}, err
	}
	fact.Kind = KindFact
	return fact, nil
}

// Forget removes one memory. Its session is not saved again, so it stays forgotten.
// A FactBank also removes what would give the memory away, such as the messages that a fact came from.
func (k *Keeper) Forget(ctx context.Context, user sessionstore.User, id string) error {
	if err := user.Validate(); err != nil {
		return err
	}
	return k.Bank.Forget(ctx, user, id)
}

// ForgetAbout forgets the facts and the user's messages that have all the words of a subject, and returns them.
// If some say just that, it spares those that say more. A subject that is vague, or that very many memories are about, is sessionstore.ErrInvalid.
//
// The session is the one in which the user asks. For a FactBank it is saved first, so that what was
// just said can be found. Such a bank also takes the subject out of the request, and keeps out what other sessions have not saved yet.
func (k *Keeper) ForgetAbout(ctx context.Context, session sessionstore.Key, request ForgetRequest) (forgotten []Memory, err error) {
	user := session.Owner()
	if len(request.Subject) > maxQueryBytes {
		return nil, fmt.Errorf("%w: the subject has %d bytes and the limit is %d", sessionstore.ErrInvalid, len(request.Subject), maxQueryBytes)
	}
	ctx, err = inside.Of(k.Store).UnlessErasing(ctx, user)
	if err != nil {
		return nil, err
	}
	if bank, ok := k.Bank.(FactBank); ok {
		if err := k.saveNow(ctx, session); err != nil {
			return nil, err
		}
		return bank.ForgetAbout(ctx, user, request)
	}
	return k.forgetMatches(ctx, user, request.Subject)
}

// forgetMatches is ForgetAbout for a bank that can only search, and forget by id.
func (k *Keeper) forgetMatches(ctx context.Context, user sessionstore.User, subject string) (forgotten []Memory, err error) {
	nearest, err := k.Search(ctx, user, subject, MaxLimit)
	if err != nil {
		return nil, err
	}
	reader := &gist.Reader{}
	matches := topic.Matches[Memory]{Subject: reader.Read(subject)}
	for _, memory := range nearest {
		if memory.Kind == KindFact {
			matches.OfferFact(memory, reader.Read(memory.Text), true)
		} else {
			matches.OfferMessage(memory, reader.Sentences(memory.Text))
		}
	}
	chosen, _, err := matches.Choose()
	if err != nil {
		return nil, err
	}
	for _, memory := range chosen {
		err := k.Bank.Forget(ctx, user, memory.ID)
		if errors.Is(err, ErrNotFound) {
			continue // It went with another.
		}
		if err != nil {
			return forgotten, err
		}
		forgotten = append(forgotten, memory)
	}
	return forgotten, nil
}

// saveNow saves a session's messages, and does not leave that to a worker.
func (k *Keeper) saveNow(ctx context.Context, session sessionstore.Key) error {
	incarnation, unsaved, err := k.Store.Finish(ctx, session)
	if err != nil || !unsaved {
		return err
	}
	return k.Store.Save(ctx, session, incarnation, k.memory())
}

// Distil has a model read the messages whose facts are still due, until it is done or ctx ends. End, Receive and Sweep
// do this themselves. A model's failure is in the report. If the bank has no model, the error is ErrNoExtractor.
func (k *Keeper) Distil(ctx context.Context, backlog Backlog) (DistilReport, error) {
	bank, ok := k.Bank.(FactBank)
	if !ok {
		return DistilReport{}, ErrNoExtractor
	}
	if backlog != (Backlog{}) {
		// The store checks an app's name only as part of a user, so make one up if there is none.
		user := sessionstore.User{App: backlog.App, ID: cmp.Or(backlog.User, "-")}
		if err := user.Validate(); err != nil {
			return DistilReport{}, err
		}
	}
	return bank.Distil(ctx, backlog)
}

// distilAfterSave distils a user's new messages. Whatever fails is left to the sweep.
func (k *Keeper) distilAfterSave(ctx context.Context, user sessionstore.User) {
	report, err := k.Distil(ctx, Backlog{App: user.App, User: user.ID})
	if report.Next != "" {
		err = context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, ErrNoExtractor) {
		k.logger().WarnContext(ctx, "distilling facts is left to the sweep", "app", user.App, "error", err)
	}
}
