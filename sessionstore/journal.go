package sessionstore

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file describes the store's records to a backend whose service keeps events: see package journal.
// A Store never runs this code, nor that of journal_plan.go and journal_replay.go.

// journalFormat implements journal.Format.
type journalFormat struct{}

func keyOfJournal(key journal.Key) Key { return Key{App: key.App, User: key.User, ID: key.Session} }

func (journalFormat) HeadKey(key journal.Key) backend.Key { return keyOfJournal(key).headRecord() }

func (journalFormat) StateKey(key journal.Key) backend.Key { return keyOfJournal(key).stateRecord() }

func (journalFormat) HeadWithState(ctx context.Context, key journal.Key, headRecord, state backend.Record) (backend.Record, error) {
	h, err := decodeHead(headRecord)
	if err != nil {
		return backend.Record{}, err
	}
	if err := h.attachRecord(ctx, state); err != nil {
		return backend.Record{}, err
	}
	h.Apart = nil
	w, err := h.write(keyOfJournal(key))
	return backend.Record{Key: w.Key, Version: h.version, Data: w.Data, Rank: w.Rank, Due: w.Due}, err
}

func (journalFormat) SessionScan(key journal.Key, limit int) backend.Scan {
	return record.Prefix(key.Partition, keyOfJournal(key).prefix(), limit)
}

// loggedNames start the names of a session's records that are only written with an event, or when it is created.
var loggedNames = []string{"log.", "key.", "event.", waitingPrefix, initialName, "lineage"}

// loggedName returns the member of loggedNames that starts a record's id, or "".
func loggedName(key Key, id string) string {
	for _, name := range loggedNames {
		if strings.HasPrefix(id, key.prefix()+name) {
			return name
		}
	}
	return ""
}

func (journalFormat) Classify(key backend.Key) (journal.Key, journal.Kind) {
	none := journal.Key{Partition: key.Partition}
	if key.User == "" && strings.HasPrefix(key.ID, appScan(key.App).From) {
		return none, journal.AppState
	}
	if key.User == "" {
		return none, journal.Other
	}
	if key.ID == userStateID {
		return none, journal.UserState
	}
	segments := strings.Split(key.ID, ".")
	if len(segments) < 2 {
		return none, journal.Other
	}
	id, err := url.PathUnescape(segments[1])
	if err != nil {
		return none, journal.Other
	}
	session := ownerOf(key).session(id)
	named := journal.Key{Partition: key.Partition, Session: id}
	switch {
	case key == session.headRecord():
		return named, journal.Head
	case loggedName(session, key.ID) != "":
		return named, journal.Logged
	case strings.HasPrefix(key.ID, session.prefix()):
		return named, journal.Attached
	}
	return none, journal.Other
}

func (f journalFormat) ClassifyScan(scan backend.Scan) (journal.Key, journal.Kind) {
	endsWithin := func(prefix string) bool { return scan.To <= record.Prefix(scan.Partition, prefix, 1).To }
	overlaps := func(prefix string) bool {
		return scan.From < record.Prefix(scan.Partition, prefix, 1).To && prefix < scan.To
	}

	key, kind := f.Classify(backend.Key{Partition: scan.Partition, ID: scan.From})
	session := keyOfJournal(key)
	name := loggedName(session, scan.From)
	inOneName := kind == journal.Logged && strings.HasSuffix(name, ".") && endsWithin(session.prefix()+name)
	inOneSession := (kind == journal.Logged || kind == journal.Attached) && endsWithin(session.prefix())
	switch {
	case inOneName:
		return key, journal.Logged
	case inOneSession:
		return key, journal.Attached
	case kind == journal.AppState:
		return key, journal.AppState
	case scan.Partition.User != "" && (overlaps(headPrefix) || overlaps(sessionPrefix)):
		return key, journal.Sessions
	}
	return key, journal.Other
}

func (journalFormat) FindsNoHead(scan backend.Scan) bool {
	staysIn := func(class dueClass) bool {
		return strings.HasPrefix(scan.From, string(class)) && strings.HasPrefix(scan.To, string(class))
	}
	withoutHeads := []dueClass{dueAsJob, dueToDelete, listOfSessions, listOfApprovals, listOfFeedback}
	findsOthers := scan.Order == backend.ByDue && slices.ContainsFunc(withoutHeads, staysIn)
	// After the heads come those in format 2, which a journal never has, and then the runs.
	isPastHeads := scan.Order == backend.ByRank && scan.From >= apartRankPrefix
	return findsOthers || isPastHeads
}

