package vertex

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// Save implements [memorybank.Bank]. It has the service draw facts from the batch,
// and waits for that. A later attempt waits for the same operation.
func (b *Bank) Save(ctx context.Context, batch memorybank.Batch) error {
	if batch.Started == nil {
		batch.Started = func(context.Context, string) error { return nil }
	}
	if batch.Operation != "" {
		err := b.await(ctx, batch, batch.Operation)
		if status.Code(err) != codes.NotFound {
			return err
		}
		// The service has forgotten the operation, so nothing says whether it worked. Start again.
	}
	if len(batch.Entries) == 0 {
		return nil
	}
	operation, err := b.begin(ctx, b.requestOf(batch))
	if err != nil {
		return err
	}
	if err := batch.Started(ctx, operation); err != nil {
		return err
	}
	return b.await(ctx, batch, operation)
}

// begin starts the operation that saves a batch, and returns its name.
func (b *Bank) begin(ctx context.Context, request *vertexpb.GenerateMemoriesRequest) (string, error) {
	if b.generator != nil {
		return vertexapi.CallOnce(ctx, b.generator.generate, request)
	}
	operation, err := vertexapi.CallOnce(ctx, b.client.GenerateMemories, request)
	if err != nil {
		return "", err
	}
	return operation.GetName(), nil
}

// await waits for the operation that saves a batch.
func (b *Bank) await(ctx context.Context, batch memorybank.Batch, operation string) error {
	failure, err := b.client.Await(ctx, operation)
	if err != nil {
		return err
	}
	if failure == nil {
		return nil
	}
	if len(batch.Entries) == 0 {
		return nil // The caller asked only to wait, so the failure does not matter.
	}
	if failure.Code() == codes.InvalidArgument {
		return fmt.Errorf("%w: %w", memorybank.ErrRejected, failure.Err())
	}
	// Clear the recorded operation, so that the next attempt starts a new one.
	clearErr := batch.Started(ctx, "")
	return errors.Join(vertexapi.Explain(failure.Err()), clearErr)
}

func (b *Bank) requestOf(batch memorybank.Batch) *vertexpb.GenerateMemoriesRequest {
	source := &vertexpb.GenerateMemoriesRequest_DirectContentsSource{}
	for _, entry := range batch.Entries {
		text := &vertexpb.Part_Text{Text: strings.ToValidUTF8(entry.Text, "\uFFFD")}
		content := &vertexpb.Content{Role: "model", Parts: []*vertexpb.Part{{Data: text}}}
		if entry.Author == sessionstore.UserAuthor {
			content.Role = "user"
		}
		source.Events = append(source.Events, &vertexpb.GenerateMemoriesRequest_DirectContentsSource_Event{Content: content})
	}
	return &vertexpb.GenerateMemoriesRequest{
		Parent: b.engine,
		Scope:  scopeOf(batch.Session.Owner()),
		Source: &vertexpb.GenerateMemoriesRequest_DirectContentsSource_{DirectContentsSource: source},
	}
}
