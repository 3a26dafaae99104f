package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// The records of a user's partition. docs/architecture.md describes each.

func (u User) partition() backend.Partition { return backend.Partition{App: u.App, User: u.ID} }

func (u User) record(id string) backend.Key { return backend.Key{Partition: u.partition(), ID: id} }

func (u User) stateRecord() backend.Key { return u.record("user") }

const headPrefix = "head."

func (k Key) headRecord() backend.Key { return k.Owner().record(headPrefix + record.Escape(k.ID)) }

// prefix starts the id of everything that the session holds but its head.
func (k Key) prefix() string { return "s." + record.Escape(k.ID) + "." }

func (k Key) record(name string) backend.Key { return k.Owner().record(k.prefix() + name) }

func (k Key) initialStateRecord() backend.Key { return k.record("initial") }

func (k Key) receiptRecord(kind, token string) backend.Key {
	return k.record(kind + "." + record.Digest([]byte(token)))
}

func (k Key) lineageRecord() backend.Key { return k.record("lineage") }

// pageRecord counts down, so that an ascending scan meets the newest page first.
// Firestore needs an index to scan by name in the other direction.
func pageRecord(key Key, first int64) backend.Key {
	return key.record(fmt.Sprintf("log.%016x", maxSeq-first))
}

const waitingPrefix = "waiting."

func waitingName(seq int64) string { return fmt.Sprintf("%s%016x", waitingPrefix, seq) }

const savePrefix = "save."

func (v *saver) claimKey() backend.Key {
	return v.key.Owner().record(savePrefix + record.Escape(v.origin.Incarnation))
}

func (f family) prefix() string { return "family." + record.Escape(f.root) + "." }

func (f family) ledgerRecord(incarnation string) backend.Key {
	return f.user.record(f.prefix() + "saved." + record.Escape(incarnation))
}

func (f family) memberPrefix() string { return f.prefix() + "member." }

func (f family) memberRecord(incarnation string) backend.Key {
	return f.user.record(f.memberPrefix() + record.Escape(incarnation))
}

// artifactHome returns the prefix of the records of a name's scope. The session's id does not matter for a user: name.
func artifactHome(key Key, name string) backend.Key {
	if isUserArtifact(name) {
		return key.Owner().record("files.")
	}
	return key.record("")
}

func artifactScan(home backend.Key, name string, limit int) backend.Scan {
	prefix := home.ID + "artifact."
	if name != "" {
		prefix += record.Digest([]byte(name)) + "."
	}
	return record.Prefix(home.Partition, prefix, limit)
}

// key counts down, so that a scan meets the newest first. A deletion follows the version that it has.
func (a artifactRecord) key(session Key) backend.Key {
	place := 2 * int64(a.Version)
	if a.Deleted {
		place++
	}
	scan := artifactScan(artifactHome(session, a.Name), a.Name, 1)
	return backend.Key{Partition: scan.Partition, ID: fmt.Sprintf("%s%016x", scan.From, maxSeq-place)}
}

func appKey(app, name string) backend.Key {
	return backend.Key{Partition: backend.Partition{App: app}, ID: "state." + name}
}

func appStateRecord(app string) backend.Key { return appKey(app, "base") }

func shardRecord(app string, shard int) backend.Key { return appKey(app, fmt.Sprint("shard-", shard)) }

// appScan reads the base and the shards at one instant, and pays only for the shards that exist.
func appScan(app string) backend.Scan {
	return record.Prefix(backend.Partition{App: app}, "state.", 1+counterShards)
}

// sessionKey names the session whose head a record is.
func sessionKey(headKey backend.Key) (Key, error) {
	id, err := url.PathUnescape(strings.TrimPrefix(headKey.ID, headPrefix))
	if err != nil {
		return Key{}, record.Damaged(headKey, err)
	}
	return Key{App: headKey.App, User: headKey.User, ID: id}, nil
}

func putWrite(key backend.Key, version backend.Version, value any) (backend.Write, error) {
	data, err := record.Encode(value)
	if err == nil && len(data) > backend.MaxRecordBytes {
		err = fmt.Errorf("%w: the state and its bookkeeping would have %d bytes and the limit is %d",
			ErrTooLarge, len(data), backend.MaxRecordBytes)
	}
	return backend.Write{Op: backend.Put, Key: key, If: version, Data: data}, err
}

// A dueClass is what a record waits for. Records are indexed by class and by
// when they last changed, and not by a deadline, so a new --idle-after or
// --session-ttl applies to every session at once.
type dueClass string

const (
	dueNow      dueClass = "n"
	dueWhenIdle dueClass = "u"
	dueToExpire dueClass = "x"
	// dueAsFork is for a fork that has not been saved yet. A release that knows no ledgers takes
	// what it inherited for saved, and would go on to expire it if it met it in another class.
	dueAsFork dueClass = "f"
)

// dueShards spreads the index, because Firestore takes only 500 writes a second to one that rises.
const dueShards = "0123456789abcdef"

