package sessionstore

import (
	"context"

	"github.com/hearth/hearth/internal/budget"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore/backend"
)

// smallStateBytes is the size up to which a record has too few keys to be worth counting.
const smallStateBytes = 16 << 10

// claimKeys waits for room to decode the states in some heads or user records.
// A state of short keys takes many times its stored size as a map, so call it first.
func claimKeys(ctx context.Context, records ...backend.Record) error {
	keys := 0
	for _, r := range records {
		if len(r.Data) > smallStateBytes {
			keys += jsonx.Count(r.Data).SecondLevelKeys
		}
	}
	return budget.ClaimStateKeys(ctx, keys)
}
