package vertex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file keeps each record that is no part of a conversation in a session of its own: an artifact, the exact
// form of user: state, a saver's claim. Format 1 kept every record so, and its conversations still are.
//
// Such a session has a made-up user, so ADK lists it for nobody. It is named by a digest of the record's key, and its state
// holds the whole record. The service filters only by equality, so it also has a label for each kind of scan that can find it.

func digestOf(p backend.Partition, id string) string {
	return record.Digest(fmt.Appendf(nil, "%q %q %q", p.App, p.User, id))
}

func recordID(key backend.Key) string { return "hearth-" + digestOf(key.Partition, key.ID) }

// ownerOf returns the user id of a partition's records.
func ownerOf(p backend.Partition) string { return "hearth-" + digestOf(p, "") }

// prefixesOf returns "" and the id up to each of its first three dots. For "s.a.log.1" that is "", "s.", "s.a." and "s.a.log.".
func prefixesOf(id string) []string {
	const maxDots = 3
	prefixes := []string{""}
	for i := 0; i < len(id) && len(prefixes) <= maxDots; i++ {
		if id[i] == '.' {
			prefixes = append(prefixes, id[:i+1])
		}
	}
	return prefixes
}

const (
	prefixLabel = "hearth-prefix-"
	rankedLabel = "hearth-ranked"
	dueLabel    = "hearth-due"
	// sharersLabel is the same on the state records of one user in all apps, and on those of all the apps themselves.
	sharersLabel = "hearth-sharers"
)

func sharersOf(p backend.Partition) string { return record.Digest([]byte(p.User)) }

// labelsOf returns the labels by which filterOf can find the record.
func labelsOf(r backend.Record, kind journal.Kind) map[string]string {
	labels := map[string]string{}
	for depth, prefix := range prefixesOf(r.Key.ID) {
		labels[fmt.Sprint(prefixLabel, depth)] = digestOf(r.Key.Partition, prefix)
	}
	if r.Rank != "" {
		labels[rankedLabel] = digestOf(r.Key.Partition, "")
	}
	if r.Due != "" {
		labels[dueLabel] = "yes"
	}
	if isShared(kind) {
		labels[sharersLabel] = sharersOf(r.Key.Partition)
	}
	return labels
}

// filterOf returns the narrowest filter that matches all of a scan's records.
func filterOf(scan backend.Scan) string {
	label, value := dueLabel, "yes"
	switch scan.Order {
	case backend.ByRank:
		label, value = rankedLabel, digestOf(scan.Partition, "")
	case backend.ByID:
		for depth, prefix := range prefixesOf(scan.From) {
			coversScan := prefix == "" || scan.To <= record.Prefix(scan.Partition, prefix, 1).To
			if coversScan {
				label, value = fmt.Sprint(prefixLabel, depth), digestOf(scan.Partition, prefix)
			}
		}
	}
	return equals("labels."+label, value)
}

// stored is a record as a session's state holds it. It is kept there as JSON text, because the state's own numbers are doubles.
type stored struct {
	App      string           `json:"app"`
	User     string           `json:"user"`
	ID       string           `json:"id"`
	Version  backend.Version  `json:"version"`
	Data     []byte           `json:"data,omitempty"`
	Rank     string           `json:"rank,omitempty"`
	Due      string           `json:"due,omitempty"`
	Counters map[string]int64 `json:"counters,omitempty"`
	AsOf     time.Time        `json:"asOf,omitzero"`
	Reserved []string         `json:"reserved,omitempty"`
}

const stateKey = "hearth"

// A keptRecord is a record with what is known of its session.
type keptRecord struct {
	backend.Record
	// session has no state. It is nil if the record is absent.
	session *vertexpb.Session
	// asOf is the latest timestamp of an event whose change of user: or app: state the record holds.
	asOf time.Time
	// reserved lists state keys that the record is about to hold. Its next write clears the list.
	reserved []string
}

func absentRecord(key backend.Key) keptRecord {
	return keptRecord{Record: backend.Record{Key: key, Version: backend.Absent}}
}

func (r keptRecord) state() *structpb.Struct {
	value := stored{
		App: r.Key.App, User: r.Key.User, ID: r.Key.ID,
		Version: r.Version, Data: r.Data, Rank: r.Rank, Due: r.Due, Counters: r.Counters, AsOf: r.asOf, Reserved: r.reserved,
	}
	text, _ := json.Marshal(value) // These types always encode.
	return &structpb.Struct{Fields: map[string]*structpb.Value{stateKey: structpb.NewStringValue(string(text))}}
}

