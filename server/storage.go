package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file opens where data is kept: the session store (--store), the memory bank
// (--memory, --embedder, --memory-model) and the topic on which finished sessions are announced (--topic).

// openStorage sets s.Store and s.Memory.
func (s *Service) openStorage(ctx context.Context, p Program, settings Settings) error {
	database, err := p.Stores.Open(ctx, settings.Store)
	if err != nil {
		return fmt.Errorf("--store (HEARTH_STORE): %w", err)
	}
	s.addPart(database)
	s.Store = sessionstore.New(database, sessionstore.Options{Lease: settings.Lease, ProtectedKeys: settings.ProtectedKeys})

	bank, err := s.openBank(ctx, p, settings, database)
	if err != nil {
		return err
	}
	publisher, err := s.openPublisher(ctx, p, settings.Topic)
	if err != nil {
		return err
	}
	s.Memory = &memorybank.Keeper{
		Store:      s.Store,
		Bank:       bank,
		Publisher:  publisher,
		IdleAfter:  settings.IdleAfter,
		SessionTTL: settings.SessionTTL,
		Logger:     s.Logger,
	}
	return nil
}

// openBank opens the bank of --memory, whose default is the URL of --store. If none of
// p.Banks has the URL's scheme, the URL names a database in which to keep Hearth's own bank.
func (s *Service) openBank(ctx context.Context, p Program, settings Settings, store backend.Backend) (memorybank.Bank, error) {
	url := cmp.Or(settings.Memory, settings.Store)
	scheme := schemeOf(url)
	open := p.Banks[scheme]
	if open == nil {
		return s.openBuiltinBank(ctx, p, settings, url, store)
	}
	if settings.Embedder != "" {
		return nil, fmt.Errorf("--embedder (HEARTH_EMBEDDER) is for Hearth's own bank, and %s: does its own ranking", scheme)
	}
	if settings.MemoryModel != "" {
		return nil, fmt.Errorf("--memory-model (HEARTH_MEMORY_MODEL) is for Hearth's own bank, and not for one at %s://", scheme)
	}
	bank, err := open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("--memory (HEARTH_MEMORY): %w", err)
	}
	s.addPart(bank)
	return bank, nil
}

// openBuiltinBank opens Hearth's own bank at url. It shares the store's backend if that has the same URL.
func (s *Service) openBuiltinBank(
	ctx context.Context, p Program, settings Settings, url string, store backend.Backend,
) (memorybank.Bank, error) {
	database := store
	if url != settings.Store {
		separate, err := p.Stores.Open(ctx, url)
		if err != nil {
			return nil, fmt.Errorf("--memory (HEARTH_MEMORY): %w; its other banks are %s", err, listSchemes(p.Banks))
		}
		s.addPart(separate)
		database = separate
	}
	embedder, err := p.openEmbedder(ctx, settings.Embedder)
	if err != nil {
		return nil, err
	}
	options := builtin.Options{Embedder: embedder, Logger: s.Logger}
	if settings.MemoryModel != "" {
		s.extractor, err = s.openExtractor(settings)
		if err != nil {
			return nil, err
		}
		options.Extractor = s.extractor
	}
	return builtin.New(database, options), nil
}

// openExtractor opens --memory-model and reads --memory-instruction. The plugins and the budget are added once they are known.
func (s *Service) openExtractor(settings Settings) (*agent.Extractor, error) {
	instruction, err := readInstruction(settings.MemoryInstruction)
	if err != nil {
		return nil, fmt.Errorf("--memory-instruction (HEARTH_MEMORY_INSTRUCTION): %w", err)
	}
	models := s.models()
	model, err := models(settings.MemoryModel)
	if err != nil {
		return nil, fmt.Errorf("--memory-model (HEARTH_MEMORY_MODEL): %w", err)
	}
	return &agent.Extractor{Model: model, Instruction: instruction, Store: s.Store, Logger: s.Logger}, nil
}

// readInstruction returns the text of a file, or "" if there is no path.
func readInstruction(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	instruction := strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if !utf8.ValidString(instruction) || strings.ContainsRune(instruction, 0) {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as that", path)
	}
	if instruction == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return instruction, nil
}

// openEmbedder opens --embedder, or returns nil if that is not set.
func (p Program) openEmbedder(ctx context.Context, name string) (memorybank.Embedder, error) {
	if name == "" {
		return nil, nil
	}
	if p.Embedder == nil {
		return nil, errors.New("--embedder (HEARTH_EMBEDDER): this program was built without an Embedder")
	}
	embedder, err := p.Embedder(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("--embedder (HEARTH_EMBEDDER): %w", err)
	}
	return embedder, nil
}

// openPublisher opens --topic, or returns nil if that is not set.
func (s *Service) openPublisher(ctx context.Context, p Program, topic string) (memorybank.Publisher, error) {
	if topic == "" {
		return nil, nil
	}
	if p.Publisher == nil {
		return nil, errors.New("--topic (HEARTH_TOPIC): this program was built without a Publisher")
	}
	publisher, err := p.Publisher(ctx, topic)
	if err != nil {
		return nil, fmt.Errorf("--topic (HEARTH_TOPIC): %w", err)
	}
	s.addPart(publisher)
	return publisher, nil
}

// Open opens the backend that a URL names.
func (s Stores) Open(ctx context.Context, url string) (backend.Backend, error) {
	// A URL from a secret often has the line end of the file that the secret was made from.
	url = strings.TrimRight(url, "\r\n")
	if url == "memory:" {
		return memstore.New(), nil
	}
	if open := s[schemeOf(url)]; open != nil {
		return open(ctx, url)
	}
	if url == "" {
		return nil, fmt.Errorf("it is required; this program has \"memory:\" and %s", listSchemes(s))
	}
	// Quote only the scheme: the rest of the URL may hold a password.
	return nil, fmt.Errorf("no store of the form %.20q; this program has \"memory:\" and %s", schemeOf(url), listSchemes(s))
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme
}

// listSchemes names the schemes of Stores or Banks, for an error's text.
func listSchemes[V any](openers map[string]V) string {
	return fmt.Sprint(slices.Sorted(maps.Keys(openers)))
}
