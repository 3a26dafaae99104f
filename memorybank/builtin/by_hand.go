package builtin

import (
	"context"
	"fmt"

	"github.com/hearth/hearth/internal/base/gist"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin/internal/trace"
	"github.com/hearth/hearth/sessionstore"
)

// This file adds and corrects facts, with no model.

// AddFact implements [memorybank.Editor]. If a fact with the text holds already, it returns that one.
func (b *Bank) AddFact(ctx context.Context, user sessionstore.User, fact memorybank.NewFact) (memorybank.Memory, error) {
	return b.writeByHand(ctx, user, func(d *draft) (int, error) {
		return d.book.StateByHand(fact.Text, fact.Profile, d.now()), nil
	})
}

// CorrectFact implements [memorybank.Editor]. The old text is kept as history, under a new id.
func (b *Bank) CorrectFact(ctx context.Context, user sessionstore.User, id, text string) (memorybank.Memory, error) {
	return b.writeByHand(ctx, user, func(d *draft) (int, error) {
		at := d.book.Find(id)
		if at < 0 {
			return 0, d.explainNoFact(ctx, id)
		}
		if !d.book.Facts[at].Holds() {
			return 0, fmt.Errorf("%w: the fact %s no longer holds; correct the one that replaced it, or add one", sessionstore.ErrInvalid, id)
		}
		d.book.Correct(at, text, d.now())
		return at, nil
	})
}

// writeByHand commits a change to one fact, whose place write returns.
func (b *Bank) writeByHand(ctx context.Context, user sessionstore.User, write func(*draft) (at int, err error)) (memorybank.Memory, error) {
	var written memorybank.Memory
	err := b.edit(ctx, user, func(d *draft) error {
		at, err := write(d)
		if err != nil {
			return err
		}
		f := d.book.Facts[at]
		d.traces.Hear(trace.Read(&gist.Reader{}, f.Text, f.Said.Time))
		written = memoryOfFact(f, 0)
		return checkRoom(d.book)
	})
	if err != nil {
		return memorybank.Memory{}, err
	}
	return written, nil
}

// explainNoFact returns the error for an id that no fact has.
func (d *draft) explainNoFact(ctx context.Context, id string) error {
	_, isMessage, err := d.shelf.entryWithID(ctx, id)
	if err != nil {
		return err
	}
	if isMessage {
		return fmt.Errorf("%w: the memory %s is a message, and only a fact can be corrected", sessionstore.ErrInvalid, id)
	}
	return notFound(id)
}
