package evalset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/sessionstore"
)

// This file reads a set from a file. check.go then looks for what is missing from it.

// Read reads a set in any of ADK's forms. The warnings name the keys that ADK lets pass and that have no effect.
func Read(path string) (set *Set, warnings []string, err error) {
	data, err := ReadJSON(path)
	if err != nil {
		return nil, nil, err
	}
	set, ignored, err := parse(data, Stem(path))
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return set, append(warningsOf(path, ignored), set.dropTempKeys(path)...), nil
}

// IsSetName reports whether a path ends as that of a set does.
func IsSetName(path string) bool {
	return strings.HasSuffix(path, ".evalset.json") || strings.HasSuffix(path, ".test.json")
}

// Stem returns the name of a set's file, without its directory and its endings.
func Stem(path string) string {
	name := filepath.Base(path)
	for _, ending := range []string{".json", ".evalset", ".test"} {
		name = strings.TrimSuffix(name, ending)
	}
	return name
}

// ReadJSON returns the JSON in a file that a person may have saved. An error in its syntax has the line and the column.
func ReadJSON(path string) ([]byte, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, err := textfile.Decode(saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s: it is not UTF-8 text; save it as that", path)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s: it is empty", path)
	}
	err = json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := data[:max(syntax.Offset-1, 0)]
		line := 1 + bytes.Count(before, []byte("\n"))
		column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
		return nil, fmt.Errorf("%s:%d:%d: not valid JSON: %w", path, line, column, err)
	}
	return data, err
}

// parse decodes a set. name stands in for the ids that the older forms lack.
func parse(data []byte, name string) (set *Set, ignored []jsonx.Member, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		set, ignored, err = parseOlder(data, name)
	} else {
		set, ignored, err = parseCurrent(data)
	}
	if err != nil {
		return nil, nil, err
	}
	return set, ignored, set.checkCases()
}

func parseCurrent(data []byte) (*Set, []jsonx.Member, error) {
	set := &Set{}
	unknown, err := jsonx.DecodeADK(data, set)
	if err != nil {
		return nil, nil, err
	}
	// The events that ADK's editor saves have keys of its own, and ADK adds to them what the model reported.
	unknown = slices.DeleteFunc(unknown, func(member jsonx.Member) bool {
		return len(member.Path) > 2 && member.Path[len(member.Path)-3] == "invocation_events"
	})
	for _, member := range unknown {
		if !mayBeUnknown(member.Path) {
			return nil, nil, fmt.Errorf("%s: there is no such key", member.Path)
		}
	}
	return set, unknown, set.checkCurrent()
}

// dropTempKeys removes them from each final_session_state, since they end with their turn. It returns a warning for each.
func (s *Set) dropTempKeys(path string) []string {
	var warnings []string
	for i, c := range s.Cases {
		for _, key := range slices.Sorted(maps.Keys(c.FinalState.In(sessionstore.TempScope))) {
			delete(c.FinalState, key)
			warnings = append(warnings, fmt.Sprintf("%s: eval_cases[%d].final_session_state.%s is not checked, since it ends with its turn", path, i, key))
		}
	}
	return warnings
}

// mayBeUnknown reports whether a path leads to a key of a set, of a case or of its session_input, where ADK allows any.
func mayBeUnknown(path jsonx.Path) bool {
	const depthOfCaseKey = 3 // as in eval_cases[0].tags
	inStart := len(path) == depthOfCaseKey+1 && path[2] == "session_input"
	return len(path) <= depthOfCaseKey || inStart
}

// warningsOf gives a line for each name of an ignored key, at its first place.
func warningsOf(path string, ignored []jsonx.Member) []string {
	var warnings []string
	named := map[string]bool{}
	for _, member := range ignored {
		key := member.Path[len(member.Path)-1]
		if !named[key] {
			warnings = append(warnings, fmt.Sprintf("%s: %s is ignored, since there is no such key", path, member.Path))
		}
		named[key] = true
	}
	return warnings
}
