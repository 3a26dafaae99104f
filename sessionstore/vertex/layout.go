package vertex

import (
	"encoding/json"
	"fmt"
	"path"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file maps records to the service's sessions and back. The service restricts ids, so a session is
// named by a digest of the record's key, and its state holds the whole record. The service filters
// only by equality, so each session also has a label for each kind of scan that can find it.

func digestOf(p backend.Partition, id string) string {
	return record.Digest(fmt.Appendf(nil, "%q %q %q", p.App, p.User, id))
}

func (b *Backend) nameOf(key backend.Key) string {
	return b.engine + "/sessions/hearth-" + digestOf(key.Partition, key.ID)
}

// ownerOf returns the user id of a partition's sessions.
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

// labelsOf returns the labels by which filterOf can find the record.
func labelsOf(r backend.Record) map[string]string {
	labels := map[string]string{}
	for depth, prefix := range prefixesOf(r.Key.ID) {
		labels[fmt.Sprint("hearth-prefix-", depth)] = digestOf(r.Key.Partition, prefix)
	}
	if r.Rank != "" {
		labels["hearth-ranked"] = digestOf(r.Key.Partition, "")
	}
	if r.Due != "" {
		labels["hearth-due"] = "yes"
	}
	return labels
}

// filterOf returns the narrowest filter that matches all of a scan's records.
func filterOf(scan backend.Scan) string {
	label, value := "hearth-due", "yes"
	switch scan.Order {
	case backend.ByRank:
		label, value = "hearth-ranked", digestOf(scan.Partition, "")
	case backend.ByID:
		for depth, prefix := range prefixesOf(scan.From) {
			coversScan := prefix == "" || scan.To <= record.Prefix(scan.Partition, prefix, 1).To
			if coversScan {
				label, value = fmt.Sprint("hearth-prefix-", depth), digestOf(scan.Partition, prefix)
			}
		}
	}
	return fmt.Sprintf("labels.%s=%q", label, value)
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
}

const stateKey = "hearth"

func (b *Backend) sessionOf(r backend.Record) *aiplatformpb.Session {
	value := stored{
		App: r.Key.App, User: r.Key.User, ID: r.Key.ID,
		Version: r.Version, Data: r.Data, Rank: r.Rank, Due: r.Due, Counters: r.Counters,
	}
	text, _ := json.Marshal(value) // These types always encode.
	return &aiplatformpb.Session{
		Name:         b.nameOf(r.Key),
		UserId:       ownerOf(r.Key.Partition),
		Labels:       labelsOf(r),
		SessionState: &structpb.Struct{Fields: map[string]*structpb.Value{stateKey: structpb.NewStringValue(string(text))}},
	}
}

// recordOf reverses sessionOf. It checks that the session's owner and name match the key
// in its state, because the service gives any session to whoever names it.
func (b *Backend) recordOf(session *aiplatformpb.Session) (backend.Record, error) {
	text := session.GetSessionState().GetFields()[stateKey].GetStringValue()
	var value stored
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return backend.Record{}, errForeign(session)
	}
	key := backend.Key{Partition: backend.Partition{App: value.App, User: value.User}, ID: value.ID}
	sameOwner := session.GetUserId() == ownerOf(key.Partition)
	// Compare only the last part of the names, since the service may give the project by its number.
	sameName := path.Base(session.GetName()) == path.Base(b.nameOf(key))
	if !sameOwner || !sameName {
		return backend.Record{}, errForeign(session)
	}
	return backend.Record{
		Key: key, Version: value.Version, Data: value.Data, Rank: value.Rank, Due: value.Due, Counters: value.Counters,
	}, nil
}

func errForeign(session *aiplatformpb.Session) error {
	return fmt.Errorf("%w: %s belongs to another user or program", record.ErrFormat, session.GetName())
}
