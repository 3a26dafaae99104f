package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
)

func TestFiftyTurnsAtOnceOnOneSQLiteFile(t *testing.T) {
	b, store := newBilling(t), "--store="+teststores.SQLiteURL(t)
	fiftyAtOnce(t, serve(t, b.cloud, b.agents, store), serve(t, b.cloud, b.agents, store))
}

// Each is the same session, in the units and the base64 of one of ADK's runtimes.
var adkSessions = map[string]string{
	"python.json": `{"id":"python","app_name":"tutor","user_id":"user","state":{"city":"Oulu","user:a":1},"last_update_time":1790000000.5,"events":[
{"id":"e1","invocation_id":"i","author":"user","timestamp":1790000000.5,"content":{"role":"user","parts":[{"inline_data":{"mime_type":"image/png","data":"-_8="}}]}}]}`,
	"go.json": "\ufeff" + `{"id":"go","appName":"tutor","userId":"user","state":{"city":"Oulu"},"lastUpdateTime":1790000000,"events":[` + "\r\n" +
		`{"id":"e1","invocationId":"i","author":"user","usageMetadata":null,"content":{"role":"user","parts":[{"inlineData":{"mimeType":"image/png","data":"+/8="}}]}}]}`,
	"js.json": `{"sessions":[{"id":"js","appName":"tutor","userId":"user","state":{"city":"Oulu"},"lastUpdateTime":1790000000500,"events":[
{"id":"e1","invocationId":"i","author":"user","timestamp":1790000000500,"content":{"role":"user","parts":[{"inlineData":{"mimeType":"image/png","data":"+/8"}}]}}]}]}`,
}

func TestSessionsCommands(t *testing.T) {
	store, copied := teststores.SQLiteURL(t), teststores.SQLiteURL(t)
	server := dev(t, "--store", store)
	sessions := func(stdin string, args ...string) string {
		t.Helper()
		output, err := hearth(t, []string{"HEARTH_URL=" + server.URL, "HEARTH_APP=tutor"}, stdin, append([]string{"sessions"}, args...)...)
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, output)
		}
		return output
	}
	key := sessionstore.Key{App: "tutor", User: "user", ID: "s"}
	server.Say(key, "Teach me planets").OK()
	second := server.Say(key, "Teach me rivers").Events()[0].InvocationID
	apitest.Contains(t, "show", sessions("", "show", "s"), "["+second+"]", "saved sheet.md, version 1", `"current_topic": "rivers"`)
	apitest.Equal(t, "fork", sessions("", "fork", "s", "--before", second, "--as", "f"), "f\n")
	sessions("", "rewind", "s", "--before", second)
	apitest.Equal(t, "import", sessions(sessions("", "export", "s"), "import", "-", "--as", "moved"), "moved\n")
	sessions("", "delete", "s")
	apitest.Equal(t, "list", regexp.MustCompile(`\t.*`).ReplaceAllString(sessions("", "list"), ""), "moved\nf\n")

	dir := writeFiles(t, adkSessions)
	for name := range adkSessions {
		sessions("", "import", filepath.Join(dir, name))
		export := sessions("", "export", strings.TrimSuffix(name, ".json"))
		apitest.Contains(t, name, export, `"data":"+/8="`, `"initialState":{"city":"Oulu"}`)
		apitest.Equal(t, name+" has its time", strings.Contains(export, `"timestamp":1790000000.500000`), name != "go.json")
	}

	server.kill()
	apitest.Contains(t, "copy", sessions("", "copy", "--from", store, "--to", copied), "Copied")
	server = dev(t, "--store", copied)
	for _, key.ID = range []string{"f", "moved"} {
		apitest.Contains(t, key.ID, server.Say(key, "Show my study sheet").Answer(), "On planets")
	}
}
