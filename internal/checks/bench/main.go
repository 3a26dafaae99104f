// Command bench runs this release of Hearth, the last release and ADK Python side by side, and prints their figures
// with the targets. Each gets the same Firestore emulator, instant model, agents and requests. It reads /proc, so it needs Linux.
//
// The table in measures.go lists what is measured. A measure is taken of one program at a time, in a rig of its own.
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Python   string   `env:"HEARTH_TEST_PYTHON" help:"A Python with google-adk and google-cloud-firestore. Without it, ADK is left out."`
	Server   string   `type:"existingfile" help:"The binary to measure. Default: cmd/hearth-server, built as it is deployed."`
	Released string   `type:"existingfile" help:"The last release's hearth-server. Default: it is built from git's history."`
	Without  []string `enum:"released,adk" help:"The programs to leave out: released, adk or both."`
	Only     string   `placeholder:"REGEXP" help:"Take only the measures whose names match, such as '^(ADK|Turn):'."`
}

func main() {
	var o options
	command := kong.Parse(&o, kong.Name("bench"))
	command.FatalIfErrorf(o.run())
}

func (o options) run() error {
	chosen, err := choose(measures, o.Only)
	if err != nil {
		return err
	}
	w, err := newWorkshop(o)
	if err != nil {
		return err
	}
	defer w.close()

	if err := warmEmulator(w); err != nil {
		return err
	}

	// Go on after a failure, so that it does not cost the figures of a long run.
	var results []result
	var failures []error
	for _, m := range chosen {
		taken, err := o.takeOfEach(m, w)
		results = append(results, taken)
		failures = append(failures, err)
	}
	printErr := printTable(os.Stdout, results)
	return errors.Join(append(failures, printErr)...)
}

// warmEmulator gives the emulator some work that is not measured. Java is slow until it has compiled
// its hot code, and a slow store would count against whichever program was measured first.
func warmEmulator(w *workshop) error {
	work := warm("", func(s *server) (float64, error) { return 0, s.crowd(80, "note", 20) })
	_, err := takeInNewRig(measure{take: work}, w, hearth)
	return err
}

// choose returns the measures that --only asks for.
func choose(all []measure, only string) ([]measure, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	var chosen []measure
	for _, m := range all {
		named := m.name == only
		matched := !m.onlyByName && pattern.MatchString(m.name)
		if named || matched {
			chosen = append(chosen, m)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("--only: no measure matches %q", only)
	}
	return chosen, nil
}

// takeOfEach takes a measure of each program that it applies to, and reports its progress.
func (o options) takeOfEach(m measure, w *workshop) (result, error) {
	taken := result{measure: m, figures: map[program][]figure{}}
	var failures []error
	for _, p := range m.of {
		if o.leavesOut(p) {
			continue
		}
		start := time.Now()
		figures, err := takeInNewRig(m, w, p)
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s, of %s: FAILED\n", m.name, p)
			failures = append(failures, fmt.Errorf("%s, of %s: %w", m.name, p, err))
			continue
		}
		fmt.Fprintf(os.Stderr, "%s, of %s: %s (took %.0f s)\n", m.name, p, format(figures[0].value), time.Since(start).Seconds())
		taken.figures[p] = figures
	}
	return taken, errors.Join(failures...)
}

func (o options) leavesOut(p program) bool {
	lacksPython := p == adk && o.Python == ""
	return lacksPython || slices.Contains(o.Without, string(p))
}

func takeInNewRig(m measure, w *workshop, p program) ([]figure, error) {
	r, err := newRig(w, p)
	if err != nil {
		return nil, err
	}
	figures, err := m.take(r)
	r.close()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, r.serversOutput())
	}
	return figures, nil
}
