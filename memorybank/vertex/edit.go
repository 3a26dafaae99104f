package vertex

// This file adds and corrects facts by hand.

import (
	"context"
	"fmt"
	"path"
	"strings"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// AddFact implements [memorybank.Editor]. If the user has a fact with this very text, it returns that one.
// The service has no profile, so the fact is never marked as part of one.
func (b *Bank) AddFact(ctx context.Context, user sessionstore.User, added memorybank.NewFact) (memorybank.Memory, error) {
	fact := b.factOf(user, added.Text)

	// Look for the text first, because the service stores a repeat as a second fact.
	// An id made from the text would not do: it outlives a correction, and is reported to stay taken after a delete.
	const candidates = 10
	nearest, err := b.Search(ctx, user, fact.GetFact(), candidates)
	if err != nil {
		return memorybank.Memory{}, err
	}
	for _, memory := range nearest {
		if memory.Text == fact.GetFact() {
			memory.Score = 0 // Only a search's results have a score.
			return memory, nil
		}
	}

	id, err := b.create(ctx, fact)
	if err != nil {
		return memorybank.Memory{}, explainRefusal(err)
	}
	// Read the fact back, because an operation's result may lack some of its fields.
	return b.get(ctx, user, id)
}

// create stores a fact, and returns the id that the service gave it.
func (b *Bank) create(ctx context.Context, fact *vertexpb.Memory) (string, error) {
	begun, err := vertexapi.CallOnce(ctx, b.client.CreateMemory, &vertexpb.CreateMemoryRequest{Parent: b.engine, Memory: fact})
	if err != nil {
		return "", err
	}
	failure, err := b.client.Await(ctx, begun.GetName())
	if err != nil {
		return "", err
	}
	if failure != nil {
		return "", vertexapi.Explain(failure.Err())
	}
	done, err := vertexapi.Call(ctx, b.client.GetOperation, &longrunningpb.GetOperationRequest{Name: begun.GetName()})
	if err != nil {
		return "", err
	}
	var created vertexpb.Memory
	if err := vertexpb.Unpack(done.GetResponse(), &created); err != nil {
		return "", fmt.Errorf("the operation %s names no memory: %w", begun.GetName(), err)
	}
	return path.Base(created.GetName()), nil
}

// CorrectFact implements [memorybank.Editor]. It checks that the fact is the user's, since the service updates any memory by name.
func (b *Bank) CorrectFact(ctx context.Context, user sessionstore.User, id, text string) (memorybank.Memory, error) {
	if _, err := b.get(ctx, user, id); err != nil {
		return memorybank.Memory{}, err
	}
	fact := b.factOf(user, text)
	fact.Name = b.nameOf(id)
	request := &vertexpb.UpdateMemoryRequest{Memory: fact, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"fact"}}}
	err := vertexapi.Finish(ctx, b.client, b.client.UpdateMemory, request)
	if status.Code(err) == codes.NotFound {
		return memorybank.Memory{}, notFound(id) // It was forgotten in the meantime.
	}
	if err != nil {
		return memorybank.Memory{}, explainRefusal(err)
	}
	return b.get(ctx, user, id)
}

// factOf returns the memory to write. It turns revisions off wherever a save does.
func (b *Bank) factOf(user sessionstore.User, text string) *vertexpb.Memory {
	fact := &vertexpb.Memory{Fact: strings.ToValidUTF8(text, "\uFFFD"), Scope: scopeOf(user)}
	keepsRevisions := b.generator == nil
	if !keepsRevisions {
		fact.RevisionExpiration = &vertexpb.Memory_DisableMemoryRevisions{DisableMemoryRevisions: true}
	}
	return fact
}

// explainRefusal marks a write that the service refused as the caller's mistake, such as a text that is too long.
func explainRefusal(err error) error {
	if status.Code(err) == codes.InvalidArgument {
		return fmt.Errorf("%w: the fact: %w", sessionstore.ErrInvalid, err)
	}
	return err
}
