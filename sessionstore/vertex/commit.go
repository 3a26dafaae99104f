package vertex

import (
	"context"
	"fmt"
	"path"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Commit implements [backend.Backend]. It tests every condition, and then writes in
// stages, so that a crash leaves no record pointing to one that is missing.
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	keys := make([]backend.Key, len(writes))
	partitions := make([]backend.Partition, len(writes))
	for i, w := range writes {
		keys[i] = w.Key
		partitions[i] = w.Key.Partition
	}
	unlock := b.lock(partitions, exclusive)
	defer unlock()
	old, err := b.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, w := range writes {
		if w.If != backend.Any && w.If != old[i].Version {
			return nil, backend.ErrConflict
		}
	}

	// Finish the writes even if ctx ends, because stopping would leave the commit half done.
	ctx = context.WithoutCancel(ctx)
	versions := make([]backend.Version, len(writes))
	for stage := range numStages {
		err := inParallel(ctx, len(writes), func(ctx context.Context, i int) (err error) {
			if stageOf(writes[i], i) == stage {
				versions[i], err = b.write(ctx, old[i], writes[i])
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return versions, nil
}

// The stages of a commit, in order. A commit's first write is its main record, such as a session's head.
const (
	// stageContent has the Puts with no condition, which the main record may point to.
	stageContent = iota
	stageMain
	stageOthers
	stageOtherDeletes
	stageMainDelete

	numStages
)

// stageOf returns the stage of a commit's write number i.
func stageOf(w backend.Write, i int) int {
	isMain := i == 0
	switch {
	case w.Op == backend.Put && w.If == backend.Any:
		return stageContent
	case w.Op == backend.Delete && isMain:
		return stageMainDelete
	case w.Op == backend.Delete:
		return stageOtherDeletes
	case isMain:
		return stageMain
	}
	return stageOthers
}

// write applies one write to the record that was read as old, and returns the new version.
func (b *Backend) write(ctx context.Context, old backend.Record, w backend.Write) (backend.Version, error) {
	exists := old.Version != backend.Absent
	if w.Op == backend.Check {
		return w.If, nil
	}
	if w.Op == backend.Delete {
		if !exists {
			return backend.Absent, nil
		}
		err := b.deleteSession(ctx, w.Key)
		return backend.Absent, err
	}

	next := backend.Record{Key: w.Key, Version: record.NewVersion(), Data: w.Data, Rank: w.Rank, Due: w.Due}
	if w.Op == backend.Count {
		next.Counters = record.Count(old.Counters, w)
	}
	var err error
	if exists {
		err = b.updateSession(ctx, next)
	} else {
		err = b.createSession(ctx, next)
	}
	appeared := status.Code(err) == codes.AlreadyExists
	vanished := status.Code(err) == codes.NotFound && exists
	if appeared || vanished {
		err = b.confirmWritten(ctx, next)
	}
	return next.Version, err
}

func (b *Backend) createSession(ctx context.Context, r backend.Record) error {
	session := b.sessionOf(r)
	id := path.Base(session.GetName())
	session.Name = ""
	request := &aiplatformpb.CreateSessionRequest{Parent: b.engine, SessionId: id, Session: session}
	return vertexapi.Finish(ctx, b.client.CreateSession, request, b.client.GetOperation)
}

func (b *Backend) updateSession(ctx context.Context, r backend.Record) error {
	request := &aiplatformpb.UpdateSessionRequest{
		Session:    b.sessionOf(r),
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels", "session_state"}},
	}
	_, err := vertexapi.Call(ctx, b.client.UpdateSession, request)
	return err
}

func (b *Backend) deleteSession(ctx context.Context, key backend.Key) error {
	request := &aiplatformpb.DeleteSessionRequest{Name: b.nameOf(key)}
	err := vertexapi.Finish(ctx, b.client.DeleteSession, request, b.client.GetOperation)
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// confirmWritten finds out why a record appeared or vanished during a commit. If the stored record is the one
// that was written, a call was retried after its reply was lost. Otherwise another process changed the record.
func (b *Backend) confirmWritten(ctx context.Context, written backend.Record) error {
	stored, err := b.get(ctx, []backend.Key{written.Key})
	if err != nil {
		return err
	}
	if stored[0].Version != written.Version {
		return fmt.Errorf("%w: another instance changed a record during a commit", backend.ErrUnavailable)
	}
	return nil
}
