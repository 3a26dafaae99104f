// Package sqlite opens a session store in a SQLite file, with a driver in pure Go.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore"
)

// Open returns the backend for sqlite:PATH[?table_prefix=NAME]. It creates the file
// and its directory if need be. Several processes on one machine can share the file.
func Open(ctx context.Context, address string) (backend.Backend, error) {
	file, ok := strings.CutPrefix(address, "sqlite:")
	file, prefix, _ := strings.Cut(strings.TrimPrefix(file, "//"), "?table_prefix=")
	if !ok || file == "" || file == ":memory:" || strings.Contains(file, "?") {
		return nil, fmt.Errorf("%q is not of the form sqlite:PATH[?table_prefix=NAME]; for no file, use memory:", address) //nolint:revive,staticcheck // The colon is a part of that URL.
	}
	file, err := filepath.Abs(file)
	if err == nil {
		err = createPrivate(file)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	name := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}).String() + "?_pragma=busy_timeout(8000)"
	reader, err := sql.Open("sqlite", name)
	if err != nil {
		return nil, err
	}
	writer, err := sql.Open("sqlite", name+"&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=secure_delete(on)&_txlock=immediate")
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	// A process's writers then queue for the connection, where in the file they would poll.
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(4)
	reader.SetMaxIdleConns(4)
	b, err := sqlstore.New(ctx, reader, sqlstore.Config{Dialect: sqlstore.SQLite, TablePrefix: prefix, Writer: writer})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return b, nil
}

// createPrivate keeps a new file from the machine's other users. It never opens one that
// exists, because closing that would drop the locks which SQLite holds on it in this process.
func createPrivate(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	created, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return created.Close()
}
