package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/sessionstore"
)

// A client does a few things, one after another, on sessions that it shares with the others.
type client struct {
	*world
	rand *rand.Rand
	// name is that of what it is doing. Its requests and their labels are named after it.
	name    string
	session sessionstore.Key
}

// step returns the client under a new name, for a further request.
func (c client) step(name string) client {
	c.name += "." + name
	return c
}

// An action is something that a client does.
type action func(client)

// A theme is a mix of actions. A seed draws one, since a few kinds of action meet each other more often than all would.
type theme struct {
	name string
	// runs gives the instances a Dispatcher, and the agents tools that schedule. Such a seed begins with a run.
	runs bool
	// sticky sends most requests to one instance, which then often remembers their session.
	sticky           bool
	clients, actions int
	// maxRounds is how many times an agent may call tools in a turn.
	maxRounds int
	// pause is the longest that a client waits before an action. A rewind and a fork need the session idle.
	pause  time.Duration
	shapes []shape
	mix    []action
}

var turnThemes = []theme{
	{
		name: "turns", clients: 4, actions: 2, maxRounds: 3, pause: time.Second, shapes: shapes,
		mix: slices.Concat(times(7, client.talk), times(2, client.patch, client.cancel)),
	},
	{
		name: "regulars", sticky: true, clients: 2, actions: 8, maxRounds: 1, pause: lease, shapes: shapes,
		mix: slices.Concat(times(14, client.talk), times(3, client.patch), times(1, client.regret, client.end, client.delete, client.erase)),
	},
	{
		name: "answers", clients: 2, actions: 3, maxRounds: 2, pause: lease, shapes: pausingShapes,
		mix: slices.Concat(times(4, client.talk), times(3, client.regret), times(1, client.cancel, client.patch, client.branch)),
	},
	{
		name: "rewinds", clients: 3, actions: 3, maxRounds: 1, pause: lease, shapes: shapes,
		mix: slices.Concat(times(4, client.talk, client.regret), times(1, client.patch, client.cancel, client.end, client.branch)),
	},
	{
		name: "forks", clients: 3, actions: 3, maxRounds: 1, pause: lease, shapes: shapes,
		mix: slices.Concat(
			times(3, client.talk, client.branch), times(2, client.end), times(1, client.race, client.regret, client.delete, client.sweep, client.forget)),
	},
	{
		name: "erases", clients: 3, actions: 4, maxRounds: 1, pause: lease, shapes: shapes,
		mix: slices.Concat(
			times(5, client.race), times(3, client.talk), times(1, client.end, client.erase),
			times(1, client.delete, client.sweep, client.branch, client.forget, client.patch, client.cancel, client.regret)),
	},
}

func times(n int, actions ...action) []action { return slices.Repeat(actions, n) }

// runClients lets the clients do their worst.
func (w *world) runClients() {
	// opener is an action that makes its session.
	opener := client.talk
	if w.theme.runs {
		opener = client.schedule
	}
	var clients sync.WaitGroup
	for number := range w.theme.clients {
		clients.Go(func() {
			dice := w.dice("client", number)
			for step := range w.theme.actions {
				time.Sleep(upTo(dice, w.theme.pause))
				c := client{world: w, rand: dice, name: fmt.Sprintf("%d.%d", number, step), session: w.pickSession(dice)}
				act := oneOf(dice, w.theme.mix...)
				if !w.exists(c.session) {
					act = oneOf(dice, opener, opener, opener, act)
				}
				if w.theme.runs && number == 0 && step == 0 {
					act = opener
				}
				act(c)
			}
		})
	}
	clients.Wait()
	if w.theme.runs {
		// Runs outlast their clients, and so do the faults.
		time.Sleep(upTo(w.dice("linger"), 3*max(w.theme.pause, lease)))
	}
}

// pickSession favours one session, so that requests meet.
func (w *world) pickSession(dice *rand.Rand) sessionstore.Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	return oneOf(dice, w.sessions[0], oneOf(dice, w.sessions...))
}

func (w *world) exists(key sessionstore.Key) bool {
	return slices.ContainsFunc(w.ledger.existing(), func(l *life) bool { return l.key == key })
}

// knowledge is what clients have been shown of a session. It may be out of date.
type knowledge struct {
	invocations []string
	// rewinds are those of the invocations that are rewinds.
	rewinds []string
	// calls are all that were left to the client, and unanswered those that no client has taken up yet.
	calls, unanswered []clientCall
}

// learn reads or changes what is known of a session.
func (w *world) learn(key sessionstore.Key, use func(*knowledge)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known[key] == nil {
		w.known[key] = &knowledge{}
	}
	use(w.known[key])
}

func (k *knowledge) addInvocation(id string) {
	if !slices.Contains(k.invocations, id) {
		k.invocations = append(k.invocations, id)
	}
}

// recent picks an item, most often one of the last. It returns the zero value if there is none.
func recent[T any](dice *rand.Rand, items []T) (item T) {
	if len(items) == 0 {
		return item
	}
	return items[max(dice.IntN(len(items)), dice.IntN(len(items)))]
}
