package score

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// This file compares JSON values: the arguments of calls, and state.

// StateDifferences returns a line for each expected key whose value differs. An expected null also matches a missing key.
func StateDifferences(expected, actual sessionstore.State) []string {
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(expected)) {
		wanted := decoded(expected[key])
		value, isSet := actual[key]
		if !isSet && wanted != nil {
			differences = append(differences, fmt.Sprintf("%s is missing, and should be %s", key, JSON(wanted)))
			continue
		}
		if difference := (comparison{}).first(key, wanted, decoded(value)); difference != "" {
			differences = append(differences, difference)
		}
	}
	return differences
}

// decoded returns a value as maps, slices and json.Numbers.
func decoded[T json.RawMessage | map[string]any](value T) any {
	var tree any
	_ = jsonx.Convert(value, &tree) // It came from JSON.
	return tree
}

// JSON writes a decoded value for a message.
func JSON(value any) string {
	data, _ := jsonx.Marshal(value) // It came from JSON.
	return string(data)
}

type comparison struct {
	// boolsAreNumbers makes true equal 1 and false equal 0, as they do in Python.
	boolsAreNumbers bool
}

// first describes the first difference between two decoded values, or returns "" if they are equal.
func (c comparison) first(path string, expected, actual any) string {
	switch wanted := expected.(type) {
	case map[string]any:
		if got, ok := actual.(map[string]any); ok {
			return c.firstInObject(path, wanted, got)
		}
	case []any:
		if got, ok := actual.([]any); ok && len(got) == len(wanted) {
			return c.firstInList(path, wanted, got)
		}
	default:
		if expected == actual || c.sameNumber(expected, actual) {
			return ""
		}
	}
	return fmt.Sprintf("%s is %s, and should be %s", path, JSON(actual), JSON(expected))
}

func (c comparison) firstInObject(path string, expected, actual map[string]any) string {
	for _, key := range slices.Sorted(maps.Keys(expected)) {
		got, ok := actual[key]
		if !ok {
			return fmt.Sprintf("%s.%s is missing, and should be %s", path, key, JSON(expected[key]))
		}
		if difference := c.first(path+"."+key, expected[key], got); difference != "" {
			return difference
		}
	}
	for _, key := range slices.Sorted(maps.Keys(actual)) {
		if _, ok := expected[key]; !ok {
			return fmt.Sprintf("%s.%s is %s, and should be left out", path, key, JSON(actual[key]))
		}
	}
	return ""
}

func (c comparison) firstInList(path string, expected, actual []any) string {
	for i := range expected {
		if difference := c.first(fmt.Sprintf("%s[%d]", path, i), expected[i], actual[i]); difference != "" {
			return difference
		}
	}
	return ""
}

func (c comparison) sameNumber(a, b any) bool {
	first, second := c.number(a), c.number(b)
	return first != nil && second != nil && first.Cmp(second) == 0
}

// number returns a value as Python holds it: an integer with every digit, and any other number as a float64. It returns nil for no number.
func (c comparison) number(value any) *big.Rat {
	switch value := value.(type) {
	case bool:
		if !c.boolsAreNumbers {
			return nil
		}
		if value {
			return big.NewRat(1, 1)
		}
		return new(big.Rat)
	case json.Number:
		if !strings.ContainsAny(string(value), ".eE") {
			integer, _ := new(big.Rat).SetString(string(value))
			return integer
		}
		float, _ := value.Float64() // One that is too large is infinite, for which SetFloat64 returns nil.
		return new(big.Rat).SetFloat64(float)
	}
	return nil
}
