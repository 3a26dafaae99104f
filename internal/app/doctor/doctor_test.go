package doctor

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/embeddings"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/version"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/issuertest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file runs the doctor on set-ups that are sound.

const (
	vertexURL = "vertex://demo/us-central1/1"
	ragURL    = "rag://demo/us-central1/1"
)

func TestASoundSetUpPassesAndIsLeftAsItWas(t *testing.T) {
	for name, test := range map[string]struct {
		setUp func(*world)
		says  []string
	}{
		"Firestore with vectors": {
			func(w *world) { w.onFirestore(); w.withEmbedder(embeddings.Handler()) },
			[]string{"memory  Hearth's own bank, in Firestore", "ok    memory: the vector index", "ok    store: the index for the sweep"},
		},
		"Firestore and Memory Bank": {
			func(w *world) { w.onFirestore(); w.Settings.Memory = vertexURL },
			[]string{"memory  Vertex AI Memory Bank", "gap   memory: Memory Bank", "ok    memory: forget one memory"},
		},
		"SQLite": {
			(*world).onSQLite,
			[]string{"store   SQLite", "skip  topic: not configured", "Known gaps: 0", version.Number, runtime.Version(), runtime.GOARCH},
		},
		"SQLite and RAG": {
			func(w *world) { w.onSQLite(); w.Settings.Memory = ragURL },
			[]string{"memory  Vertex AI RAG", "gap   memory: a RAG corpus"},
		},
		"Vertex AI Sessions": {
			func(w *world) { w.Settings.Store = vertexURL },
			[]string{"gap   store: Vertex AI Sessions", "skip  store: conditional writes", "ok    sessions: rewind and fork"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test.setUp(w)
			checkUnchanged := w.addBystander()
			w.run().passes().says(test.says...).says("ok    sessions: erase a user", "ok    clean-up: nothing is left in the store")
			checkUnchanged()
		})
	}
}

// On Vertex AI every session shows the engine's app: keys, and Hearth adopts those that ADK wrote.
func TestOnVertexItSpendsLittleQuotaAndLeavesADKsStateAlone(t *testing.T) {
	w := newWorld(t)
	w.Settings.Store = vertexURL
	options, err := googleapi.EmulatorOptions(w.vertex.Addr())
	w.must(err)
	client, err := vertexapi.NewClient(t.Context(), options)
	w.must(err)
	defer client.Close()
	state, err := structpb.NewStruct(map[string]any{"app:adk": private, "user:adk": private})
	w.must(err)
	request := &vertexpb.CreateSessionRequest{
		Parent:  "projects/demo/locations/us-central1/reasoningEngines/1",
		Session: &vertexpb.Session{UserId: private, SessionState: state},
	}
	w.must(vertexapi.Finish(t.Context(), client, client.CreateSession, request))
	checkUnchanged := w.addBystander()

	before := w.vertex.Calls()
	w.run().passes()
	after := w.vertex.Calls()
	checkUnchanged()
	made := func(method string) int { return after[method] - before[method] }
	writes := made("CreateSession") + made("UpdateSession") + made("DeleteSession")
	t.Logf("%d session writes and %d appends", writes, made("AppendEvent"))
	// These are the bounds that docs/doctor.md gives.
	if writes > 40 || made("AppendEvent") > 40 {
		t.Error("the run takes too much of the quota")
	}
}

func TestPassesOnTheSQLServers(t *testing.T) {
	for _, kind := range []teststores.Kind{teststores.Postgres, teststores.MySQL} {
		t.Run(kind.Name, func(t *testing.T) {
			w := newWorld(t)
			connect := kind.Start(t)
			w.Settings.Store = kind.Name + "://"
			w.Program.Stores[kind.Name] = func(context.Context, string) (backend.Backend, error) { return connect(), nil }
			w.run().passes()
		})
	}
}

