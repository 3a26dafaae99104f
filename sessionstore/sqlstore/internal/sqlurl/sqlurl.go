// Package sqlurl reads what the URLs of database servers share.
package sqlurl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore"
)

// A URL is a server's address, less Hearth's own parameters.
type URL struct {
	*url.URL
	prefix      string
	connections int
}

// Parse never quotes the text, which may hold a password.
func Parse(text string) (*URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Opaque != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") {
		return nil, errors.New("the URL is not of the form SCHEME://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode any of /?#@% in the password")
	}
	u := &URL{URL: parsed}
	u.prefix = u.Take("table_prefix")
	if u.connections, err = strconv.Atoi(cmp.Or(u.Take("max_conns"), "10")); err != nil || u.connections < 1 {
		return nil, errors.New("max_conns must be a whole number, 1 or more")
	}
	return u, nil
}

// Take removes a parameter and returns its value.
func (u *URL) Take(name string) string {
	query := u.Query()
	value := query.Get(name)
	query.Del(name)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return value
}

// Open returns the backend on a pool.
func (u *URL) Open(ctx context.Context, db *sql.DB, dialect sqlstore.Dialect) (backend.Backend, error) {
	db.SetMaxOpenConns(u.connections)
	db.SetMaxIdleConns(u.connections)
	db.SetConnMaxIdleTime(5 * time.Minute)
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	b, err := sqlstore.New(ctx, db, sqlstore.Config{Dialect: dialect, TablePrefix: u.prefix})
	if err != nil {
		return nil, err
	}
	return b, nil
}
