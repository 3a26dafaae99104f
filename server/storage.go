package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func (s *Service) openStorage(ctx context.Context, p Program, settings Settings) error {
	database, err := p.Stores.Open(ctx, settings.Store)
	if err != nil {
		return fmt.Errorf("--store (HEARTH_STORE): %w", err)
	}
	s.own(database)
	s.Store = sessionstore.New(database, sessionstore.Options{Lease: settings.Lease})
	s.Memory = &memorybank.Keeper{Store: s.Store, IdleAfter: settings.IdleAfter, SessionTTL: settings.SessionTTL, Logger: s.Logger}
	if s.Memory.Bank, err = s.openBank(ctx, p, settings, database); err != nil || settings.Topic == "" {
		return err
	}
	if p.Publisher == nil {
		return errors.New("--topic (HEARTH_TOPIC): this program was built without a Publisher")
	}
	if s.Memory.Publisher, err = p.Publisher(ctx, settings.Topic); err != nil {
		return fmt.Errorf("--topic (HEARTH_TOPIC): %w", err)
	}
	s.own(s.Memory.Publisher)
	return nil
}

func (s *Service) openBank(ctx context.Context, p Program, settings Settings, database backend.Backend) (bank memorybank.Bank, err error) {
	url := cmp.Or(settings.Memory, settings.Store)
	if open := p.Banks[scheme(url)]; open != nil {
		if settings.Embedder != "" {
			return nil, fmt.Errorf("--embedder (HEARTH_EMBEDDER) is for Hearth's own bank, and %s: does its own ranking", scheme(url))
		}
		if bank, err = open(ctx, url); err != nil {
			return nil, fmt.Errorf("--memory (HEARTH_MEMORY): %w", err)
		}
		s.own(bank)
		return bank, nil
	}
	if url != settings.Store {
		if database, err = p.Stores.Open(ctx, url); err != nil {
			return nil, fmt.Errorf("--memory (HEARTH_MEMORY): %w; its other banks are %s", err, schemes(p.Banks))
		}
		s.own(database)
	}
	options := builtin.Options{Logger: s.Logger}
	if settings.Embedder != "" && p.Embedder == nil {
		return nil, errors.New("--embedder (HEARTH_EMBEDDER): this program was built without an Embedder")
	} else if settings.Embedder != "" {
		if options.Embedder, err = p.Embedder(ctx, settings.Embedder); err != nil {
			return nil, fmt.Errorf("--embedder (HEARTH_EMBEDDER): %w", err)
		}
	}
	return builtin.New(database, options), nil
}

// Open opens the backend that a URL names.
func (s Stores) Open(ctx context.Context, url string) (backend.Backend, error) {
	switch open := s[scheme(url)]; {
	case url == "memory:":
		return memstore.New(), nil
	case open != nil:
		return open(ctx, url)
	case url == "":
		return nil, fmt.Errorf("it is required; this program has memory and %s", schemes(s))
	}
	// The rest of the URL may hold a password.
	return nil, fmt.Errorf("no store of the form %.20q; this program has memory and %s", scheme(url), schemes(s))
}

func scheme(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme
}

func schemes[V any](openers map[string]V) string {
	return fmt.Sprint(slices.Sorted(maps.Keys(openers)))
}
