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

type dialect struct {
	numbered bool
	upsert   string
	// snapshot is the level at which a transaction's reads see one instant, and latest that at which each sees every commit so far.
	snapshot, latest sql.IsolationLevel
	// rowLocks says that writers run at once, and so must lock what they touch.
	rowLocks bool
	// ownsFiles says that no server stands between this process and the files, so it is the one to clear them.
	ownsFiles bool
	// lock and unlock keep migrations apart, on one connection. lock gives 1 once it has the lock.
	lock, unlock string
	// migrations holds the statements of each version, from 1. They can be run again, since MySQL cannot undo a part of one.
	migrations [][]string
}

// Names are bytes in every dialect, so that no collation folds or reorders them.
var dialects = map[Dialect]dialect{
	SQLite: {
		upsert: onConflict, ownsFiles: true,
		migrations: [][]string{slices.Concat([]string{`CREATE TABLE IF NOT EXISTS {records} (
			app BLOB NOT NULL, owner BLOB NOT NULL, id BLOB NOT NULL, version INTEGER NOT NULL,
			ranked BLOB, due BLOB, counters BLOB, data BLOB, PRIMARY KEY (app, owner, id))`}, partialIndexes)},
	},
	Postgres: {
		numbered: true, upsert: onConflict, snapshot: sql.LevelRepeatableRead, latest: sql.LevelReadCommitted, rowLocks: true,
		lock: "SELECT 1 FROM pg_advisory_xact_lock(hashtext('{migrations}'))",
		migrations: [][]string{slices.Concat([]string{`CREATE TABLE IF NOT EXISTS {records} (
			app BYTEA NOT NULL, owner BYTEA NOT NULL, id BYTEA NOT NULL, version BIGINT NOT NULL,
			ranked BYTEA, due BYTEA, counters BYTEA, data BYTEA, PRIMARY KEY (app, owner, id))`,
			"CREATE TABLE IF NOT EXISTS {locks} (stripe INTEGER PRIMARY KEY)",
			"INSERT INTO {locks} VALUES " + everyStripe + " ON CONFLICT DO NOTHING",
		}, partialIndexes)},
	},
	MySQL: {
		upsert:   "ON DUPLICATE KEY UPDATE version = VALUES(version), data = VALUES(data), ranked = VALUES(ranked), due = VALUES(due), counters = VALUES(counters)",
		snapshot: sql.LevelRepeatableRead, latest: sql.LevelReadCommitted, rowLocks: true,
		lock: "SELECT GET_LOCK('{migrations}', 60)", unlock: "DO RELEASE_LOCK('{migrations}')",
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
	// everyStripe is written out only when a migration runs.
	everyStripe = "<stripes>"
)

var partialIndexes = []string{
	"CREATE INDEX IF NOT EXISTS {records_ranked} ON {records} (app, owner, ranked) WHERE ranked IS NOT NULL",
	"CREATE INDEX IF NOT EXISTS {records_due} ON {records} (due) WHERE due IS NOT NULL",
}