// A rebuild would make a live server's commits wait.
func TestASQLiteFileIsNotRebuilt(t *testing.T) {
	w := newWorld(t)
	w.onSQLite()
	w.addBystander()
	// Each VACUUM raises the schema's version.
	before := w.query("PRAGMA schema_version")
	w.run().passes()
	apitest.Equal(t, "the schema's version", w.query("PRAGMA schema_version")[0], before[0])
}

func TestALiveWorkerTakesTheNoticeAndWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.onFirestore()
	w.cloud.NeedPubSub(t)
	checkUnchanged := w.addBystander()
	settings := w.Settings
	settings.Role = "worker"
	worker, err := w.Program.Open(t.Context(), settings)
	w.must(err)
	defer worker.Close(t.Context())
	outcomes := make(chan error, 10)
	pushURL := w.serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		delivery, _ := io.ReadAll(r.Body)
		outcomes <- worker.SaveMemory(r.Context(), delivery)
	}))
	w.Settings.Topic, err = w.cloud.Topic(t.Context(), emulator.Subscription{PushURL: pushURL})
	w.must(err)
	w.Program.Publisher = w.cloud.Publisher

	// Hold the run until the worker is done, so that the clean-up cannot hide a write.
	counted := w.cloud.Proxy.Counts()
	w.runWith(t.Context(), map[string]func(){
		"sessions: erase a user": func() { counted = w.cloud.Proxy.Counts() },
		"topic: publish a notice": func() {
			apitest.Equal(t, "the worker's outcome", <-outcomes, nil)
			apitest.Equal(t, "the writes so far", w.cloud.Proxy.Counts().Writes, counted.Writes)
		},
	}).passes().says("topic   Pub/Sub", "ok    topic: publish a notice")
	checkUnchanged()
}

func (w *world) withAgents(files map[string]string) {
	w.Settings.Agents = w.TempDir()
	for app, text := range files {
		dir := filepath.Join(w.Settings.Agents, app)
		w.must(os.Mkdir(dir, 0o755))
		w.must(os.WriteFile(filepath.Join(dir, "root_agent.yaml"), []byte(text), 0o644))
	}
}

func TestEveryModelIsCheckedOnce(t *testing.T) {
	w := newWorld(t)
	w.model.Refuse(scripted.VertexSchemas())
	w.withAgents(map[string]string{
		"a": "name: a\ninstruction: Help.",
		"b": "name: b\ninstruction: Help.\nmodel: gemini-3.8-flash",
		"c": "name: c\ninstruction: Help.\nmodel: openai/local",
	})
	w.Settings.SummaryModel = "gemini-3.8-pro"
	w.Gemini.Vertex = true
	local, err := openai.New("openai/local", openai.Config{BaseURL: w.serve(w.model.Chat(scripted.OpenAI)) + "/v1", APIKey: "scripted"})
	w.must(err)
	w.Program.MoreModels = func(others agent.Models) agent.Models {
		return func(name string) (agent.Model, error) {
			if name == local.Name() {
				return local, nil
			}
			return others(name)
		}
	}
	got := w.run().passes().says("ok    agents: load", "gemini-3.8-pro: on Vertex AI, at an address", "local: on an OpenAI-compatible")
	for _, name := range []string{"gemini-3.8-flash", "gemini-3.8-pro", "openai/local"} {
		apitest.Equal(t, "tool checks of "+name, strings.Count(got.report, "ok    model "+name+": a tool call"), 1)
	}
	apitest.Equal(t, "requests to the models", w.model.Count(), 3*4)
}

func TestSignInIsChecked(t *testing.T) {
	w := newWorld(t)
	issuer := issuertest.Start(t)
	w.Settings.Auth, w.Settings.OIDCIssuer, w.Settings.OIDCAudience = "oidc", issuer.URL, "demo"
	w.run().passes().says("ok    sign-in")
	w.Settings.StaffClaim = []string{"support"}
	w.run().fails("sign-in: the claim of staff").says("NAME=VALUE")
	w.Settings.StaffClaim = []string{"role=support"}
	w.run().passes().says("ok    sign-in: the claim of staff")
	issuer.Down.Store(true)
	w.run().fails("sign-in: the issuer's configuration").says("503", checkNetwork)
}
