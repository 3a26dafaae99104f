package vertexapi

// This file reads the services' lists, a page at a time.

import (
	"context"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// A List makes one call for at most size items, starting at a page token. next is empty at the end of the list.
type List[Item any] func(ctx context.Context, size int32, token string) (items []Item, next string, err error)

// Page fetches size items, or all that are left, with Call's retries.
func (l List[Item]) Page(ctx context.Context, size int, token string) (items []Item, next string, err error) {
	fetch := func(ctx context.Context, token string) (next string, err error) {
		items, next, err = l.fill(ctx, size, token)
		return next, err
	}
	next, err = Call(ctx, fetch, token)
	return items, next, err
}

// fill calls until it has size items, because a service may answer with fewer, or none, before the end of a list.
func (l List[Item]) fill(ctx context.Context, size int, token string) ([]Item, string, error) {
	var items []Item
	for {
		more, next, err := l(ctx, int32(size-len(items)), token)
		if err != nil {
			return nil, "", err
		}
		items = append(items, more...)
		if next == "" || len(items) >= size {
			return items, next, nil
		}
		token = next
	}
}

// Sessions returns the list of an engine's sessions that match a filter.
func (c *Client) Sessions(engine, filter, orderBy string) List[*vertexpb.Session] {
	const method = vertexpb.SessionService + "/ListSessions"
	return func(ctx context.Context, size int32, token string) ([]*vertexpb.Session, string, error) {
		request := &vertexpb.ListSessionsRequest{Parent: engine, Filter: filter, OrderBy: orderBy, PageSize: size, PageToken: token}
		page, err := invoke(ctx, c, method, route{"parent", engine}, request, &vertexpb.ListSessionsResponse{})
		return page.GetSessions(), page.GetNextPageToken(), err
	}
}

// Events returns the list of a session's events that match a filter.
func (c *Client) Events(session, filter string) List[*vertexpb.SessionEvent] {
	const method = vertexpb.SessionService + "/ListEvents"
	return func(ctx context.Context, size int32, token string) ([]*vertexpb.SessionEvent, string, error) {
		request := &vertexpb.ListEventsRequest{Parent: session, Filter: filter, PageSize: size, PageToken: token}
		page, err := invoke(ctx, c, method, route{"parent", session}, request, &vertexpb.ListEventsResponse{})
		return page.GetSessionEvents(), page.GetNextPageToken(), err
	}
}

// RagFiles returns the list of a corpus's files.
func (c *Client) RagFiles(corpus string) List[*vertexpb.RagFile] {
	const method = vertexpb.VertexRagDataService + "/ListRagFiles"
	return func(ctx context.Context, size int32, token string) ([]*vertexpb.RagFile, string, error) {
		request := &vertexpb.ListRagFilesRequest{Parent: corpus, PageSize: size, PageToken: token}
		page, err := invoke(ctx, c, method, route{"parent", corpus}, request, &vertexpb.ListRagFilesResponse{})
		return page.GetRagFiles(), page.GetNextPageToken(), err
	}
}
