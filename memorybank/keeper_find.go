package memorybank

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// This file has a Keeper's searches and lists. It checks their arguments, and makes up for a bank that is no FactBank.

const (
	defaultSearchLimit = 10
	// maxQueryBytes is about as much as an embedding model reads.
	maxQueryBytes = 4 << 10
)

// Search checks a query and passes it to the bank. A limit of 0 means 10.
func (k *Keeper) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]Memory, error) {
	return k.SearchFiltered(ctx, user, query, limit, Filter{})
}

// SearchFiltered is Search for one kind of memory, or with history.
func (k *Keeper) SearchFiltered(ctx context.Context, user sessionstore.User, query string, limit int, filter Filter) ([]Memory, error) {
	if err := checkFinding(user, limit, filter); err != nil {
		return nil, err
	}
	query = query[:cutAt(query, maxQueryBytes)]
	limit = cmp.Or(limit, defaultSearchLimit)
	ctx, work := observe.Memory.Start(ctx, "search")
	var memories []Memory
	var err error
	if bank, ok := k.Bank.(FactBank); ok && filter != (Filter{}) {
		memories, err = bank.SearchFiltered(ctx, user, query, limit, filter)
	} else {
		memories, err = k.Bank.Search(ctx, user, query, limit)
	}
	work.End(observe.Outcome(err))
	return filter.apply(memories), err
}

// Recall returns what a turn should know: the user's profile, of up to MaxProfileCharacters, and what Search finds apart from that.
// An empty query finds nothing more. If only the search fails, the profile comes with the error.
func (k *Keeper) Recall(ctx context.Context, user sessionstore.User, query string, limit int) (profile, found []Memory, err error) {
	if err := checkFinding(user, limit, Filter{}); err != nil {
		return nil, nil, err
	}
	profile, found, err = k.recall(ctx, user, query[:cutAt(query, maxQueryBytes)], cmp.Or(limit, defaultSearchLimit))
	inProfile := func(m Memory) bool {
		return slices.ContainsFunc(profile, func(p Memory) bool { return p.ID == m.ID })
	}
	return profile, slices.DeleteFunc(found, inProfile), err
}

func (k *Keeper) recall(ctx context.Context, user sessionstore.User, query string, limit int) (profile, found []Memory, err error) {
	bank, hasProfile := k.Bank.(FactBank)
	if hasProfile && isHearthsOwn(k.Bank) {
		ctx, work := observe.Memory.Start(ctx, "search")
		profile, found, err = bank.Recall(ctx, user, query, limit)
		work.End(observe.Outcome(err))
		return profile, found, err
	}

	// Any other bank is searched through its own Search. For one that wraps a FactBank, the profile so costs reads of its own.
	if hasProfile {
		profile, _, err = bank.Recall(ctx, user, "", limit)
	}
	if err != nil || strings.TrimSpace(query) == "" {
		return profile, nil, err
	}
	found, err = k.Search(ctx, user, query, limit)
	return profile, found, err
}

// isHearthsOwn is true of package builtin's bank, whose inside is itself. It is false of a type that
// embeds that bank, and may have a Search of its own.
func isHearthsOwn(bank Bank) bool {
	owner, ok := bank.(inside.Owner[Bank])
	return ok && *inside.Of(owner) == bank
}

// List checks a page and passes it to the bank. A size of 0 means MaxLimit.
func (k *Keeper) List(ctx context.Context, user sessionstore.User, page sessionstore.Page) ([]Memory, string, error) {
	return k.ListFiltered(ctx, user, page, Filter{})
}

// ListFiltered is List for one kind of memory, or with history.
func (k *Keeper) ListFiltered(
	ctx context.Context, user sessionstore.User, page sessionstore.Page, filter Filter,
) (memories []Memory, next string, err error) {
	if err := checkFinding(user, page.Size, filter); err != nil {
		return nil, "", err
	}
	page.Size = cmp.Or(page.Size, MaxLimit)
	if bank, ok := k.Bank.(FactBank); ok && filter != (Filter{}) {
		memories, next, err = bank.ListFiltered(ctx, user, page, filter)
	} else {
		memories, next, err = k.Bank.List(ctx, user, page)
	}
	return filter.apply(memories), next, err
}

func checkFinding(user sessionstore.User, limit int, filter Filter) error {
	if err := user.Validate(); err != nil {
		return err
	}
	if limit < 0 || limit > MaxLimit {
		return fmt.Errorf("%w: the limit is %d and must be from 1 to %d", sessionstore.ErrInvalid, limit, MaxLimit)
	}
	if !filter.Takes(KindMessage) && !filter.Takes(KindFact) {
		return fmt.Errorf("%w: the kind is %.32q and must be %s or %s", sessionstore.ErrInvalid, filter.Kind, KindMessage, KindFact)
	}
	return nil
}

// apply returns those of a bank's memories that are of the filter's kind, each with its Kind set.
func (f Filter) apply(memories []Memory) []Memory {
	return slices.DeleteFunc(withKinds(memories), func(m Memory) bool { return !f.Takes(m.Kind) })
}
