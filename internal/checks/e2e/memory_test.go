package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// A deployment is an API and a worker on Google's two emulators. Pub/Sub pushes
// to a relay, which delivers each message to the current worker twice at once.
type deployment struct {
	t      *testing.T
	cloud  *emulator.Cloud
	vertex *vertexai.Server
	agents string
	env    []string
	api    *process
	worker atomic.Pointer[process]
}

func deploy(t *testing.T, memory string, env ...string) *deployment {
	d := &deployment{t: t, cloud: emulator.New(t)}
	d.cloud.NeedFirestore(t)
	d.cloud.NeedPubSub(t)
	relay := httptest.NewServer(http.HandlerFunc(d.relay))
	t.Cleanup(relay.Close)
	if _, err := d.cloud.Topic(t.Context(), emulator.Subscription{PushURL: relay.URL}); err != nil {
		t.Fatal(err)
	}
	d.vertex = vertexai.New(t)
	d.agents = writeFiles(t, map[string]string{"diary/root_agent.yaml": "name: diarist\ninstruction: Listen.\ntools: [{name: preload_memory}]\n"})
	d.cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if r.Agent == agent.FactExtractor {
			return nil
		}
		if strings.Contains(r.Recalled, "Tromsø") && strings.HasSuffix(r.User, "?") {
			return &scripted.Reply{Text: "I recall it."}
		}
		return &scripted.Reply{Text: "Go on."}
	})
	d.env = slices.Concat(d.cloud.Env(), d.vertex.Env(), []string{"HEARTH_MEMORY=" + memory, "HEARTH_LEASE=2s"}, env)
	d.api = d.start()
	d.worker.Store(d.start())
	return d
}

func (d *deployment) start(env ...string) *process {
	return launch(d.t, command(d.t, binary(d.t, "cmd/hearth-server"), slices.Concat(d.env, env), "--agents", d.agents), freePort(d.t))
}

func (d *deployment) relay(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var deliveries sync.WaitGroup
	var failed atomic.Bool
	for range 2 {
		deliveries.Go(func() {
			if response, err := d.worker.Load().Try("POST", "/tasks/save-memory", string(body)); err != nil || response.Status != 200 {
				failed.Store(true)
			}
		})
	}
	deliveries.Wait()
	if failed.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

const fact = "My sister lives in Tromsø."

func (d *deployment) tell(user string) sessionstore.Key {
	key := sessionstore.Key{App: "diary", User: user, ID: "first"}
	d.api.Say(key, fact).OK()
	return key
}

func (d *deployment) copiesOfFact(user sessionstore.User) int {
	var body struct{ Memories []memorybank.Memory }
	d.api.Do("GET", client.UserPath(user)+"/memory", "").Decode(&body)
	return len(slices.DeleteFunc(body.Memories, func(m memorybank.Memory) bool { return !strings.Contains(m.Text, "Tromsø") }))
}

// recalls waits for the save, and wants the fact recalled in a new session and held once.
func (d *deployment) recalls(key sessionstore.Key) {
	d.t.Helper()
	eventually(d.t, "the save", func() bool { return d.copiesOfFact(key.Owner()) > 0 })
	eventually(d.t, "the mark", func() bool { return d.api.Do("POST", client.SessionPath(key)+"/end", "").Body == `{"memory":"saved"}` })
	next := sessionstore.Key{App: key.App, User: key.User, ID: "second"}
	apitest.Equal(d.t, "a new session", d.api.Say(next, "Where does my sister live?").Answer(), "I recall it.")
	apitest.Equal(d.t, "copies", d.copiesOfFact(key.Owner()), 1)
	d.api.Do("DELETE", client.SessionPath(next), "").OK()
}

func TestFactsReachMemoryThroughPubSub(t *testing.T) {
	for name, memory := range map[string]string{"own bank": "", "Memory Bank": "vertex://demo/us-central1/1"} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, memory)

			ended := d.tell("ended")
			apitest.Equal(t, "end", d.api.Do("POST", client.SessionPath(ended)+"/end", "").Body, `{"memory":"queued"}`)
			d.recalls(ended)

			unpublished := d.tell("unpublished")
			lost := d.start("HEARTH_TOPIC=projects/" + d.cloud.Project + "/topics/missing")
			apitest.Equal(t, "end", lost.Do("POST", client.SessionPath(unpublished)+"/end", "").Body, `{"memory":"deferred"}`)
			d.worker.Load().Do("POST", "/tasks/sweep", "").OK()
			d.recalls(unpublished)

			abandoned := d.tell("abandoned")
			d.start("HEARTH_IDLE_AFTER=1ms").Do("POST", "/tasks/sweep", "").OK()
			d.recalls(abandoned)

			interrupted := d.tell("interrupted")
			midway, resume := d.holdSave(memory != "")
			d.api.Do("POST", client.SessionPath(interrupted)+"/end", "").OK()
			eventually(t, "the worker to be midway", midway)
			d.worker.Load().kill()
			resume()
			d.worker.Store(d.start())
			d.recalls(interrupted)
			if memory != "" {
				apitest.Equal(t, "generations", d.vertex.Generations(), 4)
			}
		})
	}
}

