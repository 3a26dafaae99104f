// Package postgres opens a session store in PostgreSQL.
package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/internal/sqlurl"
)

// Open returns the backend for a postgres:// URL, with libpq's parameters and these:
// table_prefix (default hearth_) and max_conns (default 10). search_path chooses the schema.
func Open(ctx context.Context, address string) (backend.Backend, error) {
	parsed, err := sqlurl.Parse(address)
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(parsed.String())
	if err != nil {
		return nil, err
	}
	return parsed.Open(ctx, stdlib.OpenDB(*config), sqlstore.Postgres)
}
