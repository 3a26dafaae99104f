package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hearth/hearth/sessionstore"
)

// This file has the receiver of deliveries, and holds what it was sent against the outcomes and the logs.

// An arrival is one try at a delivery, as the receiver saw it.
type arrival struct {
	sessionstore.Delivery
	body string
	at   tick
	// taken says that the receiver acted on it, whether or not the sender heard so.
	taken bool
}

// deliver is the receiver.
func (in *instance) deliver(ctx context.Context, delivery sessionstore.Delivery) error {
	number := in.ledger.deliveryNumber(delivery.ID)
	f, err := in.cross(ctx, receiving, number)
	if err != nil {
		return err
	}
	if f == hang {
		<-ctx.Done()
		return ctx.Err()
	}
	body, err := json.Marshal(delivery)
	if err != nil {
		in.t.Error(err)
	}
	seen := arrival{Delivery: delivery, body: string(body), at: in.ledger.now(), taken: f != failure && time.Now().After(in.receiverDownUntil)}
	in.note(actorOf(ctx).name, "delivers #%d, %s, taken: %t", number, delivery.Type, seen.taken)
	in.locked(func() { in.arrivals = append(in.arrivals, seen) })
	if !seen.taken || f == unanswered {
		return errInjected
	}
	return nil
}

// news is what a delivery says, in a form that can be compared.
type news struct {
	session sessionstore.Key
	kind    string
	// subject is the id of the run, or of the question.
	subject string
	// result and continuedBy are a run's, and tool and call an approval's.
	result      sessionstore.RunResult
	continuedBy string
	runAt       time.Time
	tool, call  string
}

func newsOfRun(kind string, run sessionstore.Run) news {
	n := news{session: run.Session(), kind: kind, subject: run.ID, result: resultOf(run), continuedBy: run.ContinuedBy, runAt: run.RunAt.UTC()}
	if run.Last != nil {
		n.runAt = run.Last.RunAt.UTC()
	}
	return n
}

func (w *world) newsOf(d sessionstore.Delivery) news {
	if d.Run != nil {
		return newsOfRun(d.Type, *d.Run)
	}
	var args map[string]any
	if err := json.Unmarshal(d.Approval.Args, &args); err != nil {
		w.t.Error(err)
	}
	session := sessionstore.Key{App: d.Approval.App, User: d.Approval.User, ID: d.Approval.SessionID}
	return news{session: session, kind: d.Type, subject: d.Approval.ID, tool: d.Approval.Tool, call: labelOf(args)}
}

// A debt is news that the receiver is owed.
type debt struct {
	news
	life *life
	// about names it in a violation.
	about string
	since tick
}

func (w *world) owe(l *life, n news, label string, since tick) {
	w.debts = append(w.debts, debt{news: n, life: l, about: fmt.Sprintf("%s of %s", n.kind, label), since: since})
}

// checkDeliveries wants each debt paid under one id, with one body, and nothing else sent.
func (w *world) checkDeliveries() {
	first, taken := map[string]arrival{}, map[string]int{}
	var ids []string
	for _, a := range w.arrivals {
		earlier, repeated := first[a.ID]
		if !repeated {
			first[a.ID] = a
			ids = append(ids, a.ID)
		} else if earlier.body != a.body {
			w.t.Errorf("%s: one delivery had the bodies %s and %s", isDelivered, earlier.body, a.body)
		}
		if a.taken {
			taken[a.ID]++
		}
	}

	paidBy := map[int]string{}
	for _, id := range ids {
		w.countDelivery(first[id], taken[id])
		i := w.findDebt(first[id], paidBy)
		if i >= 0 {
			paidBy[i] = id
		} else if !w.waitedUntilCancelled(first[id]) {
			w.t.Errorf("%s: nothing happened, or nothing more, to account for the delivery %s", isDelivered, first[id].body)
		}
	}
	for i, d := range w.debts {
		if taken[paidBy[i]] == 0 && d.life.removed > w.runsSettled {
			w.t.Errorf("%s: the receiver never got %s", isDelivered, d.about)
		}
	}
}

// findDebt returns the index of the latest unpaid debt that an arrival matches, or -1.
func (w *world) findDebt(a arrival, paidBy map[int]string) int {
	said, found := w.newsOf(a.Delivery), -1
	for i, d := range w.debts {
		if d.news == said && d.since <= a.at && paidBy[i] == "" {
			found = i
		}
	}
	return found
}

// waitedUntilCancelled reports whether an arrival tells of a wait that no client could see, since the commit that recorded it also cancelled the run.
func (w *world) waitedUntilCancelled(a arrival) bool {
	if a.Type != sessionstore.DeliveryRunWaiting {
		return false
	}
	for _, l := range w.ledger.lives {
		r := l.runWithID(a.Run.ID)
		if r != nil && r.latest().by.verb == cancellingRun && r.latest().InvocationID == a.Run.InvocationID {
			return true
		}
	}
	return false
}

func (w *world) countDelivery(first arrival, taken int) {
	if taken == 0 {
		return
	}
	w.reach(milestone(first.Type + " deliveries"))
	if !first.taken {
		w.reach(deliveredAfterFailure)
	}
	if taken > 1 {
		w.reach(deliveredTwice)
	}
}
