package devserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/app/eval"
	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// This file writes the reports of "eval", and sees that none takes the place of a file that it reads.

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
	for _, path := range []string{c.JUnit, c.JSON} {
		if path == "" || isDevice(path) {
			continue
		}
		if isInput(path) {
			return fmt.Errorf("a report would overwrite %s; --junit and --json each take the name of a file to write", path)
		}
		if err := writeReport(path, func() ([]byte, error) { return nil, nil }); err != nil {
			return err
		}
		_ = os.Remove(path) // If this fails, the file is at least empty.
	}
	return nil
}

// isDevice is true for a path such as /dev/stdout, and false for a file in /dev/shm.
func isDevice(path string) bool {
	return slices.Contains([]string{"/dev", "/dev/fd"}, filepath.Dir(path))
}

// isInput reports whether a file is an eval set, a config or a recording, by its name or by what it holds.
func isInput(path string) bool {
	if evalset.IsSetName(path) || filepath.Base(path) == evalset.ConfigName {
		return true
	}
	data, err := evalset.ReadJSON(path)
	if err != nil {
		return false
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return true // The older forms are arrays, and no report is.
	}
	return members["eval_cases"] != nil || members["criteria"] != nil || members["hearth_recording"] != nil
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
	if isDevice(path) {
		mode = os.O_WRONLY | os.O_CREATE | os.O_APPEND // Standard output may be a log that has more in it.
	}
	file, err := os.OpenFile(path, mode, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
