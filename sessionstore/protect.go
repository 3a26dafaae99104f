package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/inside"
)

// This file has the state keys that end users may read and never change, and the rewind and the fork that respect them.

// protectedPattern returns what matches any of Options.ProtectedKeys, or nil if there are none.
func protectedPattern(keys []string) *regexp.Regexp {
	var choices []string
	for _, key := range keys {
		key = strings.ToValidUTF8(strings.TrimSpace(key), "\uFFFD")
		if key == "" {
			continue
		}
		choices = append(choices, wildcardPattern(key))
	}
	if len(choices) == 0 {
		return nil
	}
	return regexp.MustCompile(`(?s)\A(?:` + strings.Join(choices, "|") + `)\z`)
}

// wildcardPattern returns the regular expression of a key in which * stands for any text.
func wildcardPattern(key string) string { return strings.ReplaceAll(regexp.QuoteMeta(key), `\*`, `.*`) }

// holdersOf returns the keys that a template would read dotted keys from, if those were missing: "plan" for "plan.seats".
func holdersOf(keys []string) []string {
	var holders []string
	for _, key := range keys {
		holder, _, isDotted := strings.Cut(key, ".")
		// One with a * would protect far more than was asked for.
		if isDotted && !strings.Contains(holder, "*") {
			holders = append(holders, strings.TrimSpace(holder))
		}
	}
	return holders
}

// Protects reports whether a state key is one of Options.ProtectedKeys, or could stand in for one.
// To a template, {plan.seats} is either the key "plan.seats" or a field of the key "plan", so to protect either covers both.
func (s *Store) Protects(key string) bool {
	if s.protected == nil {
		return false
	}
	beforeDot, _, _ := strings.Cut(key, ".")
	holdsProtected := slices.Contains(s.protectedHolders, key)
	return holdsProtected || s.protected.MatchString(key) || s.protected.MatchString(beforeDot)
}

// CheckEndUserDelta returns ErrForbidden if a delta changes an app: key or a protected one.
// Call it on any change that comes from an end user. The Store does not, since a tool in their turn may make such changes.
func (s *Store) CheckEndUserDelta(delta Delta) error {
	for _, op := range delta {
		if ScopeOf(op.Key) == AppScope {
			return fmt.Errorf("%w: end users may not change %.80q, which belongs to the app", ErrForbidden, op.Key)
		}
		if s.Protects(op.Key) {
			return fmt.Errorf("%w: end users may not change %.80q, which is protected", ErrForbidden, op.Key)
		}
	}
	return nil
}

// checkKeepsProtected refuses a way back to an earlier state in which a protected key had another value, or none.
func (s *Store) checkKeepsProtected(now, earlier State) error {
	for _, op := range now.changeTo(earlier) {
		if s.Protects(op.Key) {
			return fmt.Errorf("%w: going back that far would change %.80q, which is protected", ErrForbidden, op.Key)
		}
	}
	return nil
}

// RewindAsEndUser is Rewind, but fails with ErrForbidden if it would change a protected key.
func (s *Store) RewindAsEndUser(ctx context.Context, key Key, beforeInvocation string) (*Event, error) {
	return s.rewind(ctx, key, beforeInvocation, s.checkKeepsProtected)
}

// ForkAsEndUser is Fork, but fails with ErrForbidden if a protected key would have another value in the fork.
func (s *Store) ForkAsEndUser(ctx context.Context, source Key, beforeInvocation, id string) (*Session, error) {
	return withEvents(inside.Of(s).StreamForkAsEndUser(ctx, source, beforeInvocation, id))
}

// StreamForkAsEndUser is to ForkAsEndUser as StreamFork is to Fork.
func (s storeInside) StreamForkAsEndUser(ctx context.Context, source Key, beforeInvocation, id string, filters ...Filter) (*Session, iter.Seq2[*Event, error], error) {
	return s.fork(ctx, source, beforeInvocation, id, filters, func(snap *snapshot) error {
		if s.protected == nil || beforeInvocation == "" {
			return nil
		}
		target, err := s.findRewindTarget(ctx, snap, beforeInvocation)
		if err != nil {
			return err
		}
		return s.checkKeepsProtected(snap.head.State, target.state)
	})
}
