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

// bankMemory feeds a Store's stretches to a Bank, in batches.
type bankMemory struct {
	bank Bank
	log  *slog.Logger
}

func (m bankMemory) ForgetUser(ctx context.Context, user sessionstore.User) error {
	return m.bank.ForgetUser(ctx, user)
}

// Save records its progress as "BATCH OPERATION": the number of the batch that it
// has reached, and the bank's name for the work on that batch.
func (m bankMemory) Save(ctx context.Context, stretch sessionstore.Stretch) error {
	number, operation, _ := strings.Cut(stretch.Progress, " ")
	reached, _ := strconv.Atoi(number)
	save := func(n int, entries []Entry) error {
		batch := Batch{
			Session: stretch.Session, Incarnation: stretch.Incarnation, Entries: entries, MayOverlap: stretch.MayOverlap,
			Started: func(ctx context.Context, operation string) error {
				return stretch.Record(ctx, fmt.Sprint(n, " ", operation))
			},
		}
		if n == reached {
			batch.Operation, operation = operation, ""
		}
		ctx, work := observe.Memory.Start(ctx, "save")
		err := m.bank.Save(ctx, batch)
		if work.End(observe.Outcome(err)); err == nil && len(entries) > 0 {
			observe.MemoryLag(ctx, time.Since(entries[len(entries)-1].Time))
		}
		if errors.Is(err, ErrRejected) {
			m.log.ErrorContext(ctx, "left out messages that the memory bank refuses", "app", stretch.Session.App, "error", err)
			return nil
		}
		return err
	}
	n := 0
	for entries, err := range batches(stretch.Events) {
		if err == nil && n >= reached {
			err = save(n, entries)
		}
		if n++; err != nil {
			return err
		}
	}
	if operation != "" {
		return save(reached, nil) // The session is gone, but the bank may still be working on it.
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
				if len(batch) == MaxBatchEntries || size+len(entry.Text) > MaxBatchBytes {
					if !yield(batch, nil) {
						return
					}
					batch, size = nil, 0
				}
				batch, size = append(batch, entry), size+len(entry.Text)
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// entriesOf yields what was said in an event. Thoughts, tool traffic and state are not remembered.
func entriesOf(event *sessionstore.Event) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var said []string
		if event.InTool() {
			return
		}
		if event.Content != nil {
			for _, part := range event.Content.Parts {
				if part.Text != "" && !part.Thought {
					said = append(said, part.Text)
				}
			}
		}
		// A user's parts are separate texts, while a model's are the pieces of one.
		text := event.Text()
		if event.Author == sessionstore.UserAuthor {
			text = strings.Join(said, "\n")
		}
		for part := 0; ; part++ {
			if text = strings.TrimSpace(text); text == "" {
				return
			}
			end := cutAt(text, MaxEntryBytes)
			if !yield(Entry{event.Seq, part, event.ID, event.Author, event.Time, text[:end]}) {
				return
			}
			text = text[end:]
		}
	}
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
