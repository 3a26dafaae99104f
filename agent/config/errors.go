package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// An Error is a fault in an agent's file.
type Error struct {
	File string
	// Line counts from 1. It is 0 if the file could not be read.
	Line int
	// Key is a path such as "tools[1].args.url". It is empty if the fault is not in a particular key.
	Key string
	Err error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += ":" + strconv.Itoa(e.Line)
	}
	if e.Key != "" {
		place += ": " + e.Key
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// choices suggests the valid name that is closest to a wrong name. If none is close, it lists them all.
func choices(wrong string, valid []string) string {
	if len(valid) == 0 {
		return "there are none to choose from"
	}
	valid = slices.Compact(slices.Sorted(slices.Values(valid)))
	distance := func(name string) int { return levenshtein.ComputeDistance(fold(wrong), fold(name)) }
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	maxTypos := min(2, len(nearest)/2)
	if distance(nearest) <= maxTypos {
		return fmt.Sprintf("did you mean %s?", nearest)
	}
	return "choose from " + strings.Join(valid, ", ")
}

// fold removes the differences between snake_case and camelCase.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
