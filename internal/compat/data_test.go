package compat

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/embeddings"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/storecopy"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/sessionstore/vertex"
)

var newFixtures = flag.String("write-fixtures", "", "write fixtures of today's format into this new directory of testdata")

var (
	key   = sessionstore.Key{App: "shop", User: "ü/1", ID: "s 1"}
	banks = map[string]string{"memory-bank.json": "vertex://demo/us-central1/1", "rag.json": "rag://demo/us-central1/7"}
)

type embedder struct{}

func (embedder) Name() string { return "fixture" }

func (embedder) Embed(_ context.Context, texts []string, _ bool) (vectors [][]float32, _ error) {
	for _, text := range texts {
		vectors = append(vectors, embeddings.Vector(strings.ReplaceAll(text, "bird", "heron"), 768))
	}
	return vectors, nil
}

// serve runs an agent that calls the tool which a message names, within a sequence.
func serve(t *testing.T, b backend.Backend, bank memorybank.Bank) apitest.API {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if r.Function(r.User) != nil && len(r.Results) == 0 {
			return &scripted.Reply{Calls: []scripted.Call{{Name: r.User}}}
		}
		return &scripted.Reply{Text: "ok"}
	})
	order := func(_ context.Context, call *agent.Call, _ struct{}) (string, error) {
		return "done", errors.Join(call.State.Add("app:orders", 1), call.State.Append("user:orders", call.Name), call.State.Add("n", 1),
			call.SaveArtifact("receipt", genai.NewPartFromText(call.Name)), call.SaveArtifact("user:card", genai.NewPartFromBytes([]byte{0, 255}, "image/png")))
	}
	clerk := &agent.LLM{Name: "clerk", Model: must(cloud.Models()("")), Tools: []agent.Tool{
		agent.NewTool("order", "", order), agent.NewTool("refund", "", order, agent.RequireApproval()),
	}}
	store := sessionstore.New(b, sessionstore.Options{})
	if bank == nil {
		bank = builtin.New(b, builtin.Options{Embedder: embedder{}})
	}
	server := httptest.NewServer(must(functions.New(functions.Config{
		Apps: map[string]agent.Agent{"shop": &agent.Sequence{Name: "all", Agents: []agent.Agent{clerk}}}, Store: store,
		Memory: &memorybank.Keeper{Store: store, Bank: bank}, Limits: agent.Limits{Window: 12},
	})))
	t.Cleanup(server.Close)
	return apitest.API{T: t, URL: server.URL}
}

func export(api apitest.API) string {
	return api.Do("GET", client.UserPath(key.Owner())+"/export", "").OK().Body
}

func tell(api apitest.API, key sessionstore.Key, text string) {
	api.Say(key, text).OK()
	api.Do("POST", client.SessionPath(key)+"/end", "").OK()
}

func (d database) bank(t *testing.T) memorybank.Bank {
	scheme, _, _ := strings.Cut(d.url, ":")
	bank := must(bundle.Program().Banks[scheme](t.Context(), d.url))
	t.Cleanup(func() { must(0, bank.(io.Closer).Close()) })
	return bank
}

func TestWriteFixtures(t *testing.T) {
	if *newFixtures == "" {
		t.Skip("this is for a release with a new format: give -write-fixtures")
	}
	source := memstore.New()
	api, path := serve(t, source, nil), client.SessionPath(key)
	api.Do("POST", path, `{"big":9007199254740993,"none":null}`).OK()
	api.Keyed("first").Say(key, "order").OK()
	api.Say(key, "order").OK()
	tell(api, key, "I saw a heron")
	tell(api, key, strings.Repeat("A long message goes into pieces. ", 2500))
	api.Do("POST", path+"/rewind", `{"beforeInvocationId":"`+api.Say(key, "order").Events()[0].InvocationID+`"}`).OK()
	api.Say(key, "refund").OK()
	writeFixture(*newFixtures+"/export.json", []byte(export(api)))
	for name, start := range databases {
		t.Run(name, func(t *testing.T) {
			d := start(t)
			office := openDesk(t, d, time.Now())
			office.fill()
			// The shop comes after the desk's sweeps, which would change it.
			must(storecopy.Copy{From: source, To: d.open(t), WholeSessions: name == "vertex.json"}.Run(t.Context()))
			writeFixture(*newFixtures+"/"+name+".desk", must(json.Marshal(office.takeNotes())))
			writeFixture(*newFixtures+"/"+name, d.dump())
		})
	}
	for name, address := range banks {
		d := onVertex(t, address)
		tell(serve(t, memstore.New(), d.bank(t)), key, "My favourite bird is the heron")
		writeFixture(*newFixtures+"/"+name, d.dump())
	}
}

func eachFormat(t *testing.T, name string, test func(t *testing.T, format string)) {
	for _, format := range must(os.ReadDir("testdata")) {
		t.Run(format.Name()+"/"+name, func(t *testing.T) { test(t, format.Name()+"/") })
	}
}

