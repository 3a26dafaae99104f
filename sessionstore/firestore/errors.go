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

// explain turns the failure of a call into ErrUnavailable if it may pass, and
// otherwise says what to mend. ctx is the caller's.
func (b *Backend) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("firestore: %w: %w", backend.ErrUnavailable, ctx.Err())
	}
	s, fromServer := status.FromError(err)
	if !fromServer && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("firestore: %w", err)
	}
	if googleapi.Passing(s.Code()) {
		return fmt.Errorf("firestore: %w: %w", backend.ErrUnavailable, err)
	}
	switch s.Code() {
	case codes.NotFound:
		return fmt.Errorf("firestore: database %s was not found: %w", b.database, err)
	case codes.PermissionDenied:
		return fmt.Errorf("firestore: no access to %s; it takes the Firestore API and roles/datastore.user: %w", b.database, err)
	case codes.Unauthenticated:
		return fmt.Errorf("firestore: the credentials for %s were refused: %w", b.database, err)
	case codes.FailedPrecondition:
		if strings.Contains(s.Message(), "index") {
			return fmt.Errorf("firestore: %s lacks an index; deploy terraform/firestore.indexes.json: %w", b.database, err)
		}
	}
	return fmt.Errorf("firestore: %s: %w", b.database, err)
}

// explainCommit also recognises a condition that did not hold.
func (b *Backend) explainCommit(ctx context.Context, writes []backend.Write, err error) error {
	s := status.Convert(err)
	switch s.Code() {
	case codes.AlreadyExists:
		return backend.ErrConflict
	case codes.FailedPrecondition, codes.NotFound:
		// These codes also report a database that is missing or in the wrong mode.
		// The usual wording settles it for free. No API promises that wording, so
		// for any other the records decide.
		if strings.Contains(s.Message(), "required base version") {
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
			query.Keys, want = append(query.Keys, write.Key), append(want, write.If)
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
