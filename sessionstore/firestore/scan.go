package firestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/hearth/hearth/sessionstore/backend"
)

// scan reads one scan, as of the given time or, if that is nil, as of now.
func (b *Backend) scan(ctx context.Context, scan backend.Scan, at *timestamppb.Timestamp) (reading, error) {
	if scan.Order == backend.ByID {
		scan.From = idBound(scan.From)
		scan.To = idBound(scan.To)
	}
	if scan.From >= scan.To {
		return reading{}, nil
	}
	request, err := b.scanRequest(scan)
	if err != nil {
		return reading{}, err
	}
	if at != nil {
		request.ConsistencySelector = &pb.RunQueryRequest_ReadTime{ReadTime: at}
	}
	return b.query(ctx, request, scan.EnoughBytes, recordOf)
}

// query runs a request, and calls toRecord for each document. If enoughBytes is positive,
// it ends the stream once the records have so many bytes of data.
func (b *Backend) query(
	ctx context.Context, request *pb.RunQueryRequest, enoughBytes int, toRecord func(backend.Key, *pb.Document) backend.Record,
) (reading, error) {
	ctx, endStream := context.WithCancel(ctx)
	defer endStream()
	stream, err := b.client.RunQuery(ctx, request)
	if err != nil {
		return reading{}, err
	}
	var seen reading
	size := 0
	for enoughBytes <= 0 || size < enoughBytes {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return seen, nil
		}
		if err != nil {
			return reading{}, err
		}
		seen.asOf = max(seen.asOf, versionAt(response.GetReadTime()))
		document := response.GetDocument()
		if document == nil {
			continue
		}
		key, err := keyOf(document.GetName())
		if err != nil {
			return reading{}, err
		}
		record := toRecord(key, document)
		seen.records = append(seen.records, record)
		size += len(record.Data)
	}
	return seen, nil
}

func (b *Backend) scanRequest(scan backend.Scan) (*pb.RunQueryRequest, error) {
	parent := b.parent(scan.Partition)
	var field string        // the field to order by
	position := stringValue // turns a bound of the scan into a value of that field
	switch scan.Order {
	case backend.ByID:
		field = nameField
		position = func(id string) *pb.Value {
			name := b.name(backend.Key{Partition: scan.Partition, ID: id})
			return &pb.Value{ValueType: &pb.Value_ReferenceValue{ReferenceValue: name}}
		}
	case backend.ByRank:
		field = rankField
	case backend.ByDue:
		field = dueField
		parent = b.root()
	default:
		return nil, fmt.Errorf("unknown order %d", scan.Order)
	}
	query := &pb.StructuredQuery{
		From: []*pb.StructuredQuery_CollectionSelector{{
			CollectionId:   recordsCollection,
			AllDescendants: scan.Order == backend.ByDue,
		}},
		OrderBy: []*pb.StructuredQuery_Order{{
			Field:     &pb.StructuredQuery_FieldReference{FieldPath: field},
			Direction: pb.StructuredQuery_ASCENDING,
		}},
		StartAt: &pb.Cursor{Values: []*pb.Value{position(scan.From)}, Before: true},
		EndAt:   &pb.Cursor{Values: []*pb.Value{position(scan.To)}, Before: true},
		Limit:   wrapperspb.Int32(int32(min(scan.Limit, math.MaxInt32))),
	}
	if scan.KeysOnly {
		kept := nameField
		if scan.Order == backend.ByRank {
			kept = rankField // A document comes with its name, whatever is selected.
		}
		query.Select = &pb.StructuredQuery_Projection{Fields: []*pb.StructuredQuery_FieldReference{{FieldPath: kept}}}
	}
	return &pb.RunQueryRequest{Parent: parent, QueryType: &pb.RunQueryRequest_StructuredQuery{StructuredQuery: query}}, nil
}

// idBound turns a scan's bound, which may be any ASCII text, into a legal document id.
// It moves the bound up only across strings that cannot be record ids, so the scan finds the same records.
func idBound(bound string) string {
	// A record id starts with a letter.
	if bound < "A" {
		return "A"
	}
	if bound[0] == '_' {
		return "a"
	}
	// It holds no slash and nothing below "%". Replace the first such character by the next that
	// an id can hold, and drop the rest.
	i := strings.IndexFunc(bound, func(r rune) bool { return r == '/' || r < '%' })
	if i < 0 {
		return bound
	}
	if bound[i] == '/' {
		return bound[:i] + "0"
	}
	return bound[:i] + "%"
}
