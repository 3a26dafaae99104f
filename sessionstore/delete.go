package sessionstore

import (
	"context"

	"github.com/hearth/hearth/internal/record"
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

// remove deletes one incarnation of a session, or the first that it finds, if it
// is doomed. It hides the session, removes its records and then its head, so
// whoever finds the hidden head can finish the job.
func (s *Store) remove(ctx context.Context, key Key, incarnation string, doomed func(head) bool) error {
	children := record.Prefix(key.Owner().partition(), key.prefix(), purgeBatch)
	children.KeysOnly = true
	defer s.alertTurn(key)
	for attempts := record.NewAttempts(); ; {
		result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{key.headRecord()}, Scans: []backend.Scan{children}})
		if err != nil {
			return err
		}
		h, err := decodeHead(result.Records[0])
		if err != nil {
			return err
		}
		if incarnation == "" {
			incarnation = h.Incarnation
		}
		if h.version == backend.Absent || h.Incarnation != incarnation || h.Phase != deleting && !doomed(h) {
			return nil
		}
		last := len(result.Scans[0]) < purgeBatch
		first := backend.Write{Op: backend.Delete, Key: key.headRecord(), If: h.version}
		if !last {
			if first, err = (head{Incarnation: incarnation, Phase: deleting, Updated: s.now(), version: h.version}).write(key); err != nil {
				return err
			}
		}
		writes := []backend.Write{first}
		for _, child := range result.Scans[0] {
			writes = append(writes, backend.Write{Op: backend.Delete, Key: child.Key, If: backend.Any})
		}
		if _, err = s.db.Commit(ctx, writes...); err == nil {
			if last {
				return nil
			}
			attempts = record.NewAttempts()
		} else if err := attempts.Again(ctx, err); err != nil {
			return err
		}
	}
}
