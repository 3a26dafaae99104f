package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Delete removes a session and stops its running turn. The state of its user
// and its app stays. Deleting a session that does not exist is not an error.
func (s *Store) Delete(ctx context.Context, key Key) error {
	if err := key.Validate(); err != nil {
		return err
	}
	if err := s.remove(ctx, key, "", func(h head) bool { return h.Phase != creating }); err != nil {
		return err
	}
	s.db.TryScrub(ctx)
	return nil
}

const purgeBatch = 300

// remove deletes one incarnation of a session, or the first that it finds, if it is doomed.
func (s *Store) remove(ctx context.Context, key Key, incarnation string, doomed func(head) bool) error {
	defer s.alertTurn(key)
	r := &removal{store: s, key: key, incarnation: incarnation, shouldRemove: doomed}
	if err := r.run(ctx); err != nil {
		return err
	}
	if r.family != nil {
		// The session is gone whatever comes of this. What is left over holds no text, and goes with an erase.
		_ = s.removeFamilyIfEmpty(ctx, *r.family)
	}
	return nil
}

// A removal hides a session, removes its records and then its head, so whoever finds the hidden head can finish the job.
type removal struct {
	store        *Store
	key          Key
	incarnation  string
	shouldRemove func(head) bool
	// family is set once the removal has begun.
	family *family
}

