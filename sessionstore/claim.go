package sessionstore

import "time"

// A claim is a lease on a session or a place in its queue. It lapses unless its
// owner renews it. Clocks decide only when to give up on an owner: one that is
// wrongly taken for dead finds its next commit refused.
type claim struct {
	Owner   string        `json:"owner"`
	Renewed time.Time     `json:"renewed"`
	Term    time.Duration `json:"term"`
}

// An observer judges claims over the course of a wait. It also counts a term on
// its own clock, so that an owner whose clock ran ahead holds nothing longer.
type observer map[string]sighting

type sighting struct {
	renewed, firstSeen time.Time
}

func (o observer) live(c claim, now time.Time) bool {
	if c.Owner == "" || !now.Before(c.Renewed.Add(c.Term)) {
		return false
	}
	seen, ok := o[c.Owner]
	if !ok || !seen.renewed.Equal(c.Renewed) {
		seen = sighting{c.Renewed, now}
		o[c.Owner] = seen
	}
	return now.Sub(seen.firstSeen) < c.Term
}
