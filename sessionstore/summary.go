package sessionstore

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"
)

// A Summary stands, for the model, in place of all the history up to some event. As JSON it is ADK's compaction.
type Summary struct {
	Content *genai.Content `json:"content"`
	// From and To are the times of the first and the last event that it covers, and Through is the Seq of the last.
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Through int64     `json:"through,omitempty"`
}

// Summarize puts a summary in place of the turn's Summary, from the next turn on. It may be called while the turn
// runs or after End, and again to reach further. It does nothing if a rewind or another turn's summary has come first.
func (t *Turn) Summarize(ctx context.Context, summary *Summary) error {
	// Its event has an invocation of its own, as in ADK.
	d, err := newDraft(&Event{InvocationID: "s-" + uuid.NewString(), Author: UserAuthor, Summary: summary})
	if err != nil {
		return err
	}
	t.writer <- struct{}{}
	defer func() { <-t.writer }()
	u, err := t.updateEvenIfEnded(ctx, func(c *change) error {
		h := c.head
		sameSession := h.visible() && h.Incarnation == t.incarnation
		sameHistory := h.Summary == t.history.Summary && slices.Equal(h.Rewound, t.history.Rewound)
		switch {
		case !sameSession || !sameHistory:
			return errUnchanged
		case summary == nil || summary.Content == nil || summary.Through <= t.history.Summarized || summary.Through > h.Seq:
			return invalid("a summary needs content, and must reach past the last one and no further than the log")
		case summary.Through <= h.Summarized:
			return errUnchanged // This turn has already come as far.
		}
		d.view = &view{Rewound: h.Rewound, Summary: h.Seq + 1, Summarized: summary.Through}
		return c.append(d)
	})
	if err == nil && len(u.placed) > 0 {
		t.history.Summary = u.placed[0].entry.seq
	}
	return err
}

// updateEvenIfEnded runs a step under the lease while the turn runs, so that the turn's
// next commit meets no conflict, and without it afterwards. The caller holds t.writer.
func (t *Turn) updateEvenIfEnded(ctx context.Context, step func(*change) error) (*update, error) {
	t.mu.Lock()
	running := t.over == nil
	t.mu.Unlock()
	if running {
		return t.update(context.WithoutCancel(ctx), step)
	}
	u := &update{store: t.store, snap: t.latest(), cached: true}
	err := u.run(ctx, step)
	if err == nil && len(u.placed) > 0 {
		t.mu.Lock()
		t.snap = u.snap
		t.mu.Unlock()
	}
	return u, err
}

// Summary returns the one that covers the history before the Window, or nil. The caller must not change it.
func (t *Turn) Summary() *Summary { return t.history.summary }

// Behind reports whether some history lies between the Summary and the Window.
func (t *Turn) Behind() bool { return t.history.gapEnd > 0 }

// Backlog yields that history, oldest first. A large event may be shortened, as in the Window.
func (t *Turn) Backlog(ctx context.Context) iter.Seq2[*Event, error] {
	snap := t.latest()
	return t.store.stream(ctx, snap, t.history.Summarized+1, t.history.gapEnd, func(e *entry) bool {
		e.useShort()
		return snap.current(e)
	})
}

// current accepts the entries that were not rewound, and spares their mirrors a read.
func (s *snapshot) current(e *entry) bool {
	e.MirrorBlob = nil
	return !s.head.Rewound.hold(e.seq)
}
