package sessionstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file checks and stores a new run, and keeps a user's runs within their limits.

// A RunRequest asks for a turn that nobody waits for.
type RunRequest struct {
	Session Key
	Message *genai.Content
	// Delta is committed with the message, when the run starts. It may have no temp: key.
	Delta Delta
	// Trigger, if set, names the system that the message comes from. The message is then not the user's own.
	Trigger string

	// At most one of At, Delay and Cron may be set. With none, the run is due at once.
	At    time.Time
	Delay time.Duration
	// Cron is a line of five fields. It is read in TimeZone, such as Europe/Oslo, or else in UTC.
	Cron, TimeZone string

	// IdempotencyKey makes the request safe to repeat, for as long as the session lasts. A repeat returns the first request's run.
	IdempotencyKey string
	// Create makes the session now if it is missing, with Defaults as its state.
	Create bool
	// Defaults are an app's initial state. A user: or app: key among them is set only if it is missing.
	Defaults State
	// EndUser gives the run's turn no more than an end user's rights.
	EndUser bool
	// Sender is the id of the member of staff who sent the message, if that is known. It is recorded with an answer to an Approval.
	Sender string

	// A runs.Dispatcher fills in the next three. Set them only if you call Store.AddRun yourself.

	// Announce stores a Delivery for the run's outcome.
	Announce bool
	// Sent, if not nil, is the message as the client sent it, before it was rewritten.
	Sent *Sent
	// TokensPerDay, if positive, is the user's budget. Once they have spent it, a run that is due at once gets ErrBudget.
	TokensPerDay int64

	// answers is the id of the question, if the request came from an Answer.
	answers string
}

const (
	// maxLaterRuns bounds a user's runs that are set for a later time, cron runs included.
	maxLaterRuns = 100
	// maxOpenRuns bounds a session's runs that have not ended, so that its agenda stays small.
	maxOpenRuns = 1000
	// previewBytes is about how much of a message a Run shows.
	previewBytes = 200
	// inlineMessageBytes is the largest message that is kept in its run's record, which is rewritten and listed.
	inlineMessageBytes = 8 << 10
)

// AddRun stores a run, in one read and one commit. The jobs are for the caller to wake, even after
// an error, which may hide a commit. If it does not, the run starts once a sweep finds it overdue.
//
// Most programs call runs.Dispatcher.Create, which also applies the app's plugins and budget, and wakes the jobs.
func (s *Store) AddRun(ctx context.Context, request RunRequest) (Run, []Job, error) {
	d, err := s.newRunDraft(request)
	if err != nil {
		return Run{}, nil, err
	}
	a := &acceptance{RunRequest: request, draft: d}
	if err := a.prepare(s); err != nil {
		return Run{}, nil, err
	}
	u, err := s.update(ctx, request.Session, loadOptions{records: a.records()}, a.step)
	if err != nil {
		return Run{}, u.jobsSoFar(), err
	}
	return a.run.Run, u.jobs, nil
}

// An acceptance is one call of AddRun.
type acceptance struct {
	RunRequest
	draft    *runDraft
	creation creation
	budget   budget
	// fingerprint is set if the request has an idempotency key.
	fingerprint string
	// run is the run that was stored, or that the request repeats.
	run *runRecord
}

// A runReceipt records that a request for a run, with an idempotency key, was accepted.
type runReceipt struct {
	Run         string `json:"run"`
	Fingerprint string `json:"fingerprint"`
}

func (a *acceptance) receiptRecord() backend.Key {
	return a.Session.receiptRecord("runkey", a.IdempotencyKey)
}

func (a *acceptance) prepare(s *Store) error {
	var err error
	a.creation, err = s.newCreationForTurn(a.Defaults, nil)
	if err != nil {
		return err
	}
	// A run for later meets the budget of its own day.
	if !a.draft.isForLater() && !a.draft.run.Run.StaffAnswer {
		a.budget, err = s.newBudget(a.TokensPerDay)
		if err != nil {
			return err
		}
	}
	if a.IdempotencyKey == "" {
		return nil
	}
	message, err := fingerprintAsSent(a.draft.message, a.Sent)
	if err != nil {
		return err
	}
	// The message's part goes last, because it may be cut short.
	a.fingerprint = record.Digest(fmt.Appendf(nil, "%q %d %d %q %q", a.Trigger, a.At.UnixMicro(), a.Delay, a.Cron, a.TimeZone)) + message
	return nil
}

