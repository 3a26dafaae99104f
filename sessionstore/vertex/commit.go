package vertex

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file splits a commit among conversations and records of their own, and checks it. commit_stages.go writes it.

// Commit implements [backend.Backend]. It tests every condition, and then writes in
// stages, so that a crash leaves no record pointing to one that is missing.
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	var query backend.Query
	for _, w := range writes {
		if record.IsFormat2(backend.Record{Data: w.Data}) {
			return nil, journal.ErrStateApart
		}
		query.Keys = append(query.Keys, w.Key)
	}
	if err := ctx.Err(); err != nil {
		return nil, unavailable(err)
	}
	unlock, err := b.locks.lock(ctx, partitionsOf(query), exclusive)
	if err != nil {
		return nil, err
	}
	defer unlock()
	c, err := b.prepare(ctx, query, writes)
	if err != nil {
		return nil, err
	}
	// Finish the writes even if ctx ends, because stopping would leave the commit half done.
	writeCtx := context.WithoutCancel(ctx)
	if c.bulk {
		// That would take too long here, and a session stays hidden until its import is whole.
		var stop context.CancelFunc
		writeCtx, stop = withoutDeadline(ctx)
		defer stop()
	}
	if err := c.run(writeCtx); err != nil {
		return nil, err
	}
	versions := make([]backend.Version, len(writes))
	for i, w := range writes {
		versions[i] = c.versionOf(w)
	}
	return versions, nil
}

// A commit is one call of Commit.
type commit struct {
	*reading
	// main is the key of the first write, such as a session's head.
	main backend.Key

	conversations []*conversationWrite
	deletions     []*conversation
	// leftovers are deleted before a session is created in their place.
	leftovers []keptRecord
	// recordWrites go to records that have sessions of their own.
	recordWrites []backend.Write
	// changes are those of shared state. uncarried are the ones that no conversation's write takes to the service.
	changes, uncarried []sharedChange
	// sharedAt is the timestamp under which shared state reaches the service.
	sharedAt time.Time

	// bulk says that the commit has many events, and may take minutes.
	bulk bool
	// patient makes each write wait for the quota.
	patient atomic.Bool
	// waited says that a write has done so. The conditions were tested before that, and may no longer hold.
	waited   atomic.Bool
	versions map[backend.Key]backend.Version
}

// prepare does all that could refuse a commit. It writes nothing.
func (b *Backend) prepare(ctx context.Context, query backend.Query, writes []backend.Write) (*commit, error) {
	ctx, cancel := withLoadTimeout(ctx)
	defer cancel()
	r, err := b.newReading(ctx, query)
	if err != nil {
		return nil, err
	}
	c := &commit{reading: r, sharedAt: time.Now(), versions: map[backend.Key]backend.Version{}}
	if len(writes) > 0 {
		c.main = writes[0].Key
	}
	if _, err := inParallel(ctx, writes, c.checkCondition); err != nil {
		return nil, err
	}
	writes = slices.DeleteFunc(slices.Clone(writes), func(w backend.Write) bool { return w.Op == backend.Check })
	if err := c.route(ctx, writes); err != nil {
		return nil, err
	}
	if err := c.encode(ctx, writes); err != nil {
		return nil, err
	}
	_, err = inParallel(ctx, c.recordWrites, func(ctx context.Context, w backend.Write) (keptRecord, error) { return c.kept(ctx, w.Key) })
	return c, err
}

func (c *commit) checkCondition(ctx context.Context, w backend.Write) (backend.Record, error) {
	if w.If == backend.Any {
		return backend.Record{}, nil
	}
	old, err := c.get(ctx, w.Key)
	if err == nil && old.Version != w.If {
		return old, backend.ErrConflict
	}
	return old, err
}

