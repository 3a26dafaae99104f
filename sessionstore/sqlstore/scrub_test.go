package sqlstore_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/sqlstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

var (
	leaver = sessionstore.Key{App: "diary", User: "wilhelmina", ID: "s1"}
	stayer = sessionstore.Key{App: "diary", User: "bartholomew", ID: "s1"}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openFile(t *testing.T, path string) backend.Backend {
	t.Helper()
	database, err := sqlite.Open(t.Context(), "sqlite:"+path)
	must(t, err)
	t.Cleanup(func() { must(t, database.Close()) })
	return database
}

// openPool connects to a file as another program would.
func openPool(t *testing.T, path string) *sql.DB {
	t.Helper()
	pool, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(8000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	must(t, err)
	t.Cleanup(func() { must(t, pool.Close()) })
	return pool
}

func newKeeper(sessions, memories backend.Backend) *memorybank.Keeper {
	return &memorybank.Keeper{Store: sessionstore.New(sessions, sessionstore.Options{}), Bank: builtin.New(memories, builtin.Options{})}
}

// inFiles reports whether any file in a directory holds a word. Another process
// reads them, since closing one here would drop SQLite's locks on it.
func inFiles(t *testing.T, dir, word string) bool {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	contents, err := exec.CommandContext(t.Context(), apitest.NeedProgram(t, "cat"), files...).Output()
	must(t, err)
	return bytes.Contains(contents, []byte(word))
}

// confide puts a word in a session's log, state and artifacts, in its user's state, and in memory.
func confide(t *testing.T, keeper *memorybank.Keeper, key sessionstore.Key, word string) {
	t.Helper()
	_, err := keeper.Store.Create(t.Context(), key, sessionstore.Seed{})
	must(t, err)
	for _, repeats := range []int{1, 1000, 20_000} { // Within a page, over several, and in pieces.
		text := strings.Repeat(word+" ", repeats)
		event := &sessionstore.Event{Author: sessionstore.UserAuthor, Content: genai.NewContentFromText(text, genai.RoleUser)}
		event.Artifacts = []sessionstore.Artifact{{Name: "note", Part: genai.NewPartFromText(text)}}
		must(t, event.Delta.Set("topic", word))
		must(t, event.Delta.Set("user:topic", word))
		_, err := keeper.Store.Append(t.Context(), key, event)
		must(t, err)
	}
	status, err := keeper.End(t.Context(), key)
	must(t, err)
	apitest.Equal(t, "memory", status, memorybank.Saved)
}

func checkErased(t *testing.T, dir string) {
	t.Helper()
	apitest.Equal(t, "the user's words are in the files", inFiles(t, dir, "marzipan"), false)
	apitest.Equal(t, "the user's id is in the files", inFiles(t, dir, leaver.User), false)
	apitest.Equal(t, "another user's words are in the files", inFiles(t, dir, "liquorice"), true)
}

func TestAnEraseLeavesNothingInTheFiles(t *testing.T) {
	for name, bankFile := range map[string]string{"one file": "sessions.db", "a file for memories": "memories.db"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			open := func() *memorybank.Keeper {
				return newKeeper(openFile(t, filepath.Join(dir, "sessions.db")), openFile(t, filepath.Join(dir, bankFile)))
			}
			eraser, other := open(), open()
			confide(t, other, leaver, "marzipan")
			confide(t, other, stayer, "liquorice")
			apitest.Equal(t, "the words are there at first", inFiles(t, dir, "marzipan"), true)

			must(t, eraser.Erase(t.Context(), leaver.Owner()))
			checkErased(t, dir)
			session, err := other.Store.Get(t.Context(), stayer)
			must(t, err)
			apitest.Equal(t, "the other user's events", len(session.Events), 3)
		})
	}
}

func TestAnEraseClearsWhatWasDeletedWithoutSecureDelete(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "test.db")
	careless, err := sqlstore.New(t.Context(), openPool(t, path), sqlstore.Config{Dialect: sqlstore.SQLite})
	must(t, err)
	before := newKeeper(careless, careless)
	confide(t, before, stayer, "liquorice")
	confide(t, before, leaver, "marzipan")
	must(t, before.Store.Delete(t.Context(), leaver))

	database := openFile(t, path)
	must(t, newKeeper(database, database).Erase(t.Context(), leaver.Owner()))
	checkErased(t, dir)
}

// Rows that grow and shrink make SQLite rearrange its pages, which leaves copies that secure_delete misses.
func TestErasesAtOnceClearRearrangedPages(t *testing.T) {
	dir := t.TempDir()
	database := openFile(t, filepath.Join(dir, "test.db"))
	const users = 8
	name := func(user int) string { return fmt.Sprint("person-", user, "-") }
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var writes []backend.Write
		for _, n := range random.Perm(800)[:200] {
			key := backend.Key{Partition: backend.Partition{App: "diary", User: name(n % users)}, ID: fmt.Sprint("note", n)}
			writes = append(writes, backend.Write{Key: key, If: backend.Any, Data: bytes.Repeat([]byte(key.User), 1+random.IntN(80))})
		}
		_, err := database.Commit(t.Context(), writes)
		must(t, err)
	}

	keeper := newKeeper(database, database)
	var erases errgroup.Group
	for user := range users / 2 {
		erases.Go(func() error { return keeper.Erase(t.Context(), sessionstore.User{App: "diary", ID: name(user)}) })
	}
	must(t, erases.Wait())
	for user := range users {
		apitest.Equal(t, name(user)+" is in the files", inFiles(t, dir, name(user)), user >= users/2)
	}
}

