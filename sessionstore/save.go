package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file saves a session's events to long-term memory, a stretch at a time, under a claim that admits one saver.

// A Memory is where a Store sends conversations for the long term. Package
// memorybank makes one of a bank; most programs use its Keeper and never see this.
type Memory interface {
	// Save returns once the stretch is safe. After a failure or a crash it is given the same stretch again.
	Save(ctx context.Context, stretch Stretch) error
	// ForgetUser removes all that was saved of a user.
	ForgetUser(ctx context.Context, user User) error
}

// A Stretch is a run of a session's events that one saver has claimed, and gives to memory in one call.
type Stretch struct {
	// Session is the one in which the events were first stored. For events that a fork inherited, it is not the fork.
	Session Key
	// Incarnation is that session's. Under one Incarnation, each stretch has higher seqs than the last.
	// A stretch that is saved after later events, as when a rewind is undone, therefore has a suffix on it.
	Incarnation string
	// Events lacks any that were rewound or deleted before an earlier attempt had ended.
	Events iter.Seq2[*Event, error]
	// Progress is what an earlier attempt last passed to Record.
	Progress string
	// MayOverlap says that memory may have some of the events already, though Progress does not show it.
	// They were the end of a longer stretch whose save failed, and a rewind or a fork has cut them off since.
	MayOverlap bool
	// Record stores a note for the next attempt, in case there is one.
	Record func(ctx context.Context, progress string) error
}

// Finish marks a session as due for saving now, which the sweep will see to if
// nothing else does. The session can still be continued. It returns the session's
// incarnation, and whether there is anything to save.
func (s *Store) Finish(ctx context.Context, key Key) (incarnation string, unsaved bool, err error) {
	if err := key.Validate(); err != nil {
		return "", false, err
	}
	u, err := s.update(ctx, key, loadOptions{}, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		if !c.head.unsaved() || c.head.Finished == c.head.Seq {
			return errUnchanged
		}
		c.head.Finished = c.head.Seq
		return nil
	})
	if err != nil {
		return "", false, err
	}
	return u.snap.head.Incarnation, u.snap.head.unsaved(), nil
}

// Save gives memory the events of the session's conversation that it lacks, a stretch at a time. Those are
// the new events, any that an undone rewind has brought back, and any that a fork inherited unsaved.
// If another saver is at work, Save waits for it, up to Options.MaxWait.
// If that incarnation of the session is gone, there is nothing to do.
func (s *Store) Save(ctx context.Context, key Key, incarnation string, memory Memory) error {
	keyErr := key.Validate()
	incarnationErr := checkID("incarnation", incarnation)
	if keyErr != nil || incarnationErr != nil {
		return errors.Join(keyErr, incarnationErr)
	}
	if memory == nil {
		return invalid("there is no memory to save to")
	}
	deadline := time.Now().Add(s.maxWait)
	family, origins, err := s.originsOf(ctx, key, incarnation)
	if err != nil {
		return err
	}
	for _, origin := range origins {
		sv := &saver{
			store:       s,
			memory:      memory,
			key:         key,
			incarnation: incarnation,
			family:      family,
			origin:      origin,
			owner:       rand.Text(),
			watcher:     claimWatcher{},
		}
		if err := sv.run(ctx, deadline); err != nil {
			return err
		}
	}
	return nil
}

// originsOf returns the sessions in which a session's events were first stored. The last is the session itself.
// That one ends where the log ends now, so that a busy session cannot keep a saver at work for ever.
func (s *Store) originsOf(ctx context.Context, key Key, incarnation string) (family, lineage, error) {
	result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{key.headRecord(), key.lineageRecord()}})
	if err != nil {
		return family{}, nil, err
	}
	if err := reserveForState(ctx, result.Records[0]); err != nil {
		return family{}, nil, err
	}
	h, err := decodeHeadOf(result.Records[0], incarnation)
	if err != nil {
		return family{}, nil, err
	}
	var inherited lineage
	if h.visible() {
		if err := record.Decode(result.Records[1], &inherited); err != nil {
			return family{}, nil, err
		}
	}
	self := member{Session: key.ID, Incarnation: incarnation}
	return inherited.family(key.Owner(), incarnation), inherited.withOwn(self, h.Seq), nil
}

