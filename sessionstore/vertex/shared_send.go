package vertex

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file sends the service what a commit does to user: and app: state.

// A sharedChange is what a commit does to the state of one user or app.
type sharedChange struct {
	partition backend.Partition
	// delta is for the service.
	delta journal.State
	// erases says that the commit begins an erase, which must also clear the keys that only the service has.
	erases bool
	// adopted is set if the commit must also store values that were adopted.
	adopted *backend.Write
	// newKeys are those of the delta that the records do not hold yet.
	newKeys []string
}

// sharedChangeOf works out the effect of a commit's writes to a partition's state records.
func (r *reading) sharedChangeOf(ctx context.Context, partition backend.Partition, writes []backend.Write) (sharedChange, error) {
	before, err := r.sharedState(ctx, partition)
	if err != nil {
		return sharedChange{}, err
	}
	change := sharedChange{partition: partition, delta: journal.State{}, adopted: before.writeIfLacking(writes)}
	next, err := r.backend.format.Shared(partition, applied(before.records, writes))
	if err != nil {
		return change, nil //nolint:nilerr // A backend stores any record, but one that cannot be read has nothing to send.
	}
	change.erases = next.Erasing && !before.Erasing
	for key, value := range next.Values {
		if !bytes.Equal(value, before.Values[key]) {
			change.delta[key] = value
		}
		if change.delta[key] != nil && before.stored[key] == nil {
			change.newKeys = append(change.newKeys, key)
		}
	}
	var deleted []string
	for key := range before.Values {
		if next.Values[key] == nil {
			deleted = append(deleted, key)
		}
	}
	return change, r.clear(ctx, change, deleted)
}

// writeIfLacking returns the write that stores the adopted values, unless the commit has one: an add to a shard builds on them.
func (s *sharedState) writeIfLacking(writes []backend.Write) *backend.Write {
	if !s.adopted {
		return nil
	}
	main := s.records[len(s.records)-1]
	if slices.ContainsFunc(writes, func(w backend.Write) bool { return w.Key == main.Key }) {
		return nil
	}
	return &backend.Write{Op: backend.Put, Key: main.Key, If: backend.Any, Data: main.Data, Due: main.Due}
}

func applied(records []backend.Record, writes []backend.Write) []backend.Record {
	byKey := map[backend.Key]backend.Record{}
	for _, r := range records {
		byKey[r.Key] = r
	}
	for _, w := range writes {
		if w.Op == backend.Delete {
			delete(byKey, w.Key)
		} else {
			byKey[w.Key] = after(byKey[w.Key], w)
		}
	}
	return slices.Collect(maps.Values(byKey))
}

// clear adds keys to a change as null. One that another app still holds gets that app's value, or it would take the null for ADK's.
func (r *reading) clear(ctx context.Context, change sharedChange, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	others, err := r.otherAppsValues(ctx, change.partition)
	if err != nil {
		return err
	}
	for _, key := range keys {
		change.delta[key] = null
		if others[key] != nil {
			change.delta[key] = others[key]
		}
	}
	return nil
}

// reserve notes a change's new keys in the partition's main record, before the service has them.
// Otherwise, until the record is written, every other app would take their values for ADK's and adopt them.
func (c *commit) reserve(ctx context.Context, change sharedChange) error {
	if len(change.newKeys) == 0 {
		return nil
	}
	empty, err := c.backend.format.WithShared(change.partition, nil, nil)
	if err != nil {
		return err
	}
	old, err := c.kept(ctx, empty.Key)
	if err != nil {
		return err
	}
	next := old
	if old.Version == backend.Absent {
		next.Record = empty
		next.Version = record.NewVersion()
	}
	next.reserved = slices.Concat(old.reserved, change.newKeys)
	// A reservation alone does no harm, so it is no reason for the rest of the commit to wait for the quota.
	patient := c.patient.Load()
	if err := c.putRecord(ctx, old, next); err != nil {
		return err
	}
	c.patient.Store(patient)
	_, kind := c.backend.format.Classify(next.Key)
	next.session = keptForGood(&vertexpb.Session{Labels: labelsOf(next.Record, kind)})
	c.records.set(next.Key, next)
	return nil
}

// sendAlone sends a change that no event of a conversation carries, through a scratch session that it then deletes.
func (c *commit) sendAlone(ctx context.Context, change sharedChange) error {
	if len(change.delta) == 0 && !change.erases {
		return nil
	}
	if change.erases {
		if err := c.deleteOldScratch(ctx, change.partition); err != nil {
			return err
		}
	}
	id := "hearth-scratch-" + record.Digest([]byte(rand.Text()))
	scratch := &vertexpb.Session{
		UserId:     ownerOf(change.partition),
		Labels:     map[string]string{kindLabel: kindScratch},
		Expiration: &vertexpb.Session_Ttl{Ttl: durationpb.New(day + time.Hour)}, // The service takes no less than a day.
	}
	if change.partition.User != "" {
		scratch.UserId = userIDOf(change.partition.User)
	}
	err := c.write(ctx, func() error { return c.backend.service.create(ctx, id, scratch) })
	if err != nil && !errors.Is(err, errTaken) {
		return err
	}
	sendErr := c.sendThrough(ctx, id, change)
	deleteErr := c.deleteSession(ctx, id)
	if sendErr != nil {
		return sendErr
	}
	return deleteErr
}

// deleteOldScratch deletes the user's scratch sessions that a failure has left behind.
func (c *commit) deleteOldScratch(ctx context.Context, partition backend.Partition) error {
	isScratch := func(session *vertexpb.Session) bool { return session.GetLabels()[kindLabel] == kindScratch }
	left, err := c.backend.service.list(ctx, equals("user_id", userIDOf(partition.User)), isScratch)
	if err != nil {
		return err
	}
	for _, session := range left {
		if err := c.deleteSession(ctx, idOf(session)); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) sendThrough(ctx context.Context, id string, change sharedChange) error {
	if change.erases {
		if err := c.clearUserKeys(ctx, id, change); err != nil {
			return err
		}
	}
	if len(change.delta) == 0 {
		return nil
	}
	delta, err := structOf(change.delta)
	if err != nil {
		return err
	}
	event := stateEvent(delta, id)
	return c.write(ctx, func() error { return c.backend.service.appendOnce(ctx, id, event) })
}

// clearUserKeys adds to a change every user: key that the service shows in a session, and has not cleared yet.
func (c *commit) clearUserKeys(ctx context.Context, id string, change sharedChange) error {
	session, err := c.backend.service.get(ctx, id)
	if err != nil {
		return err
	}
	var keys []string
	for key, value := range sessionstore.State(stateOf(session.GetSessionState())).In(sessionstore.UserScope) {
		if !bytes.Equal(value, null) {
			keys = append(keys, key)
		}
	}
	return c.clear(ctx, change, keys)
}
