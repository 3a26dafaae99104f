package history

import (
	"cmp"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// A Repair is what a session has found out that one model will not take. The zero Repair shows everything.
type Repair struct {
	Limit
	Spans []span
	// Summary is the digest of a summary that is not shown.
	Summary string
}

// IsZero reports whether the repair leaves nothing out.
func (r Repair) IsZero() bool { return r.Capacity == 0 && len(r.Spans) == 0 && r.Summary == "" }

// A Limit is how much a model has been found to take. The zero Limit says that none has been met.
type Limit struct {
	// Capacity is the most bytes of a request, its overhead included.
	Capacity int `json:"capacity,omitempty"`
	// LeastRoom is the least room for history that an overflow has left.
	LeastRoom int `json:"leastRoom,omitempty"`
}

func limitOf(room, overhead int) Limit { return Limit{Capacity: room + overhead, LeastRoom: room} }

// Room is the most bytes of history, as size counts them, in a request with some overhead. It is 0 if there is no limit.
func (l Limit) Room(overhead int) int {
	if l.Capacity == 0 {
		return 0
	}
	// A capacity errs low, so only a refusal may leave an agent with a long instruction next to no history.
	floor := min(l.Capacity/4, l.LeastRoom)
	return max(l.Capacity-overhead, floor, 1)
}

// lower returns the lower of two sizes, where 0 stands for no limit.
func lower(a, b int) int {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// A span is a run of events, both ends included, that is shown in a lesser form.
type span struct {
	From, To int64
	Form     form
}

func (r Repair) formOf(seq int64) form {
	least := whole
	for _, s := range r.Spans {
		if s.From <= seq && seq <= s.To {
			least = max(least, s.Form)
		}
	}
	return least
}

// with returns the repair with some events, which are in order, in a lesser form.
func (r Repair) with(f form, events []*sessionstore.Event) Repair {
	if len(events) == 0 {
		return r
	}
	return r.Merge(Repair{Spans: []span{{From: events[0].Seq, To: events[len(events)-1].Seq, Form: f}}})
}

// withEach is like with, but spares the events of other branches that lie between these.
func (r Repair) withEach(f form, events []*sessionstore.Event) Repair {
	for i := range events {
		r = r.with(f, events[i:i+1])
	}
	return r
}

func (r Repair) withoutSummary(summary *sessionstore.Summary) Repair {
	if summary != nil {
		r.Summary = summaryDigest(summary)
	}
	return r
}

func (r Repair) hides(summary *sessionstore.Summary) bool {
	return r.Summary != "" && summary != nil && r.Summary == summaryDigest(summary)
}

func summaryDigest(summary *sessionstore.Summary) string {
	return record.Digest([]byte(TextOf(summary.Content)))[:12]
}

// Merge returns a repair that leaves out all that either does.
func (r Repair) Merge(later Repair) Repair {
	r.Capacity = lower(r.Capacity, later.Capacity)
	r.LeastRoom = lower(r.LeastRoom, later.LeastRoom)
	r.Summary = cmp.Or(later.Summary, r.Summary)
	r.Spans = joined(slices.Concat(r.Spans, later.Spans))
	return r
}

// joined makes one span of those of a form that touch, so that there are never many more spans than events.
func joined(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.Form, b.Form), cmp.Compare(a.From, b.From)) })
	var all []span
	for _, s := range spans {
		last := len(all) - 1
		if last >= 0 && all[last].Form == s.Form && s.From <= all[last].To+1 {
			all[last].To = max(all[last].To, s.To)
			continue
		}
		all = append(all, s)
	}
	return all
}