// records names all that the step reads besides the session, so that one round trip brings it.
func (a *acceptance) records() []backend.Key {
	keys := []backend.Key{a.Session.agendaRecord(), a.Session.runRecord(a.draft.run.Run.ID)}
	if a.draft.isForLater() {
		keys = append(keys, a.Session.Owner().laterRunsRecord())
	}
	if a.IdempotencyKey != "" {
		keys = append(keys, a.receiptRecord())
	}
	return append(keys, a.budget.records(a.Session.Owner(), a.draft.run.Accepted)...)
}

func (a *acceptance) step(c *change) error {
	if !c.head.visible() {
		if !a.Create {
			return notFound(a.Session)
		}
		if err := a.creation.startSession(c, storedScopes...); err != nil {
			return err
		}
		c.ignoreLeftovers()
	}
	book, err := c.openRunBook()
	if err != nil {
		return err
	}
	a.run, err = a.findAccepted(book)
	if err == nil {
		return a.repeat(book)
	}
	if !errors.Is(err, ErrNoRun) {
		return err
	}

	if err := a.checkAsTurnWould(book); err != nil {
		return err
	}
	if err := book.checkRoom(a.draft); err != nil {
		return err
	}
	a.run, err = book.add(a.draft)
	if err != nil {
		return err
	}
	c.userChecked = true
	if a.IdempotencyKey != "" {
		if err := c.putRecord(a.receiptRecord(), runReceipt{Run: a.run.Run.ID, Fingerprint: a.fingerprint}); err != nil {
			return err
		}
	}
	return book.save()
}

// checkAsTurnWould refuses now what the run's turn would refuse, while there is a caller to tell.
func (a *acceptance) checkAsTurnWould(book *runBook) error {
	c := book.c
	if a.answers != "" {
		if err := c.checkHasQuestion(a.answers); err != nil {
			return err
		}
	}
	// A question that the latest turn has answered is open again if that turn stops before it acts.
	h := c.head
	h.Open = slices.Concat(h.Open, h.Turn.Answered)
	answered, err := h.readAnswers(&a.draft.message.event)
	if err != nil {
		return err
	}
	if err := c.checkAnswerer(answered.questions, a.EndUser); err != nil {
		return err
	}
	for _, id := range a.draft.run.Answers {
		if c.head.hasAnswerUnderWay(id, book.agenda, c.now) {
			return alreadyAnswered(id)
		}
	}
	if err := a.budget.readFrom(c); err != nil {
		return err
	}
	return a.budget.check(c.now)
}

// ignoreLeftovers is for a new session. In a store that another runtime shares, records can outlast an earlier one with its id.
func (c *change) ignoreLeftovers() {
	c.records = slices.Clone(c.records)
	for i, r := range c.records {
		if strings.HasPrefix(r.Key.ID, c.key.prefix()) {
			c.records[i] = backend.Record{Key: r.Key}
		}
	}
}

// findAccepted returns the run of an earlier request with the same key, or of this one if its reply was lost. Otherwise the error is ErrNoRun.
func (a *acceptance) findAccepted(book *runBook) (*runRecord, error) {
	if a.IdempotencyKey == "" {
		return book.run(a.draft.run.Run.ID)
	}
	r, err := book.c.readRecord(a.receiptRecord())
	if err != nil {
		return nil, err
	}
	if r.Version == backend.Absent {
		return nil, ErrNoRun
	}
	var stored runReceipt
	if err := record.Decode(r, &stored); err != nil {
		return nil, err
	}
	if !sameFingerprint(stored.Fingerprint, a.fingerprint) {
		return nil, ErrKeyReused
	}
	return book.run(stored.Run)
}

// repeat asks again for the wake of a run that is stored already: whoever stored it may have died before that.
func (a *acceptance) repeat(book *runBook) error {
	if a.run.Stage != RunScheduled {
		return errUnchanged
	}
	book.c.wakeAt(a.run.LookAt)
	if book.agenda.has(a.run.Run.ID) {
		return errUnchanged
	}
	// A backend with no atomic commit has stored the run without its entry.
	book.put(a.run)
	return book.save()
}

