package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A Memory is where a Store sends conversations for the long term. Package
// memorybank makes one of a bank; most programs use its Keeper and never see this.
type Memory interface {
	// Save returns once the stretch is safe. After a failure or a crash it is given the same stretch again.
	Save(ctx context.Context, stretch Stretch) error
	// ForgetUser removes all that was saved of a user.
	ForgetUser(ctx context.Context, user User) error
}

// A Stretch is a run of events that one saver has claimed.
type Stretch struct {
	// Session is the one in which the events began. For those that a fork inherited, it is not the fork.
	Session Key
	// Incarnation is that session's. Seqs only ever rise under one, so
	// a stretch that comes after later events were saved has a suffix on it.
	Incarnation string
	// Events lacks any that were rewound or deleted before an earlier attempt had ended.
	Events iter.Seq2[*Event, error]
	// Progress is what an earlier attempt last passed to Record.
	Progress string
	// MayOverlap says that the events were the end of a longer stretch, whose save failed. A rewind
	// or a fork has parted them from it since, so memory may have them, and Progress does not say.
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

// Save gives memory the events of the session's conversation that it lacks, a stretch at a
// time: those that are new, that an undone rewind has brought back, or that a fork inherited
// unsaved. Savers take turns: it waits for one that is ahead of it, up to Options.MaxWait.
// If that incarnation of the session is gone, there is nothing to do.
func (s *Store) Save(ctx context.Context, key Key, incarnation string, memory Memory) error {
	if err := errors.Join(key.Validate(), checkID("incarnation", incarnation)); err != nil {
		return err
	}
	if memory == nil {
		return invalid("there is no memory to save to")
	}
	deadline := time.Now().Add(s.maxWait)
	f, origins, err := s.originsOf(ctx, key, incarnation)
	if err != nil {
		return err
	}
	for _, o := range origins {
		v := &saver{
			store: s, memory: memory, key: key, incarnation: incarnation,
			family: f, origin: o, owner: rand.Text(), watcher: claimWatcher{},
		}
		if err := v.run(ctx, deadline); err != nil {
			return err
		}
	}
	return nil
}

// originsOf returns where a session's events began. The last is the session itself,
// up to where its log ends now, so that a busy session does not keep a saver for ever.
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
		err = record.Decode(result.Records[1], &inherited)
	}
	return inherited.family(key.Owner(), incarnation), inherited.withOwn(member{key.ID, incarnation}, h.Seq), err
}

// A saveRecord is a claim on a stretch. It is named by the stretch's origin, kept apart from
// that session, and outlives it, so that an erase can wait for every save that is under way.
type saveRecord struct {
	Session  string `json:"session"`
	To       int64  `json:"to"`
	Claim    claim  `json:"claim,omitzero"`
	Progress string `json:"progress,omitempty"`
}

