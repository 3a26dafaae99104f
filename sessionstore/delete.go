package sessionstore

import (
	"context"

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
	r := &removal{store: s, key: key, incarnation: incarnation, doomed: doomed}
	if err := r.run(ctx); err != nil {
		return err
	}
	if r.family != nil {
		// The session is gone whatever comes of this. What is left over holds no text, and goes with an erase.
		_ = s.dissolve(ctx, *r.family)
	}
	return nil
}

// A removal hides a session, removes its records and then its head, so whoever finds the hidden head can finish the job.
type removal struct {
	store       *Store
	key         Key
	incarnation string
	doomed      func(head) bool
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
	if h.version == backend.Absent || h.Incarnation != r.incarnation || h.Phase != deleting && !r.doomed(h) {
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