func TestReleasedStoresOpenWholeAndCarryOn(t *testing.T) {
	for name, start := range databases {
		eachFormat(t, name, func(t *testing.T, format string) {
			d := start(t)
			d.restore(readFixture(format + name))
			api := serve(t, d.open(t), nil)
			apitest.Equal(t, "the export", export(api), string(readFixture(format+"export.json")))
			apitest.Contains(t, "its kinds of event", export(api), `"compaction"`, `"rewindBeforeInvocationId"`)
			apitest.Equal(t, "a retry", apitest.Outline(api.Keyed("first").Say(key, "order").Events()), "call:order result:order clerk:ok")
			apitest.Contains(t, "a search by meaning", api.Do("GET", client.UserPath(key.Owner())+"/memory?query=bird&limit=1", "").Body, "I saw a heron")
			question := regexp.MustCompile(`"longRunningToolIds":\["(.*?)"`).FindStringSubmatch(export(api))[1]
			approval := client.Turn{App: key.App, User: key.User, Session: key.ID, Message: agent.Approve(question, true)}
			apitest.Equal(t, "the approval", apitest.Outline(api.Do("POST", "/run", string(must(json.Marshal(approval)))).Events()), "result:refund clerk:ok")
			apitest.Equal(t, "the state", string(must(json.Marshal(api.Session(key).State))),
				`{"app:orders":4,"big":9007199254740993,"n":3,"none":null,"user:orders":["order","order","order","refund"]}`)
			apitest.Equal(t, "versions", api.Do("GET", client.SessionPath(key)+"/artifacts/receipt/versions", "").Body, "[0,1,3]")
		})
	}
}

func TestReleasedSessionsAreInTheirAppsList(t *testing.T) {
	for name, start := range databases {
		eachFormat(t, name, func(t *testing.T, format string) {
			d := start(t)
			d.restore(readFixture(format + name))
			store := sessionstore.New(d.open(t), sessionstore.Options{})
			if name == "vertex.json" {
				_, _, err := store.ListApp(t.Context(), sessionstore.SessionQuery{App: key.App}, sessionstore.Page{})
				apitest.Equal(t, "the list is refused", errors.Is(err, sessionstore.ErrUnsupported), true)
				return
			}
			// The fixture's one session waits for an approval.
			apitest.Equal(t, "all", listApp(t, store, ""), key.ID)
			apitest.Equal(t, "the waiting", listApp(t, store, sessionstore.SessionWaiting), key.ID)
			apitest.Equal(t, "the failed", listApp(t, store, sessionstore.SessionFailed), "")

			approvals, _, err := store.Approvals(t.Context(), key.App, sessionstore.Page{})
			must(0, err)
			var tools []string
			for approval, err := range approvals {
				tools = append(tools, must(approval, err).Tool)
			}
			apitest.Equal(t, "the tools that wait for approval", strings.Join(tools, ","), "refund")
		})
	}
}

// listApp returns the ids of the app's sessions that have a status.
func listApp(t *testing.T, store *sessionstore.Store, status sessionstore.SessionStatus) string {
	sessions, info, err := store.ListApp(t.Context(), sessionstore.SessionQuery{App: key.App, Status: status}, sessionstore.Page{})
	must(0, err)
	apitest.Equal(t, "the page's info", info, sessionstore.PageInfo{})
	var ids []string
	for listed, err := range sessions {
		must(0, err)
		apitest.Equal(t, "the user", listed.Session.Key.Owner(), key.Owner())
		ids = append(ids, listed.Session.Key.ID)
	}
	return strings.Join(ids, ",")
}

// The service would delete format 1's records a year after they were made.
func TestReleasedVertexSessionsDoNotExpire(t *testing.T) {
	for name, use := range map[string]func(*sessionstore.Store){
		"after sweeps": func(store *sessionstore.Store) {
			for range 3 {
				must(store.Sweep(t.Context(), sessionstore.Sweep{}))
			}
		},
		"after writes to the conversation and the app's state": func(store *sessionstore.Store) {
			for range 3 {
				change := sessionstore.Delta{{Kind: sessionstore.OpSet, Key: "app:seen", Value: []byte("true")}}
				must(store.Append(t.Context(), key, &sessionstore.Event{Author: "user", Delta: change}))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := vertexai.New(t)
			must(0, server.Restore(readFixture("v1/vertex.json")))
			config := vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", EmulatorHost: server.Addr()}
			b := must(vertex.New(t.Context(), config))
			defer b.Close()
			use(sessionstore.New(b, sessionstore.Options{}))
			api := serve(t, b, nil)
			before := export(api)
			server.Advance(10 * 365 * 24 * time.Hour)
			apitest.Equal(t, "the export ten years on", export(api), before)
		})
	}
}

func TestAForkOrACopyConvertsAReleasedVertexSession(t *testing.T) {
	open := func(server *vertexai.Server) *vertex.Backend {
		b := must(vertex.New(t.Context(), vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", EmulatorHost: server.Addr()}))
		t.Cleanup(func() { must(0, b.Close()) })
		return b
	}
	rawEventsIn := func(server *vertexai.Server) int { return strings.Count(string(must(server.Snapshot())), `"rawEvent"`) }
	old, fresh := vertexai.New(t), vertexai.New(t)
	must(0, old.Restore(readFixture("v1/vertex.json")))
	from, to := open(old), open(fresh)
	store := sessionstore.New(from, sessionstore.Options{})

	must(storecopy.Copy{From: from, To: to, WholeSessions: true}.Run(t.Context()))
	apitest.Equal(t, "the copy's export", export(serve(t, to, nil)), string(readFixture("v1/export.json")))
	apitest.Equal(t, "the copy's events in ADK's shape", rawEventsIn(fresh), len(must(store.Get(t.Context(), key)).Events))

	fork := must(store.Fork(t.Context(), key, "", "fork"))
	apitest.Equal(t, "the fork's events in ADK's shape", rawEventsIn(old), len(fork.Events))
}

func TestReleasedBanksOpenAndCarryOn(t *testing.T) {
	for name, address := range banks {
		eachFormat(t, name, func(t *testing.T, format string) {
			d := onVertex(t, address)
			d.restore(readFixture(format + name))
			api := serve(t, memstore.New(), d.bank(t))
			tell(api, key, "My favourite fish is the pike")
			apitest.Contains(t, "the memories", api.Do("GET", client.UserPath(key.Owner())+"/memory?query=favourite", "").Body, "heron", "pike")
		})
	}
}
