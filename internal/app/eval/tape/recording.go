package tape

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file is a recording as it is kept: one file for a case, with each of its runs.

// format is the version of that file.
const format = 1

// A Recording is the calls of each run of one case.
type Recording struct {
	Format int   `json:"hearth_recording"`
	Runs   []run `json:"runs"`

	// public is that of the tapes, in a recording that is new.
	public []byte
}

type run struct {
	Exchanges []*exchange `json:"exchanges"`
}

// Read reads a recording.
func Read(path string) (*Recording, error) {
	data, err := evalset.ReadJSON(path)
	if err != nil {
		return nil, err
	}
	var recording Recording
	err = json.Unmarshal(data, &recording)
	if recording.Format > format {
		return nil, fmt.Errorf("%s: it has format %d, so a newer Hearth recorded it", path, recording.Format)
	}
	if err == nil {
		err = recording.expand()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: it is damaged, or is no recording: %w", path, err)
	}
	return &recording, nil
}

func (r *Recording) expand() error {
	if r.Format != format || len(r.Runs) == 0 {
		return errors.New("it lacks hearth_recording or runs")
	}
	for _, run := range r.Runs {
		last := map[string]request{}
		for _, e := range run.Exchanges {
			if e == nil {
				return errors.New("an exchange is null")
			}
			if !e.Request.isOfModel() {
				continue
			}
			if err := e.Request.restore(last[e.Request.Agent]); err != nil {
				return fmt.Errorf("%s, step %s: %w", e.Stage, e.Step, err)
			}
			last[e.Request.Agent] = e.Request
		}
	}
	return nil
}

func (r request) isOfModel() bool { return r.Tool == "" && r.Toolset == "" }

// The names in request.Same.
const (
	sameInstruction = "instruction"
	sameTools       = "tools"
)

// shortened returns the request without what it repeats of the last, so that a file does not grow with the square of a conversation.
func (r request) shortened(last request) request {
	if len(r.Instruction) > 0 && slices.Equal(r.Instruction, last.Instruction) {
		r.Instruction = nil
		r.Same = append(r.Same, sameInstruction)
	}
	if len(r.Tools) > 0 && bytes.Equal(encoded(r.Tools), encoded(last.Tools)) {
		r.Tools = nil
		r.Same = append(r.Same, sameTools)
	}
	for r.Earlier < min(len(r.Messages), len(last.Messages)) && reflect.DeepEqual(r.Messages[r.Earlier], last.Messages[r.Earlier]) {
		r.Earlier++
	}
	r.Messages = r.Messages[r.Earlier:]
	return r
}

// restore undoes shortened.
func (r *request) restore(last request) error {
	if r.Earlier < 0 || r.Earlier > len(last.Messages) {
		return errors.New("earlier_messages counts more than the last request had")
	}
	if slices.Contains(r.Same, sameInstruction) {
		r.Instruction = last.Instruction
	}
	if slices.Contains(r.Same, sameTools) {
		r.Tools = last.Tools
	}
	r.Messages = slices.Concat(last.Messages[:r.Earlier], r.Messages)
	r.Same = nil
	r.Earlier = 0
	return nil
}

// Recorded returns the recording that live tapes have made, with a run for each.
func Recorded(tapes []*Tape) (*Recording, error) {
	recording := &Recording{Format: format, public: tapes[0].public}
	for _, t := range tapes {
		finished, err := t.finished(time.Now())
		if err != nil {
			return nil, err
		}
		recording.Runs = append(recording.Runs, finished)
	}
	return recording, nil
}

// scriptedVersion is the model version by which the scripted model says what it is.
const scriptedVersion = "scripted"

// IsScripted reports whether the scripted model gave every answer in the recording.
func (r *Recording) IsScripted() bool {
	versions := map[string]bool{}
	for _, run := range r.Runs {
		for _, e := range run.Exchanges {
			var answer reply
			_ = json.Unmarshal(e.Response, &answer) // A tool's response has no version.
			if e.Request.isOfModel() && answer.Refusal == nil {
				versions[answer.ModelVersion] = true
			}
		}
	}
	return len(versions) == 1 && versions[scriptedVersion]
}

// finished returns the tape's calls in their order, with their blanks.
func (t *Tape) finished(now time.Time) (run, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.SortStableFunc(t.made, func(a, b *exchange) int { return a.place.compare(b.place) })
	finished := run{Exchanges: []*exchange{}}
	for _, made := range t.made {
		e := &exchange{Stage: made.Stage, Step: made.Step, Response: t.secrets.Hide(made.Response)}
		cleaned := blanked(made.Request.hidden(t.secrets), t.public, now)
		if err := jsonx.Unmarshal(cleaned, &e.Request); err != nil {
			return run{}, fmt.Errorf("%s, step %s cannot be recorded: %w", e.Stage, e.Step, err)
		}
		keepTyped(e.Request.Messages, made.Request.Messages, t.public)
		finished.Exchanges = append(finished.Exchanges, e)
	}
	return finished, nil
}

// followsIDsAndTimes matches the lines that change along with those: counts of tokens, and the weekday that schedule_run gives.
var followsIDsAndTimes = regexp.MustCompile(`^ *"(weekday|\w*[tT]okenCount)": `)

// HidesSomething reports whether a credential has been taken out of the recording.
func (r *Recording) HidesSomething() bool { return bytes.Contains(encoded(r), []byte(secret.Hidden)) }

// Equal reports whether two recordings have the same content.
func (r *Recording) Equal(other *Recording) bool { return bytes.Equal(encoded(r), encoded(other)) }

// Resembles reports whether a new recording differs from an old one only where it has a random id or a time near now.
// Responses have no blanks, since they are served, so a tool that returns such a thing would change the file each time.
func (r *Recording) Resembles(old *Recording) bool {
	oldLines := sortedLines(encoded(old))
	newLines := sortedLines(encoded(r))
	patterns := sortedLines(blanked(encoded(r), r.public, time.Now()))
	if len(oldLines) != len(newLines) {
		return false
	}
	for i, line := range oldLines {
		bothFollow := followsIDsAndTimes.MatchString(line) && followsIDsAndTimes.MatchString(newLines[i])
		fitsOld := countBlanks(line) == countBlanks(newLines[i]) && fits(patterns[i], line)
		if !bothFollow && !fitsOld {
			return false
		}
	}
	return true
}

// shortened returns the run as a file has it.
func (r run) shortened() run {
	short := run{Exchanges: []*exchange{}}
	last := map[string]request{}
	for _, whole := range r.Exchanges {
		e := *whole
		if e.Request.isOfModel() {
			e.Request = whole.Request.shortened(last[e.Request.Agent])
			last[e.Request.Agent] = whole.Request
		}
		short.Exchanges = append(short.Exchanges, &e)
	}
	return short
}

// Write writes the recording to a file. It leaves the old file whole if it is cut short.
func (r *Recording) Write(path string) error {
	short := Recording{Format: r.Format}
	for _, run := range r.Runs {
		short.Runs = append(short.Runs, run.shortened())
	}
	data, err := jsonx.MarshalIndented(short)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temporary := path + ".tmp"
	if err := os.WriteFile(temporary, data, 0o644); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
