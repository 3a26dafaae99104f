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

// Load implements [backend.Backend]. It reads keys before scans, and Commit writes
// the other way round, so that a head never points to a page that a reader misses.
func (b *Backend) Load(ctx context.Context, query backend.Query) (result backend.Result, err error) {
	var partitions []backend.Partition
	for _, key := range query.Keys {
		partitions = append(partitions, key.Partition)
	}
	for _, scan := range query.Scans {
		partitions = append(partitions, scan.Partition)
	}
	defer b.hold(partitions, false)()
	if result.Records, err = b.get(ctx, query.Keys); err != nil {
		return backend.Result{}, err
	}
	lists := map[string][]backend.Record{}
	for _, scan := range query.Scans {
		filter := filterOf(scan)
		if _, listed := lists[filter]; !listed {
			if lists[filter], err = b.list(ctx, filter); err != nil {
				return backend.Result{}, err
			}
		}
		result.Scans = append(result.Scans, within(scan, lists[filter]))
	}
	return result, nil
}

func (b *Backend) get(ctx context.Context, keys []backend.Key) ([]backend.Record, error) {
	records := make([]backend.Record, len(keys))
	return records, each(ctx, len(keys), func(ctx context.Context, i int) error {
		session, err := vertexapi.Call(ctx, b.client.GetSession, &aiplatformpb.GetSessionRequest{Name: b.nameOf(keys[i])})
		if records[i].Key = keys[i]; status.Code(err) == codes.NotFound {
			return nil
		} else if err == nil {
			records[i], err = b.recordOf(session)
		}
		return err
	})
}

func (b *Backend) list(ctx context.Context, filter string) (records []backend.Record, err error) {
	for token, more := "", true; more; more = token != "" {
		var sessions []*aiplatformpb.Session
		sessions, token, err = vertexapi.Page[*aiplatformpb.Session](ctx, b.client.ListSessions, &aiplatformpb.ListSessionsRequest{Parent: b.engine, Filter: filter}, 100, token)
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
	}
	return records, nil
}

func within(scan backend.Scan, records []backend.Record) (found []backend.Record) {
	for _, r := range records {
		if p := record.Position(r, scan.Order); scan.From <= p && p < scan.To && (scan.Order == backend.ByDue || r.Key.Partition == scan.Partition) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b backend.Record) int {
		return cmp.Compare(record.Position(a, scan.Order), record.Position(b, scan.Order))
	})
	return found[:min(len(found), scan.Limit)]
}
