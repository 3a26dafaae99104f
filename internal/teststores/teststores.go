// Package teststores gives tests an empty database of each kind.
package teststores

import (
	"context"
	"crypto/rand"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/internal/apitest"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/mysql"
	"github.com/hearth/hearth/sessionstore/sqlstore/postgres"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
	"github.com/hearth/hearth/sessionstore/vertex"
)

// Connect returns a connection to one database. It is closed with the test.
type Connect func() backend.Backend

// A Kind is a kind of store. Start makes an empty one.
type Kind struct {
	Name  string
	Start func(testing.TB) Connect
}

// The kinds.
var (
	Memory    = Kind{"memory", func(testing.TB) Connect { return shared(memstore.New()) }}
	SQLite    = Kind{"sqlite", func(t testing.TB) Connect { return byURL(t, sqlite.Open, SQLiteURL(t)) }}
	Postgres  = Kind{"postgres", func(t testing.TB) Connect { return byURL(t, postgres.Open, PostgresURL(t)) }}
	MySQL     = Kind{"mysql", func(t testing.TB) Connect { return byURL(t, mysql.Open, MySQLURL(t)) }}
	Firestore = Kind{"firestore", func(t testing.TB) Connect {
		cloud := emulator.New(t)
		cloud.NeedFirestore(t)
		return cloud.Backend
	}}
	// Vertex has one connection, since its promises hold only within a process.
	Vertex = Kind{"vertex", func(t testing.TB) Connect {
		b, err := vertex.New(t.Context(), vertex.Config{Project: "demo", Location: "us-central1", Engine: "1", EmulatorHost: vertexai.New(t).Addr()})
		return shared(owned(t, b, err))
	}}
)

// All holds every kind.
var All = []Kind{Memory, SQLite, Postgres, MySQL, Firestore, Vertex}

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

func byURL(t testing.TB, open func(context.Context, string) (backend.Backend, error), address string) Connect {
	return func() backend.Backend {
		b, err := open(t.Context(), address)
		return owned(t, b, err)
	}
}

func owned(t testing.TB, b backend.Backend, err error) backend.Backend {
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}
