package doctor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/version"
	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/server"
)

// This file prints the report. It names the kind of each service, and never its URL.

// An outcome starts a line of the report.
type outcome string

const (
	passed   outcome = "ok"
	failed   outcome = "FAIL"
	skipped  outcome = "skip"
	knownGap outcome = "gap"
	info     outcome = "info"
)

// A report prints results and counts them.
type report struct {
	out    io.Writer
	censor censor
	counts map[outcome]int
}

func newReport(out io.Writer, settings server.Settings) *report {
	return &report{out: out, censor: newCensor(os.Environ(), settings.Store, settings.Memory), counts: map[outcome]int{}}
}

// printf ignores a failure to write. The run must go on to its clean-up even if nobody reads.
func (r *report) printf(format string, args ...any) { _, _ = fmt.Fprintf(r.out, format, args...) }

func (r *report) header(settings server.Settings, names throwaway) {
	r.printf("Hearth %s%s, %s, %s/%s\n", version.Number, revision(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	r.printf("time    %s\n", time.Now().UTC().Format(time.RFC3339))
	r.printf("store   %s\n", storeKind(settings.Store))
	r.printf("memory  %s\n", bankKind(cmp.Or(settings.Memory, settings.Store)))
	r.printf("topic   %s\n", topicKind(settings.Topic))
	r.printf("queue   %s\n", queueKind(settings.Queue))
	r.printf("app     %s\n\n", names.app)
}

// revision names the commit that the binary was built from, if Go recorded it.
func revision() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			return fmt.Sprintf(" (%.12s)", setting.Value)
		}
	}
	return ""
}

func (r *report) pass(title string, took time.Duration) {
	r.note(passed, fmt.Sprintf("%s (%v)", title, took.Round(time.Millisecond)))
}

func (r *report) fail(title string, took time.Duration, cause error, advice string) {
	r.note(failed, fmt.Sprintf("%s (%v)", title, took.Round(time.Millisecond)))
	r.printf("      cause: %s\n", r.censor.quote(cause.Error()))
	r.printf("      to do: %s\n", advice)
}

// note prints one line. Its text is Hearth's own, but for the name of a model.
func (r *report) note(kind outcome, text string) {
	r.counts[kind]++
	r.printf("%-5s %s\n", kind, oneLine(text))
}

func (r *report) summary(interrupted bool) {
	verdict := "PASSED"
	if interrupted {
		verdict = "INTERRUPTED"
	} else if r.counts[failed] > 0 {
		verdict = "FAILED"
	}
	r.printf("\n%s. Checks passed: %d, failed: %d. Known gaps: %d.\n", verdict, r.counts[passed], r.counts[failed], r.counts[knownGap])
}

const notConfigured = "not configured"

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme
}

func storeKind(url string) string {
	if url == "" {
		return notConfigured
	}
	switch schemeOf(url) {
	case "memory":
		return "this process's memory"
	case "sqlite":
		return "SQLite"
	case "postgres", "postgresql":
		return "PostgreSQL"
	case "mysql":
		return "MySQL or MariaDB"
	case "firestore":
		return "Firestore" + emulated("FIRESTORE_EMULATOR_HOST")
	case "vertex":
		return "Vertex AI Sessions" + emulated(vertexapi.EmulatorVariable)
	default:
		return "a store of unknown kind"
	}
}

func bankKind(url string) string {
	if url == "" {
		return notConfigured
	}
	switch schemeOf(url) {
	case "vertex":
		return "Vertex AI Memory Bank" + emulated(vertexapi.EmulatorVariable)
	case "rag":
		return "Vertex AI RAG" + emulated(vertexapi.EmulatorVariable)
	default:
		return "Hearth's own bank, in " + storeKind(url)
	}
}

func topicKind(topic string) string {
	if topic == "" {
		return notConfigured
	}
	return "Pub/Sub" + emulated("PUBSUB_EMULATOR_HOST")
}

func queueKind(queue string) string {
	if queue == "" {
		return notConfigured
	}
	return "Cloud Tasks" + emulated(googleapi.TasksEmulatorVariable)
}

// emulated marks a service that a variable redirects, so that nobody takes the report for one on the real thing.
func emulated(variable string) string {
	if os.Getenv(variable) == "" {
		return ""
	}
	return " (emulated)"
}