// route sends each write to its conversation, or else to a record of its own.
func (c *commit) route(ctx context.Context, writes []backend.Write) error {
	bySession := map[journal.Key][]backend.Write{}
	for _, w := range writes {
		if key, _ := c.backend.format.Classify(w.Key); key.Session != "" {
			bySession[key] = append(bySession[key], w)
		} else {
			c.recordWrites = append(c.recordWrites, w)
		}
	}
	for key, writes := range bySession {
		if err := c.routeSession(ctx, key, writes); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) routeSession(ctx context.Context, key journal.Key, writes []backend.Write) error {
	headKey := c.backend.format.HeadKey(key)
	at := slices.IndexFunc(writes, func(w backend.Write) bool { return w.Key == headKey })
	putsHead := at >= 0 && writes[at].Op == backend.Put
	deletesHead := at >= 0 && writes[at].Op == backend.Delete
	conv := c.sessions[key].conversation
	switch {
	case conv != nil && putsHead:
		return c.plan(ctx, &conversationWrite{commit: c, conv: *conv}, writes)
	case conv != nil:
		return c.routeBeside(conv, writes, deletesHead)
	case putsHead:
		return c.routeNew(ctx, key, writes)
	}
	c.recordWrites = append(c.recordWrites, writes...)
	return nil
}

// routeNew starts a conversation, unless the head is a record already, or comes without its log.
func (c *commit) routeNew(ctx context.Context, key journal.Key, writes []backend.Write) error {
	head, err := c.kept(ctx, c.backend.format.HeadKey(key))
	if err != nil {
		return err
	}
	start, whole := c.backend.format.Start(key, writes)
	if head.Version != backend.Absent || !whole {
		c.recordWrites = append(c.recordWrites, writes...)
		return nil
	}
	if err := c.findLeftovers(ctx, key); err != nil {
		return err
	}
	conv := conversation{Conversation: start.Conversation, key: key}
	return c.plan(ctx, &conversationWrite{commit: c, conv: conv, start: &start, ownIDTaken: c.sessions[key].ownIDTaken}, writes)
}

// findLeftovers looks for the records of an earlier session with the same id. ADK deletes a session without knowing of them.
func (c *commit) findLeftovers(ctx context.Context, key journal.Key) error {
	listed, err := c.listed(ctx, filterOf(c.backend.format.SessionScan(key, 1)))
	if err != nil {
		return err
	}
	for _, kept := range listed {
		if !slices.Contains(c.query.Keys, kept.Key) {
			c.leftovers = append(c.leftovers, kept)
		}
	}
	return nil
}

func (c *commit) plan(ctx context.Context, w *conversationWrite, writes []backend.Write) error {
	var err error
	w.plan, err = w.conv.Plan(writes, func(key backend.Key) (backend.Record, error) { return c.get(ctx, key) })
	if err != nil {
		return err
	}
	c.conversations = append(c.conversations, w)
	c.recordWrites = append(c.recordWrites, w.plan.Others...)
	// An import, a fork or a copy can need more of the quota than a minute has, and nobody expects it to be quick.
	const eventsOfATurn = 20
	c.bulk = c.bulk || (len(w.plan.Events) > eventsOfATurn && !w.plan.MidTurn)
	if c.bulk || w.plan.MidTurn {
		c.patient.Store(true)
	}
	return nil
}

// routeBeside is for writes to a conversation that do not put its head.
func (c *commit) routeBeside(conv *conversation, writes []backend.Write, deletesHead bool) error {
	if deletesHead {
		c.deletions = append(c.deletions, conv)
	}
	for _, w := range writes {
		_, kind := c.backend.format.Classify(w.Key)
		switch {
		case kind == journal.Attached:
			c.recordWrites = append(c.recordWrites, w)
		case !deletesHead:
			return fmt.Errorf("%w: Vertex AI Sessions cannot change or delete an event, so the record %s cannot be written alone",
				sessionstore.ErrInvalid, w.Key.ID)
		}
	}
	return nil
}

// encode works out what the commit does to shared state, and encodes the conversations' writes, which carry that if they can.
func (c *commit) encode(ctx context.Context, writes []backend.Write) error {
	changes, err := c.sharedChanges(ctx, writes)
	if err != nil {
		return err
	}
	c.changes = changes
	for _, w := range c.conversations {
		delta := journal.State{}
		var left []sharedChange
		for _, change := range changes {
			sameUser := change.partition.User == "" || change.partition.User == w.conv.key.User
			if w.carriesState() && sameUser && !change.erases {
				maps.Copy(delta, change.delta)
			} else {
				left = append(left, change)
			}
		}
		changes = left
		if err := w.encode(delta); err != nil {
			return err
		}
		if len(delta) > 0 {
			c.sharedAt = w.sentAt()
		}
	}
	c.uncarried = changes
	return nil
}

func (c *commit) sharedChanges(ctx context.Context, writes []backend.Write) ([]sharedChange, error) {
	byPartition := map[backend.Partition][]backend.Write{}
	for _, w := range writes {
		if _, kind := c.backend.format.Classify(w.Key); isShared(kind) {
			byPartition[w.Key.Partition] = append(byPartition[w.Key.Partition], w)
		}
	}
	var changes []sharedChange
	for partition, writes := range byPartition {
		change, err := c.sharedChangeOf(ctx, partition, writes)
		if err != nil {
			return nil, err
		}
		if change.adopted != nil {
			c.recordWrites = append(c.recordWrites, *change.adopted)
		}
		changes = append(changes, change)
	}
	return changes, nil
}
