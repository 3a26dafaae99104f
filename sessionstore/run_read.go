package sessionstore

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file reads runs, and finds the jobs that are due.

// GetRun returns a run, or ErrNoRun.
func (s *Store) GetRun(ctx context.Context, key Key, id string) (Run, error) {
	run, _, err := s.loadRun(ctx, key, id)
	if err != nil {
		return Run{}, err
	}
	return run.Run, nil
}

// RunMessage returns the message that a run was given, with its delta, as an event that has no place in the log.
func (s storeInside) RunMessage(ctx context.Context, key Key, id string) (*Event, error) {
	run, snap, err := s.loadRun(ctx, key, id)
	if err != nil {
		return nil, err
	}
	return s.messageOf(ctx, snap, run)
}

// loadRun reads a run, with a snapshot that has only the head.
func (s *Store) loadRun(ctx context.Context, key Key, id string) (*runRecord, *snapshot, error) {
	if err := key.Validate(); err != nil {
		return nil, nil, err
	}
	result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{key.headRecord(), key.runRecord(id)}})
	if err != nil {
		return nil, nil, err
	}
	h, err := decodeStateless(result.Records[0])
	if err != nil {
		return nil, nil, err
	}
	if !h.visible() {
		return nil, nil, notFound(key)
	}
	if result.Records[1].Version == backend.Absent {
		return nil, nil, noRun(id)
	}
	run, err := decodeRun(result.Records[1])
	return run, &snapshot{key: key, head: h}, err
}

func (s *Store) messageOf(ctx context.Context, snap *snapshot, run *runRecord) (*Event, error) {
	var stored entry
	var err error
	if run.MessageBlob != nil {
		err = s.readBlobs(ctx, snap, snap.key.blobHome(), []blobRead{{blob: run.MessageBlob, use: stored.decodeBody}})
	} else {
		err = stored.decodeBody(run.Message)
	}
	if err != nil {
		return nil, err
	}
	return stored.event(), nil
}

var runPlacePattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// ListRuns returns a session's runs or, if key.ID is empty, those of all the user's sessions.
// The one accepted last comes first. next is the token of the following page, if there is one.
//
// A page ends early at about 8 MiB, even if its Size is zero, so always follow next.
func (s *Store) ListRuns(ctx context.Context, key Key, page Page) (runs []Run, next string, err error) {
	scan, err := s.runScan(ctx, key, page)
	if err != nil {
		return nil, "", err
	}
	const pageBytes = 8 << 20
	runs = []Run{}
	size := 0
	for r, err := range s.scanRecords(ctx, scan) {
		if err != nil {
			return nil, "", err
		}
		isFull := page.Size > 0 && len(runs) == page.Size
		if isFull || size > pageBytes {
			return runs, pageToken(strings.TrimPrefix(r.Rank, runRankPrefix)), nil
		}
		run, err := decodeRun(r)
		if err != nil {
			return nil, "", err
		}
		runs = append(runs, run.Run)
		size += len(r.Data)
	}
	return runs, "", nil
}

// runScan finds the runs from the start of a page on.
func (s *Store) runScan(ctx context.Context, key Key, page Page) (backend.Scan, error) {
	if err := key.Owner().Validate(); err != nil {
		return backend.Scan{}, err
	}
	if page.Size < 0 {
		return backend.Scan{}, invalid("the page size cannot be negative")
	}
	place, err := base64.RawURLEncoding.DecodeString(page.Token)
	if page.Token != "" && (err != nil || !runPlacePattern.Match(place)) {
		return backend.Scan{}, invalid("the page token is not one that a list returned")
	}
	limit := listBatch
	if page.Size > 0 {
		limit = min(page.Size, listBatch) + 1
	}

	scan := record.Prefix(key.Owner().partition(), runRankPrefix, limit)
	scan.Order = backend.ByRank
	if key.ID != "" {
		if err := s.checkExists(ctx, key); err != nil {
			return backend.Scan{}, err
		}
		scan = record.Prefix(key.Owner().partition(), key.record(runPrefix).ID, limit)
	}
	scan.From += string(place)
	return scan, nil
}

func (s *Store) checkExists(ctx context.Context, key Key) error {
	if err := key.Validate(); err != nil {
		return err
	}
	h, err := s.loadHead(ctx, key)
	if err != nil {
		return err
	}
	if !h.visible() {
		return notFound(key)
	}
	return nil
}

// dueRunWait is how long a follower waits for a run to start. It allows for a worker's cold start.
const dueRunWait = 10 * time.Second

// awaitDueRun lets a client follow a run that it has only just created. It returns the session as it is once that run has started.
func (s *Store) awaitDueRun(ctx context.Context, snap *snapshot) (*snapshot, error) {
	hasRuns := !snap.head.KeptUntil.IsZero()
	if !hasRuns || snap.head.Turn.Lease.isLive(s.now()) {
		return snap, nil
	}
	deadline := time.Now().Add(dueRunWait)
	pacer := retry.NewPacer(20*time.Millisecond, 300*time.Millisecond)
	for time.Now().Before(deadline) {
		waits, err := s.runIsAboutToStart(ctx, snap)
		if err != nil {
			return nil, err
		}
		if !waits {
			break
		}
		if err := pacer.Pause(ctx); err != nil {
			return nil, err
		}
	}
	return s.loadToRead(ctx, snap.key, snap.options)
}

