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

// The driver's options for a connection. A writer also has those of a reader.
const (
	readerOptions = "?_pragma=busy_timeout(8000)"
	writerOptions = readerOptions +
		"&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=secure_delete(on)&_txlock=immediate"
)

// readers is the number of connections for loads.
const readers = 4

// Open returns the backend for sqlite:PATH[?table_prefix=NAME]. It creates the file
// and its directory if need be. Several processes on one machine can share the file.
func Open(ctx context.Context, address string) (backend.Backend, error) {
	file, prefix, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	file, err = filepath.Abs(file)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	if err := createPrivate(file); err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}

	fileURL := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}
	reader, err := sql.Open("sqlite", fileURL.String()+readerOptions)
	if err != nil {
		return nil, err
	}
	writer, err := sql.Open("sqlite", fileURL.String()+writerOptions)
	if err != nil {
		closeErr := reader.Close()
		return nil, errors.Join(err, closeErr)
	}
	// With one connection, a process's writers queue for it. With several, they would poll for the file's lock.
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(readers)
	reader.SetMaxIdleConns(readers)

	b, err := sqlstore.New(ctx, reader, sqlstore.Config{Dialect: sqlstore.SQLite, TablePrefix: prefix, Writer: writer})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return b, nil
}

func parseAddress(address string) (file, tablePrefix string, err error) {
	rest, hasScheme := strings.CutPrefix(address, "sqlite:")
	file, tablePrefix, _ = strings.Cut(strings.TrimPrefix(rest, "//"), "?table_prefix=")
	namesFile := file != "" && file != ":memory:"
	hasOtherParameters := strings.Contains(file, "?")
	if !hasScheme || !namesFile || hasOtherParameters {
		//nolint:revive,staticcheck // The final colon is a part of that URL.
		return "", "", fmt.Errorf("%q is not of the form sqlite:PATH[?table_prefix=NAME]; for no file, use memory:", address)
	}
	return file, tablePrefix, nil
}

// createPrivate creates the file, if it is missing, so that the machine's other users cannot read it.
// It never opens an existing file, because closing it would drop the locks that SQLite holds on it in this process.
func createPrivate(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	created, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return created.Close()
}
