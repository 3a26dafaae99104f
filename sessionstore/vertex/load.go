package vertex

import (
	"cmp"
	"context"
	"slices"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Load implements [backend.Backend]. It reads the keys before the scans, and Commit writes in the
// opposite order. So a reader never gets a head that points to a page which it has missed.
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	var partitions []backend.Partition
	for _, key := range query.Keys {
		partitions = append(partitions, key.Partition)
	}
	for _, scan := range query.Scans {
		partitions = append(partitions, scan.Partition)
	}
	unlock := b.lock(partitions, shared)
	defer unlock()

	records, err := b.get(ctx, query.Keys)
	if err != nil {
		return backend.Result{}, err
	}
	result := backend.Result{Records: records}
	byFilter := map[string][]backend.Record{} // Scans with the same filter share one listing.
	for _, scan := range query.Scans {
		filter := filterOf(scan)
		listed, ok := byFilter[filter]
		if !ok {
			listed, err = b.list(ctx, filter)
			if err != nil {
				return backend.Result{}, err
			}
			byFilter[filter] = listed
		}
		result.Scans = append(result.Scans, selectScan(scan, listed))
	}
	return result, nil
}

// get reads records by key, with one call for each.
func (b *Backend) get(ctx context.Context, keys []backend.Key) ([]backend.Record, error) {
	records := make([]backend.Record, len(keys))
	err := inParallel(ctx, len(keys), func(ctx context.Context, i int) (err error) {
		records[i], err = b.getOne(ctx, keys[i])
		return err
	})
	return records, err
}

func (b *Backend) getOne(ctx context.Context, key backend.Key) (backend.Record, error) {
	session, err := vertexapi.Call(ctx, b.client.GetSession, &aiplatformpb.GetSessionRequest{Name: b.nameOf(key)})
	if status.Code(err) == codes.NotFound {
		return backend.Record{Key: key, Version: backend.Absent}, nil
	}
	if err != nil {
		return backend.Record{}, err
	}
	return b.recordOf(session)
}

// list reads all the records that match a filter.
func (b *Backend) list(ctx context.Context, filter string) ([]backend.Record, error) {
	const pageSize = 100
	var records []backend.Record
	token := ""
	for {
		request := &aiplatformpb.ListSessionsRequest{Parent: b.engine, Filter: filter}
		sessions, next, err := vertexapi.Page[*aiplatformpb.Session](ctx, b.client.ListSessions, request, pageSize, token)
		if err != nil {
			return nil, err
		}
		for _, session := range sessions {
			r, err := b.recordOf(session)
			if err != nil {
				return nil, err
			}
			records = append(records, r)
		}
		if next == "" {
			return records, nil
		}
		token = next
	}
}

// selectScan picks a scan's records out of a listing, and puts them in the scan's order.
func selectScan(scan backend.Scan, listed []backend.Record) []backend.Record {
	var found []backend.Record
	for _, r := range listed {
		position := record.Position(r, scan.Order)
		inRange := scan.From <= position && position < scan.To
		inPartition := scan.Order == backend.ByDue || r.Key.Partition == scan.Partition
		if inRange && inPartition {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b backend.Record) int {
		return cmp.Compare(record.Position(a, scan.Order), record.Position(b, scan.Order))
	})
	return found[:min(len(found), scan.Limit)]
}
