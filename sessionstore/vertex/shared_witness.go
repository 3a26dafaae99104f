package vertex

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file finds out which user: and app: values the service holds. It shows them only through a session.

// A witness is a session through which the service shows its shared keys.
type witness struct {
	session *vertexpb.Session
	sent    sentValues
}

// witnessFor prefers the query's own conversation. For a new one it takes the user's latest, and for app state then anybody's.
func (r *reading) witnessFor(ctx context.Context, partition backend.Partition) (witness, error) {
	for key, f := range r.sessions {
		sameUser := partition.User == "" || partition.User == key.User
		if f.conversation != nil && sameUser {
			return witness{session: f.latest, sent: f.sent}, nil
		}
	}
	filter := ""
	if partition.User != "" {
		filter = equals("user_id", userIDOf(partition.User))
	}
	latest, err := r.backend.service.latest(ctx, filter)
	if err != nil || latest == nil {
		return witness{}, err
	}
	session, err := r.backend.service.get(ctx, idOf(latest))
	return witness{session: session}, err
}

// differences returns the service's values that are not those of the records.
func (w witness) differences(state *sharedState) journal.State {
	changes := journal.State{}
	for key, value := range w.session.GetSessionState().GetFields() {
		if sessionstore.ScopeOf(key) != scopeOf(state.partition) {
			continue
		}
		shown := jsonOf(value)
		if !bytes.Equal(shown, asShown(state.Values[key])) {
			changes[key] = shown
		}
	}
	return changes
}

// dropOutdated takes out each change that is only an old value of the witness's own. If a session
// that never had that value from Hearth shows it too, ADK has set it again, and it stays.
func (r *reading) dropOutdated(ctx context.Context, first witness, changes journal.State, partition backend.Partition, asOf time.Time) error {
	for key, value := range changes {
		if !first.sent.isOutdated(key, value, asOf) {
			continue
		}
		id, err := r.secondWitness(ctx, partition, func(sent sentValues) bool { return !sent.isOutdated(key, value, asOf) })
		if err != nil {
			return err
		}
		var second *vertexpb.Session
		if id != "" {
			second, err = r.backend.service.get(ctx, id)
			if err != nil {
				return err
			}
		}
		shown, ok := second.GetSessionState().GetFields()[key]
		if !ok || !bytes.Equal(jsonOf(shown), value) {
			delete(changes, key)
		}
	}
	return nil
}

// secondWitness returns the id of a session that shares a partition's keys and whose sent values are acceptable, or "".
func (r *reading) secondWitness(ctx context.Context, partition backend.Partition, accept func(sentValues) bool) (string, error) {
	if partition.User == "" {
		// No app: key is ever sent through a record's session.
		records, err := r.stateRecords(ctx, partition)
		if err != nil || len(records) == 0 {
			return "", err
		}
		return idOf(records[0].session), nil
	}
	conversations, err := r.backend.conversationsOf(ctx, partition)
	if err != nil {
		return "", err
	}
	for _, conv := range conversations {
		if accept(conv.sent) {
			return conv.id(), nil
		}
	}
	return "", nil
}

// asShown returns a value as the service would show it. A missing one is null.
func asShown(value json.RawMessage) json.RawMessage {
	shown, err := journal.AsRead(value)
	if err != nil {
		return null
	}
	return shown
}

// sentValues holds the last value that Hearth sent through one conversation for each shared key, by the key's mark.
//
// Google does not document that a session shows the latest value from all sessions. If it should show
// its own last one instead, adopting that would undo every change that has been made elsewhere since.
type sentValues map[string]sentValue

type sentValue struct {
	mark string
	at   time.Time
}

// markOf tells texts apart in a few bytes.
func markOf(text []byte) string { return record.Digest(text)[:8] }

// marksOf returns the marks of a new session's shared keys and their values, or of as many as a header has room for.
func marksOf(state journal.State) map[string]string {
	const maxMarks = 10
	marks := map[string]string{}
	for key, value := range state {
		if isSharedKey(key) && len(marks) < maxMarks {
			marks[markOf([]byte(key))] = markOf(asShown(value))
		}
	}
	return marks
}

func sentAtCreation(h header) sentValues {
	sent := sentValues{}
	for key, value := range h.Given {
		sent[key] = sentValue{mark: value}
	}
	return sent
}

func (s sentValues) note(event *vertexpb.SessionEvent) {
	for key, value := range event.GetActions().GetStateDelta().GetFields() {
		if !isSharedKey(key) {
			continue
		}
		delete(s, markOf([]byte(key)))
		if noteOf(event) != "" {
			s[markOf([]byte(key))] = sentValue{mark: markOf(jsonOf(value)), at: event.GetTimestamp().AsTime()}
		}
	}
}

// isOutdated reports whether a value is only what Hearth itself sent, before records that are as of the given time.
func (s sentValues) isOutdated(key string, value json.RawMessage, asOf time.Time) bool {
	sent := s[markOf([]byte(key))]
	return sent.mark == markOf(value) && !asOf.Before(sent.at)
}
