package sessionstore_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/apitest"
	"github.com/hearth/hearth/internal/teststores"
	"github.com/hearth/hearth/sessionstore"
)

func TestAListThatIsReadInBatchesKeepsASessionThatIsUpdatedMeanwhile(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		store, user := sessionstore.New(kind.Open(t), sessionstore.Options{}), batched.Owner()
		large := sessionstore.Seed{State: sessionstore.State{"notes": []byte(strconv.Quote(strings.Repeat("x", 300_000)))}}
		for i := range 5 {
			_, err := store.Create(t.Context(), sessionstore.Key{App: user.App, User: user.ID, ID: fmt.Sprint(i)}, large)
			apitest.Equal(t, "creating", err, nil)
		}
		// Each list updates the session that is then the oldest, once it has begun.
		for oldest, size := range []int{0, 100} {
			sessions, _, err := store.StreamList(t.Context(), user, sessionstore.Page{Size: size})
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
