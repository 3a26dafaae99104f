package gemini_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
)

// setEnv replaces Google's variables. The search for default credentials stops at a missing file.
func setEnv(t *testing.T, settings ...string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "GOOGLE_") || strings.HasPrefix(name, "GEMINI_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json"))
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func TestSettings(t *testing.T) {
	const useVertex, project = "GOOGLE_GENAI_USE_VERTEXAI=True", "GOOGLE_CLOUD_PROJECT=p"
	for name, test := range map[string]struct {
		env  []string
		cfg  gemini.Config
		want string
	}{
		"key with a newline":   {env: []string{"GOOGLE_API_KEY=a\n", "GOOGLE_GENAI_API_KEY=b", project}, want: "/v1 a"},
		"GEMINI_API_KEY":       {env: []string{"GEMINI_API_KEY=a"}, want: "/v1 a"},
		"GOOGLE_GENAI_API_KEY": {env: []string{"GOOGLE_GENAI_API_KEY=b"}, want: "/v1 b"},
		"a given key wins":     {env: []string{useVertex, project, "GOOGLE_API_KEY=a"}, cfg: gemini.Config{APIKey: "c"}, want: "/v1 c"},
		"enterprise overrides": {env: []string{useVertex, "GOOGLE_GENAI_USE_ENTERPRISE=0", "GOOGLE_API_KEY=a"}, want: "/v1 a"},
		"Vertex by key":        {env: []string{useVertex, "GOOGLE_API_KEY=a"}, want: "/v1beta1/publishers/google a"},
		"Vertex by project": {env: []string{project, "GOOGLE_API_KEY=a"}, cfg: gemini.Config{Credentials: testCredentials()},
			want: "/v1beta1/projects/p/locations/global/publishers/google Bearer token"},
		"Vertex location": {env: []string{project, "GOOGLE_CLOUD_LOCATION=eu"}, cfg: gemini.Config{Credentials: testCredentials()},
			want: "/v1beta1/projects/p/locations/eu/publishers/google Bearer token"},
	} {
		t.Run(name, func(t *testing.T) {
			seen, server := make(chan string, 5), scripted.New()
			url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				prefix, _, _ := strings.Cut(r.URL.Path, "/models/")
				seen <- prefix + " " + r.Header.Get("X-Goog-Api-Key") + r.Header.Get("Authorization")
				server.ServeHTTP(w, r)
			}))
			setEnv(t, append(test.env, "GOOGLE_GEMINI_BASE_URL="+url, "GOOGLE_VERTEX_BASE_URL="+url)...)
			model, err := gemini.New(t.Context(), "", test.cfg)
			if err != nil {
				t.Fatal(err)
			}
			rig{model: model}.ask(t, hi()).must(t)
			equal(t, <-seen, test.want)
		})
	}
}

func TestNoCredentials(t *testing.T) {
	for _, test := range []struct {
		env    []string
		looked bool
	}{
		{},
		{env: []string{"GOOGLE_CLOUD_PROJECT=p"}},
		{env: []string{"GOOGLE_GENAI_USE_VERTEXAI=1"}},
		{env: []string{"GOOGLE_GENAI_USE_VERTEXAI=1", "GOOGLE_CLOUD_PROJECT=p"}, looked: true},
	} {
		setEnv(t, test.env...)
		_, err := gemini.New(t.Context(), "", gemini.Config{})
		if !errors.Is(err, gemini.ErrNoCredentials) || strings.Contains(err.Error(), "missing.json") != test.looked {
			t.Errorf("%v: error = %v", test.env, err)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	setEnv(t)
	for want, cfg := range map[string]gemini.Config{
		"base URL":       {APIKey: testKey, BaseURL: "localhost:1/?key=" + testKey},
		"retry":          {APIKey: testKey, Retry: gemini.Retry{Attempts: -1}},
		"need a project": {APIKey: testKey, Location: "eu"},
		"exclusive":      {APIKey: testKey, Project: "p", Credentials: testCredentials()},
	} {
		if _, err := gemini.New(t.Context(), "", cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), testKey) {
			t.Errorf("error = %v, want %q and no key", err, want)
		}
	}
}

func TestQuotedKeyIsHidden(t *testing.T) {
	got := rig{model: newModel(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "suspended: "+testKey, http.StatusForbidden)
	}), false)}.ask(t, hi())
	got.wantFailure(t, 403)
	if !strings.Contains(got.err.Error(), "suspended: [API key]") {
		t.Errorf("error = %v", got.err)
	}
}

func TestModelsByName(t *testing.T) {
	models := newModel(t, scripted.New(), true).Client().Models()
	if model, err := models("gemini 3?"); model != nil || err == nil {
		t.Errorf("a bad name gave %v, %v", model, err)
	}
	retired, err := models("gemini-2.5-flash")
	if err != nil {
		t.Fatal(err)
	}
	got := generate(t, retired, &agent.ModelRequest{Contents: genai.Text("hi")})
	if failure, ok := errors.AsType[*agent.ModelError](got.err); !ok || failure.Status != http.StatusNotFound {
		t.Errorf("error = %v", got.err)
	}
}

func TestConnectionsLastForEightyTurns(t *testing.T) {
	const turns = 80
	var peers sync.Map
	server := scripted.New()
	model := newModel(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		server.ServeHTTP(w, r)
	}), false)
	for range 2 {
		var arrived, done sync.WaitGroup
		arrived.Add(turns)
		server.Respond(func(context.Context, *scripted.Request) *scripted.Reply {
			arrived.Done()
			arrived.Wait()
			return nil
		})
		for range turns {
			done.Go(func() { equal(t, rig{model: model, stream: true}.ask(t, hi()).err, nil) })
		}
		done.Wait()
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	// Go's default pool would make 158. A few may be lost to a slow machine.
	if connections > turns+turns/4 {
		t.Errorf("two waves of %d turns used %d connections", turns, connections)
	}
}
