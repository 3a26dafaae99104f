// Package storetest is the conformance suite that defines a backend.
package storetest

import (
	"testing"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Run checks a backend. Each call of open must return an empty database.
func Run(t *testing.T, open func(*testing.T) backend.Backend) {
	testBackend(t, open)
}
