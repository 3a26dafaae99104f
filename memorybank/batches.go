package memorybank

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// This file connects a Store to a Bank. The store hands over the events that a session has not yet saved,
// as a sessionstore.Stretch. Their text is cut into entries, and the entries go to the bank in batches.

// bankMemory implements sessionstore.Memory on a Bank.
type bankMemory struct {
	bank Bank
	log  *slog.Logger
}

func (m bankMemory) ForgetUser(ctx context.Context, user sessionstore.User) error {
	return m.bank.ForgetUser(ctx, user)
}

// Save sends a stretch to the bank, batch by batch, from where an earlier attempt stopped.
//
// The stretch's progress is "BATCH OPERATION": the number of the batch that was
// reached, and the bank's name for its work on that batch.
func (m bankMemory) Save(ctx context.Context, stretch sessionstore.Stretch) error {
	digits, pendingOperation, _ := strings.Cut(stretch.Progress, " ")
	reached, _ := strconv.Atoi(digits) // With no progress, this is 0.

	number := 0
	for entries, err := range batches(stretch.Events) {
		if err != nil {
			return err
		}
		if number >= reached {
			if err := m.saveBatch(ctx, stretch, number, entries, pendingOperation); err != nil {
				return err
			}
			pendingOperation = "" // It belonged to the batch that was reached.
		}
		number++
	}
	if pendingOperation != "" {
		// The batch's events are gone, but the bank may still be working on them. Wait for that.
		return m.saveBatch(ctx, stretch, reached, nil, pendingOperation)
	}
	return nil
}

// saveBatch sends the stretch's batch with this number. It skips a batch that the bank rejects.
func (m bankMemory) saveBatch(
	ctx context.Context, stretch sessionstore.Stretch, number int, entries []Entry, operation string,
) error {
	batch := Batch{
		Session:     stretch.Session,
		Incarnation: stretch.Incarnation,
		Entries:     entries,
		MayOverlap:  stretch.MayOverlap,
		Operation:   operation,
		Started: func(ctx context.Context, operation string) error {
			return stretch.Record(ctx, fmt.Sprint(number, " ", operation))
		},
	}
	ctx, work := observe.Memory.Start(ctx, "save")
	err := m.bank.Save(ctx, batch)
	work.End(observe.Outcome(err))
	if errors.Is(err, ErrRejected) {
		m.log.ErrorContext(ctx, "left out messages that the memory bank refuses", "app", stretch.Session.App, "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		observe.MemoryLag(ctx, time.Since(entries[len(entries)-1].Time))
	}
	return nil
}

// batches groups the text of events. The same events always give the same batches.
func batches(events iter.Seq2[*sessionstore.Event, error]) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		var batch []Entry
		size := 0
		for event, err := range events {
			if err != nil {
				yield(nil, err)
				return
			}
			for entry := range entriesOf(event) {
				isFull := len(batch) == MaxBatchEntries || size+len(entry.Text) > MaxBatchBytes
				if isFull {
					if !yield(batch, nil) {
						return
					}
					batch, size = nil, 0
				}
				batch = append(batch, entry)
				size += len(entry.Text)
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// entriesOf yields what was said in an event, in parts of at most MaxEntryBytes.
func entriesOf(event *sessionstore.Event) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		text := strings.TrimSpace(saidIn(event))
		for part := 0; text != ""; part++ {
			end := cutAt(text, MaxEntryBytes)
			entry := Entry{Seq: event.Seq, Part: part, EventID: event.ID, Author: event.Author, Time: event.Time, Text: text[:end]}
			if !yield(entry) {
				return
			}
			text = strings.TrimSpace(text[end:])
		}
	}
}

// saidIn returns the text of an event that is worth remembering. Thoughts, tool traffic and state are not.
// Nor is a system's message, which a bank would take for the user's words.
func saidIn(event *sessionstore.Event) string {
	if event.InTool() || event.Content == nil || event.Trigger() != "" {
		return ""
	}
	if event.Author != sessionstore.UserAuthor {
		return event.Text() // A model's parts are the pieces of one text.
	}
	// A user's parts are separate texts.
	var texts []string
	for _, part := range event.Content.Parts {
		if part.Text != "" && !part.Thought {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// cutAt returns where to cut a text to at most limit bytes: between words if it can, and never within a character.
func cutAt(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	if space := strings.LastIndexFunc(text[:limit], unicode.IsSpace); space > limit/2 {
		return space
	}
	for cut := limit; cut > limit-utf8.UTFMax; cut-- {
		if utf8.RuneStart(text[cut]) {
			return cut
		}
	}
	return limit
}
