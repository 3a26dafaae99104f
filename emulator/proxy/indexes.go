package proxy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
)

// An indexFile is a firestore.indexes.json.
type indexFile struct {
	Indexes []struct {
		CollectionGroup, QueryScope string
		Fields                      []indexField
	}
	FieldOverrides []struct {
		CollectionGroup, FieldPath string
		Indexes                    []indexField
	}
}

type indexField struct {
	FieldPath, QueryScope, Order, ArrayConfig string
	VectorConfig                              *struct{}
}

func parseIndexes(text string) (indexFile, error) {
	var file indexFile
	if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\uFEFF")), &file); err != nil {
		return indexFile{}, fmt.Errorf("the Firestore index file is not valid: %w", err)
	}
	return file, nil
}

// cover returns an error if no index serves the query.
func (f indexFile) cover(query *pb.StructuredQuery) error {
	if len(query.GetFrom()) == 0 {
		return nil
	}
	collection := query.GetFrom()[0].GetCollectionId()
	scope := "COLLECTION"
	if query.GetFrom()[0].GetAllDescendants() {
		scope = "COLLECTION_GROUP"
	}
	for _, needs := range needsOf(query) {
		if !f.singleFieldsServe(collection, scope, needs) && !f.compositeServes(collection, scope, needs) {
			return fmt.Errorf("the query requires an index that the index file lacks: %q with scope %s on %v",
				collection, scope, slices.Concat(needs.matched, needs.sorted))
		}
	}
	return nil
}

// singleFieldsServe reports whether single-field indexes are enough for a query.
// Firestore merges several of them only for a query that matches fields and does not sort.
func (f indexFile) singleFieldsServe(collection, scope string, n needs) bool {
	if len(n.sorted) > 1 || (len(n.sorted) == 1 && len(n.matched) > 0) {
		return false
	}
	for _, need := range slices.Concat(n.matched, n.sorted) {
		served := slices.ContainsFunc(f.singleFieldIndexes(collection, need.path), func(index indexField) bool {
			return index.QueryScope == scope && need.servedBy(index)
		})
		if !served || need.path == nameField {
			return false
		}
	}
	return true
}

// singleFieldIndexes returns a field's indexes. It uses the first override that it finds for the field,
// its parents or "*", and otherwise Firestore's automatic indexes.
func (f indexFile) singleFieldIndexes(collection, path string) []indexField {
	for {
		for _, override := range f.FieldOverrides {
			if override.CollectionGroup == collection && override.FieldPath == path {
				return override.Indexes
			}
		}
		if path == "*" {
			return []indexField{
				{QueryScope: "COLLECTION", Order: ascending},
				{QueryScope: "COLLECTION", Order: descending},
				{QueryScope: "COLLECTION", ArrayConfig: contains},
			}
		}
		if dot := strings.LastIndex(path, "."); dot >= 0 {
			path = path[:dot]
		} else {
			path = "*"
		}
	}
}

func (f indexFile) compositeServes(collection, scope string, n needs) bool {
	for _, index := range f.Indexes {
		if index.CollectionGroup == collection && index.QueryScope == scope && n.servedBy(index.Fields) {
			return true
		}
	}
	return false
}
