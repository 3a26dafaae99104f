package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/issuertest"
	"github.com/hearth/hearth/sessionstore"
)

func TestASignedInUserReachesOnlyTheirOwn(t *testing.T) {
	cloud, issuer := exampleCloud(t), issuertest.Start(t)
	server := serve(t, cloud, examplesDir(), "--auth=oidc", "--oidc-issuer", issuer.URL, "--oidc-audience", issuertest.Audience)
	eventually(t, "the look for stored runs, at the start", func() bool { return cloud.Proxy.Counts().Reads == 1 })
	cloud.Proxy.Reset()
	u1, theirs := server.With("Authorization", issuer.Bearer("u1", nil)), sessionstore.Key{App: "research", User: "u2", ID: "s1"}
	u1.Do("GET", client.UserPath(theirs.Owner())+"/sessions", "").Fails(403, "forbidden", "another user")
	u1.Say(theirs, "hello").Fails(403, "forbidden", "another user")
	server.Say(research, "hello").Fails(401, "unauthenticated", "Bearer")
	u1.Do("POST", "/tasks/sweep", "").Fails(404, "no_such_route", "")
	apitest.Equal(t, "calls to Firestore", cloud.Proxy.Counts().Calls, 0)
	apitest.Contains(t, "their own turn", u1.Say(research, "What is 6 * 7?").Answer(), "42")
}

func TestTelemetryIsOutBeforeTheResponseAndHoldsNoText(t *testing.T) {
	var mu sync.Mutex
	received := map[string]string{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		received[r.URL.Path] += string(body)
	}))
	defer collector.Close()
	sent := func(signal string) string {
		mu.Lock()
		defer mu.Unlock()
		return received["/v1/"+signal]
	}
	cloud := exampleCloud(t)
	env := append(cloud.Env(), "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "GOOGLE_CLOUD_PROJECT=demo", "GOOGLE_API_KEY=hush-key")
	server := launch(t, command(t, binary(t, "cmd/hearth-server"), env, "--agents", examplesDir(), "--telemetry=otlp", "--log-level=debug"), freePort(t))

	const trace = "0123456789abcdef0123456789abcdef"
	api := server.With("Traceparent", "00-"+trace+"-0123456789abcdef-01")
	cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Fail: proxy.Refuse, Code: codes.AlreadyExists, Times: 1})
	api.Say(research, "Save a note titled Plans: hush", `"stateDelta":{"temp:token":"hush"}`).OK()
	apitest.Contains(t, "spans", sent("traces"), "request POST /run", "turn research", "model gemini-", "tool save_note", "store commit", "\x01\x23\x45\x67\x89\xab\xcd\xef\x01")
	api.Do("POST", client.SessionPath(research)+"/end", "").OK()
	cloud.Gemini.Inject(scripted.Fault{Status: 403})
	api.Say(research, "hush").Fails(502, "model_failed", "403")
	apitest.Equal(t, "signal", server.cmd.Process.Signal(syscall.SIGTERM), nil)
	<-server.exited
	apitest.Contains(t, "metrics", sent("metrics"), "hearth.turn.duration", "hearth.model.tokens", "hearth.store.conflicts", "hearth.memory.lag")
	apitest.Equal(t, "a secret shows", strings.Contains(sent("traces")+sent("metrics")+server.printed(), "hush"), false)

	var failure map[string]any
	for line := range strings.Lines(server.printed()) {
		var entry map[string]any
		apitest.Equal(t, line, json.Unmarshal([]byte(line), &entry), nil)
		if entry["severity"] == "ERROR" {
			failure = entry
		}
	}
	apitest.Equal(t, "the error's line", [3]any{failure["message"], failure["outcome"], failure["logging.googleapis.com/trace"]},
		[3]any{"request", "model_failed", "projects/demo/traces/" + trace})
}

func TestDoctorSaysHowToMendWhatItFinds(t *testing.T) {
	cloud, issuer := exampleCloud(t), issuertest.Start(t)
	flags := []string{"doctor", "--agents", examplesDir(), "--auth=oidc", "--oidc-issuer", issuer.URL, "--oidc-audience=demo"}
	output, err := hearth(t, cloud.Env(), "", flags...)
	apitest.Equal(t, output, err, nil)
	apitest.Contains(t, "a sound set-up", output, "ok    store: the index for the sweep", "ok    memory", "ok    model gemini-", "ok    sign-in")
	documents, _ := cloud.Proxy.Documents(t.Context())
	apitest.Equal(t, "documents left behind", len(documents), 0)

	unindexed := emulator.New(t, emulator.Options{Indexes: `{"indexes":[],"fieldOverrides":[]}`})
	unindexed.Gemini.Inject(scripted.Fault{Status: 403})
	issuer.Down.Store(true)
	output, err = hearth(t, unindexed.Env(), "", flags...)
	apitest.Equal(t, "succeeded", err == nil, false)
	apitest.Contains(t, "a broken set-up", output, "FAIL  store: the index for the sweep", "firestore.indexes.json", "FAIL  model", "FAIL  sign-in", "3 of the checks")

	output, _ = hearth(t, nil, "", "doctor")
	apitest.Contains(t, "no settings", output, "FAIL  settings", "--store")
}
