package sessionstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hearth/hearth/sessionstore/backend"
)

// importSession builds the session out of sight, in as many commits as it takes, and then shows it.
func (s *Store) importSession(ctx context.Context, key Key, b birth, seed Seed) (*Session, error) {
	drafts, err := importDrafts(b, seed.Events)
	if err != nil {
		return nil, err
	}
	artifacts, err := importArtifacts(seed.Artifacts, len(drafts))
	if err != nil {
		return nil, err
	}
	snap, err := s.load(ctx, key, reach{pages: 1})
	if err != nil {
		return nil, err
	}
	if _, err := snap.state().with(b.initial); err != nil {
		return nil, err
	}
	var placed []placement
	for !snap.head.visible() || snap.head.Incarnation != b.incarnation {
		u := &update{store: s, snap: snap}
		if err := u.run(ctx, func(c *change) error { return b.importNext(c, drafts, artifacts, seed.inheritance) }); err != nil {
			s.discard(ctx, key, b.incarnation)
			return nil, err
		}
		if snap = u.snap; len(u.placed) > 0 {
			placed = append(placed[:u.placed[0].entry.seq-1], u.placed...)
		}
	}
	imported, err := eventsOf(placed)
	return snap.session(imported), err
}

// importNext takes an import one commit further, from wherever the head says that it stands.
func (b birth) importNext(c *change, drafts []*draft, artifacts []artifactDraft, in *inheritance) error {
	switch ours := c.head.Incarnation == b.incarnation; {
	case ours && c.head.visible():
		return errUnchanged
	case !ours || c.head.Phase == deleting:
		if err := b.begin(c, SessionScope); err != nil {
			return err
		}
		c.head.Phase = creating
		if in != nil {
			if err := c.joinFamily(*in); err != nil {
				return err
			}
		}
	case c.head.Imported < len(artifacts):
		for first := c.head.Imported; c.head.Imported < min(len(artifacts), first+artifactBatch/2) && dataBytes(c.pieces) < inlineCommitBytes; c.head.Imported++ {
			if err := c.putArtifact(artifacts[c.head.Imported]); err != nil {
				return err
			}
		}
		return nil
	case c.head.Seq == int64(len(drafts)):
		c.head.Phase, c.head.Imported, c.userChecked = "", 0, true
		if in != nil {
			c.markInherited(*in)
		}
		return errors.Join(c.closeCalls(anyCall), c.apply(b.initial.In(UserScope, AppScope)))
	}
	for c.head.Seq < int64(len(drafts)) && c.lineBytes+dataBytes(c.pieces) < inlineCommitBytes {
		d := drafts[c.head.Seq]
		if d.event.opensTurn() {
			// Too late to close in the log. The model is shown these as interrupted.
			c.head.Open = slices.DeleteFunc(c.head.Open, abandoned)
		}
		if err := c.apply(d.event.Delta.In(SessionScope)); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
	}
	return nil
}

// importDrafts checks a whole import before any of it is written. Like ADK, it skips partial events.
func importDrafts(b birth, events []*Event) ([]*draft, error) {
	state, err := State{}.with(b.initial.In(SessionScope))
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	seen := map[string]bool{}
	for i, event := range events {
		if event != nil && event.Partial {
			continue
		}
		d, err := newDraft(event)
		if err == nil && seen[d.event.ID] {
			err = invalid("an earlier event has the id %q too", d.event.ID)
		}
		if err == nil && d.event.Delta.touches(SessionScope) {
			state, err = state.with(d.event.Delta.In(SessionScope))
		}
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		seen[d.event.ID] = true
		drafts = append(drafts, d)
	}
	return drafts, traceViews(drafts)
}

// traceViews works out what each imported rewind and summary leaves.
func traceViews(drafts []*draft) error {
	type start struct {
		seq  int64
		view view
	}
	var now view
	starts := map[string]start{}
	for i, d := range drafts {
		seq := int64(i + 1)
		if _, known := starts[d.event.InvocationID]; !known {
			starts[d.event.InvocationID] = start{seq, now}
		}
		if len(d.artifacts) > 0 {
			return invalid("events[%d] holds an artifact; give those in Artifacts", i)
		}
		if target, known := starts[d.event.RewindBefore]; known && d.event.RewindBefore != "" {
			now = target.view
			now.Rewound = now.Rewound.with(target.seq, seq)
		} else if through := covered(d.event.Summary, drafts[:i], now.Rewound); through > now.Summarized {
			now.Summary, now.Summarized = seq, through
		} else {
			continue
		}
		d.view = new(now)
	}
	return nil
}

// covered returns the last seq that a summary stands for. It is 0 for one that does not
// go back to the start, as ADK's may not: Hearth then summarises that history afresh.
func covered(summary *Summary, earlier []*draft, rewound spans) (through int64) {
	if summary == nil || summary.Content == nil {
		return 0
	} else if summary.Through > 0 {
		return min(summary.Through, int64(len(earlier)))
	}
	for i, d := range earlier {
		switch at := instant(d.event.Time); {
		case rewound.hold(int64(i + 1)):
		case at.Before(summary.From) && d.event.Content != nil:
			return 0
		case at.After(summary.To):
			return through
		}
		through = int64(i + 1)
	}
	return through
}

func importArtifacts(artifacts []Artifact, events int) (drafts []artifactDraft, err error) {
	seen := map[backend.Key]bool{}
	for i, a := range artifacts {
		if sharedArtifact(a.Name) {
			continue
		}
		d, err := newArtifactDraft(a)
		if err == nil && (a.Version < 0 || a.Version > math.MaxInt32 || a.Seq < 0 || a.Seq > int64(events) || seen[d.key(Key{})]) {
			err = invalid("its version is negative or repeated, or its seq is not that of an event")
		}
		if err != nil {
			return nil, fmt.Errorf("artifacts[%d]: %w", i, err)
		}
		seen[d.key(Key{})], drafts = true, append(drafts, d)
	}
	return drafts, nil
}
