package sqlstore

import (
	"database/sql"
	"slices"
)

// A Dialect is a kind of SQL.
type Dialect string

// The dialects. MySQL also serves MariaDB.
const (
	SQLite   Dialect = "sqlite"
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
)

// A dialect holds all that differs between the databases.
type dialect struct {
	// numberedPlaceholders says that arguments are written $1, $2 and so on, and not as ?.
	numberedPlaceholders bool
	// upsert is the clause that makes an INSERT replace an existing record.
	upsert string
	// loadIsolation is the level at which all of a transaction's reads see one instant.
	loadIsolation sql.IsolationLevel
	// commitIsolation is the level at which each read sees every commit so far.
	commitIsolation sql.IsolationLevel
	// rowLocks says that writers run at the same time, and so must lock what they touch.
	rowLocks bool
	// ownsFiles says that this process uses the database's files directly, and so must clear deleted data from them.
	ownsFiles bool
	// lockMigrations keeps other instances from migrating, and selects 1 once it has the lock.
	// unlockMigrations, if there is one, must run on the same connection.
	lockMigrations, unlockMigrations string
	// migrations holds the statements of each version, from version 1. Each statement must be
	// safe to run again, because MySQL cannot roll back a migration that stopped half way.
	migrations [][]string
}

// dialects store names as bytes, so that no collation folds or reorders them.
var dialects = map[Dialect]dialect{
	SQLite: {
		upsert:    onConflict,
		ownsFiles: true,
		migrations: [][]string{slices.Concat([]string{`CREATE TABLE IF NOT EXISTS {records} (
			app BLOB NOT NULL, owner BLOB NOT NULL, id BLOB NOT NULL, version INTEGER NOT NULL,
			ranked BLOB, due BLOB, counters BLOB, data BLOB, PRIMARY KEY (app, owner, id))`}, partialIndexes)},
	},
	Postgres: {
		numberedPlaceholders: true,
		upsert:               onConflict,
		loadIsolation:        sql.LevelRepeatableRead,
		commitIsolation:      sql.LevelReadCommitted,
		rowLocks:             true,
		lockMigrations:       "SELECT 1 FROM pg_advisory_xact_lock(hashtext('{migrations}'))",
		migrations: [][]string{slices.Concat([]string{`CREATE TABLE IF NOT EXISTS {records} (
			app BYTEA NOT NULL, owner BYTEA NOT NULL, id BYTEA NOT NULL, version BIGINT NOT NULL,
			ranked BYTEA, due BYTEA, counters BYTEA, data BYTEA, PRIMARY KEY (app, owner, id))`,
			"CREATE TABLE IF NOT EXISTS {locks} (stripe INTEGER PRIMARY KEY)",
			"INSERT INTO {locks} VALUES " + everyStripe + " ON CONFLICT DO NOTHING",
		}, partialIndexes)},
	},
	MySQL: {
		upsert:           onDuplicateKey,
		loadIsolation:    sql.LevelRepeatableRead,
		commitIsolation:  sql.LevelReadCommitted,
		rowLocks:         true,
		lockMigrations:   "SELECT GET_LOCK('{migrations}', 60)",
		unlockMigrations: "DO RELEASE_LOCK('{migrations}')",
		migrations: [][]string{{`CREATE TABLE IF NOT EXISTS {records} (
			app VARBINARY(256) NOT NULL, owner VARBINARY(256) NOT NULL, id VARBINARY(1000) NOT NULL, version BIGINT NOT NULL,
			ranked VARBINARY(1000), due VARBINARY(1000), counters MEDIUMBLOB, data MEDIUMBLOB,
			PRIMARY KEY (app, owner, id), INDEX (app, owner, ranked), INDEX (due)) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
			"CREATE TABLE IF NOT EXISTS {locks} (stripe INTEGER PRIMARY KEY) ENGINE = InnoDB",
			"INSERT IGNORE INTO {locks} VALUES " + everyStripe,
		}},
	},
}

const (
	onConflict = "ON CONFLICT (app, owner, id) DO UPDATE SET version = excluded.version, data = excluded.data, " +
		"ranked = excluded.ranked, due = excluded.due, counters = excluded.counters"
	onDuplicateKey = "ON DUPLICATE KEY UPDATE version = VALUES(version), data = VALUES(data), " +
		"ranked = VALUES(ranked), due = VALUES(due), counters = VALUES(counters)"
	// everyStripe stands for the long list "(0),(1),...", which is written out only when a migration runs.
	everyStripe = "<stripes>"
)

var partialIndexes = []string{
	"CREATE INDEX IF NOT EXISTS {records_ranked} ON {records} (app, owner, ranked) WHERE ranked IS NOT NULL",
	"CREATE INDEX IF NOT EXISTS {records_due} ON {records} (due) WHERE due IS NOT NULL",
}
