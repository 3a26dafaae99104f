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
func (b *Backend) Nearest(
	ctx context.Context, partition backend.Partition, vector []float32, limit int,
) ([]backend.Neighbor, error) {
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
	request := &pb.RunQueryRequest{
		Parent:    b.parent(partition),
		QueryType: &pb.RunQueryRequest_StructuredQuery{StructuredQuery: query},
	}
	callCtx, cancel := b.callContext(ctx)
	defer cancel()
	var neighbors []backend.Neighbor
	collect := func(key backend.Key, document *pb.Document) backend.Record {
		distance := document.GetFields()[distanceField].GetDoubleValue()
		neighbors = append(neighbors, backend.Neighbor{Key: key, Cosine: 1 - distance})
		return backend.Record{} // Only the neighbors are wanted.
	}
	if _, err := b.query(callCtx, request, 0, collect); err != nil {
		return nil, b.explain(ctx, err)
	}
	return neighbors, nil
}

// vectorValue returns a vector as Firestore stores it, and the field to store it in.
// An index accepts one length only, so each indexed length has a field of its own.
// The vector is padded to the next such length with zeros, which change no cosine.
func vectorValue(vector []float32) (field string, value *pb.Value) {
	length := indexedLength(len(vector))
	numbers := make([]*pb.Value, length)
	for i := range numbers {
		number := &pb.Value_DoubleValue{}
		if i < len(vector) {
			number.DoubleValue = float64(vector[i])
		}
		numbers[i] = &pb.Value{ValueType: number}
	}
	fields := map[string]*pb.Value{
		"__type__": stringValue("__vector__"),
		"value":    {ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: numbers}}},
	}
	value = &pb.Value{ValueType: &pb.Value_MapValue{MapValue: &pb.MapValue{Fields: fields}}}
	return "vector" + strconv.Itoa(length), value
}

// indexedLength returns the shortest length that has an index and is at least n, or n if there is none.
func indexedLength(n int) int {
	for _, length := range []int{768, 1536, backend.MaxDimensions} {
		if n <= length {
			return length
		}
	}
	return n
}
