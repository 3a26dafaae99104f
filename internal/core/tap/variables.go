package tap

import (
	"os"
	"sync"

	"github.com/hearth/hearth/internal/core/record"
)

// This file helps an evaluation keep credentials out of its recordings: those in a URL, and those in the variables that agents' files name.

// OutlineOfPath stands for the path of a URL, which may hold a secret. It changes when the path does.
func OutlineOfPath(path string) string {
	const digestLength = 4
	return "the path whose digest is " + record.Digest([]byte(path))[:digestLength]
}

// named holds their names. It is global because the environment is, and because a program may have a loader of its own.
var named sync.Map

// Variable returns the value of a variable that an agent's file names under a key.
func Variable(key, name string) (string, error) {
	named.Store(name, true)
	value, ok := os.LookupEnv(name)
	if !ok {
		return "", &MissingVariableError{Key: key, Name: name}
	}
	return value, nil
}

// IsNamed reports whether any agent's file has named a variable.
func IsNamed(name string) bool {
	_, ok := named.Load(name)
	return ok
}

// A MissingVariableError says that an agent's file names an environment variable that is not set.
// A replay sends nothing, so it can make up a value.
type MissingVariableError struct {
	// Key is the header or the setting whose value names the variable.
	Key, Name string
}

func (e *MissingVariableError) Error() string {
	return e.Key + " needs the environment variable ${" + e.Name + "}, which is not set"
}
