package e2e

import (
	"bufio"
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// This file runs "hearth doctor --full" as a user does. The tests of each check are in internal/app/doctor.

func TestTheFullDoctorPassesOnALocalCloudOfItsOwn(t *testing.T) {
	cloud := exampleCloud(t)
	cloud.NeedPubSub(t)
	// Lend it the emulators that are running, so that it need not start its own.
	if _, err := cloud.Topic(t.Context(), emulator.Subscription{}); err != nil {
		t.Fatal(err)
	}
	env := slices.DeleteFunc(cloud.Env(), func(variable string) bool { return !strings.Contains(variable, "_EMULATOR_HOST=") })
	for flags, want := range map[string][]string{
		"":                                {"store   Firestore (emulated)", "memory  Vertex AI Memory Bank (emulated)"},
		"--embedder gemini-embedding-001": {"ok    memory: the vector index"},
		"--store vertex://demo/us-central1/1 --memory rag://demo/us-central1/1": {"gap   store: Vertex AI Sessions", "Vertex AI RAG"},
	} {
		output, err := hearth(t, env, "", strings.Fields("doctor --full --emulator "+flags)...)
		apitest.Equal(t, output, err, nil)
		apitest.Contains(t, flags, output, append(want, "ok    topic: publish", "ok    queue: the worker accepts", "ok    model gemini-3.8-flash: a tool call", "PASSED")...)
	}
}

func TestTheFullDoctorTakesTheVariablesOfAServer(t *testing.T) {
	cloud := exampleCloud(t)
	env := append(cloud.Env(), "HEARTH_FULL=true", "HEARTH_AGENTS="+examplesDir())
	output, err := hearth(t, env, "", "doctor")
	apitest.Equal(t, output, err, nil)
	apitest.Contains(t, "a sound set-up", output, "ok    agents: load", "ok    model gemini-3.8-flash: a tool call", "PASSED")

	const key = "a-key-of-the-test"
	cloud.Gemini.Refuse(func(*scripted.Request) *scripted.Refusal {
		return &scripted.Refusal{Status: 403, Message: "neither " + key + " nor open-sesame is valid"}
	})
	output, err = hearth(t, append(env, "GOOGLE_API_KEY="+key, "PGPASSWORD=open-sesame"), "", "doctor")
	apitest.Equal(t, "succeeded", err == nil, false)
	apitest.Contains(t, "a bad key", output, "HTTP 403", "neither [API key] nor [hidden] is valid", "1 of the checks failed")
	expectNoDocuments(t, cloud)
}

func expectNoDocuments(t *testing.T, cloud *emulator.Cloud) {
	t.Helper()
	documents, err := cloud.Proxy.Documents(t.Context())
	apitest.Equal(t, "listing the documents", err, nil)
	apitest.Equal(t, "documents left behind", len(documents), 0)
}

// In "hearth doctor --full | tee report.txt", Ctrl-C also ends the reader.
func TestTheFullDoctorCleansUpAfterCtrlCWithNoReader(t *testing.T) {
	cloud := exampleCloud(t)
	asked := make(chan struct{}, 1)
	cloud.Gemini.Respond(func(ctx context.Context, _ *scripted.Request) *scripted.Reply {
		asked <- struct{}{}
		<-ctx.Done()
		return nil
	})
	cmd := command(t, binary(t, "cmd/hearth"), cloud.Env(), "doctor", "--full")
	pipe, err := cmd.StdoutPipe()
	apitest.Equal(t, "the pipe", err, nil)
	apitest.Equal(t, "the start", cmd.Start(), nil)
	lines := bufio.NewScanner(pipe)
	for !strings.HasPrefix(lines.Text(), "info  model") {
		if !lines.Scan() {
			t.Fatal("the report ended before the model's checks")
		}
	}
	<-asked
	documents, _ := cloud.Proxy.Documents(t.Context())
	apitest.Equal(t, "the run has written", len(documents) > 0, true)

	apitest.Equal(t, "closing the pipe", pipe.Close(), nil)
	apitest.Equal(t, "the signal", cmd.Process.Signal(os.Interrupt), nil)
	_ = cmd.Wait()
	apitest.Equal(t, "the exit status", cmd.ProcessState.ExitCode(), 1)
	expectNoDocuments(t, cloud)
}

func TestTheFullDoctorSaysWhatIsNotSetUp(t *testing.T) {
	const app = "hearth-doctor-abcdefghijklmnop"
	for flags, test := range map[string]struct {
		passes bool
		says   string
	}{
		"--full --store memory:":                  {true, "skip  model: not configured"},
		"--full --store memory: --model gemini-3": {false, "no Gemini credentials"},
		"--full":     {false, "--store (HEARTH_STORE): it is required"},
		"--emulator": {false, "--emulator goes with --full"},
		"--full --emulator --store sqlite:real.db":  {false, "leave out --store"},
		"--full --emulator --memory sqlite:real.db": {false, "leave out --memory"},
		"--store sqlite:a.db --clean-up shop":       {false, "takes the app name at the top of a report"},
		"--store sqlite:a.db --clean-up " + app:     {true, "ok    clean-up: nothing is left in the store"},
	} {
		output, err := hearth(t, nil, "", strings.Fields("doctor "+flags)...)
		apitest.Equal(t, flags+" passed", err == nil, test.passes)
		apitest.Contains(t, flags, output, test.says)
	}
	// That variable is "hearth dev"'s too.
	output, err := hearth(t, []string{"HEARTH_EMULATOR=true"}, "", "doctor", "--store", "memory:")
	apitest.Equal(t, output, err, nil)
}
