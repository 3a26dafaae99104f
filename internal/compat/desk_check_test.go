package compat

// This file opens the app "desk" in each fixture that has it, and checks that all its work carries on.

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func TestReleasedRunsFactsAndListsOpenWholeAndCarryOn(t *testing.T) {
	for name, start := range databases {
		eachFormat(t, name, func(t *testing.T, format string) {
			if format == "v1/" {
				return // It has no desk.
			}
			var notes deskNotes
			must(0, json.Unmarshal(readFixture(format+name+".desk"), &notes))
			d := start(t)
			d.restore(readFixture(format + name))

			// Whatever today's date is, the store wakes ten minutes after it was written, when its leases have lapsed.
			k := openDesk(t, d, notes.Written.Add(10*time.Minute))
			for path, want := range notes.Replies {
				apitest.Equal(t, path, k.Do("GET", path, "").OK().Body, want)
			}
			k.checkCounts()
			k.checkWorkThatWasDue(notes)
			k.checkApprovals()
			k.checkSessions()
			k.checkMemory()
			k.checkRunsSetForLater()
		})
	}
}

// runOf returns the one run of a session.
func (k *desk) runOf(session string) sessionstore.Run {
	var list struct{ Runs []sessionstore.Run }
	k.Do("GET", pathOf(session)+"/runs", "").Decode(&list)
	return list.Runs[0]
}

func (k *desk) stateOf(session, name string) string {
	return string(k.Session(ada(session)).State[name])
}

func (k *desk) checkCounts() {
	if k.isVertex {
		return
	}
	turns := func(path string) int {
		var usage struct{ Total struct{ Turns int } }
		k.Do("GET", path+"/usage", "").Decode(&usage)
		return usage.Total.Turns
	}
	ofUser, ofApp := turns(adaPath), turns(deskPath)
	k.Say(ada("new"), "hello").OK()
	apitest.Equal(k.t, "the user's turns", turns(adaPath), ofUser+1)
	apitest.Equal(k.t, "the app's turns", turns(deskPath), ofApp+1)

	strict := k.serve(1)
	strict.Say(erased, "hello").Fails(http.StatusTooManyRequests, "budget_exceeded", "")
	strict.Say(sessionstore.Key{App: "desk", User: "newcomer", ID: "s"}, "hello").OK()
}

func (k *desk) checkWorkThatWasDue(notes deskNotes) {
	t := k.t
	for _, status := range []sessionstore.RunStatus{"scheduled", "running", "waiting", "succeeded", "failed", "cancelled"} {
		apitest.Equal(t, "the run of the session "+string(status), k.runOf(string(status)).Status, status)
	}
	apitest.Equal(t, "a repeat of a run's request", k.addRun("succeeded", "order").Answer, "heard order")

	k.sweep()
	apitest.Equal(t, "the run that was under way", k.runOf("running").Answer, "heard stall")
	apitest.Equal(t, "its session", apitest.Outline(k.Session(ada("running")).Events), "user:stall clerk:heard stall")
	apitest.Equal(t, "the orders of the run that had ended", k.stateOf("succeeded", "orders"), "1")

	var exported struct {
		Deliveries []struct{ Type, Timestamp string }
	}
	must(0, json.Unmarshal([]byte(notes.Replies[adaPath+"/export"]), &exported))
	types := map[string]bool{}
	for _, pending := range exported.Deliveries {
		types[pending.Type] = true
		apitest.Contains(t, "the news", strings.Join(k.delivered, "\n"), fmt.Sprintf(`{"type":%q,"timestamp":%q`, pending.Type, pending.Timestamp))
	}
	apitest.Equal(t, "the kinds of news", fmt.Sprint(slices.Sorted(maps.Keys(types))), "[approval.requested run.failed run.succeeded run.waiting]")
	apitest.Equal(t, "the news, with that of the run that was under way", len(k.delivered), len(exported.Deliveries)+1)
}

