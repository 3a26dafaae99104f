package vertex

import (
	"context"
	"fmt"
	"slices"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file writes the parts of a commit, in an order that is safe against a crash.

// The stages of a commit, in order.
type stage int

const (
	// stageContent has the Puts with no condition, which the main record may point to.
	stageContent stage = iota
	// stageMain has the conversations too.
	stageMain
	// stageOthers follows the service's copy of shared state. If a crash parts the two, that copy is adopted.
	stageOthers
	stageOtherDeletes
	stageMainDelete

	numStages
)

func (c *commit) stageOf(w backend.Write) stage {
	_, kind := c.backend.format.Classify(w.Key)
	switch {
	case w.Op == backend.Delete && w.Key == c.main:
		return stageMainDelete
	case w.Op == backend.Delete:
		return stageOtherDeletes
	case isShared(kind):
		return stageOthers
	case w.Op == backend.Put && w.If == backend.Any:
		return stageContent
	case w.Key == c.main:
		return stageMain
	}
	return stageOthers
}

func (c *commit) run(ctx context.Context) error {
	c.renewOldRecords(ctx)
	for current := range numStages {
		if err := c.writeSessions(ctx, current); err != nil {
			return err
		}
		if err := c.writeRecords(ctx, current); err != nil {
			return err
		}
	}
	return nil
}

// renewOldRecords keeps a format 1 conversation that is in use from expiring, even if no sweep runs.
func (c *commit) renewOldRecords(ctx context.Context) {
	for _, w := range c.recordWrites {
		old, _ := c.kept(ctx, w.Key) // prepare has read it.
		if w.Op == backend.Put && old.session != nil && needsRenewal(old.session) {
			renewals := renewer{backend: c.backend}
			renewals.renewPartition(ctx, w.Key.Partition)
			return
		}
	}
}

// writeSessions does the part of a stage that is not among the recordWrites.
func (c *commit) writeSessions(ctx context.Context, current stage) error {
	switch current {
	case stageContent:
		return c.makeWay(ctx)
	case stageMain:
		return c.writeConversations(ctx)
	case stageOthers:
		return c.sendUncarried(ctx)
	case stageMainDelete:
		return c.deleteConversations(ctx)
	}
	return nil
}

// makeWay deletes an earlier session's leftovers, and reserves the new shared keys.
func (c *commit) makeWay(ctx context.Context) error {
	for _, leftover := range c.leftovers {
		if err := c.deleteSession(ctx, idOf(leftover.session)); err != nil {
			return err
		}
	}
	for _, change := range c.changes {
		if err := c.reserve(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) writeConversations(ctx context.Context) error {
	for _, w := range c.conversations {
		if err := w.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) sendUncarried(ctx context.Context) error {
	for _, change := range c.uncarried {
		if err := c.sendAlone(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) deleteConversations(ctx context.Context) error {
	for _, conv := range c.deletions {
		c.backend.cache.Remove(conv.key)
		if err := c.deleteSession(ctx, conv.id()); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) deleteSession(ctx context.Context, id string) error {
	return c.write(ctx, func() error { return c.backend.service.delete(ctx, id) })
}

func (c *commit) writeRecords(ctx context.Context, current stage) error {
	writes := slices.DeleteFunc(slices.Clone(c.recordWrites), func(w backend.Write) bool { return c.stageOf(w) != current })
	versions, err := inParallel(ctx, writes, func(_ context.Context, w backend.Write) (backend.Version, error) {
		// Use the commit's context: one write's failure must not leave another in doubt.
		old, _ := c.kept(ctx, w.Key) // prepare has read it.
		return c.writeRecord(ctx, old, w)
	})
	for i, w := range writes {
		c.versions[w.Key] = versions[i]
	}
	return err
}

// write makes one write to the service. A spent quota may fail a commit's first write, which leaves nothing behind.
// After that the commit waits for the quota, since it would be left half done.
func (c *commit) write(ctx context.Context, call func() error) error {
	var err error
	if c.patient.Load() {
		err = outlastQuota(ctx, func() error {
			err := call()
			if isOverQuota(err) {
				c.waited.Store(true)
			}
			return err
		})
	} else {
		err = call()
	}
	if isOverQuota(err) {
		return fmt.Errorf("the project's quota for Vertex AI Sessions is spent, which by default "+
			"is 100 session writes and 300 event appends a minute: %w", err)
	}
	if err == nil {
		c.patient.Store(true)
	}
	return err
}

// versionOf returns the version that a write has left.
func (c *commit) versionOf(w backend.Write) backend.Version {
	if w.Op == backend.Check {
		return w.If
	}
	if version, ok := c.versions[w.Key]; ok {
		return version
	}
	for _, written := range c.conversations {
		if record, ok := written.conv.record(w.Key); ok {
			return record.Version
		}
	}
	return backend.Absent
}