// A saver saves the events of one session's log that began in one origin, which may be that session itself.
type saver struct {
	store       *Store
	memory      Memory
	key         Key
	incarnation string
	family      family
	origin      origin
	owner       string
	watcher     claimWatcher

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

// run returns when memory has every such event that is live.
func (v *saver) run(ctx context.Context, deadline time.Time) error {
	pacer := retry.NewPacer(20*time.Millisecond, time.Second)
	for {
		claimed, err := v.claimStretch(ctx)
		switch {
		case errors.Is(err, ErrBusy) && time.Now().Before(deadline):
			err = pacer.Pause(ctx)
		case err != nil || !claimed:
			return err
		default:
			err = v.saveStretch(ctx)
		}
		// Whoever takes a claim over finishes it, so a lost one is only waited for.
		if err != nil && !errors.Is(err, ErrLeaseLost) && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
}

func (v *saver) savesOwnEvents() bool { return v.origin.Incarnation == v.incarnation }

func (v *saver) originKey() Key { return v.key.Owner().session(v.origin.Session) }

// update commits what decide makes of the present state.
func (v *saver) update(ctx context.Context, decide func(*saveState) ([]backend.Write, error)) error {
	keys := []backend.Key{v.claimKey(), v.family.ledgerRecord(v.origin.Incarnation), v.key.headRecord()}
	if v.originKey() != v.key {
		keys = append(keys, v.originKey().headRecord())
	}
	return v.store.db.Update(ctx, backend.Query{Keys: keys}, func(result backend.Result) ([]backend.Write, error) {
		records := result.Records
		state := &saveState{saveVersion: records[0].Version}
		if err := record.Decode(records[0], &state.save); err != nil {
			return nil, err
		}
		originHead, err := decodeHeadOf(records[len(records)-1], v.origin.Incarnation)
		if err != nil {
			return nil, err
		}
		if state.ledger, err = decodeLedger(records[1], originHead); err != nil {
			return nil, err
		}
		if state.head, err = decodeHeadOf(records[2], v.incarnation); err != nil {
			return nil, err
		}
		return decide(state)
	})
}

// currentSeqs returns the origin's seqs that count in the session's conversation.
func (v *saver) currentSeqs(h head) spans {
	to := h.Seq
	if !v.savesOwnEvents() {
		to = min(to, v.origin.To)
	}
	return spanFromTo(v.origin.From, to).without(h.Rewound)
}

// unsavedSeqs returns the live seqs that memory lacks, and that were there at the first look.
func (v *saver) unsavedSeqs(state *saveState) spans {
	return v.currentSeqs(state.head).intersect(spanFromTo(1, v.origin.To)).without(state.ledger.Done)
}

// claimStretch takes a stretch that another saver has dropped, or else the next. It reports false if there is none.
func (v *saver) claimStretch(ctx context.Context) (claimed bool, err error) {
	err = v.update(ctx, func(state *saveState) ([]backend.Write, error) {
		claimed = false
		exists := state.saveVersion != backend.Absent
		heldByAnother := state.save.Claim.Owner != v.owner && v.watcher.isLive(state.save.Claim, v.store.now())
		nothingOwed := len(v.unsavedSeqs(state)) == 0
		// Save on a session that is gone is how an erase waits for a claim on that session's events.
		awaitsClaim := !state.head.visible() && v.savesOwnEvents()
		switch {
		case exists && state.save.Session != v.origin.Session:
			return nil, invalid("the incarnation belongs to another session")
		case nothingOwed && (!exists || heldByAnother && !awaitsClaim):
			return v.moveMark(state)
		case heldByAnother:
			return nil, &BusyError{RetryAfter: time.Second}
		}
		claimed = true
		return v.claimWrites(state)
	})
	return claimed, err
}

// claimWrites returns the writes that claim a stretch.
func (v *saver) claimWrites(state *saveState) ([]backend.Write, error) {
	v.head, v.stretch = state.head, v.chooseStretch(state)
	save := saveRecord{
		Session: v.origin.Session, To: v.stretch.Seqs.last(),
		Claim: claim{v.owner, v.store.now(), v.store.lease}, Progress: v.stretch.Progress,
	}
	if len(v.stretch.Seqs) == 0 {
		// There is only the bank's work to wait for, which belongs to the dropped claim.
		save.To = state.save.To
	}
	claimWrite, err := v.claimWrite(save, state.saveVersion)
	if err != nil || len(v.stretch.Seqs) == 0 {
		return []backend.Write{claimWrite}, err
	}
	ledgerWrite, err := state.ledger.write()
	stillLive := backend.Write{Op: backend.Check, Key: v.key.headRecord(), If: state.head.version}
	return []backend.Write{ledgerWrite, claimWrite, stillLive}, err
}

// chooseStretch notes in the ledger the stretch that is to be claimed, and returns it.
func (v *saver) chooseStretch(state *saveState) begunStretch {
	l, owed := &state.ledger, v.unsavedSeqs(state)
	if state.saveVersion == backend.Absent {
		return l.splitOff(l.next(owed, v.origin.Incarnation), v.currentSeqs(state.head))
	}
	dropped := state.save
	if at := l.endingAt(dropped.To); at >= 0 {
		l.Begun[at].Progress = dropped.Progress
		return l.splitOff(at, v.currentSeqs(state.head))
	}
	// A release that knows no ledgers made the claim, on all from the mark up to its end.
	owed = owed.intersect(spanFromTo(l.Mark+1, dropped.To))
	if len(owed) == 0 {
		return begunStretch{Name: v.origin.Incarnation, Progress: dropped.Progress}
	}
	at := l.next(owed, v.origin.Incarnation)
	l.Begun[at].Progress = dropped.Progress
	return l.splitOff(at, v.currentSeqs(state.head))
}

func (v *saver) claimWrite(save saveRecord, version backend.Version) (backend.Write, error) {
	w, err := putWrite(v.claimKey(), version, save)
	w.Due = dueNow.dueValue(w.Key, v.store.now())
	return w, err
}

// checkHeld returns ErrLeaseLost unless a claim's record names this saver.
func (v *saver) checkHeld(r backend.Record) (saveRecord, error) {
	var save saveRecord
	if err := record.Decode(r, &save); err != nil {
		return saveRecord{}, err
	}
	if save.Claim.Owner != v.owner {
		return saveRecord{}, ErrLeaseLost
	}
	return save, nil
}

// renewClaim renews and changes the claim, if this saver still holds it.
func (v *saver) renewClaim(ctx context.Context, edit func(*saveRecord)) error {
	query := backend.Query{Keys: []backend.Key{v.claimKey()}}
	return v.store.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		save, err := v.checkHeld(result.Records[0])
		if err != nil {
			return nil, err
		}
		save.Claim.Renewed = v.store.now()
		edit(&save)
		w, err := v.claimWrite(save, result.Records[0].Version)
		return []backend.Write{w}, err
	})
}

