package storecopy

import (
	"context"
	"fmt"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	_ "github.com/hearth/hearth/sessionstore" // It sets journal.StoreFormat.
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file copies sessions whole, for a destination that turns them into events: see Copy.WholeSessions.

// goesWithSession reports whether a record is left to copySessions.
func (c Copy) goesWithSession(key backend.Key) bool {
	session, _ := journal.StoreFormat.Classify(key)
	return c.WholeSessions && session.Session != ""
}

// copySessions copies a user's sessions, but none that is half built or half deleted. With a nil report, it only compares them.
func (c Copy) copySessions(ctx context.Context, partition backend.Partition, report *Report) error {
	if !c.WholeSessions {
		return nil
	}
	source := record.DB{Backend: c.From}
	listed := backend.Scan{Order: backend.ByRank, Partition: partition, To: lastPosition, Limit: batchRecords}
	for head, err := range source.All(ctx, listed) {
		if err != nil {
			return err
		}
		session, kind := journal.StoreFormat.Classify(head.Key)
		if kind != journal.Head {
			continue // A run has a rank too. It is copied with its session.
		}
		if err := c.copySession(ctx, session, head, report); err != nil {
			return fmt.Errorf("session %q: %w", session.Session, err)
		}
	}
	return nil
}

func (c Copy) copySession(ctx context.Context, session journal.Key, head backend.Record, report *Report) error {
	head, err := c.withState(ctx, session, head)
	if err != nil {
		return err
	}
	destination := record.DB{Backend: c.To}
	existing, err := destination.Get(ctx, head.Key)
	if err != nil {
		return err
	}
	// The destination may spell a head in another way. Its rank has the time of the last event, to the microsecond.
	present := existing.Rank == head.Rank
	// A head with no rank is hidden, as it is after a copy that was cut short.
	differs := !present && existing.Rank != ""
	if differs && !c.Overwrite {
		return fmt.Errorf("%w, in the record %s", ErrDiffers, head.Key.ID)
	}
	if report == nil {
		return nil
	}
	records, err := recordsOf(ctx, c.From, session, head)
	if err != nil {
		return err
	}
	if present {
		report.Present += len(records)
		return nil
	}
	if existing.Version != backend.Absent {
		if err := c.deleteSession(ctx, session, existing); err != nil {
			return err
		}
	}
	var writes []backend.Write
	for _, r := range records {
		w := writeOf(r, backend.Record{})
		if r.Key != head.Key {
			w.If = backend.Any // The head's condition guards it.
		}
		writes = append(writes, w)
	}
	// Commit with no deadline: a long session waits for the quota.
	if _, err := c.To.Commit(ctx, writes); err != nil {
		return err
	}
	report.Copied += len(records)
	return nil
}

// withState puts a state that the source keeps apart back in its head, which is where the destination needs it.
func (c Copy) withState(ctx context.Context, session journal.Key, head backend.Record) (backend.Record, error) {
	if !record.IsFormat2(head) {
		return head, nil
	}
	state, err := record.DB{Backend: c.From}.Get(ctx, journal.StoreFormat.StateKey(session))
	if err != nil {
		return backend.Record{}, err
	}
	return journal.StoreFormat.HeadWithState(ctx, session, head, state)
}

// recordsOf returns a session's records, its head first. The head must have the state.
func recordsOf(ctx context.Context, from backend.Backend, session journal.Key, head backend.Record) ([]backend.Record, error) {
	records := []backend.Record{head}
	for r, err := range (record.DB{Backend: from}).All(ctx, journal.StoreFormat.SessionScan(session, batchRecords)) {
		if err != nil {
			return nil, err
		}
		if r.Key != journal.StoreFormat.StateKey(session) {
			records = append(records, r)
		}
	}
	return records, nil
}

// deleteSession clears the destination's session away, since its events cannot be replaced.
func (c Copy) deleteSession(ctx context.Context, session journal.Key, head backend.Record) error {
	records, err := recordsOf(ctx, c.To, session, head)
	if err != nil {
		return err
	}
	var writes []backend.Write
	for _, r := range records {
		writes = append(writes, backend.Write{Op: backend.Delete, Key: r.Key, If: backend.Any})
	}
	_, err = record.DB{Backend: c.To}.Commit(ctx, writes...)
	return err
}