// State that sessions share.

func (journalFormat) SharedScan(partition backend.Partition) backend.Scan {
	if partition.User == "" {
		return appScan(partition.App)
	}
	return backend.Scan{Partition: partition, From: userStateID, To: record.After(userStateID), Limit: 1}
}

func decodeUser(records []backend.Record) (userRecord, error) {
	var user userRecord
	if len(records) == 0 {
		return user, nil
	}
	err := record.Decode(records[0], &user)
	return user, err
}

func (journalFormat) Shared(partition backend.Partition, records []backend.Record) (journal.Shared, error) {
	if partition.User == "" {
		app, err := decodeApp(partition.App, records)
		return journal.Shared{Values: app.values()}, err
	}
	user, err := decodeUser(records)
	return journal.Shared{Values: user.State, Erasing: user.Erasure != ""}, err
}

func (journalFormat) WithShared(partition backend.Partition, records []backend.Record, changes journal.State) (backend.Record, error) {
	if partition.User == "" {
		return appRecordWith(partition.App, records, changes)
	}
	user, err := decodeUser(records)
	if err != nil {
		return backend.Record{}, err
	}
	user.State = user.State.withChanges(changes)
	return anchoredRecord(User{App: partition.App, ID: partition.User}.stateRecord(), user)
}

func appRecordWith(name string, records []backend.Record, changes State) (backend.Record, error) {
	app, err := decodeApp(name, records)
	if err != nil {
		return backend.Record{}, err
	}
	app.State = app.State.withChanges(changes)
	for key, value := range changes {
		i := slices.Index(app.Sharded, key)
		if i < 0 {
			continue
		}
		n, isInteger := parseInteger(value)
		if isInteger {
			app.State[key] = integerValue(n - app.shares[counterName(key)])
		} else {
			app.Sharded = slices.Delete(app.Sharded, i, i+1)
		}
	}
	return anchoredRecord(appStateRecord(name), app)
}

func anchoredRecord(key backend.Key, value any) (backend.Record, error) {
	data, err := record.Encode(value)
	if err != nil {
		return backend.Record{}, err
	}
	return backend.Record{Key: key, Version: versionOf(data), Data: data, Due: record.Anchor(key)}, nil
}

// withChanges returns a copy of s in which each key has its new value, or is deleted if that is null.
func (s State) withChanges(changes State) State {
	next := State{}
	maps.Copy(next, s)
	for key, value := range changes {
		if string(value) == "null" {
			delete(next, key)
		} else {
			next[key] = value
		}
	}
	return next
}

// versionOf makes a version from a record's data, so that every replay gives a record the same one.
func versionOf(data []byte) backend.Version {
	const digitsInAnInt64 = 15
	n, _ := strconv.ParseInt(record.Digest(data)[:digitsInAnInt64], 16, 64) // A digest is hexadecimal.
	return backend.Version(n + 1)
}

// A journaled is a session whose records are made from its events. It implements journal.Conversation.
type journaled struct {
	key  Key
	head head
	// headRecord is the head, encoded.
	headRecord backend.Record
	// pages are the whole log, newest first.
	pages []page
	// others holds the data of the other records, by id.
	others map[string][]byte

	// lastCommit names the last commit that had events, and noted is the head that it left.
	lastCommit string
	noted      head
	// stored is the head that another process would find. It lacks the queue, and may have an older lease.
	stored     head
	unfinished bool
}

func (j *journaled) Head() backend.Record {
	r := j.headRecord
	r.Data = bytes.Clone(r.Data)
	return r
}

func (j *journaled) Unfinished() bool { return j.unfinished }

func (j *journaled) Bytes() int {
	// The state is held three times: decoded, in the head's record, and by the service's session.
	size := 3 * len(j.headRecord.Data)
	for _, p := range j.pages {
		for _, line := range p.lines {
			size += len(line)
		}
	}
	for id, data := range j.others {
		size += len(id) + len(data)
	}
	return size
}

