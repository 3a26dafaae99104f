package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file names the records that the store keeps, and says how records are written, indexed for the sweep and scanned.

func (u User) partition() backend.Partition { return backend.Partition{App: u.App, User: u.ID} }

// record names a record of the user's. It outlives their sessions, and goes with an erase.
func (u User) record(id string) backend.Key { return backend.Key{Partition: u.partition(), ID: id} }

// ownerOf returns the user whose partition a record is in.
func ownerOf(key backend.Key) User { return User{App: key.App, ID: key.User} }

const userStateID = "user"

// stateRecord holds the user's user: state, or the mark of an erase that is under way.
func (u User) stateRecord() backend.Key { return u.record(userStateID) }

const headPrefix = "head."

func (k Key) headRecord() backend.Key { return k.Owner().record(headPrefix + record.Escape(k.ID)) }

const sessionPrefix = "s."

// prefix starts the id of each of the session's records but its head.
func (k Key) prefix() string { return sessionPrefix + record.Escape(k.ID) + "." }

// record names a record of the session's. It goes when the session is deleted.
func (k Key) record(name string) backend.Key { return k.Owner().record(k.prefix() + name) }

// blobHome is where the pieces of the session's blobs are kept: their ids start with its id.
func (k Key) blobHome() backend.Key { return k.record("") }

// stateRecord holds the session's state, if that is kept apart from its head.
func (k Key) stateRecord() backend.Key { return k.record("state") }

const initialName = "initial"

// initialStateRecord holds the state that the session began with.
func (k Key) initialStateRecord() backend.Key { return k.record(initialName) }

// receiptRecord holds the receipt for a token. kind is "key" for a turn's idempotency key,
// "runkey" for a run's, or "event" for an event's id.
func (k Key) receiptRecord(kind, token string) backend.Key {
	return k.record(kind + "." + record.Digest([]byte(token)))
}

// lineageRecord says, for a fork, in which sessions its events began.
func (k Key) lineageRecord() backend.Key { return k.record("lineage") }

// pageRecord names the page of the log that starts at a seq. The number in the name counts down,
// so that an ascending scan finds the newest page first: Firestore needs an index to scan the other way.
func pageRecord(key Key, first int64) backend.Key {
	return key.record(fmt.Sprintf("log.%016x", maxSeq-first))
}

const waitingPrefix = "waiting."

// clientWaitRecord holds what the session waited for just before the event at a seq.
func (k Key) clientWaitRecord(seq int64) backend.Key {
	return k.record(fmt.Sprintf("%s%016x", waitingPrefix, seq))
}

const (
	runPrefix = "run."
	// runRankPrefix starts a run's rank, which puts it apart from the heads in its user's ranked records.
	runRankPrefix  = "r."
	agendaName     = "agenda"
	deliveryPrefix = "delivery."
)

func (k Key) runRecord(id string) backend.Key { return k.record(runPrefix + runPlace(id)) }

// agendaRecord lists the session's runs that have not ended.
func (k Key) agendaRecord() backend.Key { return k.record(agendaName) }

// laterRunsRecord counts the user's runs that are set for a later time.
func (u User) laterRunsRecord() backend.Key { return u.record("later") }

func (k Key) deliveryRecord(id string) backend.Key {
	return k.record(deliveryPrefix + record.Escape(id))
}

func deliveryScan(key Key, limit int) backend.Scan {
	return record.Prefix(key.Owner().partition(), key.record(deliveryPrefix).ID, limit)
}

// listingRecord has the session's place in its app's list.
func (k Key) listingRecord() backend.Key { return k.record("listing") }

// approvalRecord has a question's place in its app's queue.
func (k Key) approvalRecord(id string) backend.Key { return k.receiptRecord("approval", id) }

const feedbackPrefix = "feedback."

func (k Key) feedbackRecord(invocation string) backend.Key {
	return k.record(feedbackPrefix + record.Digest([]byte(invocation)))
}

const usagePrefix = record.UsagePrefix

func dateOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func startOfDay(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// usageRecord counts what the user has used in a day.
func (u User) usageRecord(day time.Time) backend.Key { return u.record(usagePrefix + dateOf(day)) }

// usageShards is how many records share an app's count of a day, so that its users' turns do not queue on one.
const usageShards = 32

// appUsageRecord is the shard of an app's count that one user adds to.
func appUsageRecord(user User, day time.Time) backend.Key {
	const digits = 4
	n, _ := strconv.ParseInt(record.Digest([]byte(user.ID))[:digits], 16, 64) // A digest is hexadecimal.
	return appRecordKey(user.App, fmt.Sprintf("%s%s.%02d", usagePrefix, dateOf(day), n%usageShards))
}

func anyUsageScan(user User) backend.Scan {
	scan := record.Prefix(user.partition(), usagePrefix, 1)
	scan.KeysOnly = true
	return scan
}

// usageAnchorRecord keeps a partition in the due index when counters, which can have no Due, may be all that it holds.
func (u User) usageAnchorRecord() backend.Key { return u.record("usage") }

func usageAnchorWrite(user User) backend.Write {
	w := emptyWrite(user.usageAnchorRecord())
	w.Due = record.Anchor(w.Key)
	return w
}

// erasedSpendingRecord holds what a user had spent in a day before they were erased.
func (u User) erasedSpendingRecord(day time.Time) backend.Key {
	return appRecordKey(u.App, "spent."+dateOf(day)+"."+record.Digest([]byte(u.ID)))
}

func usageReceiptRecord(app, id string) backend.Key { return appRecordKey(app, "receipt."+id) }

// appRecordKey names a record in an app's own partition, which no erase touches.
func appRecordKey(app, id string) backend.Key { return User{App: app}.record(id) }

const savePrefix = "save."

// saveClaimRecord holds a saver's claim on the events that began in one incarnation of a session.
func (u User) saveClaimRecord(incarnation string) backend.Key {
	return u.record(savePrefix + record.Escape(incarnation))
}

func (f family) prefix() string { return "family." + record.Escape(f.root) + "." }

func (f family) ledgerRecord(incarnation string) backend.Key {
	return f.user.record(f.prefix() + "saved." + record.Escape(incarnation))
}

func (f family) memberPrefix() string { return f.prefix() + "member." }

func (f family) memberRecord(incarnation string) backend.Key {
	return f.user.record(f.memberPrefix() + record.Escape(incarnation))
}

// artifactHome is where the artifacts of a name's scope are kept: the ids of their records start with its id.
// The session's id does not matter for a user: name.
func artifactHome(key Key, name string) backend.Key {
	if isUserArtifact(name) {
		return key.Owner().record("files.")
	}
	return key.blobHome()
}

// artifactScan finds the versions of one name, or of every name if name is empty.
func artifactScan(home backend.Key, name string, limit int) backend.Scan {
	prefix := home.ID + "artifact."
	if name != "" {
		prefix += record.Digest([]byte(name)) + "."
	}
	return record.Prefix(home.Partition, prefix, limit)
}

// allArtifactsScan finds every version of the session's artifacts, or of the user's.
func allArtifactsScan(key Key, scope Scope) backend.Scan {
	return artifactScan(artifactHome(key, string(scope)), "", artifactBatch)
}

// key names one version of an artifact. The number in the name counts down, so that a scan finds the newest first.
// A deletion carries the version that it follows, and sorts as just newer than that version.
func (a artifactRecord) key(session Key) backend.Key {
	place := 2 * int64(a.Version)
	if a.Deleted {
		place++
	}
	scan := artifactScan(artifactHome(session, a.Name), a.Name, 1)
	return backend.Key{Partition: scan.Partition, ID: fmt.Sprintf("%s%016x", scan.From, maxSeq-place)}
}

// appStateKey names the base or a shard of an app's state. It lies in the app's own partition, which no erase touches.
// Use it for nothing else: appScan reads a fixed number of these records, so one more would hide a shard.
func appStateKey(app, name string) backend.Key {
	return appRecordKey(app, "state."+name)
}

func appStateRecord(app string) backend.Key { return appStateKey(app, "base") }

func shardRecord(app string, shard int) backend.Key {
	return appStateKey(app, fmt.Sprint("shard-", shard))
}

// appScan reads the base and the shards at one instant, and pays only for the shards that exist.
func appScan(app string) backend.Scan {
	return record.Prefix(backend.Partition{App: app}, "state.", 1+counterShards)
}

// anchoredWrite is putWrite for a record that may be the only one in its partition.
// It gives the record a place in the due index, through which a copy of the store finds partitions.
func anchoredWrite(key backend.Key, version backend.Version, value any) (backend.Write, error) {
	w, err := putWrite(key, version, value)
	if err != nil {
		return backend.Write{}, err
	}
	w.Due = record.Anchor(key)
	return w, nil
}

// deleteWrite returns the write that deletes a record, whatever its version.
func deleteWrite(key backend.Key) backend.Write {
	return backend.Write{Op: backend.Delete, Key: key, If: backend.Any}
}

// checkWrite returns the write that changes nothing, and fails unless a record is still as it was read.
func checkWrite(r backend.Record) backend.Write {
	return backend.Write{Op: backend.Check, Key: r.Key, If: r.Version}
}

// emptyWrite returns the write of a record that is there only for its Due.
func emptyWrite(key backend.Key) backend.Write {
	return backend.Write{Op: backend.Put, Key: key, If: backend.Any, Data: []byte(record.Header + "{}")}
}

// expiringWrite is putWrite for a record that the sweep deletes after a time.
func expiringWrite(key backend.Key, version backend.Version, value any, until time.Time) (backend.Write, error) {
	w, err := putWrite(key, version, value)
	if err != nil {
		return backend.Write{}, err
	}
	w.Due = dueToDelete.dueValue(key, until)
	return w, nil
}

// sessionOfRecord names the session that one of Key.record's records belongs to.
func sessionOfRecord(key backend.Key) (Key, error) {
	escaped, _, _ := strings.Cut(strings.TrimPrefix(key.ID, sessionPrefix), ".")
	id, err := url.PathUnescape(escaped)
	if err != nil {
		return Key{}, record.Damaged(key, err)
	}
	return ownerOf(key).session(id), nil
}

// sessionKey names the session whose head a record is.
func sessionKey(headKey backend.Key) (Key, error) {
	id, err := url.PathUnescape(strings.TrimPrefix(headKey.ID, headPrefix))
	if err != nil {
		return Key{}, record.Damaged(headKey, err)
	}
	return ownerOf(headKey).session(id), nil
}

// putWrite returns the write that stores a value as JSON, if the record is still at the given version.
func putWrite(key backend.Key, version backend.Version, value any) (backend.Write, error) {
	data, err := record.Encode(value)
	if err != nil {
		return backend.Write{}, err
	}
	if len(data) > backend.MaxRecordBytes {
		return backend.Write{}, fmt.Errorf("%w: the state and its bookkeeping would have %d bytes and the limit is %d",
			ErrTooLarge, len(data), backend.MaxRecordBytes)
	}
	return backend.Write{Op: backend.Put, Key: key, If: version, Data: data}, nil
}

// A dueClass says what a record waits for the sweep to do. The due index orders records by class,
// and then by when they last changed. It holds no deadline, so a new --idle-after or --session-ttl
// applies to every session at once.
//
// A new kind of record needs a class of its own. Earlier releases take any record that they find
// in these classes, and do not know, for a head. "k" is taken too, by record.Anchor.
type dueClass string

const (
	// dueNow is for a finished session, a saver's claim, and an import, delete or erase that may have been cut short.
	dueNow dueClass = "n"
	// dueWhenIdle is for a session with events that memory lacks.
	dueWhenIdle dueClass = "u"
	// dueToExpire is for a session that is wholly saved.
	dueToExpire dueClass = "x"
	// dueAsFork is for a fork that has not been saved yet. A release without ledgers takes the
	// fork's inherited events for saved, and would expire the fork if it found it in another class.
	dueAsFork dueClass = "f"
	// dueAsJob is for an agenda and a delivery. Its time is when they need a worker, and not when they last changed.
	dueAsJob dueClass = "r"
	// dueToDelete is for a record that is needed only until its time.
	dueToDelete dueClass = "e"

	// No sweep scans these classes. They hold the lists that span an app's users: see appIndex.
	listOfSessions  dueClass = "l"
	listOfApprovals dueClass = "a"
	listOfFeedback  dueClass = "b"
)

// dueShards names the parts of the due index. Firestore takes only 500 writes a second to an index whose values only rise.
const dueShards = "0123456789abcdef"

func (c dueClass) position(shard byte, t time.Time) string {
	return fmt.Sprintf("%s%c.%016x", c, shard, max(t.UnixMicro(), 0))
}

// dueValue returns the place in the due index of a record that last changed at the given time.
func (c dueClass) dueValue(key backend.Key, since time.Time) string {
	digest := record.Digest(fmt.Appendf(nil, "%q", key))
	shard := digest[0]
	return c.position(shard, since) + "." + digest
}

// scan finds the records of one shard that have not changed since the cutoff.
func (c dueClass) scan(shard byte, cutoff time.Time, limit int) backend.Scan {
	return backend.Scan{Order: backend.ByDue, From: c.position(shard, time.Time{}), To: c.position(shard, cutoff), Limit: limit}
}

// indexShards names the parts of a list, each of which takes Firestore's 500 writes a second to values that only rise.
const indexShards = "01234567"

// An appIndex is one list of one app.
type appIndex struct {
	class dueClass
	app   string
	// part keeps apart the records that a filter tells apart, so that a filtered page reads no others.
	part byte
}

func (x appIndex) prefix(shard byte) string {
	return fmt.Sprintf("%s%s%c%c.", x.class, record.Digest([]byte(x.app)), x.part, shard)
}

// dueValue returns a record's place. The order comes from oldestFirst or latestFirst.
func (x appIndex) dueValue(key backend.Key, order string) string {
	digest := record.Digest(fmt.Appendf(nil, "%q", key))
	const hexDigits = "0123456789abcdef"
	shard := indexShards[strings.IndexByte(hexDigits, digest[0])%len(indexShards)]
	return x.prefix(shard) + order + "." + digest
}

func oldestFirst(t time.Time) string { return fmt.Sprintf("%016x", max(t.UnixMicro(), 0)) }

func latestFirst(t time.Time) string {
	return fmt.Sprintf("%016x", math.MaxInt64-max(t.UnixMicro(), 0))
}

// smallStateBytes is the size up to which a record has too few keys to be worth counting.
const smallStateBytes = 16 << 10

// reserveForState waits until the instance has the memory to decode some heads, user records or app records.
// Call it before decoding: as a map, a state of short keys takes many times its stored size.
func reserveForState(ctx context.Context, records ...backend.Record) error {
	keys := 0
	for _, r := range records {
		if len(r.Data) > smallStateBytes {
			keys += jsonx.Count(r.Data).SecondLevelKeys
		}
	}
	return membudget.ClaimStateKeys(ctx, keys)
}

// reserveForInitialState is reserveForState for the record of an initial state.
// That record has its keys at the top level, so the keys within its values are counted too.
func reserveForInitialState(ctx context.Context, r backend.Record) error {
	if len(r.Data) <= smallStateBytes {
		return nil
	}
	return membudget.ClaimStateKeys(ctx, jsonx.Count(r.Data).Keys)
}

const (
	// smallScanBytes is what a round trip may read without reserving memory. It is enough for an ordinary list or log.
	smallScanBytes = 512 << 10
	// largeScanBytes is what a round trip reads once memory is reserved.
	largeScanBytes = 2 << 20
)

// A scanner reads records of unknown size. It starts as if they were small, and reserves memory once they prove large.
type scanner struct {
	db    record.DB
	large bool
	// trips counts the round trips so far.
	trips int
	// cutShort says that the backend may have ended the last round trip early, because of the records' size.
	cutShort bool
}

// all yields the records of a scan, reading at most scan.Limit in a round trip. If most is positive, it reads no more than that in all.
func (s *scanner) all(ctx context.Context, scan backend.Scan, most int) iter.Seq2[backend.Record, error] {
	return streamOf(func(yield func(backend.Record) bool) error {
		next := scan
		read := 0
		for most <= 0 || read < most {
			if most > 0 {
				next.Limit = min(next.Limit, most-read)
			}
			records, full, err := s.batch(ctx, next)
			if err != nil {
				return err
			}
			for _, r := range records {
				if !yield(r) {
					return nil
				}
				next.From = record.After(record.Position(r, next.Order))
			}
			reachedEnd := !full && len(records) < next.Limit
			if reachedEnd {
				return nil
			}
			read += len(records)
			next.Limit = min(nextLimit(records), scan.Limit)
		}
		return nil
	})
}

// batch makes one round trip. full says that the records reached its limit in bytes, so there may be more.
func (s *scanner) batch(ctx context.Context, scan backend.Scan) (records []backend.Record, full bool, err error) {
	scan.EnoughBytes = smallScanBytes
	if s.large {
		scan.EnoughBytes = largeScanBytes
	}
	s.trips++
	s.cutShort = false
	records, err = s.db.Scan(ctx, scan)
	if err != nil {
		return nil, false, err
	}
	if !scan.Enough(recordBytes(records)) {
		return records, false, nil
	}
	s.large = true
	backendIgnoredSize := scan.Enough(recordBytes(records[:len(records)-1]))
	s.cutShort = !backendIgnoredSize && len(records) < scan.Limit
	err = membudget.Claim(ctx, membudget.Pages, largeScanBytes+backend.MaxRecordBytes)
	return records, true, err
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

// mayHaveMore reports whether one round trip of a scan stopped at a limit, and not at the end.
func mayHaveMore(scan backend.Scan, records []backend.Record) bool {
	return len(records) == scan.Limit || scan.Enough(recordBytes(records))
}

// scanRecords is scanner.all for a single scan.
func (s *Store) scanRecords(ctx context.Context, scan backend.Scan) iter.Seq2[backend.Record, error] {
	return (&scanner{db: s.db}).all(ctx, scan, 0)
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

// streamOf turns a function that yields items into a stream, which ends with the function's error if it has one.
// The function must return nil once yield has returned false.
func streamOf[T any](produce func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := produce(func(item T) bool { return yield(item, nil) })
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}

// mapStream yields what convert makes of each item of a stream. It ends at the first error.
func mapStream[From, To any](stream iter.Seq2[From, error], convert func(From) (To, error)) iter.Seq2[To, error] {
	return streamOf(func(yield func(To) bool) error {
		for item, err := range stream {
			if err != nil {
				return err
			}
			converted, err := convert(item)
			if err != nil {
				return err
			}
			if !yield(converted) {
				return nil
			}
		}
		return nil
	})
}