// saveStretch saves the claimed stretch, renewing the claim meanwhile.
func (v *saver) saveStretch(ctx context.Context) error {
	working, stop := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		// A saver that cannot show that it is alive must stop: an erase will not wait for it.
		stop(v.keepClaim(working))
	}()
	err := v.giveToMemory(working)
	if err != nil && working.Err() != nil {
		err = context.Cause(working)
	}
	stop(nil)
	<-renewed

	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_ = v.renewClaim(ctx, func(save *saveRecord) { save.Claim = claim{} }) // Otherwise it lapses.
		return err
	}
	return v.complete(ctx)
}

// keepClaim renews the claim until that fails or ctx ends.
func (v *saver) keepClaim(ctx context.Context) error {
	ticker := time.NewTicker(v.store.lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := v.renewClaim(ctx, func(*saveRecord) {}); err != nil {
			return err
		}
	}
}

func (v *saver) giveToMemory(ctx context.Context) error {
	seqs := v.stretch.Seqs
	snap := &snapshot{key: v.key, head: v.head}
	inStretch := func(e *entry) bool { return seqs.contains(e.seq) }
	fenced := v.store.db.Fence(ctx, v.claimKey(), func(r backend.Record) error {
		_, err := v.checkHeld(r)
		return err
	})
	return v.memory.Save(fenced, Stretch{
		Session: v.originKey(), Incarnation: v.stretch.Name, Progress: v.stretch.Progress, MayOverlap: v.stretch.CutOff,
		Events: v.store.streamEvents(ctx, snap, seqs.first(), seqs.last(), inStretch),
		Record: func(ctx context.Context, progress string) error {
			return v.renewClaim(context.WithoutCancel(ctx), func(save *saveRecord) { save.Progress = progress })
		},
	})
}

// complete records the stretch as saved and drops the claim, at once.
func (v *saver) complete(ctx context.Context) error {
	return v.update(ctx, func(state *saveState) ([]backend.Write, error) {
		if state.save.Claim.Owner != v.owner {
			return nil, nil
		}
		dropClaim := backend.Write{Op: backend.Delete, Key: v.claimKey(), If: state.saveVersion}
		l := &state.ledger
		if l.version == backend.Absent {
			return []backend.Write{dropClaim}, nil // It went with the last session that had the events.
		}
		l.markSaved(v.stretch.Seqs)
		if at := l.endingAt(state.save.To); at >= 0 {
			l.Begun[at].Progress = state.save.Progress
		}
		writes, err := v.moveMark(state)
		if err == nil && len(writes) == 0 {
			writes = make([]backend.Write, 1)
			writes[0], err = l.write()
		}
		return append(writes, dropClaim), err
	})
}

// moveMark returns the writes, if there are any, that take the head's mark up to the first event that is still owed.
// A session's own events are saved after those that it inherited, so it owes none of those.
func (v *saver) moveMark(state *saveState) ([]backend.Write, error) {
	h := state.head
	if !v.savesOwnEvents() || !h.visible() {
		return nil, nil
	}
	mark := v.origin.To
	if owed := v.unsavedSeqs(state); len(owed) > 0 {
		mark = owed.first() - 1
	}
	if mark <= h.Saved && !h.Inherits {
		return nil, nil
	}
	h.Saved, h.Inherits = max(h.Saved, mark), false
	state.ledger.Mark = max(state.ledger.Mark, h.Saved)
	ledgerWrite, err := state.ledger.write()
	if err != nil {
		return nil, err
	}
	headWrite, err := h.write(v.key)
	return []backend.Write{ledgerWrite, headWrite}, err
}

// stretchEvents is the most events that one claim covers.
const stretchEvents = 100

