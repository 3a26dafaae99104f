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

// This file deletes a session, and erases a user. Both can take several commits, and anyone can finish one that was cut short.

// Delete removes a session and stops its running turn. The state of its user
// and its app stays. Deleting a session that does not exist is not an error.
func (s *Store) Delete(ctx context.Context, key Key) error {
	if err := key.Validate(); err != nil {
		return err
	}
	// A session that is still being built does not exist yet, for the caller.
	isBuilt := func(h head) bool { return h.Phase != creating }
	if err := s.remove(ctx, key, "", isBuilt); err != nil {
		return err
	}
	s.db.TryScrub(ctx)
	return nil
}

// purgeBatch is how many records one commit deletes.
const purgeBatch = 300

// remove deletes a session if shouldRemove accepts its head. An empty incarnation means whichever it finds first.
func (s *Store) remove(ctx context.Context, key Key, incarnation string, shouldRemove func(head) bool) error {
	defer s.alertTurn(key)
	defer s.forget(key)
	children := record.Prefix(key.Owner().partition(), key.prefix(), purgeBatch)
	children.KeysOnly = true
	query := backend.Query{Keys: []backend.Key{key.headRecord(), key.lineageRecord()}, Scans: []backend.Scan{children}}
	if !s.limits.FewWrites {
		query.Scans = append(query.Scans, anyUsageScan(key.Owner()))
	}
	r := &removal{store: s, key: key, incarnation: incarnation, shouldRemove: shouldRemove}
	if err := s.updateUntilDone(ctx, query, r.nextBatch); err != nil {
		return err
	}
	if r.family != nil {
		// The session is gone whatever comes of this. The family's records hold no text, and an erase takes any that are left.
		_ = s.removeFamilyIfEmpty(ctx, *r.family)
	}
	return nil
}

// A removal deletes a session's records, and its head with the last of them. If that takes
// several commits, the first hides the head, so that whoever finds it can finish the job.
type removal struct {
	store        *Store
	key          Key
	incarnation  string
	shouldRemove func(head) bool
	// family is set once the removal has begun.
	family *family
}

// nextBatch returns the next commit of the removal.
func (r *removal) nextBatch(result backend.Result) (writes []backend.Write, done bool, err error) {
	h, err := decodeStateless(result.Records[0])
	if err != nil {
		return nil, false, err
	}
	if r.incarnation == "" {
		r.incarnation = h.Incarnation
	}
	alreadyGone := h.version == backend.Absent || h.Incarnation != r.incarnation
	if alreadyGone {
		return nil, true, nil
	}
	if h.Phase != deleting && !r.shouldRemove(h) {
		return nil, true, nil
	}
	if r.family == nil {
		var inherited lineage
		_ = record.Decode(result.Records[1], &inherited) // A damaged record must not make a session impossible to delete.
		r.family = new(inherited.family(r.key.Owner(), r.incarnation))
	}
	children := result.Scans[0]
	done = len(children) < purgeBatch
	headWrite, err := r.headWrite(h.version, done)
	if err != nil {
		return nil, false, err
	}
	writes = []backend.Write{headWrite}
	for _, child := range children {
		writes = append(writes, deleteWrite(child.Key))
	}
	// The user's usage outlasts the session, and a running turn has more to add.
	countsUsage := len(result.Scans) > 1
	if countsUsage && (len(result.Scans[1]) > 0 || h.Turn.Uncounted) {
		writes = append(writes, usageAnchorWrite(r.key.Owner()))
	}
	return writes, done, nil
}

// headWrite deletes the head in the last commit, and hides it in any before.
func (r *removal) headWrite(version backend.Version, isLast bool) (backend.Write, error) {
	if isLast {
		return backend.Write{Op: backend.Delete, Key: r.key.headRecord(), If: version}, nil
	}
	hidden := head{Incarnation: r.incarnation, Phase: deleting, Updated: r.store.now(), version: version}
	return hidden.write(r.key)
}

// A batchFunc returns the next commit of a job that takes several, and whether it is the last.
// After a conflict or a lost reply it runs again, on what the query then finds.
type batchFunc func(backend.Result) (writes []backend.Write, done bool, err error)

