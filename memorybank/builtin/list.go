package builtin

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// List implements [memorybank.Bank]. The latest saved comes first.
func (b *Bank) List(
	ctx context.Context, user sessionstore.User, page sessionstore.Page,
) (found []memorybank.Memory, next string, err error) {
	below, err := parsePageToken(page.Token)
	if err != nil {
		return nil, "", err
	}
	var entries []entry
	err = b.withShelf(ctx, user, func(s *shelf) (err error) {
		// Read one entry more than the page holds, to learn whether another page follows.
		entries, err = s.latest(ctx, below, page.Size+1)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	if len(entries) > page.Size {
		next = strconv.Itoa(entries[page.Size].Number + 1)
		entries = entries[:page.Size]
	}
	for _, e := range entries {
		found = append(found, e.memory(0))
	}
	return found, next, nil
}

// parsePageToken returns the number that a page's entries lie below.
func parsePageToken(token string) (int, error) {
	if token == "" {
		return math.MaxInt, nil
	}
	below, err := strconv.ParseUint(token, 10, strconv.IntSize-1)
	if err != nil {
		return 0, fmt.Errorf("%w: the page token is not one that a list of memories gave", sessionstore.ErrInvalid)
	}
	return int(below), nil
}

// latest returns up to count of the entries that are numbered below a number, newest first.
func (s *shelf) latest(ctx context.Context, below, count int) ([]entry, error) {
	var entries []entry
	collect := func(_ segment, p *pack) error {
		end, _ := p.position(below)
		for at := end - 1; at >= 0 && len(entries) < count; at-- {
			e, err := p.entry(at)
			if err != nil {
				return err
			}
			entries = append(entries, e)
		}
		return nil
	}
	for _, seg := range s.segments {
		if seg.First >= below || len(entries) == count {
			continue
		}
		if err := s.read(ctx, []segment{seg}, collect); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
