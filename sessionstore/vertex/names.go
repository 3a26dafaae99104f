package vertex

import (
	"bytes"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file says what a conversation's session is called, whose it is, and what its labels hold.

var (
	// choosableID matches the ids that a caller may give a session. possibleID also matches those that the service gives.
	choosableID = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	possibleID  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	// reservedName matches the ids and user ids that this package makes up, so that no caller can take one.
	reservedName = regexp.MustCompile(`^(hearth|hearth-user|hearth-scratch|conversation)-[0-9a-f]{32}$`)
)

// maxNameLength bounds a user id and a display name, in characters.
const maxNameLength = 128

// standbyID is a conversation's id if the service would refuse its own, or has given that to another user.
func standbyID(key journal.Key) string { return "conversation-" + digestOf(key.Partition, key.Session) }

func mayUseOwnID(key journal.Key) bool {
	return choosableID.MatchString(key.Session) && !reservedName.MatchString(key.Session)
}

// userIDOf returns the service's id for a user, which is their own unless that is too long.
func userIDOf(user string) string {
	if len(user) > maxNameLength || reservedName.MatchString(user) {
		return "hearth-user-" + record.Digest([]byte(user))
	}
	return user
}

func displayNameOf(key journal.Key) string {
	if utf8.RuneCountInString(key.Session) <= maxNameLength {
		return key.Session
	}
	return string([]rune(key.Session)[:maxNameLength])
}

// A header is what Hearth keeps in a conversation's labels: they are all that can change with no event, and that ADK does not show.
// Labels can turn up in billing data, so a header holds nothing that a user or a model said.
type header struct {
	// App is empty if Hearth has never written to the session. It is then every app's, as it is in ADK.
	App string `json:"app"`
	// User and ID are set where the service has another name for them.
	User string `json:"user,omitempty"`
	ID   string `json:"id,omitempty"`
	// Given has a mark for each user: and app: key that the session was created with, and for its value.
	Given map[string]string `json:"given,omitempty"`
	// Due is the head's place in the due index as of Written, when the labels were.
	Due     string    `json:"due,omitempty"`
	Written time.Time `json:"written,omitzero"`
	// Aside says that the amendment is in a record of its own.
	Aside bool `json:"aside,omitempty"`

	amendment []byte
}

const (
	// kindLabel tells conversations, and the scratch sessions of shared_send.go, from other sessions.
	kindLabel        = "hearth-kind"
	kindConversation = "conversation"
	kindScratch      = "scratch"

	// A header is spread over labels named headerLabel and a number.
	headerLabel = "hearth-header-"
	labelLength = 63
	// maxHeaderBytes takes 51 of a session's 64 labels.
	maxHeaderBytes = 2000
)

// labelEncoding uses only characters that a label's value may have.
var labelEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// headerFor returns the header that names a conversation, if its session has the given id.
func headerFor(key journal.Key, id string) header {
	h := header{App: key.App}
	if userIDOf(key.User) != key.User {
		h.User = key.User
	}
	if id != key.Session {
		h.ID = key.Session
	}
	return h
}

func (h header) encode() []byte {
	data, _ := jsonx.Marshal(h) // These types always encode.
	return slices.Concat(data, []byte("\n"), h.amendment)
}

// labels returns a session's labels with this header in place of any other.
func (h header) labels(old map[string]string) map[string]string {
	labels := map[string]string{kindLabel: kindConversation, keptLabel: "yes"}
	maps.Copy(labels, old)
	maps.DeleteFunc(labels, func(name, _ string) bool { return strings.HasPrefix(name, headerLabel) })
	text := labelEncoding.AppendEncode(nil, h.encode())
	number := 0
	for chunk := range slices.Chunk(text, labelLength) {
		labels[fmt.Sprint(headerLabel, number)] = string(chunk)
		number++
	}
	return labels
}

func headerOf(session *vertexpb.Session) (header, error) {
	var text strings.Builder
	for number := 0; session.GetLabels()[fmt.Sprint(headerLabel, number)] != ""; number++ {
		text.WriteString(session.GetLabels()[fmt.Sprint(headerLabel, number)])
	}
	if text.Len() == 0 {
		return header{}, nil
	}
	data, err := labelEncoding.DecodeString(text.String())
	if err != nil {
		return header{}, errLabels(session, err)
	}
	first, amendment, _ := bytes.Cut(data, []byte("\n"))
	h := header{amendment: amendment}
	if err := json.Unmarshal(first, &h); err != nil {
		return header{}, errLabels(session, err)
	}
	return h, nil
}

func errLabels(session *vertexpb.Session, cause error) error {
	return fmt.Errorf("%w: the labels of session %s in Vertex AI Sessions: %w", record.ErrFormat, idOf(session), cause)
}

// keyOf names the conversation that a session holds. app is the one to give a session that Hearth has never written to.
func (h header) keyOf(session *vertexpb.Session, app string) journal.Key {
	key := journal.Key{Partition: backend.Partition{App: app, User: session.GetUserId()}, Session: idOf(session)}
	if h.App != "" {
		key.App = h.App
	}
	if h.User != "" {
		key.User = h.User
	}
	if h.ID != "" {
		key.Session = h.ID
	}
	return key
}

// conversationIn returns the key of a session that is a conversation in the partition.
// The service gives any session to whoever names it, so every read must pass this check.
func conversationIn(partition backend.Partition, session *vertexpb.Session) (key journal.Key, ok bool, err error) {
	isUsers := session != nil && session.GetUserId() == userIDOf(partition.User)
	if !isUsers || session.GetLabels()[kindLabel] == kindScratch {
		return journal.Key{}, false, nil
	}
	h, err := headerOf(session)
	if err != nil {
		return journal.Key{}, false, err
	}
	key = h.keyOf(session, partition.App)
	return key, key.Partition == partition, nil
}
