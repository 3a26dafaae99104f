package e2e

// This file tests a deploy: the released binary and this one serve one store at the same time.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

type twoReleases struct {
	*office
	released, current *process
}

func TestTheReleasedBinaryAndThisOneShareAStore(t *testing.T) {
	released := releasedBinary(t)
	inEachOffice(t, func(_ *testing.T, o *office) {
		d := twoReleases{office: o, released: o.start(released, "released"), current: o.start(binary(t, "cmd/hearth"), "current")}
		d.takeTurns(sessionstore.Key{App: "bills", User: "ada", ID: "begun-on-released"}, d.released, d.current)
		d.takeTurns(sessionstore.Key{App: "bills", User: "bob", ID: "begun-on-current"}, d.current, d.released)
		d.passTheLimitOfState()
	})
}

// takeTurns has each server take two turns at a time, so that this release guesses both rightly and wrongly. The long
// messages fill pages, which the two close at different sizes, and the state stays just within that of an ordinary session.
func (d twoReleases) takeTurns(key sessionstore.Key, servers ...*process) {
	t := d.t
	servers[0].Do("POST", client.SessionPath(key), `{"notes": "`+strings.Repeat("n", 32_000)+`"}`).OK()
	const turns = 24
	const counts = `"stateOps": [{"op": "add", "key": "n", "value": 1}, {"op": "add", "key": "user:n", "value": 1}]`
	var said []string
	for i := range turns {
		server, other := servers[i/2%2], servers[1-i/2%2]
		text := []string{fmt.Sprint("pay ", key.ID, i), fmt.Sprint("note ", i, strings.Repeat(" word", 1200)), "hello"}[i%3]
		apitest.Equal(t, "the answer", server.Keyed(fmt.Sprint(i)).Say(key, text, counts).Answer(), "answered "+text)
		if i%4 == 1 {
			apitest.Equal(t, "a repeat on the other", other.Keyed(fmt.Sprint(i)).Say(key, text, counts).Answer(), "answered "+text)
		}
		said = append(said, text, "answered "+text)
	}
	for _, server := range servers {
		session := server.Session(key)
		var stored []string
		for _, event := range session.Events {
			if event.Text() != "" && event.Summary == nil {
				stored = append(stored, event.Text())
			}
		}
		apitest.Equal(t, "the conversation", strings.Join(stored, "\n"), strings.Join(said, "\n"))
		state := fmt.Sprintf("%s %s %d", session.State["n"], session.State["user:n"], len(session.State["notes"]))
		apitest.Equal(t, "the state", state, fmt.Sprint(turns, turns, 32_002))
	}
	for i := 0; i < turns; i += 3 {
		apitest.Equal(t, "payments of a bill", d.paid(fmt.Sprint(key.ID, i)), 1)
	}
}

// passTheLimitOfState wants the release to refuse a session whose state is kept apart, and no other.
func (d twoReleases) passTheLimitOfState() {
	t := d.t
	large := sessionstore.Key{App: "bills", User: "cy", ID: "large"}
	small := sessionstore.Key{App: "bills", User: "cy", ID: "small"}
	user := client.UserPath(large.Owner())
	notes := `"stateDelta": {"notes": "` + strings.Repeat("n", 40_000) + `"}`
	listedOn := func(server *process) (ids string) {
		var sessions []sessionstore.Session
		server.Do("GET", user+"/sessions", "").Decode(&sessions)
		for _, session := range sessions {
			ids += session.Key.ID + " "
		}
		return ids
	}
	d.released.Say(small, "hello").OK()
	d.released.Say(large, "hello", notes).OK()
	d.current.Say(large, "hello").OK()

	apitest.Equal(t, "a turn on the release", d.released.Say(large, "refused").Status, 500)
	apitest.Equal(t, "a read on the release", d.released.Do("GET", client.SessionPath(large), "").Status, 500)
	apitest.Contains(t, "its log", d.released.printed(), "upgrade Hearth")
	apitest.Equal(t, "the release's list", listedOn(d.released), "small ")
	apitest.Equal(t, "this one's list", listedOn(d.current), "large small ")
	d.released.Say(small, "hello").OK()
	apitest.Equal(t, "the notes", len(d.current.Session(large).State["notes"]), 40_002)

	d.current.Say(large, "hello", `"stateDelta": {"notes": "short"}`).OK()
	d.released.Say(large, "hello").OK()
	apitest.Equal(t, "events, once the state is small again", len(d.released.Session(large).Events), 8)

	// The release cannot finish an erase that meets such a session. This one's sweep does.
	d.current.Say(large, "hello", notes).OK()
	apitest.Equal(t, "an erase on the release", d.released.Do("DELETE", user, "").Status, 202)
	d.current.sweep()
	apitest.Equal(t, "the user's records", recordsOf(t, d.openBackend(), large.User), "")
}