func (c dueClass) position(shard byte, t time.Time) string {
	return fmt.Sprintf("%s%c.%016x", c, shard, max(t.UnixMicro(), 0))
}

func (c dueClass) dueValue(key backend.Key, since time.Time) string {
	digest := record.Digest(fmt.Appendf(nil, "%q", key))
	return c.position(digest[0], since) + "." + digest
}

// scan finds the records of one shard that have not changed since the cutoff.
func (c dueClass) scan(shard byte, cutoff time.Time, limit int) backend.Scan {
	return backend.Scan{Order: backend.ByDue, From: c.position(shard, time.Time{}), To: c.position(shard, cutoff), Limit: limit}
}

// smallStateBytes is the size up to which a record has too few keys to be worth counting.
const smallStateBytes = 16 << 10

// reserveForState waits for room to decode the states in some heads, user records or app records.
// A state of short keys takes many times its stored size as a map, so call it first.
func reserveForState(ctx context.Context, records ...backend.Record) error {
	keys := 0
	for _, r := range records {
		if len(r.Data) > smallStateBytes {
			keys += jsonx.Count(r.Data).SecondLevelKeys
		}
	}
	return membudget.ClaimStateKeys(ctx, keys)
}

// reserveForInitialState is claimKeys for the record of an initial state. That has its keys at the top, so those within its values count too.
func reserveForInitialState(ctx context.Context, r backend.Record) error {
	if len(r.Data) <= smallStateBytes {
		return nil
	}
	return membudget.ClaimStateKeys(ctx, jsonx.Count(r.Data).Keys)
}

const (
	// smallScanBytes is what a round trip may bring without waiting for room. It is enough for an ordinary list or log.
	smallScanBytes = 512 << 10
	// largeScanBytes is what one brings after that.
	largeScanBytes = 2 << 20
)

// A scanner reads records of unknown size. It starts out as if they were small, and claims room once they prove large.
type scanner struct {
	db    record.DB
	large bool
	// trips counts the round trips so far.
	trips int
	// cutShort says that the backend may have ended the last of them early, for the records' size.
	cutShort bool
}

// all yields the records of a scan, with at most scan.Limit to a round trip. If most is positive, it reads no more than so many.
func (s *scanner) all(ctx context.Context, scan backend.Scan, most int) iter.Seq2[backend.Record, error] {
	return func(yield func(backend.Record, error) bool) {
		scan, fullLimit := scan, scan.Limit
		for read := 0; most <= 0 || read < most; {
			if most > 0 {
				scan.Limit = min(scan.Limit, most-read)
			}
			records, full, err := s.batch(ctx, scan)
			if err != nil {
				yield(backend.Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
				scan.From = record.After(record.Position(r, scan.Order))
			}
			if !full && len(records) < scan.Limit {
				return
			}
			read += len(records)
			scan.Limit = min(nextLimit(records), fullLimit)
		}
	}
}

// batch makes one round trip. full says that the backend may have stopped for the records' size.
func (s *scanner) batch(ctx context.Context, scan backend.Scan) (records []backend.Record, full bool, err error) {
	scan.EnoughBytes = smallScanBytes
	if s.large {
		scan.EnoughBytes = largeScanBytes
	}
	s.trips++
	s.cutShort = false
	records, err = s.db.Scan(ctx, scan)
	if err != nil || !scan.Enough(recordBytes(records)) {
		return records, false, err
	}
	s.large = true
	readOn := scan.Enough(recordBytes(records[:len(records)-1]))
	s.cutShort = !readOn && len(records) < scan.Limit
	return records, true, membudget.Claim(ctx, membudget.Pages, largeScanBytes+backend.MaxRecordBytes)
}

// nextLimit is how many records like these make a batch. A database that is
// asked for more may send them, and bill for them, though they are not read.
func nextLimit(records []backend.Record) int {
	size := recordBytes(records)
	if size > largeScanBytes+backend.MaxRecordBytes {
		return len(records) // This backend reads past what is enough, so a lower limit would only add round trips.
	}
	average := size/len(records) + 1
	return largeScanBytes/average + 1
}

func recordBytes(records []backend.Record) int {
	size := 0
	for _, r := range records {
		size += len(r.Data)
	}
	return size
}

// scanRecords is scanner.all for a single scan.
func (s *Store) scanRecords(ctx context.Context, scan backend.Scan, most int) iter.Seq2[backend.Record, error] {
	return (&scanner{db: s.db}).all(ctx, scan, most)
}

// collect gathers all that a stream yields.
func collect[T any](stream iter.Seq2[T, error]) ([]T, error) {
	items := []T{}
	for item, err := range stream {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// streamOf turns a function that passes on items into a stream, which ends with the function's error if it has one.
// The function must return nil once yield has returned false.
func streamOf[T any](produce func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := produce(func(item T) bool { return yield(item, nil) }); err != nil {
			var none T
			yield(none, err)
		}
	}
}
