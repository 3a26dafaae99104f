package sessionstore

import (
	"context"
	"slices"
)

// An importer builds a session out of sight, in as many commits as it takes, and then shows it.
type importer struct {
	birth
	events    feed[*draft]
	artifacts feed[artifactDraft]
	// inheritance is set for a fork.
	inheritance *inheritance

	// begun says that the first commit is known to have landed. The head cannot tell: one may have been made just to hold that commit's pieces.
	begun bool
}

// run returns the finished session.
func (im *importer) run(ctx context.Context, s *Store, key Key) (*snapshot, error) {
	defer func() {
		im.events.close()
		im.artifacts.close()
	}()
	snap, err := s.load(ctx, key, reach{pages: 1})
	if err != nil {
		return nil, err
	}
	if _, err := snap.state().with(im.initial); err != nil {
		return nil, err
	}
	for !snap.head.visible() || !im.made(snap.head) {
		u := &update{store: s, snap: snap}
		if err := u.run(ctx, im.step); err != nil {
			s.discard(ctx, key, im.latest())
			return nil, err
		}
		snap, im.begun = u.snap, true
	}
	return snap, nil
}

// step takes the import one commit further, from wherever the head says that it stands.
func (im *importer) step(c *change) error {
	ours := im.made(c.head) && c.head.Phase != deleting
	if ours && c.head.visible() {
		return errUnchanged
	}
	if !ours {
		im.begun = false // If there was a start, it has been cleared away as abandoned.
	}
	if !ours || !im.begun && c.head.Seq == 0 {
		return im.start(c)
	}
	if err := im.addArtifacts(c); err != nil || len(c.others) > 0 {
		return err
	}
	if err := im.addEvents(c); err != nil || len(c.placed) > 0 {
		return err
	}
	return im.finish(c)
}

func (im *importer) start(c *change) error {
	if err := im.begin(c, SessionScope); err != nil {
		return err
	}
	c.head.Phase = creating
	if im.inheritance != nil {
		if err := c.joinFamily(*im.inheritance); err != nil {
			return err
		}
	}
	return im.addEvents(c)
}

// addArtifacts adds the next batch, if there is one.
func (im *importer) addArtifacts(c *change) error {
	im.artifacts.startAt(c.head.Imported)
	for count, size := 0, 0; count < artifactBatch/2 && size < inlineCommitBytes; count++ {
		d, ok, err := im.artifacts.at(c.head.Imported)
		if err != nil || !ok {
			return err
		}
		if err := c.putArtifact(d); err != nil {
			return err
		}
		c.head.Imported++
		size += len(d.data)
		if c.now.After(c.head.Updated) {
			c.head.Updated = c.now // Or a long run of artifacts would look abandoned.
		}
	}
	return nil
}

// addEvents adds the next batch, if there is one.
func (im *importer) addEvents(c *change) error {
	im.events.startAt(int(c.head.Seq))
	// Bodies are counted apart from pieces, since equal ones share their pieces and not their memory.
	bodyBytes := 0
	for max(bodyBytes, c.lineBytes+dataBytes(c.pieces)) < inlineCommitBytes {
		d, ok, err := im.events.at(int(c.head.Seq))
		if err != nil || !ok {
			return err
		}
		if d.event.opensTurn() {
			// Too late to close in the log. The model is shown these as interrupted.
			c.head.Open = slices.DeleteFunc(c.head.Open, abandoned)
		}
		if err := c.apply(d.event.Delta.In(SessionScope)); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
		bodyBytes += len(d.body)
		// Each placement holds its whole mirror, and the first is enough to recognise the commit by.
		c.placed = c.placed[:1]
	}
	return nil
}

func (im *importer) finish(c *change) error {
	c.head.Phase, c.head.Imported, c.userChecked = "", 0, true
	if im.inheritance != nil {
		c.markInherited(*im.inheritance)
	}
	if err := c.closeCalls(anyCall); err != nil {
		return err
	}
	return c.apply(im.initial.In(UserScope, AppScope))
}
