package devserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/app/eval"
	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// This file writes the reports of "eval", and sees that none takes the place of another kind of file.

func (c *evalCommand) report(results []*eval.Result) error {
	printErr := eval.Print(os.Stdout, results)
	junitErr := writeReport(c.JUnit, func() ([]byte, error) { return eval.JUnit(c.App, results) })
	jsonErr := writeReport(c.JSON, func() ([]byte, error) { return eval.JSON(c.App, results, time.Now()) })
	return errors.Join(printErr, junitErr, jsonErr)
}

// clearReports removes the last run's reports, which could pass for this one's. It also finds a path that cannot be written.
func (c *evalCommand) clearReports() error {
	if c.JUnit != "" && filepath.Clean(c.JUnit) == filepath.Clean(c.JSON) {
		return errors.New("--junit and --json name the same file")
	}
	junitErr := clearReport(c.JUnit)
	jsonErr := clearReport(c.JSON)
	return errors.Join(junitErr, jsonErr)
}

func clearReport(path string) error {
	if path == "" || isStream(path) {
		return nil
	}
	if !mayReplace(path) {
		return fmt.Errorf("a report would overwrite %s, which is no report; --junit and --json each take the name of a file to write", path)
	}
	if err := writeReport(path, func() ([]byte, error) { return nil, nil }); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err == nil && info.Mode().IsRegular() {
		_ = os.Remove(path) // If this fails, the file is at least empty.
	}
	return nil
}

// isStream is true for a pipe or a device, and for a path such as /dev/stdout even when that leads to a file.
func isStream(path string) bool {
	if slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(path)) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// reportStart matches how either report begins, so that one which was cut short counts too.
var reportStart = regexp.MustCompile(`^\s*((<\?xml[^>]*>\s*)?<testsuite|\{\s*"eval_set_result_id")`)

// mayReplace reports whether a path holds nothing, or a report.
func mayReplace(path string) bool {
	if evalset.IsSetName(path) || filepath.Base(path) == evalset.ConfigName {
		return false
	}
	data, _ := os.ReadFile(path) // Writing says what is wrong with a path.
	return len(data) == 0 || reportStart.Match(data)
}

// writeReport does nothing if there is no path.
func writeReport(path string, content func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := content()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	mode := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if isStream(path) {
		mode = os.O_WRONLY | os.O_CREATE | os.O_APPEND // Standard output may be a log that has more in it.
	}
	file, err := os.OpenFile(path, mode, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
