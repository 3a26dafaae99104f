package vertex

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file answers a query from the places where records are kept: conversations, and sessions of their own.

// Load implements [backend.Backend]. It reads the keys before the scans, and Commit writes in the
// opposite order. So a reader never gets a head that points to a record which it has missed.
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	if err := ctx.Err(); err != nil {
		return backend.Result{}, unavailable(err)
	}
	unlock, err := b.locks.lock(ctx, partitionsOf(query), shared)
	if err != nil {
		return backend.Result{}, err
	}
	defer unlock()
	ctx, cancel := withLoadTimeout(ctx)
	defer cancel()

	r, err := b.newReading(ctx, query)
	if err != nil {
		return backend.Result{}, err
	}
	var result backend.Result
	result.Records, err = inParallel(ctx, query.Keys, r.get)
	if err != nil {
		return backend.Result{}, err
	}
	for _, scan := range query.Scans {
		candidates, err := r.candidates(ctx, scan)
		if err != nil {
			return backend.Result{}, err
		}
		result.Scans = append(result.Scans, selectScan(scan, candidates))
	}
	return result, nil
}

// partitionsOf leaves out the due index, which spans them all. A sweep takes long, and reads again whatever it acts on.
func partitionsOf(query backend.Query) []backend.Partition {
	var partitions []backend.Partition
	for _, key := range query.Keys {
		partitions = append(partitions, key.Partition)
	}
	for _, scan := range query.Scans {
		if scan.Order != backend.ByDue {
			partitions = append(partitions, scan.Partition)
		}
	}
	return partitions
}

// A reading is what one load or commit has read. It keeps each record and listing that it reads.
type reading struct {
	backend *Backend
	query   backend.Query
	// sessions holds those that the query names, whether they exist or not.
	sessions map[journal.Key]found

	records  memo[backend.Key, keptRecord]
	listings memo[string, []keptRecord]
	shared   memo[backend.Partition, *sharedState]
	// due holds the heads of the conversations that the query's scans of the due index may want.
	due memo[struct{}, []backend.Record]
}

// newReading looks for the conversations that a query names.
func (b *Backend) newReading(ctx context.Context, query backend.Query) (*reading, error) {
	r := &reading{backend: b, query: query, sessions: map[journal.Key]found{}}
	name := func(key journal.Key, _ journal.Kind) {
		if key.Session != "" {
			r.sessions[key] = found{}
		}
	}
	for _, key := range query.Keys {
		name(b.format.Classify(key))
	}
	for _, scan := range query.Scans {
		if scan.Order == backend.ByID {
			name(b.format.ClassifyScan(scan))
		}
	}
	keys := slices.Collect(maps.Keys(r.sessions))
	results, err := inParallel(ctx, keys, b.find)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		r.sessions[key] = results[i]
		if results[i].noHead {
			head := b.format.HeadKey(key)
			r.records.set(head, absentRecord(head))
		}
	}
	return r, nil
}

// kept reads a record's own session.
func (r *reading) kept(ctx context.Context, key backend.Key) (keptRecord, error) {
	return r.records.get(key, func() (keptRecord, error) { return r.backend.getRecord(ctx, key) })
}

func (r *reading) listed(ctx context.Context, filter string) ([]keptRecord, error) {
	return r.listings.get(filter, func() ([]keptRecord, error) { return r.backend.listRecords(ctx, filter) })
}

func (r *reading) get(ctx context.Context, key backend.Key) (backend.Record, error) {
	session, kind := r.backend.format.Classify(key)
	if isShared(kind) {
		state, err := r.sharedState(ctx, key.Partition)
		if err != nil {
			return backend.Record{}, err
		}
		if adopted, ok := state.adoptedRecord(key); ok {
			return adopted, nil
		}
	}
	if conv := r.sessions[session].conversation; conv != nil {
		if held, ok := conv.record(key); ok {
			return held, nil
		}
		if kind == journal.Logged {
			return backend.Record{Key: key, Version: backend.Absent}, nil
		}
	}
	kept, err := r.kept(ctx, key)
	return kept.Record, err
}

