package vertex

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file keeps the service from deleting what Hearth stores. Every session there expires,
// by default after a year, and no event extends that. Only Hearth's own sweep should delete one.

const (
	day = 24 * time.Hour
	// lifetime stands for "never", which the service does not offer.
	lifetime = 100 * 365 * day
	// renewWithin catches a session that was given less than Hearth asked for, or whose expiry someone has changed.
	renewWithin = 180 * day
	// keptLabel marks a session for which Hearth has asked for the lifetime.
	keptLabel = "hearth-kept"
	// maxRenewals bounds what one call spends of the quota on renewals. A later call renews the rest.
	maxRenewals = 20
)

// keptForGood gives a session its lifetime, and the label that says so.
func keptForGood(session *vertexpb.Session) *vertexpb.Session {
	labels := map[string]string{keptLabel: "yes"}
	maps.Copy(labels, session.GetLabels())
	session.Labels = labels
	session.Expiration = &vertexpb.Session_Ttl{Ttl: durationpb.New(lifetime)}
	return session
}

func needsRenewal(session *vertexpb.Session) bool {
	expiresSoon := session.GetExpireTime() != nil && time.Until(session.GetExpireTime().AsTime()) < renewWithin
	return session.GetLabels()[keptLabel] == "" || expiresSoon
}

// A renewer renews sessions, up to maxRenewals of them. Its failures fail nothing else: the next sweep tries again.
type renewer struct {
	backend *Backend
	done    int
}

func (r *renewer) hasRoom() bool { return r.done < maxRenewals }

// renew reads the session's labels afresh, since an update replaces them all.
func (r *renewer) renew(ctx context.Context, id string) {
	if !r.hasRoom() {
		return
	}
	r.done++
	session, err := r.backend.service.get(ctx, id)
	if err == nil && session != nil {
		err = r.backend.service.relabel(ctx, id, session.GetLabels())
	}
	if err != nil {
		r.giveUp(ctx, err)
	}
}

func (r *renewer) giveUp(ctx context.Context, cause error) {
	r.done = maxRenewals
	slog.WarnContext(ctx, "could not put off the expiry of a session in Vertex AI Sessions", "error", cause.Error())
}

// renewPartition renews a partition's records. The sweep sees only those with a Due,
// so they go last: while one of them needs it, the sweep comes back for the rest.
func (r *renewer) renewPartition(ctx context.Context, partition backend.Partition) {
	if !r.hasRoom() {
		return
	}
	filter := filterOf(backend.Scan{Partition: partition})
	sessions, err := r.backend.service.list(ctx, filter, needsRenewal)
	if err != nil {
		r.giveUp(ctx, err)
		return
	}
	slices.SortStableFunc(sessions, func(a, b *vertexpb.Session) int {
		return len(a.GetLabels()[dueLabel]) - len(b.GetLabels()[dueLabel])
	})
	for _, session := range sessions {
		r.renew(ctx, idOf(session))
	}
}
