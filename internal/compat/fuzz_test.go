package compat

// This file damages the records of a fixture, which has every kind.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var (
	// jsonValue matches a member's value, unless that has an object or a list inside it.
	jsonValue = regexp.MustCompile(`":("[^"\\]*"|[-\d.]+|true|false|\[[^][{}]*\]|\{[^][{}]*\})`)
	oddValues = []string{
		`null`, `-1`, `0`, `1`, `1000000`, `9223372036854775807`, `""`, `"x"`, `"running"`, `"waiting"`,
		`"0001-01-01T00:00:00Z"`, `"9999-01-01T00:00:00Z"`, `true`, `[]`, `[null]`, `[-1]`, `[1000000]`, `{}`,
	}
	sessionInID = regexp.MustCompile(`^(?:head|s)\.([^.]+)`)
)

// sessionOf returns the session that a record belongs to, or "".
func sessionOf(r backend.Record) string {
	if match := sessionInID.FindStringSubmatch(r.Key.ID); match != nil {
		return match[1]
	}
	return ""
}

// deskRecords returns the records of the app "desk" and of its user Ada, in a fixed order.
func deskRecords(t testing.TB) []backend.Record {
	file := filepath.Join(t.TempDir(), "hearth.db")
	must(0, os.WriteFile(file, readFixture("v2/sqlite.db"), 0o600))
	b := must(bundle.Program().Stores.Open(t.Context(), "sqlite:"+file))
	defer b.Close()
	records := slices.DeleteFunc(recordsIn(t, b), func(r backend.Record) bool {
		isWanted := r.Key.App != key.App && (r.Key.User == "ada" || r.Key.User == "")
		return !isWanted || len(r.Data) == 0
	})
	slices.SortFunc(records, func(a, b backend.Record) int { return strings.Compare(a.Key.ID, b.Key.ID) })
	return records
}

// deskWithAllDue returns a desk with no store, at a time when the fixture's runs and deliveries are due.
func deskWithAllDue(t testing.TB) *desk {
	var notes deskNotes
	must(0, json.Unmarshal(readFixture("v2/sqlite.db.desk"), &notes))
	k := &desk{cloud: emulator.New(t, emulator.Options{InMemory: true}), maxWait: time.Millisecond}
	k.cloud.Gemini.Respond(k.answer)
	k.setClock(notes.Written.Add(3 * time.Hour))
	return k
}

func put(t *testing.T, b backend.Backend, r backend.Record) {
	must(b.Commit(t.Context(), []backend.Write{{Key: r.Key, If: backend.Any, Data: r.Data, Rank: r.Rank, Due: r.Due}}))
}

// Its worker would write it back under that id, and take the refusal for a race that is worth more tries.
func TestADeliveryWithAnotherIDIsUnreadable(t *testing.T) {
	records := deskRecords(t)
	const prefix = "s.cron.delivery."
	delivery := records[slices.IndexFunc(records, func(r backend.Record) bool { return strings.HasPrefix(r.Key.ID, prefix) })]
	id := strings.TrimPrefix(delivery.Key.ID, prefix)
	delivery.Data = bytes.Replace(delivery.Data, []byte(id), []byte("other"), 1)
	b := memstore.New()
	put(t, b, delivery)

	server := httptest.NewServer(deskWithAllDue(t).handler(b, largeBudget))
	defer server.Close()
	wake := `{"appName":"desk","userId":"ada","sessionId":"cron","delivery":"` + id + `"}`
	apitest.API{T: t, URL: server.URL}.Do("POST", "/tasks/run", wake).Fails(http.StatusInternalServerError, "unreadable_data", "")
}

// An odd value in any record may make requests fail, but none may panic.
func FuzzDamagedRunsFactsAndStates(f *testing.F) {
	records := deskRecords(f)
	k := deskWithAllDue(f)
	seed := func(id, member, value string) {
		which := slices.IndexFunc(records, func(r backend.Record) bool { return strings.HasPrefix(r.Key.ID, id) })
		data := records[which].Data
		place := slices.IndexFunc(jsonValue.FindAllIndex(data, -1), func(at []int) bool { return bytes.HasSuffix(data[:at[0]], []byte(`"`+member)) })
		if place < 0 {
			f.Fatalf("%s has no member %s", id, member)
		}
		f.Add(uint8(which), uint8(place), uint8(slices.Index(oddValues, value)))
	}
	seed("head.large", "size", `-1`)
	seed("s.cron.agenda", "stage", `"running"`)
	seed("memory.known", "volumes", `[null]`)
	// Each of these has caused a panic, and the last two ended the whole process.
	seed("head.cron", "seq", `-1`)
	seed("head.running", "first", `1000000`)
	seed("s.running.log", "invocation", `null`)

	f.Fuzz(func(t *testing.T, which, place, odd uint8) {
		damaged := records[int(which)%len(records)]
		values := jsonValue.FindAllSubmatchIndex(damaged.Data, -1)
		if len(values) == 0 {
			return
		}
		value := values[int(place)%len(values)]
		damaged.Data = slices.Concat(damaged.Data[:value[2]], []byte(oddValues[int(odd)%len(oddValues)]), damaged.Data[value[3]:])
		t.Logf("%s is %.2000s", damaged.Key.ID, damaged.Data)

		// Leave out the other sessions, which would only slow the sweep.
		session := cmp.Or(sessionOf(damaged), "unsaved")
		b := memstore.New()
		for _, r := range append(slices.Clone(records), damaged) {
			if sessionOf(r) == "" || sessionOf(r) == session {
				put(t, b, r)
			}
		}
		handler := k.handler(b, largeBudget)
		for _, request := range [][3]string{
			{"GET", adaPath + "/export"},
			{"GET", deskPath + "/approvals"},
			{"GET", deskPath + "/sessions"},
			{"GET", deskPath + "/feedback"},
			{"POST", "/tasks/sweep"},
			{"POST", "/run", apitest.RunBody(ada(session), "We moved to Riga")},
			{"POST", pathOf(session) + "/runs", `{"newMessage":{"parts":[{"text":"hi"}]},"delaySeconds":60}`},
			{"POST", pathOf(session) + "/end"},
			{"GET", adaPath + "/memory?query=Tartu&history=true"},
			{"DELETE", adaPath},
		} {
			send(t, handler, request[0], request[1], request[2])
		}
	})
}

// send calls the handler itself, since a server would hide a panic.
func send(t *testing.T, handler http.Handler, method, path, body string) {
	// A handler breaks off a reply in this way, when it meets the damage midway.
	defer func() {
		if value := recover(); value != nil && value != any(http.ErrAbortHandler) {
			panic(value)
		}
	}()
	// A damaged lease may be waited for, so the client gives up in the end.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body)))
}