// A saveRecord holds a saver's claim on a stretch. There is at most one for each origin. It lies outside
// that session's prefix and outlives the session, so that an erase can wait for every save that is under way.
type saveRecord struct {
	// Session is the id of the origin.
	Session string `json:"session"`
	// To is the stretch's last seq.
	To int64 `json:"to"`
	// Claim is zero if the saver failed, and gave it up.
	Claim    claim  `json:"claim,omitzero"`
	Progress string `json:"progress,omitempty"`
}

// A saver saves the part of a session's log that has one origin. For most sessions that is the whole log.
type saver struct {
	store  *Store
	memory Memory
	// key and incarnation name the session whose log is read.
	key         Key
	incarnation string
	family      family
	origin      origin
	// owner names this saver in its claim.
	owner   string
	watcher claimWatcher

	// head and stretch are as of the last claim. head is zero if the session is gone.
	head    head
	stretch begunStretch
}

// A saveState is what a saver reads before each of its commits.
type saveState struct {
	save        saveRecord
	saveVersion backend.Version
	ledger      ledger
	// head is that of the session whose log is read. It is zero if that is gone.
	head head
}

// hasClaim reports whether some saver, live or dead, has begun a stretch and not completed it.
func (s *saveState) hasClaim() bool { return s.saveVersion != backend.Absent }

