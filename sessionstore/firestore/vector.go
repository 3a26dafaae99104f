package firestore

import (
	"context"
	"strconv"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/hearth/hearth/sessionstore/backend"
)

const distanceField = "distance"

// Nearest implements [backend.VectorIndex] with Firestore's vector search.
func (b *Backend) Nearest(ctx context.Context, partition backend.Partition, vector []float32, limit int) ([]backend.Neighbor, error) {
	field, value := vectorValue(vector)
	query := &pb.StructuredQuery{
		From:   []*pb.StructuredQuery_CollectionSelector{{CollectionId: recordsCollection}},
		Select: &pb.StructuredQuery_Projection{Fields: []*pb.StructuredQuery_FieldReference{{FieldPath: distanceField}}},
		FindNearest: &pb.StructuredQuery_FindNearest{
			VectorField:         &pb.StructuredQuery_FieldReference{FieldPath: field},
			QueryVector:         value,
			DistanceMeasure:     pb.StructuredQuery_FindNearest_COSINE,
			DistanceResultField: distanceField,
			Limit:               wrapperspb.Int32(int32(limit)),
		},
	}
	request := &pb.RunQueryRequest{Parent: b.parent(partition), QueryType: &pb.RunQueryRequest_StructuredQuery{StructuredQuery: query}}
	callCtx, cancel := b.callContext(ctx)
	defer cancel()
	var neighbors []backend.Neighbor
	_, err := b.query(callCtx, request, 0, func(key backend.Key, document *pb.Document) backend.Record {
		neighbors = append(neighbors, backend.Neighbor{Key: key, Cosine: 1 - document.GetFields()[distanceField].GetDoubleValue()})
		return backend.Record{}
	})
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	return neighbors, nil
}

// vectorValue pads a vector with zeros, which change no cosine, to a length that
// has an index. An index takes one length, so each has a field of its own.
func vectorValue(vector []float32) (field string, value *pb.Value) {
	length := max(len(vector), backend.MaxDimensions)
	for _, indexed := range []int{1536, 768} {
		if len(vector) <= indexed {
			length = indexed
		}
	}
	numbers := make([]*pb.Value, length)
	for i := range numbers {
		number := &pb.Value_DoubleValue{}
		if i < len(vector) {
			number.DoubleValue = float64(vector[i])
		}
		numbers[i] = &pb.Value{ValueType: number}
	}
	return "vector" + strconv.Itoa(length), &pb.Value{ValueType: &pb.Value_MapValue{MapValue: &pb.MapValue{Fields: map[string]*pb.Value{
		"__type__": stringValue("__vector__"),
		"value":    {ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: numbers}}},
	}}}}
}