func TestAnEraseIsNotDoneWhileAReaderHoldsTheOldPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "test.db")
		database := openFile(t, path)
		keeper := newKeeper(database, database)
		confide(t, keeper, leaver, "marzipan")
		reader, err := openPool(t, path).BeginTx(t.Context(), nil)
		must(t, err)
		var rows int
		must(t, reader.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM hearth_records").Scan(&rows))

		err = keeper.Erase(t.Context(), leaver.Owner())
		apitest.Equal(t, fmt.Sprint(err), errors.Is(err, sessionstore.ErrErasing), true)
		confide(t, keeper, stayer, "liquorice")

		must(t, reader.Rollback())
		_, err = keeper.Sweep(t.Context())
		must(t, err)
		checkErased(t, dir)
	})
}

type countedRewrites struct {
	*sqlstore.Backend
	count int
}

func (c *countedRewrites) Rewrite(ctx context.Context) error {
	c.count++
	return c.Backend.Rewrite(ctx)
}

func TestAnEraseRewritesASharedFileOnce(t *testing.T) {
	opened, err := sqlstore.New(t.Context(), openPool(t, filepath.Join(t.TempDir(), "test.db")), sqlstore.Config{Dialect: sqlstore.SQLite})
	must(t, err)
	database := &countedRewrites{Backend: opened}
	must(t, newKeeper(database, database).Erase(t.Context(), leaver.Owner()))
	apitest.Equal(t, "rewrites", database.count, 1)
}

func TestADeleteClearsTheFiles(t *testing.T) {
	text := strings.Repeat("marzipan ", 800)
	appendEvent := func(t *testing.T, keeper *memorybank.Keeper, event sessionstore.Event) {
		event.Author = sessionstore.UserAuthor
		_, err := keeper.Store.Append(t.Context(), leaver, &event)
		must(t, err)
	}
	saveMemory := func(t *testing.T, keeper *memorybank.Keeper) {
		batch := memorybank.Batch{Session: leaver, Incarnation: "a", Entries: []memorybank.Entry{{Seq: 1, Text: text}}}
		must(t, keeper.Bank.Save(t.Context(), batch))
	}
	for name, test := range map[string]struct {
		store, remove func(*testing.T, *memorybank.Keeper)
	}{
		"a session": {
			store: func(t *testing.T, keeper *memorybank.Keeper) {
				appendEvent(t, keeper, sessionstore.Event{Content: genai.NewContentFromText(text, genai.RoleUser)})
			},
			remove: func(t *testing.T, keeper *memorybank.Keeper) { must(t, keeper.Store.Delete(t.Context(), leaver)) },
		},
		"a user's artifact": {
			store: func(t *testing.T, keeper *memorybank.Keeper) {
				appendEvent(t, keeper, sessionstore.Event{Artifacts: []sessionstore.Artifact{{Name: "user:note", Part: genai.NewPartFromText(text)}}})
			},
			remove: func(t *testing.T, keeper *memorybank.Keeper) {
				must(t, keeper.Store.DeleteArtifact(t.Context(), leaver, "user:note"))
			},
		},
		"a memory": {
			store: saveMemory,
			remove: func(t *testing.T, keeper *memorybank.Keeper) {
				memories, _, err := keeper.List(t.Context(), leaver.Owner(), sessionstore.Page{})
				must(t, err)
				must(t, keeper.Forget(t.Context(), leaver.Owner(), memories[0].ID))
			},
		},
		"a user's memories": {
			store: saveMemory,
			remove: func(t *testing.T, keeper *memorybank.Keeper) {
				must(t, keeper.Bank.ForgetUser(t.Context(), leaver.Owner()))
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			database := openFile(t, filepath.Join(dir, "test.db"))
			keeper := newKeeper(database, database)
			_, err := keeper.Store.Create(t.Context(), leaver, sessionstore.Seed{})
			must(t, err)
			test.store(t, keeper)
			apitest.Equal(t, "the words are there at first", inFiles(t, dir, "marzipan"), true)
			test.remove(t, keeper)
			apitest.Equal(t, "the words are in the files", inFiles(t, dir, "marzipan"), false)
		})
	}
}

func TestASweepClearsWhatWasOverwritten(t *testing.T) {
	dir := t.TempDir()
	database := openFile(t, filepath.Join(dir, "test.db"))
	key := backend.Key{Partition: backend.Partition{App: "diary"}, ID: "note"}
	for _, text := range []string{strings.Repeat("marzipan ", 5000), "liquorice"} {
		_, err := database.Commit(t.Context(), []backend.Write{{Key: key, If: backend.Any, Data: []byte(text)}})
		must(t, err)
	}
	_, err := newKeeper(database, database).Sweep(t.Context())
	must(t, err)
	apitest.Equal(t, "the old value is in the files", inFiles(t, dir, "marzipan"), false)
}