// A runDraft is a run that is checked and ready to store.
type runDraft struct {
	run     runRecord
	message *draft
}

func (d *runDraft) isForLater() bool { return d.run.Run.RunAt.After(d.run.Accepted) }

var triggerPattern = regexp.MustCompile(`^[\pL\pN][\pL\pN _.:/-]*$`)

// isTrigger checks the length apart. A count in the pattern would copy Unicode's tables 127 times, which takes 3 MiB.
func isTrigger(text string) bool {
	return utf8.RuneCountInString(text) <= 128 && triggerPattern.MatchString(text)
}

// newRunDraft checks a request, and gives its run an id and a time.
func (s *Store) newRunDraft(request RunRequest) (*runDraft, error) {
	if temp := request.Delta.In(TempScope); len(temp) > 0 {
		return nil, invalid("the state key %.80q is a temp: key, which a run would have to store", temp[0].Key)
	}
	if request.Trigger != "" && !isTrigger(request.Trigger) {
		return nil, invalid("trigger is %.40q; use up to 128 letters, digits, spaces and _.:/-, starting with a letter or a digit", request.Trigger)
	}
	turn := TurnRequest{
		Session: request.Session, Message: request.Message, Delta: request.Delta,
		IdempotencyKey: request.IdempotencyKey, EndUser: request.EndUser, Sender: request.Sender,
	}
	message, err := turn.messageDraft()
	if err != nil {
		return nil, err
	}
	if err := s.checkEventSize(len(message.body)); err != nil {
		return nil, err
	}
	if request.Cron != "" && len(message.event.Results()) > 0 {
		return nil, invalid("cron cannot repeat a functionResponse, since a call is answered only once")
	}

	key := request.Session
	d := &runDraft{message: message}
	d.run = runRecord{
		Run: Run{
			ID: newRunID(), App: key.App, User: key.User, SessionID: key.ID, Status: RunScheduled,
			Cron: request.Cron, TimeZone: request.TimeZone, Trigger: request.Trigger,
			Preview: abridge.Text(message.event.Text(), previewBytes),
		},
		Stage:    RunScheduled,
		Accepted: s.now(),
		EndUser:  request.EndUser,
		Announce: request.Announce,
	}
	if err := request.checkTime(d.run.Accepted); err != nil {
		return nil, err
	}
	if err := d.setTime(request); err != nil {
		return nil, err
	}
	d.noteAnswers(request)
	return d, nil
}

// checkTime refuses fields that are at odds or out of range. Its errors name them as the HTTP API does.
func (r RunRequest) checkTime(now time.Time) error {
	hasAt := !r.At.IsZero()
	hasDelay := r.Delay != 0
	hasCron := r.Cron != ""
	inAYear := now.AddDate(1, 0, 0)
	switch {
	case hasAt && hasDelay, hasAt && hasCron, hasDelay && hasCron:
		return invalid("give at most one of runAt, delaySeconds and cron")
	case r.TimeZone != "" && !hasCron:
		return invalid("timeZone goes only with cron; runAt has its own offset")
	case r.Delay < 0:
		return invalid("delaySeconds cannot be negative")
	case r.Delay > inAYear.Sub(now):
		return invalid("delaySeconds is more than a year")
	case r.At.After(inAYear):
		return invalid("runAt is %s, which is more than a year ahead", r.At.Format(time.RFC3339))
	case hasAt && r.At.Unix() < 0:
		return invalid("runAt is before 1970")
	}
	return nil
}

func (d *runDraft) setTime(request RunRequest) error {
	run := &d.run
	switch {
	case run.isCron():
		var err error
		run.Run.RunAt, err = run.nextCronTime(run.Accepted)
		if run.Run.TimeZone == "" {
			run.Run.TimeZone = time.UTC.String()
		}
		return err
	case !request.At.IsZero():
		run.Run.RunAt = storedTime(request.At)
	default:
		run.Run.RunAt = storedTime(run.Accepted.Add(request.Delay))
		run.AtOnce = request.Delay == 0
	}
	return nil
}

