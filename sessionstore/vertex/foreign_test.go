package vertex_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/internal/testkit/apitest"
	ss "github.com/hearth/hearth/sessionstore"
)

// This file tests sessions that another program writes to. Package e2e does the same with ADK itself.

func TestHearthCarriesOnAnotherProgramsSession(t *testing.T) {
	r := newRig(t)
	key := r.createForeign(`{"plan":"gold"}`)
	r.appendForeign(key.ID, time.Now(), foreignText("user", "i1", "hello", `{"n":1}`))
	r.appendForeign(key.ID, time.Now(), `{"author":"bot","invocationId":"i1","actions":{"transferAgent":"clerk"},
		"content":{"role":"model","parts":[{"functionCall":{"id":"c1","name":"find","args":{"q":7}}}]},
		"eventMetadata":{"branch":"b","customMetadata":{"_usage_metadata":{"total_token_count":5}}}}`)
	r.each(key, func(who string, session *ss.Session) {
		apitest.Contains(t, who+": the call", r.json(session.Events[1]),
			`"transferToAgent":"clerk"`, `"branch":"b"`, `"args":{"q":7}`, `"totalTokenCount":5`)
	})
	otherApp := ss.Key{App: "desk", User: key.User, ID: key.ID}
	r.hasLog(otherApp, "hello|")

	apitest.Equal(t, "writes: a claim, a result for the open call, and the turn", r.writesOf(func() { r.turn(r.store, key, "next") }), 4)
	apitest.Equal(t, "writes of the turn after", r.writesOf(func() { r.turn(r.store, key, "more") }), 2)
	r.hasLog(key, "hello|||next|re next|more|re more")
	r.hasState(key, `{"n":1,"plan":"gold"}`)
	r.fails(errOf(r.cold().Get(t.Context(), otherApp)), ss.ErrNotFound, "")

	r.ok(errOf(r.cold().Rewind(t.Context(), key, "i1")))
	r.hasState(key, `{"plan":"gold"}`)
}

func TestAnEventFromASlowClockKeepsEveryOtherInItsPlace(t *testing.T) {
	r := newRig(t)
	r.turn(r.store, chat, "one")
	r.appendForeign("chat", time.Now().Add(-time.Hour), foreignText("user", "i1", "early", `{}`))
	r.hasLog(chat, "one|re one|early")
	r.turn(r.store, chat, "two")
	r.appendForeign("chat", time.Now().Add(time.Hour), foreignText("user", "i2", "late", `{}`))
	r.turn(r.store, chat, "three")
	r.hasLog(chat, "one|re one|early|two|re two|late|three|re three")
	apitest.Equal(t, "the service's last event", r.events("chat")[7].GetContent().GetParts()[0].GetText(), "re three")

	// ADK sorts by timestamp, so an import whose times go backwards must still be stored in its order.
	seed := ss.Seed{Events: []*ss.Event{says("bot", "first"), says("bot", "second")}}
	seed.Events[1].Time = time.Now().Add(-time.Hour)
	r.ok(errOf(r.store.Create(t.Context(), ss.Key{App: chat.App, User: chat.User, ID: "import"}, seed)))
	apitest.Equal(t, "the import's last event", r.events("import")[1].GetContent().GetParts()[0].GetText(), "second")
}

func TestANewEventIsSeenEvenIfTheUpdateTimeHidesIt(t *testing.T) {
	r := newRig(t)
	r.editSessions(func(session *vertexpb.Session) { session.UpdateTime = session.GetCreateTime() })
	r.turn(r.store, chat, "one")
	r.appendForeign("chat", time.Now().Add(time.Second), foreignText("user", "i1", "theirs", `{}`))
	r.hasLog(chat, "one|re one|theirs")
}

func TestAnEventThatLandsBesideAnAppendIsSeen(t *testing.T) {
	r := newRig(t)
	r.turn(r.store, chat, "one")
	justBefore := time.Now()
	r.onReply(func(reply any) {
		if _, appended := reply.(*vertexpb.AppendEventResponse); appended {
			r.appendForeign("chat", justBefore, foreignText("user", "i1", "theirs", `{}`))
		}
	})
	r.set(chat, `{"n":1}`)
	r.hasLog(chat, "one|re one||theirs")
}

func TestAnEventInTheMiddleOfATurnDoesNotEndIt(t *testing.T) {
	r := newRig(t)
	turn := r.begin(r.store, request(chat, "one"))
	r.appendForeign("chat", time.Now(), foreignText("user", "i1", "meanwhile", `{"n":5}`))
	answer := says("bot", "done")
	answer.Delta.Add("n", 1)
	r.end(turn, answer)
	r.hasLog(chat, "one|meanwhile|done")
	r.hasState(chat, `{"n":6}`)
}

func TestAFailedTurnIsNotResumedAfterAnotherProgramsTurn(t *testing.T) {
	r := newRig(t)
	keyed := request(chat, "one")
	keyed.IdempotencyKey = "k"
	r.ok(errOf(r.begin(r.store, keyed).End(ss.Failed, ss.Step{})))
	r.appendForeign("chat", time.Now(), foreignText("user", "i1", "moved on", `{}`))
	r.fails(errOf(r.store.Begin(t.Context(), keyed)), ss.ErrReplayed, "")
}