func TestFactsAreDistilledOnceFromWhatPubSubDeliversTwice(t *testing.T) {
	d := deploy(t, "", "HEARTH_MEMORY_MODEL=gemini-3.8-flash")
	d.api.confide("ada", "first", "I live in Oulu.")
	eventually(t, "the first fact", func() bool { return d.api.factsOf("ada") == "Lives in Oulu." })
	d.api.confide("ada", "second", "We moved to Tartu.")
	eventually(t, "the fact that replaces it", func() bool { return d.api.factsOf("ada") == "Lives in Tartu." })

	facts := d.api.diaryOf("ada", "?kind=fact&history=true")
	apitest.Equal(t, "the facts, with their history", len(facts), 2)
	for _, each := range facts {
		apitest.Equal(t, "the sources of "+each.Text, len(each.Sources()), 1)
	}
}

// holdSave stops the next save once the bank has its text and before the mark moves.
func (d *deployment) holdSave(inVertex bool) (midway func() bool, resume func()) {
	stored := func(text string) func() bool {
		return func() bool {
			documents, err := d.cloud.Proxy.Documents(d.t.Context())
			if err != nil {
				d.t.Fatal(err)
			}
			for _, document := range documents {
				if strings.Contains(document.Name, "interrupted") && !strings.Contains(document.Name, "/s.") &&
					bytes.Contains(document.Fields["data"].GetBytesValue(), []byte(text)) {
					return true
				}
			}
			return false
		}
	}
	if inVertex {
		return stored("operations/"), d.vertex.Hold()
	}
	return stored("Tromsø"), d.cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Delay: time.Second})
}

func TestCloudEventFunctionSavesMemory(t *testing.T) {
	cloud := exampleCloud(t)
	api, function := startFunction(t, cloud.Env(), "Hearth"), startFunction(t, cloud.Env(), "SaveMemory")
	api.Say(research, "I keep bees").OK()
	incarnation, _, err := cloud.Store().Finish(t.Context(), research)
	apitest.Equal(t, "Finish", err, nil)
	event := function.With("ce-specversion", "1.0").With("ce-id", "1").With("ce-source", "//pubsub.googleapis.com/projects/p/topics/t").
		With("ce-type", "google.cloud.pubsub.topic.v1.messagePublished")
	for _, message := range []string{"junk", fmt.Sprintf(`{"v":1,"app":"research","user":"u1","session":"s1","incarnation":%q}`, incarnation)} {
		event.Do("POST", "/", `{"message":{"data":"`+base64.StdEncoding.EncodeToString([]byte(message))+`"}}`).OK()
	}
	apitest.Contains(t, "memories", api.Do("GET", "/apps/research/users/u1/memory?query=bees", "").OK().Body, "I keep bees")
	apitest.Contains(t, "the log", function.printed(), "can never succeed")
}

func TestExamplesRecallAcrossSessions(t *testing.T) {
	server := dev(t, "--initial-state", `{"user_name":"Ada","preferred_airline":"Heron Air"}`, "--idle-after=400ms")
	run := func(stdin string, args ...string) string {
		t.Helper()
		output, err := hearth(t, []string{"HEARTH_URL=" + server.URL}, stdin, args...)
		apitest.Equal(t, output, err, nil)
		return output
	}
	apitest.Contains(t, "tickets", run("My home airport is Oulu\n/new\nFind a flight to Rome\n", "chat", "tickets"),
		"Memory: saved.", "→ load_memory", "Heron Air, Oulu to Rome, EUR 180")
	apitest.Contains(t, "companion", run("Hello\nMy favourite language is Go\n", "chat", "companion"), "Hello, Ada.")
	apitest.Contains(t, "companion", run("What is my favourite language?\n", "chat", "companion"), "It is Go.")

	run("I keep bees\n", "chat", "research")
	eventually(t, "dev's own sweep", func() bool {
		return strings.Contains(run("", "memory", "search", "bees", "--app=research"), "I keep bees")
	})
	before := strings.Split(run("", "memory", "list", "--app=research"), "\n")
	run("", "memory", "forget", "--app=research", "--", strings.Fields(before[0])[0])
	apitest.Equal(t, "after a forget", run("", "memory", "list", "--app=research"), strings.Join(before[1:], "\n"))

	apitest.Contains(t, "export", run("", "user", "export", "--app=tickets"), `"sessions":[{`, `"memories":[{`)
	if output, err := hearth(t, nil, "", "user", "erase", "--app=tickets", "--url", server.URL); err == nil {
		t.Errorf("erased with no --yes: %s", output)
	}
	run("", "user", "erase", "--app=tickets", "--yes")
	apitest.Contains(t, "export", run("", "user", "export", "--app=tickets"), `"sessions":[],"artifacts":[],"memories":[]`)
}