// add stores a new run, and asks for its wake.
func (b *runBook) add(d *runDraft) (*runRecord, error) {
	run := new(d.run)
	if len(d.message.body) <= inlineMessageBytes {
		run.Message = json.RawMessage(d.message.body)
	} else {
		run.MessageBlob = b.c.addBlob(d.message.body)
	}
	// Messages that are due at once keep the order in which they came, even through an instance whose clock is slow.
	for _, earlier := range b.agenda.inStage(RunScheduled) {
		if run.AtOnce && earlier.AtOnce {
			run.Run.RunAt = laterOf(run.Run.RunAt, earlier.LookAt)
		}
	}
	run.LookAt = run.Run.RunAt
	b.put(run)
	b.c.wakeAt(run.LookAt)
	if !d.isForLater() {
		return run, nil
	}
	later, err := b.laterRuns()
	if err != nil {
		return nil, err
	}
	later.add(run)
	return run, nil
}

// The limits.

// checkRoom refuses a run that the session or its user has no room for.
func (b *runBook) checkRoom(d *runDraft) error {
	if len(b.agenda.Runs) >= maxOpenRuns {
		return fmt.Errorf("the limit of %d runs that have not ended is reached: %w", maxOpenRuns, &BusyError{RetryAfter: time.Minute})
	}
	if !d.isForLater() {
		return nil
	}
	later, err := b.laterRuns()
	if err != nil {
		return err
	}
	if len(later.Runs) < maxLaterRuns {
		return nil
	}
	if err := b.dropOrphans(later); err != nil {
		return err
	}
	if len(later.Runs) >= maxLaterRuns {
		return invalid("the user has %d scheduled runs, which is the limit; cancel one first", len(later.Runs))
	}
	return nil
}

// laterRuns is a user's record of the runs that count toward maxLaterRuns. It holds only ids and times.
// A run that starts is not taken out, since its time tells as much. Nor is one whose session is deleted: see dropOrphans.
type laterRuns struct {
	Runs []laterRun `json:"runs"`

	version backend.Version
	changed bool
}

type laterRun struct {
	Session string `json:"session"`
	ID      string `json:"id"`
	// Until is when the run stops counting. It is zero for a cron run.
	Until time.Time `json:"until,omitzero"`
}

func (l *laterRuns) add(run *runRecord) {
	entry := laterRun{Session: run.Run.SessionID, ID: run.Run.ID}
	if !run.isCron() {
		entry.Until = run.Run.RunAt
	}
	l.Runs = append(l.Runs, entry)
	l.changed = true
}

func (l *laterRuns) remove(id string) {
	i := slices.IndexFunc(l.Runs, func(entry laterRun) bool { return entry.ID == id })
	if i >= 0 {
		l.Runs = slices.Delete(l.Runs, i, i+1)
		l.changed = true
	}
}

func (b *runBook) laterRuns() (*laterRuns, error) {
	if b.later != nil {
		return b.later, nil
	}
	r, err := b.c.readRecord(b.c.key.Owner().laterRunsRecord())
	if err != nil {
		return nil, err
	}
	later := &laterRuns{version: r.Version}
	if err := record.Decode(r, later); err != nil {
		return nil, err
	}
	hasPassed := func(entry laterRun) bool { return !entry.Until.IsZero() && !entry.Until.After(b.c.now) }
	later.Runs = slices.DeleteFunc(later.Runs, hasPassed)
	b.later = later
	return later, nil
}

// dropOrphans takes out the runs that went with their sessions. It reads every run, so it is done only at the limit.
func (b *runBook) dropOrphans(later *laterRuns) error {
	entries := slices.Clone(later.Runs)
	var keys []backend.Key
	for _, entry := range entries {
		keys = append(keys, b.c.key.Owner().session(entry.Session).runRecord(entry.ID))
	}
	records, err := b.c.get(keys)
	if err != nil {
		return err
	}
	for i, r := range records {
		isPending := slices.ContainsFunc(b.changed, func(run *runRecord) bool { return run.Run.ID == entries[i].ID })
		if r.Version == backend.Absent && !isPending {
			later.remove(entries[i].ID)
		}
	}
	return nil
}

func (b *runBook) saveLaterRuns() error {
	if b.later == nil || !b.later.changed {
		return nil
	}
	w, err := anchoredWrite(b.c.key.Owner().laterRunsRecord(), b.later.version, b.later)
	if err != nil {
		return err
	}
	b.c.otherWrites = append(b.c.otherWrites, w)
	return nil
}
