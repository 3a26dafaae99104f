package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"google.golang.org/genai"

	ss "github.com/hearth/hearth/sessionstore"
)

var historyRules = []rule{
	holds("ArtifactsHaveVersionsAndScopes", func(w *world) {
		other := w.session("other")
		w.create(w.key, "{}")
		w.create(other, "{}")
		w.create(w.sessionOf("bo"), "{}")
		for i, text := range []string{"first", "second"} {
			w.equal("recorded", w.add(w.key, saves("a/b.txt", text)).Artifacts[0].Version, i)
			w.equal("recorded", w.add([]ss.Key{w.key, other}[i], saves("user:cv", text)).Artifacts[0].Version, i)
		}
		w.equal("artifacts", w.artifacts(w.key), map[string]string{"a/b.txt": "first second", "user:cv": "first second"})
		w.equal("another session's", w.artifacts(other), map[string]string{"user:cv": "first second"})
		w.equal("another user's", w.artifacts(w.sessionOf("bo")), map[string]string{})
		w.fails(errOf(w.b.Artifact(w.ctx, w.key, "a/b.txt", 2)), ss.ErrNoArtifact, "a/b.txt")
		w.ok(w.a.DeleteArtifact(w.ctx, w.key, "user:cv"))
		w.ok(w.a.DeleteArtifact(w.ctx, w.key, "a/b.txt"))
		w.equal("after the deletes", w.artifacts(w.key), map[string]string{})
	}),
	holds("AnArtifactMayFillItsLimit", func(w *world) {
		w.create(w.key, "{}")
		data := bytes.Repeat([]byte{0, 255, 7, 128}, ss.MaxArtifactBytes/4)
		save := func(data []byte) error {
			return errOf(w.a.Append(w.ctx, w.key, &ss.Event{Author: "bot", Artifacts: []ss.Artifact{{Name: "big", Part: genai.NewPartFromBytes(data, "image/png")}}}))
		}
		w.fails(save(append(data, 1)), ss.ErrTooLarge, "16 MiB")
		w.ok(save(data))
		artifact, err := w.b.Artifact(w.ctx, w.key, "big", ss.Latest)
		w.ok(err)
		w.equal("intact", artifact.Version == 0 && bytes.Equal(artifact.Part.InlineData.Data, data), true)
	}),
	holds("ARefusedEventSavesNoArtifact", func(w *world) {
		w.create(w.key, `{"n":"text"}`)
		event := saves("a", "text")
		event.Delta.Add("n", 1)
		w.fails(errOf(w.a.Append(w.ctx, w.key, event)), ss.ErrInvalid)
		w.equal("artifacts", w.artifacts(w.key), map[string]string{})
	}),
	holds("DeleteAndEraseTakeArtifacts", func(w *world) {
		w.create(w.key, "{}")
		w.add(w.key, saves("a", "mine"))
		w.add(w.key, saves("user:b", "shared"))
		w.ok(w.a.Delete(w.ctx, w.key))
		w.create(w.key, "{}")
		w.equal("artifacts", w.artifacts(w.key), map[string]string{"user:b": "shared"})
		w.ok(w.a.Erase(w.ctx, w.key.Owner(), nil))
		w.equal("records", len(w.records(w.key.User)), 0)
	}),
	holds("RacingSavesGetAVersionEach", func(w *world) {
		for i := range 8 {
			w.create(w.session(fmt.Sprint(i)), "{}")
		}
		w.ok(errors.Join(race(8, func(i int) error {
			return errOf(w.either(i).Append(w.ctx, w.session(fmt.Sprint(i)), saves("user:a", "x")))
		})...))
		w.equal("artifacts", w.artifacts(w.session("0")), map[string]string{"user:a": "x x x x x x x x"})
	}, NoLostUpdates),
	holds("RewindAndForkWaitForATurn", func(w *world) {
		request := w.keyed("hi")
		turn := w.begin(w.a, request)
		w.fails(errOf(w.b.Rewind(w.ctx, w.key, turn.InvocationID())), ss.ErrBusy)
		w.fails(errOf(w.b.Fork(w.ctx, w.key, "", "")), ss.ErrBusy)
		w.end(turn, ss.Completed, says("bot", "hello"))
		w.fails(errOf(w.b.Rewind(w.ctx, w.key, "e-other")), ss.ErrNoInvocation, "e-other")
		w.ok(errOf(w.b.Rewind(w.ctx, w.key, turn.InvocationID())))
		w.fails(errOf(w.b.Begin(w.ctx, request)), ss.ErrRewound)
		w.equal("the window", describe(w.begin(w.b, w.request("again")).Window()), []string{})
	}),
	holds("ASummaryYieldsToARewindAndToAnother", func(w *world) {
		var turns []*ss.Turn
		for i := range 3 {
			turns = append(turns, w.begin(w.a, w.request(fmt.Sprint("q", i))))
			w.end(turns[i], ss.Completed, says("bot", fmt.Sprint("a", i)))
		}
		summarize := func(turn *ss.Turn, text string, through int64) {
			w.ok(turn.Summarize(w.ctx, &ss.Summary{Content: says("bot", text).Content, Through: through}))
		}
		summarize(turns[2], "kept", 2)
		summarize(turns[1], "late", 4)
		next := w.begin(w.b, w.request("q3"))
		w.equal("what a turn sees", []string{next.Summary().Content.Parts[0].Text, next.Window()[0].Text()}, []string{"kept", "q1"})
		w.end(next, ss.Completed)
		w.ok(errOf(w.b.Rewind(w.ctx, w.key, turns[1].InvocationID())))
		summarize(next, "stale", 6)
		next = w.begin(w.b, w.request("q4"))
		w.equal("a summary is in force", next.Summary() != nil, false)
		w.equal("the window", describe(next.Window()), []string{"q0", "a0"})
	}),
	holds("RewindAndForkGiveWhatWasThere", func(w *world) {
		for seed := range 2 {
			w.run(fmt.Sprint("seed ", seed), func(w *world) { w.travel(rand.New(rand.NewPCG(uint64(seed), 0))) })
		}
	}),
}

