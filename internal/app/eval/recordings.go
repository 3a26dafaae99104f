package eval

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/internal/core/record"
)

// This file says where a case's recording is kept, and when a new one replaces it.

// recordingPath returns the file of a case's recording: DIR/APP/SET/CASE.json.
func recordingPath(dir, app string, c *Case) string {
	return filepath.Join(dir, fileName(app), fileName(evalset.Stem(c.File)), fileName(c.ID)+".json")
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// fileName returns an id that any system takes as a name. Any other gets what is safe of its end, and a digest.
func fileName(id string) string {
	const longest, keptBytes, digestLength = 80, 40, 8
	safe := unsafeInName.ReplaceAllString(id, "-")
	if safe == id && id != "" && len(id) <= longest {
		return id
	}
	kept := safe[max(len(safe)-keptBytes, 0):]
	return strings.TrimLeft(kept+"-", "-") + record.Digest([]byte(id))[:digestLength]
}

// checkRecordingsDiffer ignores letter case, as the file systems of macOS and Windows do.
func (p *Plan) checkRecordingsDiffer(dir string) error {
	owners := map[string]*Case{}
	for _, c := range p.Cases {
		path := recordingPath(dir, p.options.App, c)
		if other := owners[strings.ToLower(path)]; other != nil {
			return fmt.Errorf("%s:%s and %s:%s would share the recording %s; rename one", other.File, other.ID, c.File, c.ID, path)
		}
		owners[strings.ToLower(path)] = c
	}
	return nil
}

// loadRecordings gives each case of a replay its recording.
func (p *Plan) loadRecordings() error {
	scripted := 0
	for _, c := range p.Cases {
		path := recordingPath(p.options.Replay, p.options.App, c)
		recording, err := tape.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			return c.fault(fmt.Errorf("it has no recording at %s; make one with --record %s", path, p.options.Replay))
		}
		if err != nil {
			return c.fault(err)
		}
		c.recording = recording
		if recording.IsScripted() {
			scripted++
		}
	}
	if scripted > 0 {
		p.options.Warn(fmt.Sprintf("%d of %d recordings are of the scripted model, which is not a language model", scripted, len(p.Cases)))
	}
	return nil
}

// record keeps the runs of a case. It spares an earlier recording when they broke off, as they do on a wrong key.
func (p *Plan) record(ctx context.Context, result *Result, tapes []*tape.Tape) error {
	c := result.Case
	if result.Err != nil || result.crashes() > c.config.Runs.MaxCrashed {
		p.options.Warn(c.Name() + " is not recorded, since it did not run to its end")
		return nil
	}
	recording, err := tape.Recorded(tapes)
	if err != nil {
		return err
	}
	path := recordingPath(p.options.Record, p.options.App, c)
	old, err := tape.Read(path)
	hasOld := err == nil
	if hasOld && recording.IsScripted() && !old.IsScripted() {
		return fmt.Errorf("%s is of a real model, and the scripted one has answered now; set a key, or delete the file", path)
	}
	// A time that differs may be what mended the case, so keep the old file only if it passes too.
	mayKeepOld := hasOld && result.Passed() && !recording.Equal(old) && recording.Resembles(old)
	if mayKeepOld && p.replayQuietly(ctx, c, old).Passed() {
		return nil
	}
	if result.Passed() && recording.HidesSomething() && !p.replayQuietly(ctx, c, recording).Passed() {
		return fmt.Errorf("the new recording does not replay, so %s is not written; the agent may need a value that became %s; "+
			"if that is no credential, give it another name", path, secret.Hidden)
	}
	return recording.Write(path)
}

// replayQuietly replays a recording of a case whose warnings have been given.
func (p *Plan) replayQuietly(ctx context.Context, c *Case, recording *tape.Recording) *Result {
	quiet := *p
	quiet.options.Warn = func(string) {}
	replayed := *c
	replayed.recording = recording
	result, _ := quiet.play(ctx, &replayed)
	return result
}
