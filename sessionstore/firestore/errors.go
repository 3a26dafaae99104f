package firestore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// explain returns ErrUnavailable for a failure that a retry may get past. For any other, it says
// what to fix. ctx is the caller's context, without callTimeout.
func (b *Backend) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("firestore: %w: %w", backend.ErrUnavailable, ctx.Err())
	}
	failure, fromServer := status.FromError(err)
	if !fromServer && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("firestore: %w", err)
	}
	if googleapi.Passing(failure.Code()) {
		return fmt.Errorf("firestore: %w: %w", backend.ErrUnavailable, err)
	}
	switch failure.Code() {
	case codes.NotFound:
		return fmt.Errorf("firestore: database %s was not found: %w", b.database, err)
	case codes.PermissionDenied:
		return fmt.Errorf("firestore: no access to %s; it takes the Firestore API and roles/datastore.user: %w", b.database, err)
	case codes.Unauthenticated:
		return fmt.Errorf("firestore: the credentials for %s were refused: %w", b.database, err)
	case codes.FailedPrecondition:
		if strings.Contains(failure.Message(), "index") {
			return fmt.Errorf("firestore: %s lacks an index; deploy terraform/firestore.indexes.json: %w", b.database, err)
		}
	}
	return fmt.Errorf("firestore: %s: %w", b.database, err)
}

// explainCommit is explain for a commit. It returns ErrConflict if a write's condition did not hold.
func (b *Backend) explainCommit(ctx context.Context, writes []backend.Write, err error) error {
	failure := status.Convert(err)
	switch failure.Code() {
	case codes.AlreadyExists:
		return backend.ErrConflict
	case codes.FailedPrecondition, codes.NotFound:
		// These codes can mean a conflict, or a database that is missing or in the wrong mode.
		// A conflict usually has the wording below, but the API does not promise that.
		// So for any other wording, read the records to find out.
		if strings.Contains(failure.Message(), "required base version") {
			return backend.ErrConflict
		}
		if conflict := b.findConflict(ctx, writes); conflict != nil {
			return conflict
		}
	}
	return b.explain(ctx, err)
}

// findConflict returns ErrConflict if a write's condition does not hold now.
func (b *Backend) findConflict(ctx context.Context, writes []backend.Write) error {
	var query backend.Query
	var want []backend.Version
	for _, write := range writes {
		if write.If != backend.Any {
			query.Keys = append(query.Keys, write.Key)
			want = append(want, write.If)
		}
	}
	result, err := b.Load(ctx, query)
	if err != nil {
		return err
	}
	for i, record := range result.Records {
		if record.Version != want[i] {
			return backend.ErrConflict
		}
	}
	return nil
}
