package sessionstore

import (
	"context"
	"time"

	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A saveRecord is a claim on a stretch. It is kept apart from the session, and
// outlives it, so that an erase can wait for every save that is under way.
type saveRecord struct {
	Session  string `json:"session"`
	To       int64  `json:"to"`
	Claim    claim  `json:"claim,omitzero"`
	Progress string `json:"progress,omitempty"`
}

const (
	savePrefix    = "save."
	stretchEvents = 100
)

type saver struct {
	store       *Store
	key         Key
	incarnation string
	owner       string
	observer    observer
	// target is where the log ended at the first look, so that a busy session does not keep a saver for ever.
	target int64

	// head and held are as of the last claim. head is zero if the session is gone.
	head head
	held saveRecord
}

func (v *saver) recordKey() backend.Key {
	return v.key.Owner().record(savePrefix + record.Escape(v.incarnation))
}

// update runs decide on the claim and the session's head.
func (v *saver) update(ctx context.Context, decide func(save saveRecord, version backend.Version, h head) ([]backend.Write, error)) error {
	query := backend.Query{Keys: []backend.Key{v.recordKey(), v.key.headRecord()}}
	return v.store.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		var save saveRecord
		if err := record.Decode(result.Records[0], &save); err != nil {
			return nil, err
		}
		h, err := decodeHead(result.Records[1])
		if err != nil {
			return nil, err
		}
		if !h.visible() || h.Incarnation != v.incarnation {
			h = head{}
		}
		return decide(save, result.Records[0].Version, h)
	})
}

func (v *saver) write(save saveRecord, version backend.Version) (backend.Write, error) {
	w, err := put(v.recordKey(), version, save)
	w.Due = dueNow.mark(w.Key, v.store.now())
	return w, err
}

// claim takes the next stretch, or one that another saver has dropped.
func (v *saver) claim(ctx context.Context) error {
	return v.update(ctx, func(save saveRecord, version backend.Version, h head) ([]backend.Write, error) {
		v.target = min(v.target, h.Seq)
		var guard []backend.Write
		switch now := v.store.now(); {
		case version != backend.Absent && save.Session != v.key.ID:
			return nil, invalid("the incarnation belongs to another session")
		case h.visible() && h.Saved >= v.target, !h.visible() && version == backend.Absent:
			return nil, errUnchanged
		case version == backend.Absent:
			save = saveRecord{Session: v.key.ID, To: min(h.Seq, h.Saved+stretchEvents)}
			guard = []backend.Write{{Op: backend.Check, Key: v.key.headRecord(), If: h.version}}
		case save.Claim.Owner != v.owner && v.observer.live(save.Claim, now):
			return nil, &BusyError{RetryAfter: time.Second}
		}
		save.Claim = claim{v.owner, v.store.now(), v.store.lease}
		v.head, v.held = h, save
		w, err := v.write(save, version)
		return append(guard, w), err
	})
}

// amend changes the claim, if this saver still holds it.
func (v *saver) amend(ctx context.Context, edit func(*saveRecord)) error {
	return v.update(ctx, func(save saveRecord, version backend.Version, _ head) ([]backend.Write, error) {
		if save.Claim.Owner != v.owner {
			return nil, ErrLeaseLost
		}
		save.Claim.Renewed = v.store.now()
		edit(&save)
		w, err := v.write(save, version)
		return []backend.Write{w}, err
	})
}

// work saves the claimed stretch, renewing the claim meanwhile.
func (v *saver) work(ctx context.Context, memory Memory) error {
	working, stop := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		ticker := time.NewTicker(v.store.lease / 3)
		defer ticker.Stop()
		for {
			select {
			case <-working.Done():
				return
			case <-ticker.C:
				// A saver that cannot show that it is alive must stop: an erase will not wait for it.
				if err := v.amend(working, func(*saveRecord) {}); err != nil {
					stop(err)
				}
			}
		}
	}()
	snap := &snapshot{key: v.key, head: v.head}
	err := memory.Save(working, Stretch{
		Session: v.key, Incarnation: v.incarnation, Progress: v.held.Progress,
		Events: v.store.stream(working, snap, v.head.Saved+1, min(v.held.To, v.head.Seq), snap.current),
		Record: func(ctx context.Context, progress string) error {
			return v.amend(context.WithoutCancel(ctx), func(save *saveRecord) { save.Progress = progress })
		},
	})
	if err != nil && working.Err() != nil {
		err = context.Cause(working)
	}
	stop(nil)
	<-renewed
	if ctx = context.WithoutCancel(ctx); err != nil {
		_ = v.amend(ctx, func(save *saveRecord) { save.Claim = claim{} }) // Otherwise it lapses.
		return err
	}
	return v.complete(ctx)
}

// complete moves the mark and drops the claim, at once.
func (v *saver) complete(ctx context.Context) error {
	return v.update(ctx, func(save saveRecord, version backend.Version, h head) ([]backend.Write, error) {
		if save.Claim.Owner != v.owner {
			return nil, nil
		}
		writes := []backend.Write{{Op: backend.Delete, Key: v.recordKey(), If: version}}
		if !h.visible() {
			return writes, nil
		}
		h.Saved = max(h.Saved, save.To)
		w, err := h.write(v.key)
		return append(writes, w), err
	})
}