// candidates returns at least the records that a scan wants. Of two with one key, the later counts.
func (r *reading) candidates(ctx context.Context, scan backend.Scan) ([]backend.Record, error) {
	session, kind := r.backend.format.ClassifyScan(scan)
	conv := r.sessions[session].conversation
	if scan.Order == backend.ByID && kind == journal.Logged && conv != nil {
		return conv.Records(scan.From, scan.To, scan.Limit), nil
	}
	records, err := r.inConversations(ctx, scan)
	if err != nil {
		return nil, err
	}
	listed, err := r.listed(ctx, filterOf(scan))
	if err != nil {
		return nil, err
	}
	for _, kept := range listed {
		records = append(records, kept.Record)
	}
	stateScan := r.backend.format.SharedScan(scan.Partition)
	mayFindState := scan.Order == backend.ByID && scan.From < stateScan.To && stateScan.From < scan.To
	if !mayFindState {
		return records, nil
	}
	state, err := r.sharedState(ctx, scan.Partition)
	if err != nil {
		return nil, err
	}
	return append(records, state.records...), nil
}

// inConversations returns the candidates that are made from events.
func (r *reading) inConversations(ctx context.Context, scan backend.Scan) ([]backend.Record, error) {
	session, kind := r.backend.format.ClassifyScan(scan)
	switch {
	case r.backend.format.FindsNoHead(scan):
		return nil, nil
	case scan.Order == backend.ByDue:
		heads, err := r.due.get(struct{}{}, func() ([]backend.Record, error) { return r.dueHeads(ctx) })
		return slices.Clone(heads), err
	case scan.Partition.User == "":
		return nil, nil
	case scan.Order == backend.ByRank:
		return r.inAllConversations(ctx, scan.Partition, func(c *conversation) []backend.Record { return []backend.Record{c.Head()} })
	case kind == journal.Sessions:
		return r.inAllConversations(ctx, scan.Partition, func(c *conversation) []backend.Record {
			return c.Records(scan.From, scan.To, scan.Limit)
		})
	case r.sessions[session].conversation != nil:
		return r.sessions[session].Records(scan.From, scan.To, scan.Limit), nil
	}
	return nil, nil
}

func (r *reading) inAllConversations(
	ctx context.Context, partition backend.Partition, pick func(*conversation) []backend.Record,
) ([]backend.Record, error) {
	conversations, err := r.backend.conversationsOf(ctx, partition)
	if err != nil {
		return nil, err
	}
	var records []backend.Record
	for _, conv := range conversations {
		records = append(records, pick(conv)...)
	}
	return records, nil
}

// selectScan picks a scan's records out of its candidates, and puts them in the scan's order.
func selectScan(scan backend.Scan, candidates []backend.Record) []backend.Record {
	byKey := map[backend.Key]backend.Record{}
	for _, r := range candidates {
		byKey[r.Key] = r
	}
	var selected []backend.Record
	for _, r := range byKey {
		position := record.Position(r, scan.Order)
		inPartition := scan.Order == backend.ByDue || r.Key.Partition == scan.Partition
		if inPartition && position != "" && inRange(scan, position) {
			selected = append(selected, r)
		}
	}
	slices.SortFunc(selected, func(a, b backend.Record) int {
		return cmp.Compare(record.Position(a, scan.Order), record.Position(b, scan.Order))
	})
	return selected[:min(len(selected), scan.Limit)]
}

func inRange(scan backend.Scan, position string) bool {
	return scan.From <= position && position < scan.To
}

// A memo keeps the result of each read, and makes callers who want the same one at once share it.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	reads map[K]func() (V, error)
}

// set gives a read its result, in place of any that it had.
func (m *memo[K, V]) set(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reads == nil {
		m.reads = map[K]func() (V, error){}
	}
	m.reads[key] = func() (V, error) { return value, nil }
}

func (m *memo[K, V]) get(key K, read func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.reads == nil {
		m.reads = map[K]func() (V, error){}
	}
	if m.reads[key] == nil {
		m.reads[key] = sync.OnceValues(read)
	}
	once := m.reads[key]
	m.mu.Unlock()
	return once()
}