func (j *journaled) Records(from, to string, limit int) []backend.Record {
	pages := map[string]page{}
	for _, p := range j.pages {
		pages[p.key.ID] = p
	}
	ids := slices.Concat([]string{j.headRecord.Key.ID}, slices.Collect(maps.Keys(pages)), slices.Collect(maps.Keys(j.others)))
	ids = slices.DeleteFunc(ids, func(id string) bool { return id < from || id >= to })
	slices.Sort(ids)

	var records []backend.Record
	for _, id := range ids[:min(len(ids), limit)] {
		if id == j.headRecord.Key.ID {
			records = append(records, j.Head())
			continue
		}
		data := bytes.Clone(j.others[id])
		if p, isPage := pages[id]; isPage {
			p.incarnation = j.head.Incarnation
			data = p.write().Data
		}
		records = append(records, backend.Record{Key: j.key.Owner().record(id), Version: versionOf(data), Data: data})
	}
	return records
}

// setHead makes a head the session's own. It sets no limit on the size:
// another program may have stored more state than Hearth would, and such a session can still be read and deleted.
func (j *journaled) setHead(h head) error {
	data, err := record.Encode(h)
	if err != nil {
		return err
	}
	key := j.key.headRecord()
	j.head = h
	j.headRecord = backend.Record{Key: key, Version: versionOf(data), Data: data, Rank: h.rank(j.key), Due: h.dueValue(key)}
	return nil
}

// What a journal stores.

// A note goes with each event that a Store commits.
type note struct {
	// Commit is drawn at random for each commit.
	Commit string `json:"commit"`
	Seq    int64  `json:"seq"`
	// Entry is the event's line in the log, without its body.
	Entry entry `json:"entry"`
	// Body is set if the event's JSON would not give the same bytes back, as when it has an integer that no double holds.
	Body json.RawMessage `json:"body,omitempty"`
	// Blobs holds, by digest, those of the entry's blobs that cannot be made again from the body.
	Blobs map[string]json.RawMessage `json:"blobs,omitempty"`
	// End is set on the commit's last event. A commit counts only once that is stored.
	End *commitEnd `json:"end,omitempty"`
}

// A commitEnd holds all of a commit that is not an event.
type commitEnd struct {
	// After names the commit that this one builds on. It is empty for the first.
	After string `json:"after,omitempty"`
	// First is the seq of the commit's first event.
	First int64 `json:"first"`
	// OfTurn says that the commit began, continued or ended a turn.
	OfTurn bool `json:"ofTurn,omitempty"`
	// Head has no state. The state is what the events' deltas give, and then Correction.
	Head       head  `json:"head"`
	Correction Delta `json:"correction,omitempty"`
	// Records holds the data of the commit's logged records, by their names within the session.
	Records map[string]string `json:"records,omitempty"`
}

// An amendment is a head that changed with no event. Each replaces the one before, and a later commit of events outdates it.
type amendment struct {
	// After names the last commit of events.
	After string `json:"after,omitempty"`
	// Head has no state.
	Head head `json:"head"`
	// SameWork says that Head lacks its openWork, which is as that commit left it.
	SameWork bool `json:"sameWork,omitempty"`
	// Initial is the initial state, if no commit holds it yet and the service's own copy is not exact.
	Initial State `json:"initial,omitempty"`
}

// openWork is the part of a head, other than its state, that can be large.
type openWork struct {
	Bounds     historyBounds              `json:"bounds"`
	Open       []openCall                 `json:"open,omitempty"`
	Answered   []openCall                 `json:"answered,omitempty"`
	Paused     map[string]json.RawMessage `json:"paused,omitempty"`
	Checkpoint json.RawMessage            `json:"checkpoint,omitempty"`
}

func (h head) openWork() openWork {
	return openWork{Bounds: h.historyBounds, Open: h.Open, Answered: h.Turn.Answered, Paused: h.Paused, Checkpoint: h.Turn.Checkpoint}
}

func (h head) withOpenWork(work openWork) head {
	h.historyBounds = work.Bounds
	h.Open = work.Open
	h.Turn.Answered = work.Answered
	h.Paused = work.Paused
	h.Turn.Checkpoint = work.Checkpoint
	return h
}
