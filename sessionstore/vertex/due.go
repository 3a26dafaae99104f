package vertex

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file answers a scan of the due index. The service has no such index, and a turn has no write to spare
// for a label. So a sweep lists all of Hearth's conversations, and reads each one that may have changed.

const (
	// clockSlack is how far the service's clock may be ahead of the one that wrote a header.
	clockSlack = time.Minute
	// settlingTime is how long a header's Due is not trusted. An event
	// within clockSlack of the header does not show in the update time, so only a read finds it.
	settlingTime = day
	// busyTime is how long a commit of many events may go without a write, while it waits for the quota.
	busyTime = quotaWait + clockSlack
)

// dueHeads returns the heads of the conversations that the query's scans may want.
// It also renews what the service would otherwise delete, since only a sweep sees everything.
func (r *reading) dueHeads(ctx context.Context) ([]backend.Record, error) {
	var expiring []string
	wanted := map[journal.Key]*vertexpb.Session{}
	_, err := r.backend.service.list(ctx, equals("labels."+kindLabel, kindConversation), func(session *vertexpb.Session) bool {
		if needsRenewal(session) {
			expiring = append(expiring, idOf(session))
		}
		h, err := headerOf(session)
		if err != nil {
			slog.WarnContext(ctx, "the sweep skips a session", "error", err.Error())
			return false
		}
		if h.App != "" && r.mayBeDue(session, h) {
			wanted[h.keyOf(session, h.App)] = withoutState(session)
		}
		return false // Keep no session whole: there may be many.
	})
	if err != nil {
		return nil, err
	}
	conversations, err := r.backend.openAll(ctx, wanted)
	if err != nil {
		return nil, err
	}
	var heads []backend.Record
	for _, conv := range conversations {
		// Hide an import that is under way, or the sweep would take it for abandoned.
		underWay := conv.Unfinished() && time.Since(conv.session.GetUpdateTime().AsTime()) < busyTime
		if !underWay {
			heads = append(heads, conv.Head())
		}
	}
	return heads, r.renewAll(ctx, expiring)
}

func (r *reading) mayBeDue(session *vertexpb.Session, h header) bool {
	unchanged := session.GetUpdateTime().AsTime().Before(h.Written.Add(clockSlack))
	settled := unchanged && time.Since(h.Written) > settlingTime
	if !settled {
		return true
	}
	return slices.ContainsFunc(r.query.Scans, func(scan backend.Scan) bool { return scan.Order == backend.ByDue && inRange(scan, h.Due) })
}

// renewAll renews the given conversations, and the partitions whose records need it.
func (r *reading) renewAll(ctx context.Context, conversations []string) error {
	records, err := r.listed(ctx, filterOf(backend.Scan{Order: backend.ByDue}))
	if err != nil {
		return err
	}
	renewals := renewer{backend: r.backend}
	for _, id := range conversations {
		renewals.renew(ctx, id)
	}
	done := map[backend.Partition]bool{}
	for _, kept := range records {
		if needsRenewal(kept.session) && !done[kept.Key.Partition] {
			done[kept.Key.Partition] = true
			renewals.renewPartition(ctx, kept.Key.Partition)
		}
	}
	return nil
}
