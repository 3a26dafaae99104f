package sessionstore

import (
	"fmt"
	"math"

	"github.com/hearth/hearth/sessionstore/backend"
)

// seedImporter checks all of a seed before any of it is written.
func seedImporter(b birth, seed Seed) (*importer, error) {
	drafts, err := importDrafts(b, seed.Events)
	if err != nil {
		return nil, err
	}
	artifacts, err := importArtifacts(seed.Artifacts, len(drafts))
	if err != nil {
		return nil, err
	}
	return &importer{birth: b, events: feedOf(drafts), artifacts: feedOf(artifacts)}, nil
}

// importDrafts skips partial events, as ADK does.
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
