package traces

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/observe"
)

// This file keeps each trace in a file, with a line of JSON for each entry. So a crash loses at most one line.

// A name identifies an attempt, and is its file's name. Names sort by time.
// They have digests of the ids, since an id may be anything, and the directory is then its own index.
type name string

var nameForm = regexp.MustCompile(`^\d{20}-u[0-9a-f]{16}-s[0-9a-f]{16}-t[0-9a-f]{16}\.jsonl$`)

func newName(b observe.Began, at time.Time) name {
	return name(fmt.Sprintf("%020d%s%s%s.jsonl",
		at.UnixNano(), tag("u", b.App, b.User), tag("s", b.App, b.User, b.Session), tag("t", b.Invocation)))
}

// tag returns the part of a name that stands for some ids.
func tag(kind string, ids ...string) string {
	digest := sha256.Sum256([]byte(strings.Join(ids, "\x00")))
	return fmt.Sprintf("-%s%x", kind, digest[:8])
}

func (n name) isOfTurn(invocation string) bool {
	return strings.Contains(string(n), tag("t", invocation))
}

// isOf reports whether the attempt was in a session or, if session is empty, in any of the user's.
func (n name) isOf(app, user, session string) bool {
	if session == "" {
		return strings.Contains(string(n), tag("u", app, user))
	}
	return strings.Contains(string(n), tag("s", app, user, session))
}

// files is the directory of traces. With no dir it stores nothing. No failure of it fails a turn.
type files struct {
	dir    string
	logger *slog.Logger
	warned bool
	// sizes has the size of each file, and bytes their sum. It is read from the directory at the first write.
	sizes map[name]int64
	bytes int64
}

func (f *files) path(n name) string { return filepath.Join(f.dir, string(n)) }

// check logs the first failure. A file that has gone is none: it was pruned or deleted.
func (f *files) check(err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) || f.warned {
		return
	}
	f.warned = true
	f.logger.Warn("traces may not outlast this run", "error", err)
}

func (f *files) create(n name) {
	if f.dir == "" {
		return
	}
	f.check(os.MkdirAll(f.dir, 0o700))
	f.check(os.WriteFile(f.path(n), nil, 0o600))
	if f.sizes == nil {
		f.measure()
	}
	f.grow(n, 0)
}

// append adds a line to a file. It creates none, so that a trace which was deleted stays so.
func (f *files) append(n name, e entry) {
	if f.dir == "" {
		return
	}
	line, err := jsonx.Marshal(e)
	if err != nil {
		f.check(err)
		return
	}
	file, err := os.OpenFile(f.path(n), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		f.check(err)
		return
	}
	written, err := file.Write(append(line, '\n'))
	f.check(errors.Join(err, file.Close()))
	f.grow(n, int64(written))
}

// names lists the traces, oldest first. It leaves out any other file.
func (f *files) names() []name {
	listed, err := os.ReadDir(f.dir)
	f.check(err)
	var names []name
	for _, file := range listed {
		if nameForm.MatchString(file.Name()) {
			names = append(names, name(file.Name()))
		}
	}
	return names
}

// read returns a file's entries, less any line that is cut short.
func (f *files) read(n name) []entry {
	data, err := os.ReadFile(f.path(n))
	f.check(err)
	var entries []entry
	for line := range bytes.Lines(data) {
		var e entry
		if json.Unmarshal(line, &e) == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

func (f *files) remove(n name) {
	f.bytes -= f.sizes[n]
	delete(f.sizes, n)
	err := os.Remove(f.path(n))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.logger.Error("a trace could not be deleted", "error", err)
	}
}

func (f *files) measure() {
	f.sizes = map[name]int64{}
	for _, n := range f.names() {
		if info, err := os.Stat(f.path(n)); err == nil {
			f.sizes[n] = info.Size()
			f.bytes += info.Size()
		}
	}
}

// grow counts what was added to a file, and removes the oldest files until the rest are within both bounds.
func (f *files) grow(n name, added int64) {
	f.sizes[n] += added
	f.bytes += added
	for len(f.sizes) > maxTraces || f.bytes > maxBytes {
		oldest := slices.Min(slices.Collect(maps.Keys(f.sizes)))
		f.remove(oldest)
	}
}
