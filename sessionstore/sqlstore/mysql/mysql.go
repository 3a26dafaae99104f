// Package mysql opens a session store in MySQL or MariaDB.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/internal/sqlurl"
)

// Open returns the backend for mysql://USER:PASSWORD@HOST:PORT/DATABASE. The URL takes the driver's parameters
// and these: socket (a path, in place of the host), table_prefix (default hearth_) and max_conns (default 10).
func Open(ctx context.Context, address string) (backend.Backend, error) {
	parsed, err := sqlurl.Parse(address)
	if err != nil {
		return nil, err
	}
	socket := parsed.Take("socket")
	config, err := mysql.ParseDSN("/?" + parsed.RawQuery)
	if err != nil {
		return nil, err
	}
	config.User = parsed.User.Username()
	config.Passwd, _ = parsed.User.Password()
	config.DBName = strings.TrimPrefix(parsed.Path, "/")
	if socket != "" {
		config.Net, config.Addr = "unix", socket
	} else {
		config.Net, config.Addr = "tcp", parsed.Host
	}
	config.TLS = nil // NewConnector builds the TLS settings again from the parameters, this time for the right host.
	if config.DBName == "" {
		return nil, errors.New("the mysql:// URL names no database")
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return parsed.Open(ctx, sql.OpenDB(connector), sqlstore.MySQL)
}
