package proxy

import (
	"slices"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
)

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
	if len(fields) == len(n.matched)+len(n.sorted)+1 && fields[len(fields)-1].FieldPath == nameField {
		fields = fields[:len(fields)-1] // exported files spell out the implicit last field
	}
	if len(fields) != len(n.matched)+len(n.sorted) {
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
			if path := order.GetField().GetFieldPath(); !slices.Contains(filters, need{path, equal}) {
				n.sorted = append(n.sorted, need{path, use})
			}
		}
		for _, filter := range filters {
			n.add(filter)
		}
		// Every index ends with the name, in the direction of the field before it.
		if last := len(n.sorted) - 1; last >= 0 && n.sorted[last] == (need{nameField, direction(n.sorted[:last])}) {
			n.sorted = n.sorted[:last]
		}
		if vector := query.GetFindNearest(); vector != nil {
			n.sorted = append(n.sorted, need{vector.GetVectorField().GetFieldPath(), nearest})
		}
		all = append(all, n)
	}
	return all
}

func (n *needs) add(filter need) {
	switch {
	case filter.path == nameField:
	case filter.use != ascending:
		n.matched = append(n.matched, filter)
	case !slices.ContainsFunc(n.sorted, func(s need) bool { return s.path == filter.path }):
		// A range sorts by its field, whether or not the query says so.
		n.sorted = append(n.sorted, need{filter.path, direction(n.sorted)})
	}
}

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

// needOf reports a range as ascending.
func needOf(filter *pb.StructuredQuery_Filter) need {
	if unary := filter.GetUnaryFilter(); unary != nil {
		if op := unary.GetOp(); op == pb.StructuredQuery_UnaryFilter_IS_NULL || op == pb.StructuredQuery_UnaryFilter_IS_NAN {
			return need{unary.GetField().GetFieldPath(), equal}
		}
		return need{unary.GetField().GetFieldPath(), ascending}
	}
	path := filter.GetFieldFilter().GetField().GetFieldPath()
	switch filter.GetFieldFilter().GetOp() {
	case pb.StructuredQuery_FieldFilter_EQUAL, pb.StructuredQuery_FieldFilter_IN:
		return need{path, equal}
	case pb.StructuredQuery_FieldFilter_ARRAY_CONTAINS, pb.StructuredQuery_FieldFilter_ARRAY_CONTAINS_ANY:
		return need{path, contains}
	}
	return need{path, ascending}
}