// updateUntilDone commits one batch after another.
func (s *Store) updateUntilDone(ctx context.Context, query backend.Query, next batchFunc) error {
	finished := false
	for !finished {
		err := s.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
			writes, done, err := next(result)
			finished = done
			return writes, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Erasing a user.

// Erase removes everything that is held on a user. It records that it has begun,
// deletes the sessions, which stops their turns, waits for the saves under way,
// and then removes the memories and the state. Until it is done the user can
// start no session. If it is cut short after the first step, the error wraps
// ErrErasing, and a sweep or another call finishes it.
//
// app: state and the app's usage belong to the app, and stay. If the user has a budget, today's count of
// their tokens stays until the day ends, under a digest of their id. memory may be nil.
func (s *Store) Erase(ctx context.Context, user User, memory Memory) error {
	if err := user.Validate(); err != nil {
		return err
	}
	erasure, err := s.markErasure(ctx, user, memory != nil)
	if err != nil {
		return err
	}
	if err := s.finishErase(ctx, user, erasure, memory); err != nil {
		return fmt.Errorf("%w: %w", ErrErasing, err)
	}
	return nil
}

// UnlessErasing returns ErrErasing if a user is being erased. Otherwise it returns a context in which
// Hearth's own memory bank, if it shares the store's backend, commits only while that is so.
func (s storeInside) UnlessErasing(ctx context.Context, user User) (context.Context, error) {
	if err := user.Validate(); err != nil {
		return nil, err
	}
	r, err := s.db.Get(ctx, user.stateRecord())
	if err != nil {
		return nil, err
	}
	if err := checkNotErasing(r); err != nil {
		return nil, err
	}
	return s.db.Fence(ctx, r.Key, checkNotErasing), nil
}

// erasureIn returns the name of the erase that a user's record has the mark of, or "".
func erasureIn(r backend.Record) (string, error) {
	// Not a userRecord, whose state would be decoded only to be dropped.
	var stored struct {
		Erasure string `json:"erasure"`
	}
	err := record.Decode(r, &stored)
	return stored.Erasure, err
}

func checkNotErasing(r backend.Record) error {
	erasure, err := erasureIn(r)
	if erasure != "" {
		return ErrErasing
	}
	return err
}

// markErasure replaces the user's state with the mark of an erase, and returns the erase's name.
// If one is under way already, it returns that one's name.
func (s *Store) markErasure(ctx context.Context, user User, erasesMemory bool) (string, error) {
	var erasure string
	query := backend.Query{Keys: []backend.Key{user.stateRecord()}}
	err := s.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		underWay, err := erasureIn(result.Records[0])
		if err != nil {
			return nil, err
		}
		if underWay != "" {
			erasure = underWay
			return nil, nil
		}
		erasure = rand.Text()
		mark := userRecord{Erasure: erasure, ErasesMemory: erasesMemory}
		w, err := putWrite(user.stateRecord(), result.Records[0].Version, mark)
		if err != nil {
			return nil, err
		}
		w.Due = dueNow.dueValue(w.Key, s.now())
		return []backend.Write{w}, nil
	})
	return erasure, err
}

// An eraser carries out one erase. Each of its steps first checks that the user's record still has that erase's mark.
// So if another eraser finishes first, a slow one cannot touch what the user has made since.
type eraser struct {
	*Store
	user    User
	erasure string
}

// errErased means that another eraser has finished the job.
var errErased = errors.New("already erased")

const (
	eraseWorkers = 8
	// eraseBatch and eraseBatchBytes bound the heads or claims that an eraser reads at once.
	eraseBatch      = 50
	eraseBatchBytes = 4 << 20
)

// finishErase does all of an erase that follows its mark.
func (s *Store) finishErase(ctx context.Context, user User, erasure string, memory Memory) error {
	e := eraser{Store: s, user: user, erasure: erasure}
	err := e.run(ctx, memory)
	if err != nil && !errors.Is(err, errErased) {
		return err
	}
	// Scrub once more: the record with the mark, which went last, had the user's id in its key.
	return s.db.Scrub(ctx)
}

