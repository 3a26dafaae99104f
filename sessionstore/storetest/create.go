package storetest

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/genai"

	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

var createRules = []rule{
	holds("CreateKeepsInitialStateLessTemp", func(w *world) {
		const kept = `{"plan":"a","user:name":"Ada","app:tier":2}`
		seed := ss.Seed{State: parseState(`{"plan":"a","user:name":"Ada","app:tier":2,"temp:token":"x"}`)}
		created, err := w.a.Create(w.ctx, w.key, seed)
		w.ok(err)
		w.equal("returned state", texts(created.State), texts(parseState(kept)))
		w.equal("update time", w.get(w.key).Updated, created.Updated)
		w.hasState(w.key, kept)
		w.hasLog()
	}),
	holds("CreateChoosesAnID", func(w *world) {
		for range 2 {
			created, err := w.a.Create(w.ctx, w.session(""), ss.Seed{})
			w.ok(err)
			w.equal("key", w.get(created.Key).Key, created.Key)
		}
	}),
	holds("CreateOfATakenIDChangesNothing", func(w *world) {
		w.create(w.key, `{"v":1}`)
		for _, events := range [][]*ss.Event{nil, dialogue(2)} {
			seed := ss.Seed{State: parseState(`{"v":2,"user:v":2,"app:v":2}`), Events: events}
			w.fails(errOf(w.b.Create(w.ctx, w.key, seed)), ss.ErrExists, w.key.ID)
		}
		w.hasState(w.key, `{"v":1}`)
		w.hasLog()
	}),
	holds("ImportKeepsIDsTimesAndOrder", func(w *world) {
		events := dialogue(3)
		for i, event := range events {
			event.ID, event.InvocationID, event.Time = fmt.Sprint("id/", i), "run", epoch.Add(-time.Duration(i)*time.Hour)
		}
		partial := &ss.Event{Author: "bot", Partial: true}
		created, err := w.a.Create(w.ctx, w.key, ss.Seed{Events: append(slices.Clone(events), partial)})
		w.ok(err)
		w.hasLog("0", "1", "2")
		for _, got := range [][]*ss.Event{created.Events, w.get(w.key).Events} {
			for i, want := range events {
				w.equal("event", []any{got[i].ID, got[i].InvocationID, got[i].Time}, []any{want.ID, "run", want.Time})
			}
		}
	}),
	holds("ImportAppliesOnlySessionScope", func(w *world) {
		w.ok(errOf(w.a.Create(w.ctx, w.key, ss.Seed{
			State:  parseState(`{"n":10,"gone":1,"user:name":"Ada"}`),
			Events: []*ss.Event{patch(countOnce()...), patch(del("gone"), set("user:name", `"Eve"`), set("temp:t", "1"))},
		})))
		w.hasState(w.key, `{"n":11,"user:name":"Ada"}`)
	}),
	holds("ImportOfAnExportGivesTheSameState", func(w *world) {
		w.create(w.key, `{}`)
		w.add(w.key, patch(add("n", 2), push("list", "1"), set("gone", "1")))
		w.add(w.key, patch(add("n", 3), push("list", "2"), del("gone")))
		data, err := json.Marshal(w.get(w.key))
		w.ok(err)
		var exported ss.Session
		w.ok(json.Unmarshal(data, &exported))
		w.ok(errOf(w.a.Create(w.ctx, w.session("copy"), ss.Seed{Events: exported.Events})))
		w.hasState(w.session("copy"), `{"n":5,"list":[1,2]}`)
	}),
	holds("ImportClosesOpenCalls", func(w *world) {
		events := []*ss.Event{says(ss.UserAuthor, "pay"), calls("1"), answers("1"), calls("2")}
		created, err := w.a.Create(w.ctx, w.key, ss.Seed{Events: events})
		w.ok(err)
		w.hasLog("pay", "call 1", "result 1", "call 2", "closed 2")
		w.equal("returned events", describe(created.Events), describe(w.get(w.key).Events))
	}),
	holds("BadImportNamesTheEventAndWritesNothing", func(w *world) {
		for _, bad := range []*ss.Event{nil, {}, withID("first", patch()), patch(add("text", 1))} {
			seed := ss.Seed{State: parseState(`{"user:v":1}`), Events: []*ss.Event{withID("first", patch(set("text", `"a"`))), bad}}
			w.fails(errOf(w.a.Create(w.ctx, w.key, seed)), ss.ErrInvalid, "events[1]")
		}
		w.equal("records", len(w.records(w.key.User)), 0)
	}),
	holds("LongImportIsHiddenUntilWhole", func(w *world) {
		seed, commits := longImport(), 0
		w.a.intercept(func(_ int, send commitFunc) ([]backend.Version, error) {
			commits++
			w.isGone()
			return send()
		})
		created, err := w.a.Create(w.ctx, w.key, seed)
		w.ok(err)
		w.equal("took several commits", commits > 2, true)
		w.equal("returned events", describe(created.Events), describe(seed.Events))
		w.hasLog(describe(seed.Events)...)
		w.hasState(w.key, `{"n":30,"user:v":1}`)
	}),
	holds("CrashedImportGivesUpItsID", func(w *world) {
		w.a.crashAfter(1)
		w.fails(errOf(w.a.Create(w.ctx, w.key, longImport())), errCrash)
		w.isGone()
		w.ok(converse(w.ctx, w.later(), w.request("hi")))
		w.hasLog("hi", "re hi")
		w.hasState(w.key, `{}`)
	}),
	holds("AppendFillsInTheEventAndKeepsTheRest", func(w *world) {
		w.create(w.key, `{}`)
		event := calls("1")
		event.Calls()[0].Args = map[string]any{"order": json.Number("9007199254740993"), "html": "<a>&"}
		event.Content.Parts[0].ThoughtSignature = []byte{0, 0xff, 0xfe}
		event.Branch, event.Actions, event.Metadata = "a.b", ss.Actions{Escalate: true}, parseState(`{"k":1.50}`)
		event.ModelVersion, event.Usage = "m", &genai.GenerateContentResponseUsageMetadata{TotalTokenCount: 7}
		stored := w.add(w.key, event)
		if stored.ID == "" || stored.InvocationID == "" || stored.Time.Before(epoch) || event.ID != "" {
			w.Fatalf("stored %+v from %+v", stored, event)
		}
		event.ID, event.InvocationID, event.Time, event.Seq = stored.ID, stored.InvocationID, stored.Time, 1
		for _, got := range []*ss.Event{stored, w.get(w.key).Events[0]} {
			w.equal("event", w.adkJSON(got), w.adkJSON(event))
		}
	}),
	holds("AppendRefusesBadEvents", func(w *world) {
		w.create(w.key, `{}`)
		for cause, bad := range map[string]*ss.Event{
			"null":     nil,
			"author":   {},
			"partial":  {Author: "bot", Partial: true},
			"parts[0]": withPart(genai.RoleModel, nil),
			"reserved": {Author: "bot", Metadata: parseState(`{"seq":1}`)},
			"1970":     {Author: "bot", Time: time.Unix(-1, 0)},
			"5138":     {Author: "bot", Time: epoch.AddDate(4000, 0, 0)},
		} {
			w.fails(errOf(w.a.Append(w.ctx, w.key, bad)), ss.ErrInvalid, cause)
		}
		w.hasLog()
	}),
	holds("OneEventIDAppendedTwiceCountsOnce", func(w *world) {
		w.create(w.key, `{}`)
		first := w.add(w.key, withID("order", patch(countOnce()...)))
		for _, later := range []int{0, 120} {
			w.end(w.begin(w.a, w.request("hi")), ss.Completed, dialogue(later)...)
			again, err := w.b.Append(w.ctx, w.key, withID("order", patch(countOnce()...)))
			w.ok(err)
			w.equal("repeated event", w.adkJSON(again), w.adkJSON(first))
		}
		ofATurn := w.get(w.key).Events[1]
		w.equal("seq of a turn's event, sent back", w.add(w.key, ofATurn).Seq, ofATurn.Seq)
		w.equal("events", len(w.get(w.key).Events), 123)
		w.hasState(w.key, counted(1))
	}),
	holds("MissingSessionIsNotFound", func(w *world) {
		request := w.request("hi")
		request.Create = false
		_, followed := w.follow(w.a, 0)
		for _, err := range []error{
			errOf(w.a.Get(w.ctx, w.key)), errOf(w.a.Append(w.ctx, w.key, patch(countOnce()...))),
			errOf(w.a.Begin(w.ctx, request)), errOf(w.a.Cancel(w.ctx, w.key)), followed,
		} {
			w.fails(err, ss.ErrNotFound, w.key.ID)
		}
		w.equal("records", len(w.records(w.key.User))+len(w.records("")), 0)
	}),
}

// longImport is more than one commit of an import takes.
func longImport() ss.Seed {
	seed := ss.Seed{State: parseState(`{"user:v":1}`)}
	for i := range 30 {
		seed.Events = append(seed.Events, says("bot", filler(fmt.Sprint(i), 40<<10), add("n", 1)))
	}
	return seed
}

func (w *world) adkJSON(event *ss.Event) string {
	w.Helper()
	data, err := event.MarshalJSON()
	w.ok(err)
	return string(data)
}
