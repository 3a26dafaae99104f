package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file keeps news until it is delivered. A delivery is stored in the commit of what it reports,
// and is sent later by a job of its own. So none is lost, and no turn waits for a receiver.

const (
	deliveryTimeout = 20 * time.Second
	// deliveryClaim is how long a try keeps others from trying.
	deliveryClaim = deliveryTimeout + 10*time.Second
	// deliveryLife is how long a delivery is tried for.
	deliveryLife = 3 * 24 * time.Hour
)

// A deliveryRecord is a stored Delivery.
type deliveryRecord struct {
	ID       string    `json:"id"`
	Type     string    `json:"type"`
	Time     time.Time `json:"time"`
	Run      *Run      `json:"run,omitempty"`
	Approval *Approval `json:"approval,omitempty"`

	// Tries counts the tries that have begun, and TryAt is the time of the next.
	Tries int       `json:"tries,omitempty"`
	TryAt time.Time `json:"tryAt"`
	// Sender names the try that began last.
	Sender string `json:"sender,omitempty"`
}

func decodeDelivery(r backend.Record) (deliveryRecord, error) {
	var d deliveryRecord
	if err := record.Decode(r, &d); err != nil {
		return deliveryRecord{}, err
	}
	isMisplaced := r.Version != backend.Absent && !strings.HasSuffix(r.Key.ID, deliveryPrefix+record.Escape(d.ID))
	if isMisplaced {
		return deliveryRecord{}, record.Damaged(r.Key, errors.New("it has the id of another delivery"))
	}
	if d.Run != nil {
		d.Run.App = r.Key.App
		d.Run.User = r.Key.User
	}
	if d.Approval != nil {
		d.Approval.App = r.Key.App
		d.Approval.User = r.Key.User
	}
	return d, nil
}

func (d deliveryRecord) delivery() Delivery {
	return Delivery{ID: d.ID, Type: d.Type, Time: d.Time, Run: d.Run, Approval: d.Approval}
}

func (d deliveryRecord) write(key Key, version backend.Version) (backend.Write, error) {
	w, err := putWrite(key.deliveryRecord(d.ID), version, d)
	if err != nil {
		return backend.Write{}, err
	}
	w.Due = dueAsJob.dueValue(w.Key, d.TryAt)
	return w, nil
}

func (d deliveryRecord) job(key Key) Job {
	return Job{App: key.App, User: key.User, SessionID: key.ID, DeliveryID: d.ID, At: d.TryAt}
}

// addDelivery makes news part of the commit, and asks for its wake.
// The subject says what happened, and gives the news its id. So even a commit that is made twice sends under one id.
func (c *change) addDelivery(d deliveryRecord, subject ...string) error {
	d.ID = "msg_" + record.Digest(fmt.Appendf(nil, "%s %q", d.Type, subject))
	d.Time = c.now
	d.TryAt = c.now
	w, err := d.write(c.key, backend.Any)
	if err != nil {
		return err
	}
	c.otherWrites = append(c.otherWrites, w)
	c.jobs = append(c.jobs, d.job(c.key))
	return nil
}