// run claims and saves one stretch after another, until memory lacks none.
func (sv *saver) run(ctx context.Context, deadline time.Time) error {
	pacer := retry.NewPacer(20*time.Millisecond, time.Second)
	for {
		claimed, err := sv.claimStretch(ctx)
		if errors.Is(err, ErrBusy) && time.Now().Before(deadline) {
			if err := pacer.Pause(ctx); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		if !claimed {
			return nil
		}
		err = sv.saveStretch(ctx)
		// Look again if another saver took the claim over, or the session was deleted: the next round sees to either.
		overtaken := errors.Is(err, ErrLeaseLost) || errors.Is(err, ErrNotFound)
		if err != nil && !overtaken {
			return err
		}
	}
}

// savesOwnEvents reports whether the origin is the session itself, and not one that it was forked from.
func (sv *saver) savesOwnEvents() bool { return sv.origin.Incarnation == sv.incarnation }

func (sv *saver) originKey() Key { return sv.key.Owner().session(sv.origin.Session) }

func (sv *saver) claimKey() backend.Key { return sv.key.Owner().saveClaimRecord(sv.origin.Incarnation) }

// update commits what decide makes of the present state.
func (sv *saver) update(ctx context.Context, decide func(*saveState) ([]backend.Write, error)) error {
	keys := []backend.Key{sv.claimKey(), sv.family.ledgerRecord(sv.origin.Incarnation), sv.key.headRecord()}
	if sv.originKey() != sv.key {
		keys = append(keys, sv.originKey().headRecord())
	}
	return sv.store.db.Update(ctx, backend.Query{Keys: keys}, func(result backend.Result) ([]backend.Write, error) {
		state, err := sv.decodeState(result.Records)
		if err != nil {
			return nil, err
		}
		return decide(state)
	})
}

// decodeState takes the claim, the ledger, the session's head and, if it is another, the origin's head.
func (sv *saver) decodeState(records []backend.Record) (*saveState, error) {
	state := &saveState{saveVersion: records[0].Version}
	if err := record.Decode(records[0], &state.save); err != nil {
		return nil, err
	}
	originHead, err := decodeHeadOf(records[len(records)-1], sv.origin.Incarnation)
	if err != nil {
		return nil, err
	}
	state.ledger, err = decodeLedger(records[1], originHead)
	if err != nil {
		return nil, err
	}
	state.head, err = decodeHeadOf(records[2], sv.incarnation)
	if err != nil {
		return nil, err
	}
	return state, nil
}

// currentSeqs returns the origin's seqs that are in the session's log, and not rewound.
func (sv *saver) currentSeqs(h head) spans {
	to := h.Seq
	if !sv.savesOwnEvents() {
		to = min(to, sv.origin.To)
	}
	return spanFromTo(sv.origin.From, to).without(h.Rewound)
}

// unsavedSeqs returns the current seqs that memory lacks, up to where the log ended when Save began.
func (sv *saver) unsavedSeqs(state *saveState) spans {
	return sv.currentSeqs(state.head).intersect(spanFromTo(1, sv.origin.To)).without(state.ledger.Done)
}

// claimStretch claims a stretch that another saver has dropped, or else the next one. It reports false if there is none.
func (sv *saver) claimStretch(ctx context.Context) (claimed bool, err error) {
	err = sv.update(ctx, func(state *saveState) ([]backend.Write, error) {
		claimed = false
		if state.hasClaim() && state.save.Session != sv.origin.Session {
			return nil, invalid("the incarnation belongs to another session")
		}
		held := state.save.Claim
		heldByAnother := held.Owner != sv.owner && sv.watcher.isLive(held, sv.store.now())
		// An erase calls Save on a session that is gone, in order to wait for a claim on that session's events.
		calledByErase := !state.head.visible() && sv.savesOwnEvents()
		// A lapsed claim must be taken over and finished. A live one is its owner's to finish.
		mayLeaveClaim := !state.hasClaim() || (heldByAnother && !calledByErase)
		if len(sv.unsavedSeqs(state)) == 0 && mayLeaveClaim {
			return sv.moveMark(state)
		}
		if heldByAnother {
			return nil, busy()
		}
		claimed = true
		return sv.claimWrites(state)
	})
	return claimed, err
}

// claimWrites chooses a stretch, and returns the writes that claim it.
func (sv *saver) claimWrites(state *saveState) ([]backend.Write, error) {
	sv.head = state.head
	sv.stretch = sv.chooseStretch(state)
	save := saveRecord{
		Session:  sv.origin.Session,
		To:       sv.stretch.Seqs.last(),
		Claim:    claim{Owner: sv.owner, Renewed: sv.store.now(), Term: sv.store.lease},
		Progress: sv.stretch.Progress,
	}
	// With no events left to give, the claim is taken only to wait for what the dropped one began in the bank.
	onlyWaits := len(sv.stretch.Seqs) == 0
	if onlyWaits {
		save.To = state.save.To
	}
	claimWrite, err := sv.claimWrite(save, state.saveVersion)
	if err != nil {
		return nil, err
	}
	if onlyWaits {
		return []backend.Write{claimWrite}, nil
	}
	ledgerWrite, err := state.ledger.write()
	if err != nil {
		return nil, err
	}
	headUnchanged := backend.Write{Op: backend.Check, Key: sv.key.headRecord(), If: state.head.version}
	return []backend.Write{ledgerWrite, claimWrite, headUnchanged}, nil
}

// chooseStretch returns the stretch to claim, and notes it in the ledger as begun.
func (sv *saver) chooseStretch(state *saveState) begunStretch {
	ledger := &state.ledger
	unsaved := sv.unsavedSeqs(state)
	current := sv.currentSeqs(state.head)
	if !state.hasClaim() {
		next := ledger.next(unsaved, sv.origin.Incarnation)
		return ledger.splitOff(next, current)
	}
	dropped := state.save
	i := ledger.endingAt(dropped.To)
	if i < 0 {
		// A release without ledgers made the claim. It covers everything from the saved mark to its end.
		unsaved = unsaved.intersect(spanFromTo(ledger.Mark+1, dropped.To))
		if len(unsaved) == 0 {
			return begunStretch{Name: sv.origin.Incarnation, Progress: dropped.Progress}
		}
		i = ledger.next(unsaved, sv.origin.Incarnation)
	}
	ledger.Begun[i].Progress = dropped.Progress
	return ledger.splitOff(i, current)
}

// claimWrite stores the claim where the sweep finds it, in case this saver dies.
func (sv *saver) claimWrite(save saveRecord, version backend.Version) (backend.Write, error) {
	w, err := putWrite(sv.claimKey(), version, save)
	if err != nil {
		return backend.Write{}, err
	}
	w.Due = dueNow.dueValue(w.Key, sv.store.now())
	return w, nil
}

// checkHeld decodes a claim's record. It returns ErrLeaseLost unless the claim is this saver's.
func (sv *saver) checkHeld(r backend.Record) (saveRecord, error) {
	var save saveRecord
	if err := record.Decode(r, &save); err != nil {
		return saveRecord{}, err
	}
	if save.Claim.Owner != sv.owner {
		return saveRecord{}, ErrLeaseLost
	}
	return save, nil
}

// renewClaim renews the claim and applies edit to its record, if this saver still holds it.
func (sv *saver) renewClaim(ctx context.Context, edit func(*saveRecord)) error {
	query := backend.Query{Keys: []backend.Key{sv.claimKey()}}
	return sv.store.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		save, err := sv.checkHeld(result.Records[0])
		if err != nil {
			return nil, err
		}
		save.Claim.Renewed = sv.store.now()
		edit(&save)
		w, err := sv.claimWrite(save, result.Records[0].Version)
		return []backend.Write{w}, err
	})
}

