package memorybank

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/sessionstore"
)

// A Keeper sees to it that every conversation reaches a bank, once. What has been
// saved is marked in the session itself, so a lost or repeated notice does no harm.
type Keeper struct {
	Store *sessionstore.Store
	Bank  Bank
	// Publisher hands saves to a worker. If it is nil, they are done on the spot.
	Publisher Publisher
	// IdleAfter is how long after its last event a session counts as finished. The default is 30 minutes.
	IdleAfter time.Duration
	// SessionTTL is how long after its last event a saved session is deleted. Zero means never.
	SessionTTL time.Duration
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Status says how far a session has come on its way to memory.
type Status string

const (
	// Saved means that the session can be recalled now.
	Saved Status = "saved"
	// Queued means that a worker has been told.
	Queued Status = "queued"
	// Deferred means that the save or its notice failed, and the next sweep will try again.
	Deferred Status = "deferred"
)

const noticeVersion = 1

// End marks a session as finished and sets its save going. The session can still be continued.
func (k *Keeper) End(ctx context.Context, key sessionstore.Key) (Status, error) {
	incarnation, unsaved, err := k.Store.Finish(ctx, key)
	if err != nil {
		return "", err
	}
	status := Saved
	switch {
	case !unsaved:
	case k.Publisher != nil:
		status, err = Queued, k.announce(ctx, key, incarnation)
	default:
		err = k.Store.Save(ctx, key, incarnation, k.memory())
	}
	if err != nil {
		k.logger().WarnContext(ctx, "saving to memory is left to the sweep", "app", key.App, "error", err)
		return Deferred, nil
	}
	return status, nil
}

func (k *Keeper) announce(ctx context.Context, key sessionstore.Key, incarnation string) error {
	return k.Publisher.Publish(ctx, Notice{noticeVersion, key.App, key.User, key.ID, incarnation})
}

// Receive saves the session that a notice, as JSON, names. An error means that the
// notice should be delivered again. One that can never succeed is logged, and is not an error.
func (k *Keeper) Receive(ctx context.Context, data []byte) error {
	var notice Notice
	err := json.Unmarshal(data, &notice)
	if err != nil || notice.Version != noticeVersion {
		err = fmt.Errorf("%w: it is not a notice of version %d", sessionstore.ErrInvalid, noticeVersion)
	} else {
		key := sessionstore.Key{App: notice.App, User: notice.User, ID: notice.Session}
		err = k.Store.Save(ctx, key, notice.Incarnation, k.memory())
	}
	// Unreadable data stays due, so the sweep announces it again, perhaps to a newer release.
	if errors.Is(err, sessionstore.ErrInvalid) || errors.Is(err, sessionstore.ErrFormat) {
		k.logger().ErrorContext(ctx, "dropped a message that can never succeed", "error", err)
		return nil
	}
	return err
}

// Sweep saves or announces the sessions that are finished or idle, deletes those
// that have expired, and finishes erases, until it is done or ctx ends. Run it
// every few minutes. Two at once are safe.
func (k *Keeper) Sweep(ctx context.Context) (sessionstore.SweepReport, error) {
	sweep := sessionstore.Sweep{
		IdleAfter: cmp.Or(k.IdleAfter, defaults.IdleAfter), TTL: k.SessionTTL, Memory: k.memory(),
		Failed: func(user sessionstore.User, err error) {
			k.logger().ErrorContext(ctx, "a chore of the sweep failed", "app", user.App, "error", err)
		},
	}
	if k.Publisher != nil {
		sweep.Announce = k.announce
	}
	return k.Store.Sweep(ctx, sweep)
}

// Erase removes a user's sessions, state and memories, as sessionstore.Store.Erase does.
func (k *Keeper) Erase(ctx context.Context, user sessionstore.User) error {
	return k.Store.Erase(ctx, user, k.memory())
}

// Search checks a query and passes it to the bank. A limit of 0 means 10.
func (k *Keeper) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]Memory, error) {
	if err := cmp.Or(user.Validate(), checkLimit(limit)); err != nil {
		return nil, err
	}
	ctx, work := observe.Memory.Start(ctx, "search")
	memories, err := k.Bank.Search(ctx, user, query[:cutAt(query, maxQueryBytes)], cmp.Or(limit, 10))
	work.End(observe.Outcome(err))
	return memories, err
}

// List checks a page and passes it to the bank. A size of 0 means MaxLimit.
func (k *Keeper) List(ctx context.Context, user sessionstore.User, page sessionstore.Page) ([]Memory, string, error) {
	if err := cmp.Or(user.Validate(), checkLimit(page.Size)); err != nil {
		return nil, "", err
	}
	page.Size = cmp.Or(page.Size, MaxLimit)
	return k.Bank.List(ctx, user, page)
}

// Forget removes one memory. Its session is not saved again, so it stays forgotten.
func (k *Keeper) Forget(ctx context.Context, user sessionstore.User, id string) error {
	if err := user.Validate(); err != nil {
		return err
	}
	return k.Bank.Forget(ctx, user, id)
}

// maxQueryBytes is about as much as an embedding model reads.
const maxQueryBytes = 4 << 10

func checkLimit(limit int) error {
	if limit < 0 || limit > MaxLimit {
		return fmt.Errorf("%w: the limit is %d and must be from 1 to %d", sessionstore.ErrInvalid, limit, MaxLimit)
	}
	return nil
}

func (k *Keeper) memory() sessionstore.Memory { return bankMemory{k.Bank, k.logger()} }

func (k *Keeper) logger() *slog.Logger { return cmp.Or(k.Logger, slog.Default()) }
