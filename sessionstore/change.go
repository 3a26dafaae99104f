package sessionstore

import (
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A change is one commit in the making. It starts as a copy of a snapshot, and
// is the session's new snapshot once it is committed.
type change struct {
	snapshot
	now time.Time

	placed []placement
	// dirtyPages is how many of the newest pages have changed.
	dirtyPages int
	// lineBytes is how much has been added to them.
	lineBytes   int
	userChanged bool
	// userChecked makes the commit depend on the user's record without changing it.
	userChecked bool
	appChange   appChange
	pieces      []backend.Write
	others      []backend.Write
	// versions holds the latest of each artifact that the change has saved, and scan finds it for the others.
	versions map[string]int
	scan     func(backend.Scan) ([]backend.Record, error)
}

func newChange(base *snapshot, now time.Time) *change {
	c := &change{snapshot: *base, now: now, versions: map[string]int{}, appChange: appChange{adds: map[string]int64{}}}
	c.head, c.pages = base.head.clone(), slices.Clone(base.pages)
	return c
}

func (c *change) apply(delta Delta) (err error) {
	if ops := delta.In(SessionScope); len(ops) > 0 {
		if c.head.State, err = c.head.State.with(ops); err != nil {
			return err
		}
	}
	if ops := delta.In(UserScope); len(ops) > 0 {
		if c.user.State, err = c.user.State.with(ops); err != nil {
			return err
		}
		c.userChanged = true
	}
	if ops := delta.In(AppScope); len(ops) > 0 {
		return c.applyToApp(ops)
	}
	return nil
}

func (c *change) appendEvents(events ...*Event) error {
	drafts, err := newDrafts(events)
	if err != nil {
		return err
	}
	return c.append(drafts...)
}

// append adds events to the log and applies their deltas.
func (c *change) append(drafts ...*draft) error {
	for _, d := range drafts {
		if d.view == nil && (d.event.RewindBefore != "" || d.event.Summary != nil) {
			return invalid("a rewind or a summary cannot be appended as an event")
		}
		if c.head.answersClientCall(&d.event) {
			if err := c.keepWaiting(); err != nil {
				return err
			}
		}
		if err := c.apply(d.event.Delta); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
	}
	return nil
}

// place adds an event to the log, whose delta has been applied.
func (c *change) place(d *draft) error {
	c.head.Seq++
	// Times rise strictly even across skewed clocks, because ADK's clients sort and cut by them.
	if c.head.Updated = c.head.Updated.Add(time.Microsecond); c.now.After(c.head.Updated) {
		c.head.Updated = c.now
	}
	c.head.trackCalls(&d.event, c.head.Seq)
	e := entry{
		ID: d.event.ID, Time: c.head.Updated, Invocation: d.event.InvocationID, OpensTurn: d.event.opensTurn(),
		Mirror: mirror(d.event.Delta, c.head.State), seq: c.head.Seq,
		Artifacts: slices.Clone(d.event.Artifacts), View: d.view,
	}
	if !d.event.Time.IsZero() {
		e.Time = instant(d.event.Time)
	}
	if d.view != nil {
		c.head.view = *d.view
	}
	if d.view != nil && d.event.RewindBefore != "" {
		c.head.Open = slices.DeleteFunc(c.head.Open, func(call openCall) bool { return c.head.Rewound.hold(call.madeAt()) })
	}
	for _, artifact := range d.artifacts {
		if err := c.saveArtifact(artifact, &e); err != nil {
			return err
		}
	}
	c.placed = append(c.placed, d.placedAt(e))
	c.addShort(&e, d.short)
	line, err := c.encodeEntry(e, d.body)
	if err != nil {
		return err
	}
	if e.seq > 1 && (len(c.pages) == 0 || c.pages[0].last() != e.seq-1) {
		return record.Damaged(pageRecord(c.key, e.seq-1), errors.New("the log does not end where its head says"))
	}
	if e.seq == 1 || c.pages[0].full() {
		c.pages = slices.Insert(c.pages, 0, page{key: pageRecord(c.key, e.seq), incarnation: c.head.Incarnation, first: e.seq})
		c.dirtyPages++
	}
	c.dirtyPages = max(c.dirtyPages, 1)
	c.lineBytes += len(line)
	c.pages[0].lines = append(slices.Clip(c.pages[0].lines), line)
	return nil
}

// get reads a record that the snapshot does not have.
func (c *change) get(key backend.Key) (backend.Record, error) {
	records, err := c.scan(backend.Scan{Partition: key.Partition, From: key.ID, To: record.After(key.ID), Limit: 1})
	if err != nil || len(records) == 0 {
		return backend.Record{Key: key}, err
	}
	return records[0], nil
}

// put adds a record that belongs to the session, and so is guarded by its head.
func (c *change) put(key backend.Key, value any) error {
	w, err := put(key, backend.Any, value)
	c.others = append(c.others, w)
	return err
}

// writes returns everything that must commit at once. The head comes first.
func (c *change) writes() ([]backend.Write, error) {
	if c.user.Erasure != "" && (c.userChanged || c.userChecked) {
		return nil, ErrErasing
	}
	w, err := c.head.write(c.key)
	if err != nil {
		return nil, err
	}
	writes := []backend.Write{w}
	if c.userChanged {
		if w, err = put(c.key.Owner().stateRecord(), c.user.version, c.user); err != nil {
			return nil, err
		}
		w.Due = record.Anchor(w.Key)
		writes = append(writes, w)
	} else if c.userChecked {
		writes = append(writes, backend.Write{Op: backend.Check, Key: c.key.Owner().stateRecord(), If: c.user.version})
	}
	if c.appChange.rewritten {
		if w, err = put(appStateRecord(c.key.App), c.app.version, c.app); err != nil {
			return nil, err
		}
		w.Due = record.Anchor(w.Key)
		writes = append(writes, w)
	}
	for _, p := range c.pages[:c.dirtyPages] {
		writes = append(writes, p.write())
	}
	return slices.Concat(writes, c.appChange.shardWrites(c.key.App), c.others), nil
}

// committed takes in the versions that the writes were given.
func (c *change) committed(writes []backend.Write, versions []backend.Version) {
	c.head.version = versions[0]
	for i, w := range writes {
		switch {
		case w.Op != backend.Put:
		case w.Key == c.key.Owner().stateRecord():
			c.user.version = versions[i]
		case w.Key == appStateRecord(c.key.App):
			c.app.version = versions[i]
		}
	}
	c.pages = c.pages[:min(len(c.pages), c.reach.pages+1)]
}

// contested returns the record that a failed commit most likely lost a race for.
func (c *change) contested() backend.Key {
	switch {
	case c.appChange.rewritten:
		return appStateRecord(c.key.App)
	case c.userChanged:
		return c.key.Owner().stateRecord()
	}
	return c.key.headRecord()
}
