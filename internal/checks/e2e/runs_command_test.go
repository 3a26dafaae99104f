package e2e

// This file tests "hearth runs" against a real server.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// A runsCommand runs "hearth runs" against one server.
type runsCommand struct {
	t      *testing.T
	server *process
}

func (c runsCommand) try(args ...string) (string, error) {
	output, err := hearth(c.t, []string{"HEARTH_URL=" + c.server.URL}, "", append([]string{"runs"}, args...)...)
	return strings.TrimSuffix(output, "\n"), err
}

func (c runsCommand) ok(args ...string) string {
	c.t.Helper()
	output, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("%q: %v: %s", args, err, output)
	}
	return output
}

func (c runsCommand) fails(cause string, args ...string) {
	c.t.Helper()
	output, err := c.try(args...)
	if err == nil || !strings.Contains(output, cause) {
		c.t.Errorf("%q gave %v and %q, want a failure about %q", args, err, output, cause)
	}
}

func (c runsCommand) show(session, id string) (run sessionstore.Run) {
	c.t.Helper()
	apitest.Equal(c.t, "decoding a run", json.Unmarshal([]byte(c.ok("show", session, id)), &run), nil)
	return run
}

func TestRunsCommands(t *testing.T) {
	o := newSQLiteOffice(t)
	runs := runsCommand{t, o.start(binary(t, "cmd/hearth"), "a")}

	id, answer, _ := strings.Cut(runs.ok("create", "s", "pay", "gas", "--create-session", "--wait"), "\n")
	apitest.Equal(t, "answer", answer, "answered pay gas")
	apitest.Equal(t, "the answer that show prints", runs.show("s", id).Answer, answer)
	runs.fails("already succeeded", "cancel", "s", id)

	at := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	create := []string{"create", "other", "shipped", "--at", at, "--trigger=parcel", "--create-session", "--idempotency-key=k"}
	id = runs.ok(create...)
	apitest.Equal(t, "the id of a repeat", runs.ok(create...), id)
	apitest.Equal(t, "trigger", runs.show("other", id).Trigger, "parcel")
	runs.ok("cancel", "other", id)
	apitest.Equal(t, "list", runs.ok("list", "other"), "other\t"+id+"\tcancelled\t"+at+"\tonce\tshipped")

	id = runs.ok("create", "s", "later", "--delay=48h")
	apitest.Equal(t, "delay", time.Until(runs.show("s", id).RunAt).Round(time.Hour), 48*time.Hour)
	runs.ok("create", "s", "yearly", "--cron", "0 9 1 JUL *", "--time-zone=Asia/Tokyo")
	apitest.Contains(t, "list", runs.ok("list"), "shipped", "-07-01T00:00:00Z\t0 9 1 JUL * Asia/Tokyo\tyearly")

	runs.fails("waits for an approval", "create", "s", "refund gas", "--wait")
	o.cloud.Gemini.Inject(scripted.Fault{Status: http.StatusBadRequest})
	runs.fails("the run failed with", "create", "s", "hello", "--wait")
	runs.fails("--at is empty", "create", "s", "hello", "--at=")
	runs.fails("never ends", "create", "s", "hello", "--cron=* * * * *", "--wait")
	runs.fails("--at and --delay", "create", "s", "hello", "--at", at, "--delay=1s")
	runs.fails("runAt", "create", "s", "hello", "--at=tomorrow")
	runs.fails("delaySeconds", "create", "s", "hello", "--delay=-1s")
	runs.fails("0 to 23", "create", "s", "hello", "--cron=0 24 * * *")
	runs.fails("timeZone", "create", "s", "hello", "--cron=0 9 * * *", "--time-zone=Mars")
	runs.fails("not found", "create", "mistyped", "hello")
	runs.fails("not found", "show", "s", "mistyped")
	runs.fails("not found", "cancel", "s", "mistyped")
}

func TestRunsCommandsKeepTextFromTheTerminalAndListEveryPage(t *testing.T) {
	runs := runsCommand{t, newSQLiteOffice(t).start(binary(t, "cmd/hearth"), "a")}
	output := runs.ok("create", "s", "red\x1b[31m\u009b\r\nnext\tcolumn", "--create-session", "--wait")
	id, _, _ := strings.Cut(output, "\n")
	list := runs.ok("list")
	for _, text := range []string{output, list, runs.ok("show", "s", id)} {
		if !strings.Contains(text, "column") || strings.ContainsAny(text, "\x1b\u009b\r") {
			t.Errorf("the command printed %q", text)
		}
	}
	apitest.Equal(t, "tabs and line breaks in the list", [2]int{strings.Count(list, "\t"), strings.Count(list, "\n")}, [2]int{5, 0})

	const more = 100
	for i := range more {
		session := sessionstore.Key{App: "bills", User: "user", ID: fmt.Sprint("s", i%3)}
		request := client.NewRun{Message: agent.Text("later"), DelaySeconds: 3600, CreateSession: true}
		_, err := client.Client{URL: runs.server.URL}.CreateRun(t.Context(), session, request)
		apitest.Equal(t, "creating a run", err, nil)
	}
	apitest.Equal(t, "lines", len(strings.Split(runs.ok("list"), "\n")), 1+more)
}
