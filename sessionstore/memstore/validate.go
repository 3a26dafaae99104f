package memstore

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file refuses the queries and commits that the backend contract forbids, and those that exceed Firestore's limits.

const (
	maxNameBytes        = 256
	maxCounterNameBytes = 64
	// Firestore allows 500 field transforms on one document in one commit.
	maxAddsPerWrite = 500
	// Names travel with the data, and together they must fit one gRPC message.
	maxRequestBytes = 4 << 20
	// An allowance for a document's path and the framing of its write.
	writeOverheadBytes = 200
)

func validateQuery(query backend.Query) error {
	for _, key := range query.Keys {
		if err := validateKey(key); err != nil {
			return err
		}
	}
	for _, scan := range query.Scans {
		if err := validateScan(scan); err != nil {
			return err
		}
	}
	return nil
}

func validateScan(scan backend.Scan) error {
	if scan.Limit <= 0 {
		return fmt.Errorf("scan limit %d is not positive", scan.Limit)
	}
	// A bound may be one byte longer than a position, to mean "just after it".
	if err := validatePositions(backend.MaxIDBytes+1, scan.From, scan.To); err != nil {
		return fmt.Errorf("scan bound: %w", err)
	}
	switch scan.Order {
	case backend.ByID, backend.ByRank:
		return validatePartition(scan.Partition)
	case backend.ByDue:
		return nil
	}
	return fmt.Errorf("unknown order %d", scan.Order)
}

func validateCommit(writes []backend.Write) error {
	seen := make(map[backend.Key]bool, len(writes))
	var data, names int
	for _, write := range writes {
		if err := validateKey(write.Key); err != nil {
			return err
		}
		if err := validateWrite(write); err != nil {
			return fmt.Errorf("record %q: %w", write.Key.ID, err)
		}
		if seen[write.Key] {
			return fmt.Errorf("record %q is written twice in one commit", write.Key.ID)
		}
		seen[write.Key] = true
		data += len(write.Data)
		names += nameBytes(write)
	}
	if data > backend.MaxCommitBytes {
		return fmt.Errorf("commit holds %d bytes, over the limit of %d", data, backend.MaxCommitBytes)
	}
	if data+names > maxRequestBytes {
		return fmt.Errorf("commit takes %d bytes with its names, over the limit of %d", data+names, maxRequestBytes)
	}
	return nil
}

// nameBytes estimates what a write takes in a request, its data aside.
func nameBytes(write backend.Write) int {
	partition := 3 * (len(write.Key.App) + len(write.Key.User)) // escaped
	counters := 2 * maxCounterNameBytes * (len(write.Add) + len(write.Reset))
	return writeOverheadBytes + partition + counters + len(write.Key.ID) + len(write.Rank) + len(write.Due)
}

func validateWrite(write backend.Write) error {
	hasPutFields := len(write.Data) > 0 || write.Rank != "" || write.Due != ""
	hasCountFields := len(write.Add) > 0 || len(write.Reset) > 0
	switch {
	case write.Op < backend.Put || write.Op > backend.Count:
		return fmt.Errorf("unknown operation %d", write.Op)
	case write.If < backend.Any:
		return fmt.Errorf("condition %d is not a version", write.If)
	case write.Op != backend.Put && hasPutFields:
		return errors.New("only a Put carries Data, Rank or Due")
	case write.Op != backend.Count && hasCountFields:
		return errors.New("only a Count carries Add or Reset")
	case len(write.Add) > maxAddsPerWrite:
		return fmt.Errorf("adds to %d counters, over the limit of %d", len(write.Add), maxAddsPerWrite)
	}
	for _, name := range append(slices.Collect(maps.Keys(write.Add)), write.Reset...) {
		if err := validateID(name, maxCounterNameBytes); err != nil {
			return fmt.Errorf("counter name: %w", err)
		}
	}
	return validatePositions(backend.MaxIDBytes, write.Rank, write.Due)
}

// validateRecord checks the outcome of a write.
func validateRecord(record backend.Record) error {
	hasPutFields := len(record.Data) > 0 || record.Rank != "" || record.Due != ""
	if record.Counters != nil && hasPutFields {
		return errors.New("a record takes Put or Count writes, never both")
	}
	size := len(record.Data)
	for name := range record.Counters {
		size += len(name) + 1 + 8 // as Firestore sizes a field that holds an integer
	}
	if size > backend.MaxRecordBytes {
		return fmt.Errorf("holds %d bytes, over the limit of %d", size, backend.MaxRecordBytes)
	}
	return nil
}

func validateKey(key backend.Key) error {
	if err := validateID(key.ID, backend.MaxIDBytes); err != nil {
		return fmt.Errorf("record id: %w", err)
	}
	return validatePartition(key.Partition)
}

func validatePartition(partition backend.Partition) error {
	for _, name := range []string{partition.App, partition.User} {
		if len(name) > maxNameBytes || !utf8.ValidString(name) {
			return fmt.Errorf("partition name %.40q is not text of at most %d bytes", name, maxNameBytes)
		}
	}
	return nil
}

func validateID(id string, limit int) error {
	switch {
	case len(id) > limit:
		return fmt.Errorf("%.40q has %d bytes, over the limit of %d", id, len(id), limit)
	case id == "" || !isLetter(rune(id[0])):
		return fmt.Errorf("%q does not start with a letter", id)
	case strings.ContainsFunc(id, isForbiddenInID):
		return fmt.Errorf("%q holds more than letters, digits and -_.%%", id)
	}
	return nil
}

func isForbiddenInID(r rune) bool { return !isLetter(r) && !strings.ContainsRune("0123456789-_.%", r) }

func isLetter(r rune) bool { return r <= unicode.MaxASCII && unicode.IsLetter(r) }

func validatePositions(limit int, positions ...string) error {
	for _, position := range positions {
		isASCII := !strings.ContainsFunc(position, func(r rune) bool { return r > unicode.MaxASCII })
		if len(position) > limit || !isASCII {
			return fmt.Errorf("position %.40q is not ASCII of at most %d bytes", position, limit)
		}
	}
	return nil
}
