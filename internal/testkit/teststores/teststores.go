// Package teststores gives tests an empty database of each kind.
package teststores

import (
	"crypto/rand"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// Connect returns a connection to one database. It is closed with the test.
type Connect func() backend.Backend

// A Kind is a kind of store. Start makes an empty one.
type Kind struct {
	Name  string
	Start func(testing.TB) Connect
}

// Memory is the kind that needs nothing.
var Memory = Kind{Name: "memory", Start: func(testing.TB) Connect { return shared(memstore.New()) }}

// Each runs a subtest for every kind.
func Each(t *testing.T, test func(*testing.T, Kind)) {
	for _, kind := range All {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind) })
	}
}

// Open returns a connection to a new, empty store.
func (k Kind) Open(t *testing.T) backend.Backend { return k.Start(t)() }

// SQLiteURL names a file that does not exist yet.
func SQLiteURL(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "test.db") }

// PostgresURL names tables that do not exist yet. They are left behind, so give it a throwaway server.
func PostgresURL(t testing.TB) string { return serverURL(t, "HEARTH_TEST_POSTGRES") }

// MySQLURL is the same for MySQL or MariaDB.
func MySQLURL(t testing.TB) string { return serverURL(t, "HEARTH_TEST_MYSQL") }

func serverURL(t testing.TB, variable string) string {
	address, err := url.Parse(apitest.NeedVariable(t, variable, "the URL of a throwaway database server"))
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	query := address.Query()
	query.Set("table_prefix", "t"+strings.ToLower(rand.Text()[:12])+"_")
	address.RawQuery = query.Encode()
	return address.String()
}

func shared(b backend.Backend) Connect { return func() backend.Backend { return b } }