func saves(name, text string) *ss.Event {
	return &ss.Event{Author: "bot", Artifacts: []ss.Artifact{{Name: name, Part: genai.NewPartFromText(text)}}}
}

// artifacts returns, by name, the texts of a session's versions.
func (w *world) artifacts(key ss.Key) map[string]string {
	w.Helper()
	names, err := w.b.ArtifactNames(w.ctx, key)
	w.ok(err)
	found := map[string]string{}
	for _, name := range names {
		versions, err := w.b.ArtifactVersions(w.ctx, key, name)
		w.ok(err)
		for _, v := range versions {
			artifact, err := w.b.Artifact(w.ctx, key, name, v.Version)
			w.ok(err)
			found[name] = strings.TrimSpace(found[name] + " " + artifact.Part.Text)
		}
	}
	return found
}

// A moment is all that a rewind must bring back.
type moment struct {
	State, Artifacts map[string]string
	Events           []string
}

func (w *world) moment(key ss.Key) moment {
	session := w.get(key, ss.Current())
	m := moment{State: texts(session.State.In(ss.SessionScope)), Artifacts: w.artifacts(key)}
	for _, event := range session.Events {
		m.Events = append(m.Events, event.ID)
	}
	return m
}

// travel makes random changes, notes the moment before each, and goes back to random ones, rewinds among them.
func (w *world) travel(random *rand.Rand) {
	w.create(w.key, `{"a":"initial","n":5}`)
	var invocations []string
	var moments []moment
	changes := int64(0)
	for i := range 30 {
		before, file, at := w.moment(w.key), fmt.Sprint("file", random.IntN(2)), random.IntN(max(i, 1))
		switch roll := random.IntN(10); {
		case roll < 3 && i > 0:
			fork, err := w.a.Fork(w.ctx, w.key, invocations[at], "")
			w.ok(err)
			w.equal("the fork", w.moment(fork.Key), moments[at])
			w.ok(errOf(w.a.Rewind(w.ctx, w.key, invocations[at])))
			w.equal("after the rewind", w.moment(w.key), moments[at])
		case roll < 5 && before.Artifacts[file] != "":
			w.ok(w.a.DeleteArtifact(w.ctx, w.key, file))
		default:
			event := saves(file, fmt.Sprint("v", i))
			event.Delta = ss.Delta{[]ss.Op{
				{Kind: ss.OpSet, Key: "a", Value: fmt.Append(nil, i)}, {Kind: ss.OpSet, Key: "b", Value: []byte("null")}, {Kind: ss.OpDelete, Key: "a"},
				{Kind: ss.OpAdd, Key: "n", Value: []byte("2")}, {Kind: ss.OpAppend, Key: "list", Value: fmt.Append(nil, i)},
			}[random.IntN(5)]}
			event.Delta.Add("user:changes", 1)
			event.Delta.Add("app:changes", 1)
			changes++
			w.end(w.begin(w.a, w.request("go")), ss.Completed, event)
		}
		last := w.get(w.key, ss.Recent(1))
		invocations, moments = append(invocations, last.Events[0].InvocationID), append(moments, before)
		w.equal("shared state", texts(last.State.In(ss.UserScope, ss.AppScope)), map[string]string{"user:changes": fmt.Sprint(changes), "app:changes": fmt.Sprint(changes)})
	}
}