// A ledger says exactly which of the events that began in one session have reached memory.
//
// For most sessions the head's saved mark says as much, and a ledger is stored only during a save.
// It stays if a save passed over rewound events, which an undo can bring back, or if a fork shares the events.
//
// Say events 1 to 6 are saved while 3 and 4 are rewound. The head's mark goes to 6, and the ledger
// has 1, 2, 5 and 6 as done. An undo makes 3 and 4 live again, and the next save finds them missing.
type ledger struct {
	Done spans `json:"done,omitempty"`
	// Begun holds the stretches that memory may have in part.
	Begun []begunStretch `json:"begun,omitempty"`
	// Mark is the head's saved mark as the ledger last saw it.
	Mark int64 `json:"mark,omitempty"`
	// Shared says that a fork has some of the events.
	Shared bool `json:"shared,omitempty"`

	key     backend.Key
	version backend.Version
}

// A begunStretch is given to memory under the same name by whoever tries it, so that no event is kept twice.
type begunStretch struct {
	Name string `json:"name"`
	Seqs spans  `json:"seqs"`
	// Progress is that of the last claim on it, once that claim is gone.
	Progress string `json:"progress,omitempty"`
	// CutOff says that it was first tried as the end of a longer stretch.
	CutOff bool `json:"cutOff,omitempty"`
}

// decodeLedger reads a ledger beside the head of its session, which is zero if that is gone.
func decodeLedger(r backend.Record, h head) (ledger, error) {
	l := ledger{key: r.Key, version: r.Version}
	if err := record.Decode(r, &l); err != nil {
		return ledger{}, err
	}
	// Where the mark has moved without a ledger, all up to it counts as saved.
	l.markSaved(spanFromTo(l.Mark+1, h.Saved))
	l.Mark = max(l.Mark, h.Saved)
	return l, nil
}

// markSaved records that memory has the events.
func (l *ledger) markSaved(seqs spans) {
	l.Done = l.Done.union(seqs)
	for i := range l.Begun {
		l.Begun[i].Seqs = l.Begun[i].Seqs.without(seqs)
	}
	l.Begun = slices.DeleteFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs) == 0 })
}

// endingAt returns the place of the begun stretch whose last seq is given, or -1.
func (l *ledger) endingAt(seq int64) int {
	return slices.IndexFunc(l.Begun, func(b begunStretch) bool { return b.Seqs.last() == seq })
}

// next returns the place of the stretch to save first, given some seqs that memory lacks. It begins one if need be.
func (l *ledger) next(owed spans, incarnation string) int {
	at := slices.IndexFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs.intersect(owed)) > 0 })
	if at >= 0 {
		return at
	}
	// A bank may take a seq for a repeat if it has had a higher one under the same name.
	name := incarnation
	nameInUse := slices.ContainsFunc(l.Begun, func(b begunStretch) bool { return b.Name == name })
	late := owed.intersect(spanFromTo(1, l.Done.last()))
	if len(late) > 0 {
		owed = late // The newer ones keep the plain name, which a release that knows no ledgers uses too.
	}
	if nameInUse || len(late) > 0 {
		name = fmt.Sprintf("%sfrom%d", incarnation, owed.first())
	}
	l.Begun = append(l.Begun, begunStretch{Name: name, Seqs: owed.firstN(stretchEvents)})
	return len(l.Begun) - 1
}

// splitOff returns the part of a begun stretch that is live in the saver's log, and leaves the rest as a stretch of its own.
// Say a save of 1 to 6 failed, and 5 and 6 were rewound since: 1 to 4 are tried again, and 5 and 6 stay in doubt.
// The live part is always the start, since rewinds and forks only cut the end off a conversation.
func (l *ledger) splitOff(at int, live spans) begunStretch {
	whole := l.Begun[at]
	part := begunStretch{Name: whole.Name, Seqs: whole.Seqs.intersect(live), Progress: whole.Progress, CutOff: whole.CutOff}
	rest := begunStretch{Name: whole.Name, Seqs: whole.Seqs.without(live), CutOff: true}
	if len(part.Seqs) > 0 && len(rest.Seqs) > 0 {
		l.Begun = slices.Replace(l.Begun, at, at+1, part, rest)
	}
	return part
}

// write stores the ledger, or removes it if the head's mark says all that it does.
func (l *ledger) write() (backend.Write, error) {
	if !l.Shared && len(l.Begun) == 0 && slices.Equal(l.Done, spanFromTo(1, l.Mark)) {
		return backend.Write{Op: backend.Delete, Key: l.key, If: l.version}, nil
	}
	return putWrite(l.key, l.version, l)
}
