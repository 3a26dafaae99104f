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

// The service takes few ids, so a record's session is named by a digest of its key, and holds the key itself.
func digestOf(p backend.Partition, id string) string {
	return record.Digest(fmt.Appendf(nil, "%q %q %q", p.App, p.User, id))
}

func (b *Backend) nameOf(key backend.Key) string {
	return b.engine + "/sessions/hearth-" + digestOf(key.Partition, key.ID)
}

func ownerOf(p backend.Partition) string { return "hearth-" + digestOf(p, "") }

// prefixesOf returns "", and an id up to each of its first three dots.
func prefixesOf(id string) []string {
	prefixes := []string{""}
	for i := 0; i < len(id) && len(prefixes) <= 3; i++ {
		if id[i] == '.' {
			prefixes = append(prefixes, id[:i+1])
		}
	}
	return prefixes
}

// labelsOf are what a scan can ask for, since the service filters only by equality.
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

// filterOf returns the narrowest filter that takes in all of a scan.
func filterOf(scan backend.Scan) string {
	label, value := "hearth-due", "yes"
	switch scan.Order {
	case backend.ByRank:
		label, value = "hearth-ranked", digestOf(scan.Partition, "")
	case backend.ByID:
		for depth, prefix := range prefixesOf(scan.From) {
			if prefix == "" || scan.To <= record.Prefix(scan.Partition, prefix, 1).To {
				label, value = fmt.Sprint("hearth-prefix-", depth), digestOf(scan.Partition, prefix)
			}
		}
	}
	return fmt.Sprintf("labels.%s=%q", label, value)
}

// stored is kept as JSON text, because the numbers of a session's state are doubles.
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
	text, _ := json.Marshal(stored{r.Key.App, r.Key.User, r.Key.ID, r.Version, r.Data, r.Rank, r.Due, r.Counters}) // These always encode.
	return &aiplatformpb.Session{
		Name: b.nameOf(r.Key), UserId: ownerOf(r.Key.Partition), Labels: labelsOf(r),
		SessionState: &structpb.Struct{Fields: map[string]*structpb.Value{stateKey: structpb.NewStringValue(string(text))}},
	}
}

// recordOf checks ownership, since the service gives any session to whoever names it.
func (b *Backend) recordOf(session *aiplatformpb.Session) (backend.Record, error) {
	var s stored
	err := json.Unmarshal([]byte(session.GetSessionState().GetFields()[stateKey].GetStringValue()), &s)
	key := backend.Key{Partition: backend.Partition{App: s.App, User: s.User}, ID: s.ID}
	// The service may put the project's number in a name.
	if err != nil || session.GetUserId() != ownerOf(key.Partition) || path.Base(session.GetName()) != path.Base(b.nameOf(key)) {
		return backend.Record{}, fmt.Errorf("%w: %s belongs to another user or program", record.ErrFormat, session.GetName())
	}
	return backend.Record{Key: key, Version: s.Version, Data: s.Data, Rank: s.Rank, Due: s.Due, Counters: s.Counters}, nil
}