func (k *desk) checkApprovals() {
	t := k.t
	k.approve("waiting")
	k.sweep()
	apitest.Equal(t, "the refunds", k.stateOf("waiting", "refunds"), "1")
	apitest.Equal(t, "the open questions", len(k.questions()), 0)

	// A rewind past an answer opens its question again, from the record of what the session waited for.
	answer := k.runOf("answered").InvocationID
	k.Do("POST", pathOf("answered")+"/rewind", `{"beforeInvocationId":"`+answer+`"}`).OK()
	apitest.Equal(t, "the bookings after the rewind", k.stateOf("answered", "bookings"), "")
	k.approve("answered")
	k.sweep()
	apitest.Equal(t, "the bookings", k.stateOf("answered", "bookings"), "1")
}

func (k *desk) checkSessions() {
	t := k.t
	k.Keyed("patch").Do("PATCH", pathOf("large"), `{"stateOps":[{"op":"add","key":"orders","value":1}]}`).OK()
	k.Say(ada("large"), "order").OK()
	apitest.Equal(t, "the counter beside a large state", k.stateOf("large", "orders"), "3")
	apitest.Equal(t, "the large state", k.stateOf("large", "notes"), `"`+strings.Repeat("n", largeNotes)+`"`)

	k.Say(ada("photos"), "hello").OK()
	requests := k.cloud.Gemini.Requests()
	shown := string(must(json.Marshal(requests[len(requests)-1].Contents)))
	apitest.Contains(t, "what the model is shown", shown, `"A short caption."`, `"A long caption. And more.`)
}

// memories returns the texts that a query of the user's memory gives, in alphabetical order.
func (k *desk) memories(query string) []string {
	var found struct {
		Memories []struct {
			Content struct{ Parts []struct{ Text string } }
		}
	}
	k.Do("GET", adaPath+"/memory?"+query, "").Decode(&found)
	var texts []string
	for _, memory := range found.Memories {
		texts = append(texts, memory.Content.Parts[0].Text)
	}
	slices.Sort(texts)
	return texts
}

func (k *desk) checkMemory() {
	t := k.t
	apitest.Contains(t, "a search", fmt.Sprint(k.memories("kind=fact&query=Tartu")), "Lives in Tartu.")
	for _, session := range []string{"unsaved", "fork"} {
		k.Do("POST", pathOf(session)+"/end", "").OK()
	}
	tell(k.API, ada("june"), "We moved to Riga")
	apitest.Equal(t, "the facts", fmt.Sprint(k.memories("kind=fact")), "[Lives in Riga. Speaks Sami.]")
	apitest.Equal(t, "with their history", fmt.Sprint(k.memories("kind=fact&history=true")), "[Lives in Oulu. Lives in Riga. Lives in Tartu. Speaks Sami.]")

	all := strings.Join(k.memories("history=true"), "\n")
	apitest.Equal(t, "mentions of what was forgotten", strings.Count(all, "peanuts"), 0)
	apitest.Equal(t, "the turn that a fork shares with its source", strings.Count(all, "heard The ferry was late"), 1)
	apitest.Equal(t, "the turn whose save was under way", strings.Count(all, "heard The market stall is shut"), 1)
}

func (k *desk) checkRunsSetForLater() {
	t := k.t
	cron := k.runOf("cron")
	apitest.Equal(t, "the cron run's last outcome", cron.Last.Status, sessionstore.RunSucceeded)
	k.setClock(k.now().AddDate(0, 0, 2))
	k.sweep()

	apitest.Equal(t, "the cron run's orders", k.stateOf("cron", "orders"), "2")
	apitest.Equal(t, "its next time is later", k.runOf("cron").RunAt.After(k.now()), true)
	apitest.Equal(t, "the scheduled run", k.runOf("scheduled").Status, sessionstore.RunSucceeded)
	apitest.Equal(t, "its message", k.Session(ada("scheduled")).Events[0].Text(), longMessage)
	apitest.Contains(t, "its event", k.Do("GET", pathOf("scheduled"), "").Body, `"trigger":"shipping"`)
	apitest.Equal(t, "its change of state", k.stateOf("scheduled", "woken"), "true")
	apitest.Equal(t, "the events of the cancelled run", len(k.Session(ada("cancelled")).Events), 0)
}