// saveStretch gives the claimed stretch to memory, and records the outcome even if ctx has ended.
func (sv *saver) saveStretch(ctx context.Context) error {
	err := sv.giveWhileRenewing(ctx)
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		// Give up the claim, so that the next saver need not wait. If this fails, the claim lapses.
		_ = sv.renewClaim(ctx, func(save *saveRecord) { save.Claim = claim{} })
		return err
	}
	return sv.complete(ctx)
}

// giveWhileRenewing stops the save if a renewal fails: an erase will not wait for a saver that cannot show that it is alive.
func (sv *saver) giveWhileRenewing(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		err := sv.keepClaim(ctx)
		stop(err)
	})
	err := sv.giveToMemory(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	renewer.Wait()
	return err
}

// keepClaim renews the claim until that fails or ctx ends.
func (sv *saver) keepClaim(ctx context.Context) error {
	ticker := time.NewTicker(sv.store.lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := sv.renewClaim(ctx, func(*saveRecord) {}); err != nil {
			return err
		}
	}
}

// giveToMemory calls Memory.Save. Its context is fenced: a bank in the same database can write only while this saver holds the claim.
func (sv *saver) giveToMemory(ctx context.Context) error {
	seqs := sv.stretch.Seqs
	snap := &snapshot{key: sv.key, head: sv.head}
	inStretch := func(e *entry) bool { return seqs.contains(e.seq) }
	fenced := sv.store.db.Fence(ctx, sv.claimKey(), func(r backend.Record) error {
		_, err := sv.checkHeld(r)
		return err
	})
	return sv.memory.Save(fenced, Stretch{
		Session:     sv.originKey(),
		Incarnation: sv.stretch.Name,
		Events:      sv.store.streamEvents(ctx, snap, seqs.first(), seqs.last(), inStretch),
		Progress:    sv.stretch.Progress,
		MayOverlap:  sv.stretch.CutOff,
		Record:      sv.recordProgress,
	})
}

func (sv *saver) recordProgress(ctx context.Context, progress string) error {
	return sv.renewClaim(context.WithoutCancel(ctx), func(save *saveRecord) { save.Progress = progress })
}

// complete records the stretch as saved and drops the claim, in one commit.
func (sv *saver) complete(ctx context.Context) error {
	return sv.update(ctx, func(state *saveState) ([]backend.Write, error) {
		if state.save.Claim.Owner != sv.owner {
			return nil, nil
		}
		dropClaim := backend.Write{Op: backend.Delete, Key: sv.claimKey(), If: state.saveVersion}
		ledger := &state.ledger
		if ledger.version == backend.Absent {
			return []backend.Write{dropClaim}, nil // The ledger went with the last session that had the events.
		}
		ledger.markSaved(sv.stretch.Seqs)
		if i := ledger.endingAt(state.save.To); i >= 0 {
			ledger.Begun[i].Progress = state.save.Progress
		}
		ledgerAndHead, err := sv.moveMark(state)
		if err != nil {
			return nil, err
		}
		if len(ledgerAndHead) > 0 {
			return append(ledgerAndHead, dropClaim), nil
		}
		ledgerWrite, err := ledger.write()
		if err != nil {
			return nil, err
		}
		return []backend.Write{ledgerWrite, dropClaim}, nil
	})
}

// moveMark returns the writes that move the head's saved mark up to the first unsaved event. It returns none if the mark stays.
// Only the saver of a session's own events moves it. That one runs last, when the inherited events have been saved.
func (sv *saver) moveMark(state *saveState) ([]backend.Write, error) {
	h := state.head
	if !sv.savesOwnEvents() || !h.visible() {
		return nil, nil
	}
	mark := sv.origin.To
	if unsaved := sv.unsavedSeqs(state); len(unsaved) > 0 {
		mark = unsaved.first() - 1
	}
	if mark <= h.Saved && !h.Inherits {
		return nil, nil
	}
	h.Saved = max(h.Saved, mark)
	h.Inherits = false
	state.ledger.Mark = max(state.ledger.Mark, h.Saved)
	ledgerWrite, err := state.ledger.write()
	if err != nil {
		return nil, err
	}
	headWrite, err := h.write(sv.key)
	if err != nil {
		return nil, err
	}
	return []backend.Write{ledgerWrite, headWrite}, nil
}