// announceApprovals adds a delivery for each request for approval among a step's events.
func (c *change) announceApprovals(drafts []*draft) error {
	// The deliveries share a commit with the events, so they share one allowance for arguments.
	argBytesLeft := maxAnswerBytes
	for _, d := range drafts {
		for _, call := range d.event.Calls() {
			// A model can make a call of that name too, which waits for nobody.
			if call.Name != ConfirmationCall || !slices.Contains(d.event.LongRunningToolIDs, call.ID) {
				continue
			}
			approval, err := approvalOf(c.key, call)
			if err != nil {
				return err
			}
			approval.CreateTime = c.now
			if len(approval.Args) > argBytesLeft {
				approval.Args = nil
			}
			argBytesLeft -= len(approval.Args)
			if err := c.addDelivery(deliveryRecord{Type: DeliveryApprovalRequested, Approval: &approval}, d.event.ID, call.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// Deliveries yields a session's news that has not been delivered yet.
func (s storeInside) Deliveries(ctx context.Context, key Key) iter.Seq2[Delivery, error] {
	return mapStream(s.scanRecords(ctx, deliveryScan(key, listBatch)), func(r backend.Record) (Delivery, error) {
		d, err := decodeDelivery(r)
		return d.delivery(), err
	})
}

// A sending is one try at a delivery. Its writes are conditional on the delivery's own record, so none brings back one that was deleted.
type sending struct {
	store *Store
	key   Key
	id    string
	// name tells this try from others.
	name string
	// stored is the delivery as last seen. Its ID is empty if there is none.
	stored deliveryRecord
}

// A receiver is where a worker's deliveries go.
type receiver struct {
	// send is given 20 seconds. If its error has a method RetryAfter() time.Duration, the next
	// try waits that long. It may be nil: deliveries are then left for a worker that has it.
	send func(context.Context, Delivery) error
	// gaveUp, if not nil, is told of a delivery that is dropped after three days.
	gaveUp func(context.Context, Delivery)
}

// deliver makes one try at a delivery, if that is due and no other try is under way.
func (s *Store) deliver(ctx context.Context, job Job, to receiver) (workReport, error) {
	if err := checkID("delivery id", job.DeliveryID); err != nil {
		return workReport{}, err
	}
	x := &sending{store: s, key: job.key(), id: job.DeliveryID, name: rand.Text()}
	if to.send == nil {
		return workReport{}, x.dropIfOld(ctx, to)
	}
	if err := x.claim(ctx); err != nil {
		return workReport{}, err
	}
	if x.stored.Sender != x.name {
		return x.pending(), nil
	}

	limited, cancel := context.WithTimeout(ctx, deliveryTimeout)
	sendErr := to.send(limited, x.stored.delivery())
	cancel()

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), outcomeTimeout)
	defer cancel()
	if sendErr == nil {
		return workReport{Delivered: true}, x.delete(ctx)
	}
	if x.isOld() {
		return workReport{}, x.giveUp(ctx, to)
	}
	if err := x.postpone(ctx, sendErr); err != nil {
		return workReport{}, err
	}
	return x.pending(), nil
}

// pending reports the delivery's next try, if it is still there.
func (x *sending) pending() workReport {
	if x.stored.ID == "" {
		return workReport{}
	}
	return workReport{Next: []Job{x.stored.job(x.key)}}
}

func (x *sending) isOld() bool { return x.store.now().Sub(x.stored.Time) >= deliveryLife }

// update reads the delivery into x.stored, and writes it back if edit changes it.
func (x *sending) update(ctx context.Context, edit func() (changed bool)) error {
	query := backend.Query{Keys: []backend.Key{x.key.deliveryRecord(x.id)}}
	return x.store.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		r := result.Records[0]
		var err error
		x.stored, err = decodeDelivery(r)
		if err != nil || r.Version == backend.Absent {
			return nil, err
		}
		changed := edit()
		if !changed {
			return nil, nil
		}
		w, err := x.stored.write(x.key, r.Version)
		return []backend.Write{w}, err
	})
}

// claim moves the next try past the end of this one. If this process dies, that try comes all the same.
func (x *sending) claim(ctx context.Context) error {
	return x.update(ctx, func() bool {
		now := x.store.now()
		if x.stored.TryAt.After(now) {
			return false
		}
		x.stored.Tries++
		x.stored.TryAt = now.Add(deliveryClaim)
		x.stored.Sender = x.name
		return true
	})
}

// retryAfterError is a failure whose receiver has said when to try again.
type retryAfterError interface {
	error
	RetryAfter() time.Duration
}

// postpone sets the time of the next try, after this one has failed.
func (x *sending) postpone(ctx context.Context, sendErr error) error {
	pause := backoff(x.stored.Tries-1, longestPause)
	if asked, ok := errors.AsType[retryAfterError](sendErr); ok {
		pause = min(max(pause, asked.RetryAfter()), longestPause)
	}
	return x.update(ctx, func() bool {
		if x.stored.Sender != x.name {
			return false
		}
		x.stored.TryAt = x.store.now().Add(pause)
		x.stored.Sender = ""
		return true
	})
}

func (x *sending) delete(ctx context.Context) error {
	key := x.key.deliveryRecord(x.id)
	attempts := record.NewAttempts()
	for {
		_, err := x.store.db.Commit(ctx, deleteWrite(key))
		if err == nil {
			return nil
		}
		if err := attempts.Again(ctx, err); err != nil {
			return err
		}
	}
}

// giveUp calls gaveUp first, so that a crash can only make it hear twice.
func (x *sending) giveUp(ctx context.Context, to receiver) error {
	if to.gaveUp != nil {
		to.gaveUp(ctx, x.stored.delivery())
	}
	return x.delete(ctx)
}

// dropIfOld is all that a worker with nowhere to deliver to does.
func (x *sending) dropIfOld(ctx context.Context, to receiver) error {
	if err := x.update(ctx, func() bool { return false }); err != nil {
		return err
	}
	if x.stored.ID == "" || !x.isOld() {
		return nil
	}
	return x.giveUp(ctx, to)
}
