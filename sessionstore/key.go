package sessionstore

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Limits, the same on every backend.
const (
	// MaxIDBytes bounds the name of an app and the id of a user, session or event.
	MaxIDBytes = 256
	// MaxEventBytes bounds one event, as JSON.
	MaxEventBytes = 16 << 20
	// MaxStateBytes bounds the state of one scope, as JSON, so that it fits one Firestore document.
	MaxStateBytes = 768 << 10
	// MaxKeyBytes bounds a state key and an idempotency key.
	MaxKeyBytes = 512
	// MaxDepth bounds the nesting of a state value, or of a tool's arguments or result.
	MaxDepth = 100
)

// A User names one user of one app.
type User struct {
	App, ID string
}

// Validate checks the ids against the rules given for Key.
func (u User) Validate() error {
	return cmp.Or(checkID("app name", u.App), checkID("user id", u.ID))
}

// A Key names a session. Each part is 1 to 256 bytes of UTF-8, case-sensitive,
// with no control character and no space at either end.
type Key struct {
	App, User, ID string
}

// Owner returns the user whose session this is.
func (k Key) Owner() User { return User{App: k.App, ID: k.User} }

// Validate checks the ids.
func (k Key) Validate() error {
	return cmp.Or(k.Owner().Validate(), checkID("session id", k.ID))
}

func checkID(what, id string) error {
	switch {
	case id == "":
		return invalid("the %s is empty", what)
	case len(id) > MaxIDBytes:
		return invalid("the %s has %d bytes and the limit is %d", what, len(id), MaxIDBytes)
	case !utf8.ValidString(id):
		return invalid("the %s is not valid UTF-8", what)
	case strings.ContainsFunc(id, unicode.IsControl):
		return invalid("the %s %q has a control character", what, id)
	case strings.TrimSpace(id) != id:
		return invalid("the %s %q has a space at one end", what, id)
	}
	return nil
}

// The records of a user's partition. docs/architecture.md describes each.

func (u User) partition() backend.Partition { return backend.Partition{App: u.App, User: u.ID} }

func (u User) record(id string) backend.Key { return backend.Key{Partition: u.partition(), ID: id} }

func (u User) session(id string) Key { return Key{App: u.App, User: u.ID, ID: id} }

func (u User) stateRecord() backend.Key { return u.record("user") }

const headPrefix = "head."

func (k Key) headRecord() backend.Key { return k.Owner().record(headPrefix + record.Escape(k.ID)) }

// prefix starts the id of everything that the session holds but its head.
func (k Key) prefix() string { return "s." + record.Escape(k.ID) + "." }

func (k Key) record(name string) backend.Key { return k.Owner().record(k.prefix() + name) }

func (k Key) initialStateRecord() backend.Key { return k.record("initial") }

func (k Key) receiptRecord(kind, token string) backend.Key {
	return k.record(kind + "." + record.Digest([]byte(token)))
}
