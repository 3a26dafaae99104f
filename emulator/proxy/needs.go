package proxy

import (
	"slices"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
)

// This file works out which index a query needs. indexes.go looks for that index in the index file.

const nameField = "__name__"

// The ways in which a query uses a field.
const (
	ascending  = "ASCENDING"
	descending = "DESCENDING"
	contains   = "CONTAINS"
	equal      = "EQUAL"
	nearest    = "NEAREST"
)

// A need is one use of a field.
type need struct {
	path, use string
}

func (n need) servedBy(index indexField) bool {
	switch n.use {
	case equal:
		return index.Order != ""
	case contains:
		return index.ArrayConfig == contains
	case nearest:
		return index.VectorConfig != nil
	}
	return index.Order == n.use
}

// needs is what a query with no OR asks of an index: the matched fields in any
// order, and then the sorted ones.
type needs struct {
	matched, sorted []need
}

func (n needs) servedBy(fields []indexField) bool {
	wanted := len(n.matched) + len(n.sorted)
	if len(fields) == wanted+1 && fields[len(fields)-1].FieldPath == nameField {
		fields = fields[:len(fields)-1] // exported files spell out the implicit last field
	}
	if len(fields) != wanted {
		return false
	}
	serves := func(need need, field indexField) bool { return field.FieldPath == need.path && need.servedBy(field) }
	for _, need := range n.matched {
		if !slices.ContainsFunc(fields[:len(n.matched)], func(field indexField) bool { return serves(need, field) }) {
			return false
		}
	}
	return slices.EqualFunc(n.sorted, fields[len(n.matched):], serves)
}

// needsOf returns the needs of each alternative of the query's filter.
func needsOf(query *pb.StructuredQuery) []needs {
	var all []needs
	for _, filters := range alternatives(query.GetWhere()) {
		var n needs
		for _, order := range query.GetOrderBy() {
			use := ascending
			if order.GetDirection() == pb.StructuredQuery_DESCENDING {
				use = descending
			}
			path := order.GetField().GetFieldPath()
			if !slices.Contains(filters, need{path: path, use: equal}) {
				n.sorted = append(n.sorted, need{path: path, use: use})
			}
		}
		for _, filter := range filters {
			n.add(filter)
		}
		// Every index ends with the name, in the direction of the field before it.
		last := len(n.sorted) - 1
		if last >= 0 && n.sorted[last] == (need{path: nameField, use: direction(n.sorted[:last])}) {
			n.sorted = n.sorted[:last]
		}
		if vector := query.GetFindNearest(); vector != nil {
			n.sorted = append(n.sorted, need{path: vector.GetVectorField().GetFieldPath(), use: nearest})
		}
		all = append(all, n)
	}
	return all
}

func (n *needs) add(filter need) {
	if filter.path == nameField {
		return
	}
	isRange := filter.use == ascending
	if !isRange {
		n.matched = append(n.matched, filter)
		return
	}
	// A range sorts by its field, whether or not the query says so.
	if !slices.ContainsFunc(n.sorted, func(s need) bool { return s.path == filter.path }) {
		n.sorted = append(n.sorted, need{path: filter.path, use: direction(n.sorted)})
	}
}

// direction returns the order of the last sorted field, which an implicit sort after it follows.
func direction(sorted []need) string {
	if len(sorted) == 0 {
		return ascending
	}
	return sorted[len(sorted)-1].use
}

// alternatives rewrites a filter as an OR of ANDs.
func alternatives(filter *pb.StructuredQuery_Filter) [][]need {
	if filter == nil {
		return [][]need{nil}
	}
	composite := filter.GetCompositeFilter()
	if composite == nil {
		return [][]need{{needOf(filter)}}
	}
	if composite.GetOp() == pb.StructuredQuery_CompositeFilter_OR {
		var all [][]need
		for _, part := range composite.GetFilters() {
			all = append(all, alternatives(part)...)
		}
		return all
	}
	all := [][]need{nil}
	for _, part := range composite.GetFilters() {
		var product [][]need
		for _, right := range alternatives(part) {
			for _, left := range all {
				product = append(product, slices.Concat(left, right))
			}
		}
		all = product
	}
	return all
}

// needOf returns how one filter uses its field. A range is reported as ascending.
func needOf(filter *pb.StructuredQuery_Filter) need {
	if unary := filter.GetUnaryFilter(); unary != nil {
		if op := unary.GetOp(); op == pb.StructuredQuery_UnaryFilter_IS_NULL || op == pb.StructuredQuery_UnaryFilter_IS_NAN {
			return need{path: unary.GetField().GetFieldPath(), use: equal}
		}
		return need{path: unary.GetField().GetFieldPath(), use: ascending}
	}
	path := filter.GetFieldFilter().GetField().GetFieldPath()
	switch filter.GetFieldFilter().GetOp() {
	case pb.StructuredQuery_FieldFilter_EQUAL, pb.StructuredQuery_FieldFilter_IN:
		return need{path: path, use: equal}
	case pb.StructuredQuery_FieldFilter_ARRAY_CONTAINS, pb.StructuredQuery_FieldFilter_ARRAY_CONTAINS_ANY:
		return need{path: path, use: contains}
	}
	return need{path: path, use: ascending}
}
