package eval

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/tape"
)

// This file turns FILE[:CASE,…] arguments into cases, each with its config.

// A Case is one case of a file, ready to run.
type Case struct {
	evalset.Case
	// File is the path of its set, and SetID that set's id.
	File, SetID string

	config *evalset.Config
	// recording is set for a replay.
	recording *tape.Recording
}

// Name tells the case from the others of a plan, unless two files have one name.
func (c *Case) Name() string { return evalset.Stem(c.File) + ":" + c.ID }

// A selector gathers cases. It reads each file once.
type selector struct {
	options Options
	sets    map[string]*evalset.Set
	configs map[string]*evalset.Config
	cases   []*Case
}

func selectCases(options Options) ([]*Case, error) {
	if len(options.Files) == 0 {
		return nil, errors.New("no eval file is named")
	}
	s := selector{options: options, sets: map[string]*evalset.Set{}, configs: map[string]*evalset.Config{}}
	for _, argument := range options.Files {
		if err := s.addArgument(argument); err != nil {
			return nil, err
		}
	}
	return s.cases, nil
}

func (s *selector) addArgument(argument string) error {
	path, ids := splitArgument(argument)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: there is no such file", path)
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return s.addFile(path, ids)
	}
	if ids != "" {
		return fmt.Errorf("%s is a directory; to choose cases, name their file", path)
	}
	files, err := setsUnder(path)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := s.addFile(file, ""); err != nil {
			return err
		}
	}
	return nil
}

// splitArgument cuts at the first colon that follows the name of a file. A path may have colons, as on Windows, and so may an id.
func splitArgument(argument string) (path, ids string) {
	// The added colon lets the whole argument be the path.
	for i, r := range argument + ":" {
		if r != ':' || i == len(filepath.VolumeName(argument))-1 {
			continue
		}
		if _, err := os.Stat(argument[:i]); err == nil {
			return argument[:i], strings.TrimPrefix(argument[i:], ":")
		}
	}
	return argument, ""
}

func setsUnder(dir string) ([]string, error) {
	var files []string
	err := filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if evalset.IsSetName(path) && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, path)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		return nil, fmt.Errorf("%s has no .evalset.json or .test.json file", dir)
	}
	return files, err
}

// addFile adds the cases of a file that a list of ids names, or all of them for an empty list.
func (s *selector) addFile(path, ids string) error {
	path = filepath.Clean(path)
	set, err := s.readSet(path)
	if err != nil {
		return err
	}
	config, err := s.configFor(path)
	if err != nil {
		return err
	}
	chosen, err := choose(set, ids)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, c := range chosen {
		isRepeat := slices.ContainsFunc(s.cases, func(other *Case) bool { return other.File == path && other.ID == c.ID })
		if !isRepeat {
			s.cases = append(s.cases, &Case{Case: c, File: path, SetID: set.ID, config: config})
		}
	}
	return nil
}

func choose(set *evalset.Set, list string) ([]evalset.Case, error) {
	if list == "" {
		return set.Cases, nil
	}
	var known []string
	for _, c := range set.Cases {
		known = append(known, c.ID)
	}
	if at := slices.Index(known, list); at >= 0 {
		return set.Cases[at : at+1], nil // An id may have a comma.
	}
	var chosen []evalset.Case
	for id := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		at := slices.Index(known, strings.TrimSpace(id))
		if at < 0 {
			const mostShown = 30
			return nil, fmt.Errorf("there is no case %q; it has %q", id, known[:min(len(known), mostShown)])
		}
		chosen = append(chosen, set.Cases[at])
	}
	return chosen, nil
}

func (s *selector) readSet(path string) (*evalset.Set, error) {
	if set := s.sets[path]; set != nil {
		return set, nil
	}
	set, warnings, err := evalset.Read(path)
	s.options.warnOfAll(warnings)
	s.sets[path] = set
	return set, err
}

// configFor returns the config that the options name, or else the one beside a set, or else the default.
func (s *selector) configFor(setPath string) (*evalset.Config, error) {
	path := s.options.Config
	if path == "" {
		path = filepath.Join(filepath.Dir(setPath), evalset.ConfigName)
	}
	if config := s.configs[path]; config != nil {
		return config, nil
	}
	config, warnings, err := evalset.ReadConfig(path)
	if errors.Is(err, fs.ErrNotExist) && s.options.Config == "" {
		return evalset.DefaultConfig(), nil
	}
	s.options.warnOfAll(warnings)
	s.configs[path] = config
	return config, err
}
