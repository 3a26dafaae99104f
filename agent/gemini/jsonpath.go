package gemini

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// This file parses the JSON path that says where a streamed value goes in a call's arguments.

// maxPathSteps is well past the depth of any real arguments.
const maxPathSteps = 100

// errBadPath does not quote the path, because a key may be a user's words.
var errBadPath = errors.New("an argument's JSON path does not name one value")

// A pathStep is a key of an object or an index into a list.
type pathStep struct {
	key     string
	index   int
	isIndex bool
}

// stepPattern matches one step of an RFC 9535 path: .key, [0], ['key'] or ["key"].
var stepPattern = regexp.MustCompile(`^(?:\.([^.\[]+)|\.?\[(\d+)\]|\.?\[('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\])`)

// parsePath reads the path of one streamed value, such as $.stops[0]['post code'].
func parsePath(path string) ([]pathStep, error) {
	rest, rooted := strings.CutPrefix(path, "$")
	if !rooted {
		rest = "." + path
	}
	var steps []pathStep
	for rest != "" {
		match := stepPattern.FindStringSubmatch(rest)
		if match == nil || len(steps) == maxPathSteps {
			return nil, errBadPath
		}
		step, err := parseStep(match[1], match[2], match[3])
		if err != nil {
			return nil, errBadPath
		}
		steps = append(steps, step)
		rest = rest[len(match[0]):]
	}
	if len(steps) == 0 {
		return nil, errBadPath
	}
	return steps, nil
}

// parseStep reads one step from the three groups of stepPattern, of which only one is set.
func parseStep(plainKey, digits, quotedKey string) (pathStep, error) {
	if plainKey != "" {
		return pathStep{key: plainKey}, nil
	}
	if digits != "" {
		index, err := strconv.Atoi(digits)
		return pathStep{index: index, isIndex: true}, err
	}
	var step pathStep
	inner := quotedKey[1 : len(quotedKey)-1]
	asJSON := `"` + toDoubleQuoted.Replace(inner) + `"`
	err := json.Unmarshal([]byte(asJSON), &step.key)
	return step, err
}

// toDoubleQuoted changes the escapes of a quoted key to those of a JSON string. The key may be in single or double quotes.
var toDoubleQuoted = strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `\'`, `'`, `"`, `\"`)
