package sqlstore_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/storetest"
)

var urls = map[string]func(testing.TB) string{"sqlite": teststores.SQLiteURL, "postgres": teststores.PostgresURL, "mysql": teststores.MySQLURL}

func TestConformance(t *testing.T) {
	for _, kind := range []teststores.Kind{teststores.SQLite, teststores.Postgres, teststores.MySQL} {
		t.Run(kind.Name, func(t *testing.T) { storetest.Run(t, kind.Open) })
	}
}

func TestInstancesThatStartTogetherMigrateOnce(t *testing.T) {
	for name, fresh := range urls {
		t.Run(name, func(t *testing.T) {
			url, key := fresh(t), sessionstore.Key{App: "a", User: "u"}
			var instances errgroup.Group
			for range 8 {
				instances.Go(func() error {
					b, err := bundle.Program().Stores.Open(t.Context(), url)
					if err != nil {
						return err
					}
					defer b.Close()
					_, err = sessionstore.New(b, sessionstore.Options{}).Create(t.Context(), key, sessionstore.Seed{})
					return err
				})
			}
			apitest.Equal(t, "starting", instances.Wait(), nil)
			b, err := bundle.Program().Stores.Open(t.Context(), url)
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			sessions, _, err := sessionstore.New(b, sessionstore.Options{}).List(t.Context(), key.Owner(), sessionstore.Page{})
			apitest.Equal(t, fmt.Sprint("sessions, with the error ", err), len(sessions), 8)
		})
	}
}

func TestNewerTablesAreRefused(t *testing.T) {
	url := teststores.SQLiteURL(t)
	b, err := bundle.Program().Stores.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	db, err := sql.Open("sqlite", strings.TrimPrefix(url, "sqlite:"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(t.Context(), "INSERT INTO hearth_migrations VALUES (99)"); err != nil {
		t.Fatal(err)
	}
	_, err = bundle.Program().Stores.Open(t.Context(), url)
	apitest.Equal(t, fmt.Sprint(err), errors.Is(err, sessionstore.ErrFormat), true)
}

func TestABadURLIsNamedAndKeepsItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"sqlite:":               "sqlite:PATH",
		"sqlite::memory:":       "memory:",
		"sqlite:" + t.TempDir(): "sqlite",
		teststores.SQLiteURL(t) + "?table_prefix=a;b":  "table prefix",
		"postgres://u:hush/hush@127.0.0.1/db":          "percent-encode",
		"postgres://u:hush@127.0.0.1/db?max_conns=0":   "max_conns",
		"postgres://u:hush@127.0.0.1/db?sslmode=maybe": "sslmode",
		"mysql://u:hush@127.0.0.1":                     "no database",
	} {
		_, err := bundle.Program().Stores.Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}
