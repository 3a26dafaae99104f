package vertexapi

// This file has the methods of the services, but for the lists, which are in lists.go.

import (
	"context"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// CreateSession begins to create a session.
func (c *Client) CreateSession(ctx context.Context, r *vertexpb.CreateSessionRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.SessionService + "/CreateSession"
	return invoke(ctx, c, method, route{"parent", r.GetParent()}, r, &longrunningpb.Operation{})
}

// GetSession reads a session, without its events.
func (c *Client) GetSession(ctx context.Context, r *vertexpb.GetSessionRequest) (*vertexpb.Session, error) {
	const method = vertexpb.SessionService + "/GetSession"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &vertexpb.Session{})
}

// UpdateSession changes the fields of a session that the mask names.
func (c *Client) UpdateSession(ctx context.Context, r *vertexpb.UpdateSessionRequest) (*vertexpb.Session, error) {
	const method = vertexpb.SessionService + "/UpdateSession"
	return invoke(ctx, c, method, route{"session.name", r.GetSession().GetName()}, r, &vertexpb.Session{})
}

// DeleteSession begins to delete a session.
func (c *Client) DeleteSession(ctx context.Context, r *vertexpb.DeleteSessionRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.SessionService + "/DeleteSession"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &longrunningpb.Operation{})
}

// AppendEvent adds an event to a session.
func (c *Client) AppendEvent(ctx context.Context, r *vertexpb.AppendEventRequest) (*vertexpb.AppendEventResponse, error) {
	const method = vertexpb.SessionService + "/AppendEvent"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &vertexpb.AppendEventResponse{})
}

// CreateMemory begins to store a fact.
func (c *Client) CreateMemory(ctx context.Context, r *vertexpb.CreateMemoryRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.MemoryBankService + "/CreateMemory"
	return invoke(ctx, c, method, route{"parent", r.GetParent()}, r, &longrunningpb.Operation{})
}

// GetMemory reads a fact.
func (c *Client) GetMemory(ctx context.Context, r *vertexpb.GetMemoryRequest) (*vertexpb.Memory, error) {
	const method = vertexpb.MemoryBankService + "/GetMemory"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &vertexpb.Memory{})
}

// UpdateMemory begins to change a fact.
func (c *Client) UpdateMemory(ctx context.Context, r *vertexpb.UpdateMemoryRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.MemoryBankService + "/UpdateMemory"
	return invoke(ctx, c, method, route{"memory.name", r.GetMemory().GetName()}, r, &longrunningpb.Operation{})
}

// DeleteMemory begins to delete a fact.
func (c *Client) DeleteMemory(ctx context.Context, r *vertexpb.DeleteMemoryRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.MemoryBankService + "/DeleteMemory"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &longrunningpb.Operation{})
}

// GenerateMemories begins to draw facts from a conversation.
func (c *Client) GenerateMemories(ctx context.Context, r *vertexpb.GenerateMemoriesRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.MemoryBankService + "/GenerateMemories"
	return invoke(ctx, c, method, route{"parent", r.GetParent()}, r, &longrunningpb.Operation{})
}

// RetrieveMemories searches or lists the facts of one scope.
func (c *Client) RetrieveMemories(ctx context.Context, r *vertexpb.RetrieveMemoriesRequest) (*vertexpb.RetrieveMemoriesResponse, error) {
	const method = vertexpb.MemoryBankService + "/RetrieveMemories"
	return invoke(ctx, c, method, route{"parent", r.GetParent()}, r, &vertexpb.RetrieveMemoriesResponse{})
}

// GetRagFile reads what a corpus knows about a file, which is not its text.
func (c *Client) GetRagFile(ctx context.Context, r *vertexpb.GetRagFileRequest) (*vertexpb.RagFile, error) {
	const method = vertexpb.VertexRagDataService + "/GetRagFile"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &vertexpb.RagFile{})
}

// DeleteRagFile begins to delete a file.
func (c *Client) DeleteRagFile(ctx context.Context, r *vertexpb.DeleteRagFileRequest) (*longrunningpb.Operation, error) {
	const method = vertexpb.VertexRagDataService + "/DeleteRagFile"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &longrunningpb.Operation{})
}

// RetrieveContexts searches a corpus.
func (c *Client) RetrieveContexts(ctx context.Context, r *vertexpb.RetrieveContextsRequest) (*vertexpb.RetrieveContextsResponse, error) {
	const method = vertexpb.VertexRagService + "/RetrieveContexts"
	return invoke(ctx, c, method, route{"parent", r.GetParent()}, r, &vertexpb.RetrieveContextsResponse{})
}

// GetOperation reads how far the work that another method began has come.
func (c *Client) GetOperation(ctx context.Context, r *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	const method = "google.longrunning.Operations/GetOperation"
	return invoke(ctx, c, method, route{"name", r.GetName()}, r, &longrunningpb.Operation{})
}
