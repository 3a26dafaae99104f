package firestore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Commit implements [backend.Backend] with one Commit call.
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	versions := make([]backend.Version, len(writes))
	request := &pb.CommitRequest{Database: b.database}
	var sent []int // the index in writes of each write in the request
	for i, write := range writes {
		if write.Op == backend.Check {
			versions[i] = write.If
			if write.If == backend.Any {
				continue // There is nothing to check.
			}
		}
		encoded, err := b.encode(write)
		if err != nil {
			return nil, err
		}
		request.Writes = append(request.Writes, encoded)
		sent = append(sent, i)
	}
	if len(sent) == 0 {
		return versions, nil
	}

	callCtx, cancel := b.callContext(ctx)
	defer cancel()
	response, err := b.client.Commit(callCtx, request)
	if err != nil {
		return nil, b.explainCommit(ctx, writes, err)
	}
	results := response.GetWriteResults()
	if len(results) != len(sent) {
		return nil, fmt.Errorf("firestore: %w: got %d results for %d writes", backend.ErrUnavailable, len(results), len(sent))
	}
	for n, i := range sent {
		if op := writes[i].Op; op == backend.Put || op == backend.Count {
			versions[i] = versionAt(results[n].GetUpdateTime())
		}
	}
	return versions, nil
}

// CountsOnCondition implements [backend.ConditionalCounter].
func (b *Backend) CountsOnCondition() {}

// encode turns a write into Firestore's form, with its condition as a precondition.
func (b *Backend) encode(write backend.Write) (*pb.Write, error) {
	ids := slices.Concat([]string{write.Key.ID}, write.Reset, slices.Collect(maps.Keys(write.Add)))
	for _, id := range ids {
		if err := checkID(id); err != nil {
			return nil, err
		}
	}
	document := &pb.Document{Name: b.name(write.Key)}
	encoded := &pb.Write{Operation: &pb.Write_Update{Update: document}, CurrentDocument: precondition(write.If)}
	switch {
	case write.Op == backend.Put:
		document.Fields = fieldsOf(write)
	case write.Op == backend.Delete:
		encoded.Operation = &pb.Write_Delete{Delete: document.Name}
	case write.Op == backend.Check && write.If == backend.Absent:
		// Check with a delete, which changes nothing if the document is absent. An update would create it.
		encoded.Operation = &pb.Write_Delete{Delete: document.Name}
	case write.Op == backend.Check:
		// Check with an update of no fields.
		encoded.UpdateMask = &pb.DocumentMask{}
	case write.Op == backend.Count:
		// Firestore removes a field that is in the mask and not in the document, which resets
		// the counter. It applies the increments after that.
		encoded.UpdateMask = &pb.DocumentMask{}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(write.Reset))) {
			encoded.UpdateMask.FieldPaths = append(encoded.UpdateMask.FieldPaths, counterPath(name))
		}
		for name, n := range write.Add {
			encoded.UpdateTransforms = append(encoded.UpdateTransforms, increment(counterPath(name), n))
		}
	default:
		return nil, fmt.Errorf("firestore: unknown operation %d", write.Op)
	}
	return encoded, nil
}

func precondition(version backend.Version) *pb.Precondition {
	switch version {
	case backend.Any:
		return nil
	case backend.Absent:
		return &pb.Precondition{ConditionType: &pb.Precondition_Exists{Exists: false}}
	}
	return &pb.Precondition{ConditionType: &pb.Precondition_UpdateTime{UpdateTime: timeOf(version)}}
}

func counterPath(name string) string { return countersField + ".`" + name + "`" }

func increment(path string, n int64) *pb.DocumentTransform_FieldTransform {
	return &pb.DocumentTransform_FieldTransform{
		FieldPath: path,
		TransformType: &pb.DocumentTransform_FieldTransform_Increment{
			Increment: &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}},
		},
	}
}
