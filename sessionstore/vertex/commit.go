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
	keys, partitions := make([]backend.Key, len(writes)), make([]backend.Partition, len(writes))
	for i, w := range writes {
		keys[i], partitions[i] = w.Key, w.Key.Partition
	}
	defer b.hold(partitions, true)()
	old, err := b.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, w := range writes {
		if w.If != backend.Any && w.If != old[i].Version {
			return nil, backend.ErrConflict
		}
	}
	versions := make([]backend.Version, len(writes))
	for stage := range stages {
		// Once begun, a commit is seen through: stopping would leave it in part.
		err := each(context.WithoutCancel(ctx), len(writes), func(ctx context.Context, i int) (err error) {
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

const stages = 5

// stageOf puts what a record points to before it. The first write is the one that the others depend on.
func stageOf(w backend.Write, i int) int {
	switch {
	case w.Op == backend.Put && w.If == backend.Any:
		return 0
	case w.Op == backend.Delete && i == 0:
		return 4
	case w.Op == backend.Delete:
		return 3
	case i == 0:
		return 1
	}
	return 2
}

func (b *Backend) write(ctx context.Context, old backend.Record, w backend.Write) (backend.Version, error) {
	switch {
	case w.Op == backend.Check:
		return w.If, nil
	case w.Op == backend.Delete && old.Version == backend.Absent:
		return backend.Absent, nil
	case w.Op == backend.Delete:
		err := vertexapi.Finish(ctx, b.client.DeleteSession, &aiplatformpb.DeleteSessionRequest{Name: b.nameOf(w.Key)}, b.client.GetOperation)
		if status.Code(err) == codes.NotFound {
			err = nil
		}
		return backend.Absent, err
	}
	next := backend.Record{Key: w.Key, Version: record.NewVersion(), Data: w.Data, Rank: w.Rank, Due: w.Due}
	if w.Op == backend.Count {
		next.Counters = record.Count(old.Counters, w)
	}
	session := b.sessionOf(next)
	var err error
	if old.Version == backend.Absent {
		id := path.Base(session.GetName())
		session.Name = ""
		err = vertexapi.Finish(ctx, b.client.CreateSession, &aiplatformpb.CreateSessionRequest{Parent: b.engine, SessionId: id, Session: session}, b.client.GetOperation)
	} else {
		mask := &fieldmaskpb.FieldMask{Paths: []string{"labels", "session_state"}}
		_, err = vertexapi.Call(ctx, b.client.UpdateSession, &aiplatformpb.UpdateSessionRequest{Session: session, UpdateMask: mask})
	}
	if code := status.Code(err); code == codes.AlreadyExists || code == codes.NotFound && old.Version != backend.Absent {
		// Another process came between, or a lost reply was for this very write.
		if now, err := b.get(ctx, []backend.Key{w.Key}); err != nil || now[0].Version == next.Version {
			return next.Version, err
		}
		return 0, fmt.Errorf("%w: another instance changed a record during a commit", backend.ErrUnavailable)
	}
	return next.Version, err
}