func (r *removal) run(ctx context.Context) error {
	for done := false; !done; {
		children := record.Prefix(r.key.Owner().partition(), r.key.prefix(), purgeBatch)
		children.KeysOnly = true
		query := backend.Query{Keys: []backend.Key{r.key.headRecord(), r.key.lineageRecord()}, Scans: []backend.Scan{children}}
		err := r.store.db.Update(ctx, query, func(result backend.Result) (writes []backend.Write, err error) {
			writes, err = r.nextBatch(result)
			done = len(writes) == 0 || writes[0].Op == backend.Delete
			return writes, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nextBatch returns the next commit, with the head's write first. It is empty if there is nothing to remove.
func (r *removal) nextBatch(result backend.Result) ([]backend.Write, error) {
	h, err := decodeStateless(result.Records[0])
	if err != nil {
		return nil, err
	}
	if r.incarnation == "" {
		r.incarnation = h.Incarnation
	}
	if h.version == backend.Absent || h.Incarnation != r.incarnation || h.Phase != deleting && !r.shouldRemove(h) {
		return nil, nil
	}
	if r.family == nil {
		var inherited lineage
		_ = record.Decode(result.Records[1], &inherited) // A damaged record must not make a session impossible to delete.
		r.family = new(inherited.family(r.key.Owner(), r.incarnation))
	}
	children := result.Scans[0]
	headWrite := backend.Write{Op: backend.Delete, Key: r.key.headRecord(), If: h.version}
	if len(children) == purgeBatch {
		hidden := head{Incarnation: r.incarnation, Phase: deleting, Updated: r.store.now(), version: h.version}
		if headWrite, err = hidden.write(r.key); err != nil {
			return nil, err
		}
	}
	writes := []backend.Write{headWrite}
	for _, child := range children {
		writes = append(writes, backend.Write{Op: backend.Delete, Key: child.Key, If: backend.Any})
	}
	return writes, nil
}

// Erase removes everything that is held on a user: it records that it has begun,
// deletes the sessions, which stops their turns, waits for the saves under way,
// and then removes the memories and the state. Until it is done the user can
// start no session. If it is cut short after the first step, the error wraps
// ErrErasing, and a sweep or another call finishes it.
//
// app: state belongs to the app, and stays. memory may be nil.
func (s *Store) Erase(ctx context.Context, user User, memory Memory) error {
	if err := user.Validate(); err != nil {
		return err
	}
	query := backend.Query{Keys: []backend.Key{user.stateRecord()}}
	var erasure string
	err := s.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		// Not a userRecord, whose state would be decoded only to be dropped.
		var stored struct {
			Erasure string `json:"erasure"`
		}
		if err := record.Decode(result.Records[0], &stored); err != nil {
			return nil, err
		}
		if erasure = stored.Erasure; erasure != "" {
			return nil, nil
		}
		erasure = rand.Text()
		w, err := putWrite(user.stateRecord(), result.Records[0].Version, userRecord{Erasure: erasure, ErasesMemory: memory != nil})
		w.Due = dueNow.dueValue(w.Key, s.now())
		return []backend.Write{w}, err
	})
	if err != nil {
		return err
	}
	if err := s.finishErase(ctx, user, erasure, memory); err != nil {
		return fmt.Errorf("%w: %w", ErrErasing, err)
	}
	return nil
}

// An eraser carries out one recorded erasure. Each of its commits depends on that
// record, so a slow one cannot touch what the user has made since another finished.
type eraser struct {
	*Store
	user    User
	erasure string
}

// errErased means that another has finished the erasure.
var errErased = errors.New("already erased")

const eraseWorkers = 8

func (s *Store) finishErase(ctx context.Context, user User, erasure string, memory Memory) error {
	err := eraser{s, user, erasure}.run(ctx, memory)
	if err != nil && !errors.Is(err, errErased) {
		return err
	}
	// The erasure's own record had the user's id in its key.
	return s.db.Scrub(ctx)
}

func (e eraser) run(ctx context.Context, memory Memory) error {
	if err := e.removeSessions(ctx); err != nil {
		return err
	}
	if memory != nil {
		if err := e.removeMemories(e.db.PromiseRewrite(ctx), memory); err != nil {
			return err
		}
	}
	// The erasure's record outlasts the rewrite, so that a sweep repeats one that failed.
	if err := e.removeRest(ctx, backend.Check); err != nil {
		return err
	}
	if err := e.db.Rewrite(ctx); err != nil {
		return err
	}
	return e.removeRest(ctx, backend.Delete)
}

// checkErasure returns the condition that the erasure is still going on.
func (e eraser) checkErasure(r backend.Record) (backend.Write, error) {
	var stored userRecord
	if err := record.Decode(r, &stored); err != nil {
		return backend.Write{}, err
	}
	if stored.Erasure != e.erasure {
		return backend.Write{}, errErased
	}
	return backend.Write{Op: backend.Check, Key: r.Key, If: r.Version}, nil
}

// scan reads the first of the user's records under a prefix, as of an instant within the erasure.
func (e eraser) scan(ctx context.Context, prefix string) ([]backend.Record, error) {
	scan := record.Prefix(e.user.partition(), prefix, 50)
	scan.EnoughBytes = 4 << 20
	result, err := e.db.Load(ctx, backend.Query{Keys: []backend.Key{e.user.stateRecord()}, Scans: []backend.Scan{scan}})
	if err != nil {
		return nil, err
	}
	_, err = e.checkErasure(result.Records[0])
	return result.Scans[0], err
}

// removeEach applies remove to the records under a prefix until none is left.
func (e eraser) removeEach(ctx context.Context, prefix string, remove func(context.Context, backend.Record) error) error {
	for {
		records, err := e.scan(ctx, prefix)
		if err != nil || len(records) == 0 {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(eraseWorkers)
		for _, r := range records {
			group.Go(func() error { return remove(ctx, r) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}

func (e eraser) removeSessions(ctx context.Context) error {
	return e.removeEach(ctx, headPrefix, func(ctx context.Context, r backend.Record) error {
		key, err := sessionKey(r.Key)
		if err != nil {
			return err
		}
		h, err := decodeStateless(r)
		if err != nil {
			return err
		}
		return e.remove(ctx, key, h.Incarnation, func(head) bool { return true })
	})
}

func (e eraser) removeMemories(ctx context.Context, memory Memory) error {
	err := e.removeEach(ctx, savePrefix, func(ctx context.Context, r backend.Record) error {
		key, incarnation, err := claimedSession(r)
		if err != nil {
			return err
		}
		return e.Save(ctx, key, incarnation, memory)
	})
	if err != nil {
		return err
	}
	fenced := e.db.Fence(ctx, e.user.stateRecord(), func(r backend.Record) error {
		_, err := e.checkErasure(r)
		return err
	})
	return memory.ForgetUser(fenced, e.user)
}

// claimedSession names the session that a save's record is about.
func claimedSession(r backend.Record) (key Key, incarnation string, err error) {
	var save saveRecord
	if err := record.Decode(r, &save); err != nil {
		return Key{}, "", err
	}
	if incarnation, err = url.PathUnescape(strings.TrimPrefix(r.Key.ID, savePrefix)); err != nil {
		return Key{}, "", record.Damaged(r.Key, err)
	}
	return Key{App: r.Key.App, User: r.Key.User, ID: save.Session}, incarnation, nil
}

// removeRest empties the partition. Its last commit does lastOp to the erasure's own record.
func (e eraser) removeRest(ctx context.Context, lastOp backend.Op) error {
	everything := backend.Scan{Partition: e.user.partition(), From: "A", To: "zz", Limit: purgeBatch, KeysOnly: true}
	query := backend.Query{Keys: []backend.Key{e.user.stateRecord()}, Scans: []backend.Scan{everything}}
	for last := false; !last; {
		err := e.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
			guard, err := e.checkErasure(result.Records[0])
			if last = len(result.Scans[0]) < purgeBatch; last {
				guard.Op = lastOp
			}
			writes := []backend.Write{guard}
			for _, r := range result.Scans[0] {
				if r.Key != guard.Key {
					writes = append(writes, backend.Write{Op: backend.Delete, Key: r.Key, If: backend.Any})
				}
			}
			return writes, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
