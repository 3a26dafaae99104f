// Package sqlurl parses the parts that PostgreSQL and MySQL URLs have in common.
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

const (
	defaultMaxConns = "10"
	maxIdleTime     = 5 * time.Minute
	// openTimeout covers connecting and migrating.
	openTimeout = 90 * time.Second
)

var errForm = errors.New(
	"the URL is not of the form SCHEME://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode any of /?#@% in the password")

// A URL is a server's address, with Hearth's own parameters taken out.
type URL struct {
	*url.URL
	prefix      string
	connections int
}

// Parse reads a URL. Its errors never quote the text, which may hold a password.
func Parse(text string) (*URL, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return nil, errForm
	}
	// A password with an unescaped mark can put the rest of the URL in the wrong part.
	misread := parsed.Opaque != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@")
	if misread {
		return nil, errForm
	}
	u := &URL{URL: parsed}
	u.prefix = u.Take("table_prefix")
	maxConns := cmp.Or(u.Take("max_conns"), defaultMaxConns)
	u.connections, err = strconv.Atoi(maxConns)
	if err != nil || u.connections < 1 {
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

// Open sizes the pool as the URL says, and returns the backend on it.
func (u *URL) Open(ctx context.Context, db *sql.DB, dialect sqlstore.Dialect) (backend.Backend, error) {
	db.SetMaxOpenConns(u.connections)
	db.SetMaxIdleConns(u.connections)
	db.SetConnMaxIdleTime(maxIdleTime)
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	b, err := sqlstore.New(ctx, db, sqlstore.Config{Dialect: dialect, TablePrefix: u.prefix})
	if err != nil {
		return nil, err
	}
	return b, nil
}