func (e eraser) run(ctx context.Context, memory Memory) error {
	if err := e.removeSessions(ctx); err != nil {
		return err
	}
	if err := e.keepSpending(ctx); err != nil {
		return err
	}
	if memory != nil {
		if err := e.removeMemories(e.db.PromiseRewrite(ctx), memory); err != nil {
			return err
		}
	}
	// Keep the mark until the database has been rewritten, so that a sweep repeats a rewrite that failed.
	if err := e.removeRest(ctx, keepMark); err != nil {
		return err
	}
	if err := e.db.Rewrite(ctx); err != nil {
		return err
	}
	return e.removeRest(ctx, dropMark)
}

// checkErasure returns errErased unless the user's record still has this erase's mark.
func (e eraser) checkErasure(r backend.Record) error {
	erasure, err := erasureIn(r)
	if err != nil {
		return err
	}
	if erasure != e.erasure {
		return errErased
	}
	return nil
}

// scan reads the first of the user's records under a prefix, as of an instant when the erase was still under way.
func (e eraser) scan(ctx context.Context, prefix string) ([]backend.Record, error) {
	scan := record.Prefix(e.user.partition(), prefix, eraseBatch)
	scan.EnoughBytes = eraseBatchBytes
	result, err := e.db.Load(ctx, backend.Query{Keys: []backend.Key{e.user.stateRecord()}, Scans: []backend.Scan{scan}})
	if err != nil {
		return nil, err
	}
	if err := e.checkErasure(result.Records[0]); err != nil {
		return nil, err
	}
	return result.Scans[0], nil
}

// removeEach applies remove to the records under a prefix, several at a time, until none is left.
func (e eraser) removeEach(ctx context.Context, prefix string, remove func(context.Context, backend.Record) error) error {
	for {
		records, err := e.scan(ctx, prefix)
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return nil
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

// removeMemories waits for every save that is under way, and then has memory forget the user.
func (e eraser) removeMemories(ctx context.Context, memory Memory) error {
	err := e.removeEach(ctx, savePrefix, func(ctx context.Context, r backend.Record) error {
		key, incarnation, err := claimedSession(r)
		if err != nil {
			return err
		}
		// The session is gone, so this saves nothing. It waits for the claim, or takes it over, and removes it.
		return e.Save(ctx, key, incarnation, memory)
	})
	if err != nil {
		return err
	}
	fenced := e.db.Fence(ctx, e.user.stateRecord(), e.checkErasure)
	return memory.ForgetUser(fenced, e.user)
}

// claimedSession names the session that a saver's claim is on.
func claimedSession(r backend.Record) (key Key, incarnation string, err error) {
	var save saveRecord
	if err := record.Decode(r, &save); err != nil {
		return Key{}, "", err
	}
	incarnation, err = url.PathUnescape(strings.TrimPrefix(r.Key.ID, savePrefix))
	if err != nil {
		return Key{}, "", record.Damaged(r.Key, err)
	}
	return ownerOf(r.Key).session(save.Session), incarnation, nil
}

// What removeRest can do, in its last commit, to the record with the erase's mark.
const (
	keepMark = backend.Check
	dropMark = backend.Delete
)

// removeRest deletes whatever else the user's partition holds, of any kind.
func (e eraser) removeRest(ctx context.Context, atLast backend.Op) error {
	// Every record's id starts with a letter, and so lies from "A" up to "zz".
	everything := backend.Scan{Partition: e.user.partition(), From: "A", To: "zz", Limit: purgeBatch, KeysOnly: true}
	query := backend.Query{Keys: []backend.Key{e.user.stateRecord()}, Scans: []backend.Scan{everything}}
	return e.updateUntilDone(ctx, query, func(result backend.Result) (writes []backend.Write, done bool, err error) {
		mark := result.Records[0]
		if err := e.checkErasure(mark); err != nil {
			return nil, false, err
		}
		markWrite := backend.Write{Op: keepMark, Key: mark.Key, If: mark.Version}
		done = len(result.Scans[0]) < purgeBatch
		if done {
			markWrite.Op = atLast
		}
		writes = []backend.Write{markWrite}
		for _, r := range result.Scans[0] {
			if r.Key != mark.Key {
				writes = append(writes, deleteWrite(r.Key))
			}
		}
		return writes, done, nil
	})
}
