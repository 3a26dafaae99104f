package sessionstore

import (
	"context"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore/backend"
)

// smallStateBytes is the size up to which a record has too few keys to be worth counting.
const smallStateBytes = 16 << 10

// claimKeys waits for room to decode the states in some heads, user records or app records.
// A state of short keys takes many times its stored size as a map, so call it first.
func claimKeys(ctx context.Context, records ...backend.Record) error {
	keys := 0
	for _, r := range records {
		if len(r.Data) > smallStateBytes {
			keys += jsonx.Count(r.Data).SecondLevelKeys
		}
	}
	return membudget.ClaimStateKeys(ctx, keys)
}

// claimInitialKeys is claimKeys for the record of an initial state. That has its keys at the top, so those within its values count too.
func claimInitialKeys(ctx context.Context, r backend.Record) error {
	if len(r.Data) <= smallStateBytes {
		return nil
	}
	return membudget.ClaimStateKeys(ctx, jsonx.Count(r.Data).Keys)
}
