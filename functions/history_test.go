package functions_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestArtifactRoutes(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api, files := w.start(), chatPath+"/artifacts"
		api.Do("GET", files, "").Fails(404, "session_not_found", "s1")
		api.Do("POST", chatPath, "").OK()
		apitest.Equal(t, "none", api.Do("GET", files, "").Body, "[]")
		api.Do("POST", files, `{"filename":"a/b.html","artifact":{"text":"<b>"}}`).OK()
		const second = `{"filename":"a/b.html","artifact":{"inline_data":{"mime_type":"text/html","data":"-_8"}},"customMetadata":{"by":"me"}}`
		for range 2 {
			apitest.Contains(t, "saved", api.Keyed("k").Do("POST", files, second).OK().Body, `"version":1`, `"by":"me"`, `"mimeType":"text/html"`)
		}
		for path, want := range map[string]string{
			"": `["a/b.html"]`, "/a/b.html": `"data":"+/8="`, "/a%2Fb.html?version=0": `{"text":"<b>"}`, "/a/b.html/versions": "[0,1]",
			"/a/b.html/versions/0": `{"text":"<b>"}`, "/a/b.html/versions/latest": `"+/8="`, "/a/b.html/versions/metadata": `[{"version":0,`,
			"/a/b.html/versions/1/metadata": `"customMetadata":{"by":"me"}`,
		} {
			response := api.Do("GET", files+path, "").OK()
			apitest.Contains(t, path, response.Body, want)
			apitest.Equal(t, "type", response.Header.Get("Content-Type"), "application/json")
		}
		api.Do("GET", files+"/a/b.html/versions/2", "").Fails(404, "artifact_not_found", "a/b.html")
		api.Do("GET", files+"/a/b.html/versions/-1", "").Fails(400, "invalid_input", "version")
		api.Do("POST", files, `{"filename":"c"}`).Fails(400, "invalid_input", "needs text")
		api.Do("POST", files, `{"filename":"user:cv","artifact":{"text":"mine"}}`).OK()
		export := api.Do("GET", userPath+"/export", "").OK().Body
		apitest.Equal(t, "the export is JSON", json.Valid([]byte(export)), true)
		apitest.Contains(t, "export", export, `"filename":"user:cv"`, `{"text":"<b>"}`)
		api.Do("DELETE", files+"/a/b.html", "").OK()
		apitest.Equal(t, "left", api.Do("GET", files, "").Body, `["user:cv"]`)
	})
}

func TestRewindAndFork(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		api.Say(chat, "hi", `"stateDelta":{"lang":"fi"}`).OK()
		second := api.Keyed("k").Say(chat, "use order").Events()[0].InvocationID
		cut := `{"beforeInvocationId":"` + second + `","sessionId":"copy"}`
		apitest.Equal(t, "fork", apitest.Outline(api.Do("POST", chatPath+"/fork", cut).Session().Events), "user:hi clerk:heard hi")
		api.Do("POST", chatPath+"/fork", cut).Fails(409, "session_exists", "copy")
		api.Do("POST", chatPath+"/fork?recent=x", `{"sessionId":"whole"}`).Fails(400, "invalid_input", "recent")
		apitest.Equal(t, "a fork's last event", apitest.Outline(api.Do("POST", chatPath+"/fork?recent=1", `{"sessionId":"whole"}`).Session().Events), "clerk:done")
		apitest.Equal(t, "all that it copied", len(api.Do("GET", sessionsPath+"/whole", "").Session().Events), 6)
		api.Do("POST", chatPath+"/rewind", "{}").Fails(400, "invalid_input", "beforeInvocationId")
		api.Do("POST", chatPath+"/rewind", `{"beforeInvocationId":"x"}`).Fails(404, "invocation_not_found", "x")
		rewound := api.Do("POST", chatPath+"/rewind", cut)
		apitest.Contains(t, "rewind", rewound.OK().Body, `"state":{"lang":"fi"}`, `"rewindBeforeInvocationId":"`+second)
		api.Keyed("k").Say(chat, "use order").Fails(409, "turn_rewound", "rewound")
		apitest.Equal(t, "current", apitest.Outline(api.Do("GET", chatPath+"?view=current", "").Session().Events), "user:hi clerk:heard hi")
		api.Say(chat, "bye").OK()
		apitest.Equal(t, "what the model sees", len(w.lastRequest().Contents), 3)

		running := w.startSlow(api.API)
		api.Do("POST", chatPath+"/rewind", cut).Fails(409, "session_busy", "busy")
		w.release()
		running().OK()
	})
}

func TestAnExportLeavesOutAnArtifactThatIsSavedWhileItIsRead(t *testing.T) {
	w, watch := inMemory(t), &meter{}
	api, other := w.start(watch.attach), w.start()
	api.Say(chat, "hi").OK()
	watch.reset(func(_ context.Context, loads int) error {
		if loads == 1 {
			other.Do("POST", chatPath+"/artifacts", `{"filename":"late","artifact":{"text":"x"}}`).OK()
		}
		return nil
	})
	export := api.Do("GET", chatPath+"/export", "").OK().Body
	apitest.Contains(t, "the export", export, "heard hi", `"artifacts":[]`)
	apitest.Contains(t, "the next one", other.Do("GET", chatPath+"/export", "").OK().Body, `"late"`)
}