func TestAnotherProgramsRewindAndSummaryShapeTheWindow(t *testing.T) {
	r := newRig(t)
	r.turn(r.store, chat, "one")
	counted := request(chat, "two")
	counted.Delta = adds("n", 1)
	second := r.begin(r.store, counted)
	r.end(second, says("bot", "re two"))
	withActions := func(id, actions string) string {
		return `{"author":"user","invocationId":"` + id + `","rawEvent":{"id":"` + id + `","actions":` + actions + `}}`
	}
	r.appendForeign("chat", time.Now(), withActions("r", `{"stateDelta":{"n":null},"rewindBeforeInvocationId":"`+second.InvocationID()+`"}`))
	r.hasState(chat, `{}`)
	third := r.begin(r.cold(), request(chat, "three"))
	apitest.Equal(t, "the window after the rewind", texts(third.Window()), "one|re one")
	r.end(third, says("bot", "re three"))

	end := float64(r.events("chat")[1].GetTimestamp().AsTime().UnixMicro()) / 1e6
	compaction := fmt.Sprintf(`{"compaction":{"startTimestamp":1,"endTimestamp":%f,"compactedContent":{"parts":[{"text":"so far"}]}}}`, end)
	r.appendForeign("chat", time.Now(), withActions("s", compaction))
	fourth := r.begin(r.cold(), request(chat, "four"))
	apitest.Equal(t, "the summary", fourth.Summary().Content.Parts[0].Text, "so far")
	apitest.Equal(t, "the window after it", texts(fourth.Window()), "three|re three|")
}

func TestEventsThatHearthWouldNotStoreBlockNothing(t *testing.T) {
	r := newRig(t)
	r.turn(r.store, chat, "one")
	repeated := `{"author":"bot","invocationId":"i","rawEvent":{"id":"twice","content":{"parts":[{"text":"once"}]}}}`
	for _, event := range []string{
		`{"author":"bot","invocationId":"i","rawEvent":{"content":"not an object"}}`,
		`{"author":" padded ","invocationId":"i"}`,
		`{"author":"bot","invocationId":"i","eventMetadata":{"partial":true}}`,
		`{"author":"bot","invocationId":"i","eventMetadata":{"customMetadata":{"hearth":"is a word"}}}`,
		repeated, repeated,
	} {
		r.appendForeign("chat", time.Now(), event)
	}
	r.turn(r.store, chat, "two")
	r.hasLog(chat, "one|re one|UNREADABLE_EVENT|UNREADABLE_EVENT||once|two|re two")
}

func TestAnEventWithTheIDOfAnEarlierForeignOneLeavesTheSessionReadable(t *testing.T) {
	r := newRig(t)
	turn := r.begin(r.store, request(chat, "one"))
	r.appendForeign("chat", time.Now(), `{"author":"bot","invocationId":"i","rawEvent":{"id":"same","content":{"parts":[{"text":"theirs"}]}}}`)
	ours := says("bot", "ours")
	ours.ID = "same"
	r.end(turn, ours)
	r.hasLog(chat, "one|theirs|ours")
}

func TestArtifactsDoNotComeBackAfterAnotherProgramDeletesTheirSession(t *testing.T) {
	r := newRig(t)
	r.create(chat, `{}`)
	file := &ss.Event{Author: "user", Artifacts: []ss.Artifact{{Name: "note", Part: says("", "old").Content.Parts[0]}}}
	r.ok(errOf(r.store.Append(t.Context(), chat, file)))
	deletion, err := r.client.DeleteSession(t.Context(), &aiplatformpb.DeleteSessionRequest{Name: engine + "/sessions/chat"})
	r.ok(err)
	r.ok(deletion.Wait(t.Context()))

	r.turn(r.store, chat, "new")
	r.fails(errOf(r.store.Artifact(t.Context(), chat, "note", ss.Latest)), ss.ErrNoArtifact, "")
	apitest.Equal(t, "sessions", len(r.sessions("")), 1)
}

func TestMoreStateThanHearthTakesCanBeReadAndDeleted(t *testing.T) {
	r := newRig(t)
	key := r.createForeign(`{"big":"` + strings.Repeat("x", 2<<20) + `"}`)
	r.hasLog(key, "")
	r.fails(errOf(r.store.Begin(t.Context(), request(key, "hi"))), ss.ErrTooLarge, "state")
	r.ok(r.store.Delete(t.Context(), key))
	apitest.Equal(t, "sessions left", len(r.sessions("")), 0)
}

func TestASessionThatIsDeletedAndMadeAgainElsewhereIsNotTakenFromTheCache(t *testing.T) {
	r := newRig(t)
	r.turn(r.store, chat, "old")
	r.ok(r.cold().Delete(t.Context(), chat))
	r.turn(r.cold(), chat, "new")
	r.hasLog(chat, "new|re new")
}