// recordOf reads a record's session. It checks that the session's owner and id match
// the key in its state, because the service gives any session to whoever names it.
func recordOf(session *vertexpb.Session) (keptRecord, error) {
	text := session.GetSessionState().GetFields()[stateKey].GetStringValue()
	var value stored
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return keptRecord{}, errForeign(session)
	}
	key := backend.Key{Partition: backend.Partition{App: value.App, User: value.User}, ID: value.ID}
	if session.GetUserId() != ownerOf(key.Partition) || idOf(session) != recordID(key) {
		return keptRecord{}, errForeign(session)
	}
	r := backend.Record{Key: key, Version: value.Version, Data: value.Data, Rank: value.Rank, Due: value.Due, Counters: value.Counters}
	return keptRecord{Record: r, session: withoutState(session), asOf: value.AsOf, reserved: value.Reserved}, nil
}

func errForeign(session *vertexpb.Session) error {
	return fmt.Errorf("%w: %s belongs to another user or program", record.ErrFormat, session.GetName())
}

func (b *Backend) getRecord(ctx context.Context, key backend.Key) (keptRecord, error) {
	session, err := b.service.get(ctx, recordID(key))
	if err != nil {
		return keptRecord{}, err
	}
	if session == nil {
		return absentRecord(key), nil
	}
	return recordOf(session)
}

// listRecords reads all the records that match a filter.
func (b *Backend) listRecords(ctx context.Context, filter string) ([]keptRecord, error) {
	sessions, err := b.service.list(ctx, filter, keepAll)
	if err != nil {
		return nil, err
	}
	records := make([]keptRecord, len(sessions))
	for i, session := range sessions {
		records[i], err = recordOf(session)
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// after returns what a Put or a Count makes of a record.
func after(old backend.Record, w backend.Write) backend.Record {
	next := backend.Record{Key: w.Key, Version: record.NewVersion(), Data: w.Data, Rank: w.Rank, Due: w.Due}
	if w.Op == backend.Count {
		next.Counters = record.Count(old.Counters, w)
	}
	return next
}

// writeRecord applies one write to the record that was read as old, and returns the new version.
func (c *commit) writeRecord(ctx context.Context, old keptRecord, w backend.Write) (backend.Version, error) {
	if w.Op == backend.Delete && old.Version == backend.Absent {
		return backend.Absent, nil
	}
	if w.Op == backend.Delete {
		err := c.deleteSession(ctx, recordID(w.Key))
		return backend.Absent, err
	}

	_, kind := c.backend.format.Classify(w.Key)
	next := keptRecord{Record: after(old.Record, w), asOf: old.asOf}
	if isShared(kind) && c.sharedAt.After(next.asOf) {
		next.asOf = c.sharedAt
	}
	return next.Version, c.putRecord(ctx, old, next)
}

func (c *commit) putRecord(ctx context.Context, old, next keptRecord) error {
	exists := old.Version != backend.Absent
	_, kind := c.backend.format.Classify(next.Key)
	labels := labelsOf(next.Record, kind)
	var err error
	if exists {
		err = c.rewriteRecord(ctx, old, next, labels)
	} else {
		session := keptForGood(&vertexpb.Session{UserId: ownerOf(next.Key.Partition), Labels: labels, SessionState: next.state()})
		err = c.write(ctx, func() error { return c.backend.service.create(ctx, recordID(next.Key), session) })
	}
	appeared := errors.Is(err, errTaken)
	vanished := status.Code(err) == codes.NotFound && exists
	if appeared || vanished {
		return c.confirmWritten(ctx, next.Record)
	}
	return err
}

// rewriteRecord changes the session's state in the only way that the service allows, by an event.
func (c *commit) rewriteRecord(ctx context.Context, old, next keptRecord, labels map[string]string) error {
	id := recordID(next.Key)
	event := stateEvent(next.state(), fmt.Sprint("version-", next.Version))
	if err := c.write(ctx, func() error { return c.backend.service.appendOnce(ctx, id, event) }); err != nil {
		return err
	}
	oldLabels := maps.Clone(old.session.GetLabels())
	delete(oldLabels, keptLabel)
	if maps.Equal(oldLabels, labels) {
		return nil
	}
	return c.write(ctx, func() error { return c.backend.service.relabel(ctx, id, labels) })
}

// confirmWritten finds out why a record appeared or vanished during a commit. If the stored record is the one
// that was written, a call was retried after its reply was lost. Otherwise another process changed the record.
func (c *commit) confirmWritten(ctx context.Context, written backend.Record) error {
	stored, err := c.backend.getRecord(ctx, written.Key)
	if err != nil {
		return err
	}
	if stored.Version != written.Version {
		return fmt.Errorf("%w: another instance changed a record during a commit", backend.ErrUnavailable)
	}
	return nil
}
