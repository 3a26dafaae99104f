package simulation

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file is the ledger's part on runs. It keeps each as a client would have been shown it after every commit.

// A run is all that one run has ever been. Its label is the text of its message.
type run struct {
	life      *life
	id, label string
	versions  []runVersion
	// starts are the turns that its own message began. The reader of the log finds them.
	starts []*turn
}

// A runVersion is how a commit left a run.
type runVersion struct {
	sessionstore.Run
	at tick
	by *request
}

func (r *run) accepted() tick { return r.versions[0].at }

func (r *run) latest() runVersion { return r.versions[len(r.versions)-1] }

func (r *run) isCron() bool { return r.versions[0].Cron != "" }

// asOf returns the run as it stood at a tick, which must not be before it was accepted.
func (r *run) asOf(at tick) runVersion {
	found := r.versions[0]
	for _, v := range r.versions {
		if v.at <= at {
			found = v
		}
	}
	return found
}

// nameInSession returns the end of the id of a record that belongs to a session.
func nameInSession(key backend.Key) string {
	inSession, found := strings.CutPrefix(key.ID, sessionPrefix)
	if !found {
		return ""
	}
	_, name, _ := strings.Cut(inSession, ".")
	return name
}

func isDelivery(key backend.Key) bool { return strings.HasPrefix(nameInSession(key), deliveryPrefix) }

func (l *ledger) noteRuns(by *request, writes []backend.Write) {
	for _, write := range writes {
		if write.Op != backend.Put {
			continue
		}
		name := nameInSession(write.Key)
		if isDelivery(write.Key) && l.deliveryNumbers[name] == 0 {
			l.deliveryNumbers[name] = len(l.deliveryNumbers) + 1
		}
		if strings.HasPrefix(name, runPrefix) {
			l.noteRun(by, write)
		}
	}
}

func (l *ledger) noteRun(by *request, write backend.Write) {
	var stored struct {
		Run sessionstore.Run `json:"run"`
	}
	l.must(record.Decode(backend.Record{Key: write.Key, Version: 1, Data: write.Data}, &stored))
	v := runVersion{Run: stored.Run, at: l.clock, by: by}
	v.App, v.User = write.Key.App, write.Key.User
	life := l.current(v.Session())
	if life == nil {
		l.t.Errorf("%s: %s stored the run %s, whose session does not exist", staysTheirs, by.name, v.Preview)
		return
	}
	r := life.runWithID(v.ID)
	if r == nil {
		if life.runLabelled(v.Preview) != nil {
			l.t.Errorf("%s: the run %s was accepted twice", repeatsNothing, v.Preview)
		}
		life.runs = append(life.runs, &run{life: life, id: v.ID, label: v.Preview, versions: []runVersion{v}})
	} else if !reflect.DeepEqual(r.latest().Run, v.Run) {
		r.versions = append(r.versions, v)
	}
}

func (l *life) runWithID(id string) *run {
	return firstWhere(l.runs, func(r *run) bool { return r.id == id })
}

func (l *life) runLabelled(label string) *run {
	return firstWhere(l.runs, func(r *run) bool { return r.label == label })
}

// firstWhere returns nil if no item matches.
func firstWhere[T any](items []*T, match func(*T) bool) *T {
	i := slices.IndexFunc(items, match)
	if i < 0 {
		return nil
	}
	return items[i]
}

// openRuns returns the runs that have not ended, in the sessions that exist.
func (l *ledger) openRuns() []runVersion {
	l.mu.Lock()
	defer l.mu.Unlock()
	var open []runVersion
	for _, life := range l.lives {
		for _, r := range life.runs {
			if life.removed == never && !r.latest().Status.Ended() {
				open = append(open, r.latest())
			}
		}
	}
	return open
}

// holdsJobs reports whether a session that exists has a run to see to, or news to send. It leaves out the given users.
func (l *ledger) holdsJobs(except ...sessionstore.User) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.written {
		session, _, _ := strings.Cut(strings.TrimPrefix(key.ID, sessionPrefix), ".")
		isJob := isDelivery(key) || nameInSession(key) == agendaName
		isExcepted := slices.Contains(except, sessionstore.User{App: key.App, ID: key.User})
		if isJob && !isExcepted && l.current(sessionstore.Key{App: key.App, User: key.User, ID: session}) != nil {
			return true
		}
	}
	return false
}

// occasion tells apart the turns of a cron run, whose messages are all alike. It is empty for any other message.
func (l *ledger) occasion(message string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, life := range slices.Backward(l.lives) {
		r := life.runLabelled(message)
		if r != nil && r.isCron() {
			return r.latest().RunAt.Format("@15:04")
		}
	}
	return ""
}

// deliveryNumber stands in for a delivery's id, which is random. It is 0 for one that was never stored.
func (l *ledger) deliveryNumber(id string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deliveryNumbers[deliveryPrefix+record.Escape(id)]
}
