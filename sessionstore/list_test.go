package sessionstore_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestAListThatIsReadInBatchesKeepsASessionThatIsUpdatedMeanwhile(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		db := kind.Open(t)
		store, user := sessionstore.New(db, sessionstore.Options{}), batched.Owner()
		earlier := sessionstore.New(largeHeads(db), sessionstore.Options{})
		large := sessionstore.Seed{State: sessionstore.State{"notes": []byte(strconv.Quote(strings.Repeat("x", 300_000)))}}
		for i := range 5 {
			_, err := earlier.Create(t.Context(), sessionstore.Key{App: user.App, User: user.ID, ID: fmt.Sprint(i)}, large)
			apitest.Equal(t, "creating", err, nil)
		}
		// Each list updates the session that is then the oldest, once it has begun.
		for oldest, size := range []int{0, 100} {
			sessions, _, err := inside.Of(store).StreamList(t.Context(), user, sessionstore.Page{Size: size})
			apitest.Equal(t, "listing", err, nil)
			var ids []string
			for session, err := range sessions {
				if err != nil {
					t.Fatal(err)
				}
				if len(ids) == 0 {
					key := sessionstore.Key{App: user.App, User: user.ID, ID: fmt.Sprint(oldest)}
					_, err := store.Append(t.Context(), key, &sessionstore.Event{Author: sessionstore.UserAuthor})
					apitest.Equal(t, "updating", err, nil)
				}
				ids = append(ids, session.Key.ID)
			}
			slices.Sort(ids)
			apitest.Equal(t, "the sessions", strings.Join(ids, " "), "0 1 2 3 4")
		}
	})
}

// A meddler is a backend that lets a test act after each load.
type meddler struct {
	backend.Backend
	afterLoad func(backend.Query)
}

func (m meddler) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := m.Backend.Load(ctx, query)
	m.afterLoad(query)
	return result, err
}

// withLimits returns a backend that has a service's limits.
func withLimits(db backend.Backend, limits journal.Limits) backend.Backend {
	limited := &struct {
		backend.Backend
		inside.Door[journal.Limits]
	}{Backend: db}
	*inside.Of(limited) = limits
	return limited
}

// largeHeads returns a backend on which a Store leaves any state in its head, as the last release did.
func largeHeads(db backend.Backend) backend.Backend {
	return withLimits(db, journal.Limits{FewWrites: true})
}

// sixLargeSessions stores sessions "0" to "5", oldest first. The heads of two fill a list's first round trip.
func sixLargeSessions(t *testing.T, db backend.Backend) *sessionstore.Store {
	store := sessionstore.New(largeHeads(db), sessionstore.Options{})
	large := sessionstore.Seed{State: sessionstore.State{"notes": []byte(strconv.Quote(strings.Repeat("x", 300_000)))}}
	for i := range 6 {
		_, err := store.Create(t.Context(), listedKey(fmt.Sprint(i)), large)
		apitest.Equal(t, "creating", err, nil)
		time.Sleep(time.Second)
	}
	return sessionstore.New(db, sessionstore.Options{})
}

func listedKey(id string) sessionstore.Key {
	return sessionstore.Key{App: batched.App, User: batched.User, ID: id}
}

// A pageReader returns the ids on one page, and the token of the next.
type pageReader func(*testing.T, *sessionstore.Store, sessionstore.Page) (ids, next string)

func readWithList(t *testing.T, store *sessionstore.Store, page sessionstore.Page) (ids, next string) {
	sessions, next, err := store.List(t.Context(), batched.Owner(), page)
	apitest.Equal(t, "listing", err, nil)
	for _, session := range sessions {
		ids += session.Key.ID
	}
	return ids, next
}

func readWithStreamList(t *testing.T, store *sessionstore.Store, page sessionstore.Page) (ids, next string) {
	sessions, next, err := inside.Of(store).StreamList(t.Context(), batched.Owner(), page)
	apitest.Equal(t, "listing", err, nil)
	for session, err := range sessions {
		if err != nil {
			t.Fatal(err)
		}
		ids += session.Key.ID
	}
	return ids, next
}

func TestAPageHoldsUpWhenASessionChangesAfterItsFirstRoundTrip(t *testing.T) {
	for name, c := range map[string]struct {
		size             int
		updated, deleted string
		want             string
	}{
		"no size":                    {updated: "1", want: "543201"},
		"a page with space":          {size: 100, updated: "1", want: "543201"},
		"a full page":                {size: 4, updated: "3", want: "5423 10"},
		"from the next page":         {size: 4, updated: "0", want: "5430 21"},
		"one that was read":          {size: 4, updated: "4", want: "5432 10"},
		"one that was read, deleted": {size: 4, deleted: "5", want: "5432 10"},
		"one that was not, deleted":  {size: 4, deleted: "3", want: "5421 0"},
	} {
		for method, read := range map[string]pageReader{"List": readWithList, "StreamList": readWithStreamList} {
			t.Run(name+"/"+method, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db := memstore.New()
					other := sixLargeSessions(t, db)
					change := sync.OnceFunc(func() {
						if c.deleted != "" {
							apitest.Equal(t, "deleting", other.Delete(t.Context(), listedKey(c.deleted)), nil)
							return
						}
						_, err := other.Append(t.Context(), listedKey(c.updated), &sessionstore.Event{Author: sessionstore.UserAuthor})
						apitest.Equal(t, "updating", err, nil)
					})
					store := sessionstore.New(meddler{db, func(backend.Query) { change() }}, sessionstore.Options{})

					pages, next := read(t, store, sessionstore.Page{Size: c.size})
					for next != "" {
						var ids string
						ids, next = read(t, store, sessionstore.Page{Size: c.size, Token: next})
						pages += " " + ids
					}
					apitest.Equal(t, "the pages", pages, c.want)
				})
			})
		}
	}
}

// readsOn is a backend that pays no heed to what is enough, as that of Vertex AI does not.
type readsOn struct{ backend.Backend }

func (b readsOn) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	query.Scans = slices.Clone(query.Scans)
	for i := range query.Scans {
		query.Scans[i].EnoughBytes = 0
	}
	return b.Backend.Load(ctx, query)
}

func TestAListThatCameInOneRoundTripIsNotScannedForItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.New()
		sixLargeSessions(t, db)
		store := sessionstore.New(meddler{readsOn{db}, func(query backend.Query) {
			apitest.Equal(t, "a scan for keys", query.Scans[0].KeysOnly, false)
		}}, sessionstore.Options{})
		ids, _ := readWithList(t, store, sessionstore.Page{})
		apitest.Equal(t, "the sessions", ids, "543210")
	})
}