// runIsAboutToStart reports whether a scheduled run is due, and no turn has begun since the snapshot.
func (s *Store) runIsAboutToStart(ctx context.Context, snap *snapshot) (bool, error) {
	result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{snap.key.headRecord(), snap.key.agendaRecord()}})
	if err != nil {
		return false, err
	}
	h, err := decodeStateless(result.Records[0])
	if err != nil {
		return false, err
	}
	var runs agenda
	if err := record.Decode(result.Records[1], &runs); err != nil {
		return false, err
	}
	isDue := func(entry agendaEntry) bool { return !entry.LookAt.After(s.now()) }
	sameTurn := h.Turn.Invocation == snap.head.Turn.Invocation
	return sameTurn && slices.ContainsFunc(runs.inStage(RunScheduled), isDue), nil
}

// Finding jobs.

// maxDueJobs bounds what one call of DueJobs holds in memory.
const maxDueJobs = 10_000

// DueJobs returns the jobs that are due by until, the earliest first. It reads nothing of those that come later.
// It stops at about 10,000, and then says that there are more.
func (s storeInside) DueJobs(ctx context.Context, until time.Time) (jobs []Job, more bool, err error) {
	var scans []backend.Scan
	for _, shard := range []byte(dueShards) {
		scan := dueAsJob.scan(shard, until.Add(time.Microsecond), sweepPage)
		scan.MayLead = true
		scan.EnoughBytes = sweepPageBytes
		scans = append(scans, scan)
	}
	for len(scans) > 0 && len(jobs) < maxDueJobs {
		found, rest, err := s.scanJobs(ctx, scans)
		if err != nil {
			return nil, false, err
		}
		jobs = append(jobs, found...)
		scans = rest
	}
	slices.SortFunc(jobs, byJobTime)
	return jobs, len(scans) > 0, nil
}

// NextJob returns the earliest job whose time is from on. ok is false if there is none.
func (s storeInside) NextJob(ctx context.Context, from time.Time) (job Job, ok bool, err error) {
	// One read tells that a store has no jobs at all, where a look at every shard takes sixteen.
	all := backend.Scan{Order: backend.ByDue, From: string(dueAsJob), To: string(dueAsJob) + "g", Limit: 1, KeysOnly: true}
	records, err := s.db.Scan(ctx, all)
	if err != nil || len(records) == 0 {
		return Job{}, false, err
	}
	var scans []backend.Scan
	for _, shard := range []byte(dueShards) {
		scan := dueAsJob.scan(shard, from.AddDate(10_000, 0, 0), 1)
		scan.From = dueAsJob.position(shard, from)
		scan.MayLead = true
		scans = append(scans, scan)
	}
	jobs, _, err := s.scanJobs(ctx, scans)
	if err != nil || len(jobs) == 0 {
		return Job{}, false, err
	}
	return slices.MinFunc(jobs, byJobTime), true, nil
}

func byJobTime(a, b Job) int { return a.At.Compare(b.At) }

// scanJobs reads one page of each scan. It returns the scans that have more.
func (s *Store) scanJobs(ctx context.Context, scans []backend.Scan) (jobs []Job, more []backend.Scan, err error) {
	result, err := s.db.Load(ctx, backend.Query{Scans: scans})
	if err != nil {
		return nil, nil, err
	}
	for i, records := range result.Scans {
		scan := scans[i]
		for _, r := range records {
			scan.From = record.After(r.Due)
			job, err := jobOf(r)
			if err != nil {
				continue // It is a later release's record, and that release's to see to.
			}
			jobs = append(jobs, job)
		}
		if mayHaveMore(scan, records) {
			more = append(more, scan)
		}
	}
	return jobs, more, nil
}

// jobOf reads a job from the name and the Due of an agenda or a delivery.
func jobOf(r backend.Record) (Job, error) {
	escaped, name, _ := strings.Cut(strings.TrimPrefix(r.Key.ID, sessionPrefix), ".")
	session, err := url.PathUnescape(escaped)
	if err != nil {
		return Job{}, err
	}
	job := Job{App: r.Key.App, User: r.Key.User, SessionID: session}
	id, isDelivery := strings.CutPrefix(name, deliveryPrefix)
	if isDelivery {
		job.DeliveryID = id
	} else if name != agendaName {
		return Job{}, fmt.Errorf("%s is no job", r.Key.ID)
	}
	_, afterShard, _ := strings.Cut(r.Due, ".")
	digits, _, _ := strings.Cut(afterShard, ".")
	micros, err := strconv.ParseInt(digits, 16, 64)
	job.At = time.UnixMicro(micros).UTC()
	return job, err
}
