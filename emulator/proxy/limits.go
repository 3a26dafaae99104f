package proxy

import (
	"errors"
	"fmt"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/proto"
)

// These are Firestore's published limits, except for maxRequestBytes.
const (
	// Firestore takes 10 MiB. The emulator never answers a request above gRPC's default.
	maxRequestBytes  = 4 << 20
	maxDocumentBytes = 1 << 20
	maxNameBytes     = 6 << 10
	maxIDBytes       = 1500
	maxNesting       = 20
	maxTransforms    = 500
)

// Firestore adds these to the size of a document's name, and to the size of its fields or of a map.
const (
	nameOverhead   = 16
	fieldsOverhead = 32
)

func checkLimits(request proto.Message) error {
	if size := proto.Size(request); size > maxRequestBytes {
		return fmt.Errorf("the request has %d bytes, and the emulator takes at most %d", size, maxRequestBytes)
	}
	transforms := map[string]int{}
	for _, write := range writesIn(request) {
		// Only one of the three is set.
		name := write.GetUpdate().GetName() + write.GetDelete() + write.GetTransform().GetDocument()
		transforms[name] += len(write.GetUpdateTransforms()) + len(write.GetTransform().GetFieldTransforms())
		if transforms[name] > maxTransforms {
			return fmt.Errorf("document %.200q: over %d field transforms in one commit", name, maxTransforms)
		}
		if err := checkDocument(name, write.GetUpdate().GetFields()); err != nil {
			return fmt.Errorf("document %.200q: %w", name, err)
		}
	}
	return nil
}

// checkDocument sizes a document as Firestore's "Storage size calculations" does.
func checkDocument(name string, fields map[string]*pb.Value) error {
	_, path, _ := strings.Cut(name, "/documents/")
	for id := range strings.SplitSeq(path, "/") {
		if id == "." || id == ".." || !legalName(id) {
			return fmt.Errorf("%.40q is not a legal id", id)
		}
	}
	if pathSize(name) > maxNameBytes {
		return fmt.Errorf("the name is over %d bytes", maxNameBytes)
	}
	size, err := fieldsSize(fields, 1)
	if err != nil {
		return err
	}
	size += pathSize(name)
	if size > maxDocumentBytes {
		return fmt.Errorf("it has %d bytes, over the limit of %d", size, maxDocumentBytes)
	}
	return nil
}

func legalName(name string) bool {
	reserved := len(name) >= 4 && strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__")
	return name != "" && len(name) <= maxIDBytes && !reserved
}

func pathSize(name string) int {
	_, path, _ := strings.Cut(name, "/documents/")
	return len(path) + 1 + nameOverhead
}

func fieldsSize(fields map[string]*pb.Value, depth int) (int, error) {
	total := fieldsOverhead
	for name, value := range fields {
		// Clients mark a vector as a map with this one reserved name.
		if !legalName(name) && name != "__type__" {
			return 0, fmt.Errorf("%.40q is not a legal field name", name)
		}
		size, err := valueSize(value, depth)
		if err != nil {
			return 0, err
		}
		total += len(name) + 1 + size
	}
	return total, nil
}

func valueSize(value *pb.Value, depth int) (int, error) {
	if depth > maxNesting && (value.GetMapValue() != nil || value.GetArrayValue() != nil) {
		return 0, fmt.Errorf("maps and arrays nest over %d levels deep", maxNesting)
	}
	switch v := value.GetValueType().(type) {
	case *pb.Value_NullValue, *pb.Value_BooleanValue:
		return 1, nil
	case *pb.Value_StringValue:
		return len(v.StringValue) + 1, nil
	case *pb.Value_BytesValue:
		return len(v.BytesValue), nil
	case *pb.Value_ReferenceValue:
		return pathSize(v.ReferenceValue), nil
	case *pb.Value_GeoPointValue:
		return 16, nil
	case *pb.Value_MapValue:
		return fieldsSize(v.MapValue.GetFields(), depth+1)
	case *pb.Value_ArrayValue:
		return arraySize(v.ArrayValue.GetValues(), depth+1)
	}
	return 8, nil
}

func arraySize(items []*pb.Value, depth int) (int, error) {
	var total int
	for _, item := range items {
		if item.GetArrayValue() != nil {
			return 0, errors.New("an array directly holds an array")
		}
		size, err := valueSize(item, depth)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}
