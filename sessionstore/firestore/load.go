package firestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A part is the share of a query that one call answers: all of the keys, or one scan.
type part struct {
	// read makes the call, as of the given time or, if that is nil, as of now.
	read func(ctx context.Context, at *timestamppb.Timestamp) (reading, error)
	// mayLead is the scan's MayLead.
	mayLead bool
	// reading is the result of the latest read.
	reading
}

// A reading is what a call saw, and the time at which that was true.
type reading struct {
	records []backend.Record
	asOf    backend.Version
}

// Load implements [backend.Backend].
//
// It makes one call for the keys and one for each scan, all at the same time. If one call
// returns a write that is newer than another call's read time, Load repeats the stale call as
// of that write. So a load takes one round trip, or two when it races a commit and may not tear.
//
// There is one gap, because Firestore gives no time for a removal. Suppose a commit lands
// between two calls, and all that the later call sees of it is that a record has gone.
// Load cannot detect that commit, so the later call reflects it and the earlier one does not.
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	if err := ctx.Err(); err != nil {
		return backend.Result{}, err
	}
	parts, err := b.split(query)
	if err != nil {
		return backend.Result{}, err
	}
	if err := b.readAll(ctx, parts, nil); err != nil {
		return backend.Result{}, err
	}
	newest := newestWrite(parts)
	stale := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return p.asOf >= newest })
	torn := query.MayTear && len(stale) > 0
	if !torn {
		if err := b.readAll(ctx, stale, timeOf(newest)); err != nil {
			return backend.Result{}, err
		}
	}
	result := backend.Result{Records: parts[0].records, Scans: make([][]backend.Record, len(query.Scans)), OneInstant: !torn}
	for i := range result.Scans {
		result.Scans[i] = parts[1+i].records
	}
	return result, nil
}

// split returns the part for the keys, then one for each scan.
func (b *Backend) split(query backend.Query) ([]*part, error) {
	for _, key := range query.Keys {
		if err := checkID(key.ID); err != nil {
			return nil, err
		}
	}
	readKeys := func(ctx context.Context, at *timestamppb.Timestamp) (reading, error) {
		return b.get(ctx, query.Keys, at)
	}
	parts := []*part{{read: readKeys}}
	for _, scan := range query.Scans {
		if scan.Limit <= 0 {
			return nil, fmt.Errorf("firestore: scan limit %d is not positive", scan.Limit)
		}
		readScan := func(ctx context.Context, at *timestamppb.Timestamp) (reading, error) {
			return b.scan(ctx, scan, at)
		}
		parts = append(parts, &part{read: readScan, mayLead: scan.MayLead})
	}
	return parts, nil
}

// newestWrite returns the latest version that the parts saw, leaving out the parts that may lead.
func newestWrite(parts []*part) backend.Version {
	var newest backend.Version
	for _, p := range parts {
		if p.mayLead {
			continue
		}
		for _, record := range p.records {
			newest = max(newest, record.Version)
		}
	}
	return newest
}

// readAll reads the parts in parallel, as of the given time or, if that is nil, as of now.
func (b *Backend) readAll(ctx context.Context, parts []*part, at *timestamppb.Timestamp) error {
	callCtx, cancel := b.callContext(ctx)
	defer cancel()
	group, callCtx := errgroup.WithContext(callCtx)
	for _, p := range parts {
		group.Go(func() (err error) {
			p.reading, err = p.read(callCtx, at)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return b.explain(ctx, err)
	}
	return nil
}

// get reads records by key, in one call.
func (b *Backend) get(ctx context.Context, keys []backend.Key, at *timestamppb.Timestamp) (reading, error) {
	if len(keys) == 0 {
		return reading{}, nil
	}
	request := &pb.BatchGetDocumentsRequest{Database: b.database}
	if at != nil {
		request.ConsistencySelector = &pb.BatchGetDocumentsRequest_ReadTime{ReadTime: at}
	}
	seen := reading{records: make([]backend.Record, len(keys))}
	// places gives the indexes in keys of each document's name. Replies come in any order,
	// and a key that is asked for twice gets only one.
	places := make(map[string][]int, len(keys))
	for i, key := range keys {
		seen.records[i].Key = key
		name := b.name(key)
		if places[name] == nil {
			request.Documents = append(request.Documents, name)
		}
		places[name] = append(places[name], i)
	}
	stream, err := b.client.BatchGetDocuments(ctx, request)
	if err != nil {
		return reading{}, err
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return seen, nil
		}
		if err != nil {
			return reading{}, err
		}
		seen.asOf = max(seen.asOf, versionAt(response.GetReadTime()))
		for _, i := range places[response.GetFound().GetName()] {
			record := recordOf(keys[i], response.GetFound())
			record.Data = slices.Clone(record.Data) // The records of a repeated key must not share their data.
			seen.records[i] = record
		}
	}
}
