package storetest

import (
	"fmt"
	"math"
	"slices"

	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

var counterRules = []rule{
	holds("AnAppCounterSurvivesSetsAndDeletesBetweenAdds", func(w *world) {
		w.create(w.key, `{}`)
		for _, test := range []struct {
			between ss.Op
			want    string
		}{{add("app:n", 0), "12"}, {set("app:n", "100"), "112"}, {set("app:n", "100"), "112"}, {del("app:n"), "12"}, {add("app:n", -24), "0"}} {
			w.add(w.key, patch(test.between))
			for i := range 12 {
				w.ok(errOf(w.either(i).Append(w.ctx, w.key, patch(add("app:n", 1)))))
			}
			w.hasState(w.key, `{"app:n":`+test.want+`}`)
		}
		w.add(w.key, patch(set("app:n", `"text"`)))
		w.fails(errOf(w.b.Append(w.ctx, w.key, patch(add("app:n", 1)))), ss.ErrInvalid)
		w.add(w.key, patch(del("app:n")))
		w.hasState(w.key, `{}`)
	}),
	holds("AnAppCounterReachesBothEndsAndNoFurther", func(w *world) {
		w.create(w.key, `{}`)
		for _, end := range []int64{math.MaxInt64, math.MinInt64} {
			sign := end / math.MaxInt64
			for _, op := range []ss.Op{del("app:n"), add("app:n", -sign), add("app:n", -5*sign), add("app:n", end), add("app:n", 6*sign)} {
				w.add(w.key, patch(op))
			}
			w.fails(errOf(w.a.Append(w.ctx, w.key, patch(add("app:n", sign)))), ss.ErrInvalid, "overflows")
			w.hasState(w.key, fmt.Sprintf(`{"app:n":%d}`, end))
		}
	}),
	holds("ATurnsAddLandsOnWhatHappenedSinceItRead", func(w *world) {
		other := w.sessionOf("bob")
		w.create(other, `{}`)
		w.add(other, patch(add("app:n", 5)))
		turn := w.begin(w.b, w.request("hi"))
		for _, test := range []struct {
			meanwhile ss.Op
			want      string
		}{{add("app:n", 2), "8"}, {set("app:n", "100"), "101"}, {del("app:n"), "1"}} {
			w.add(other, patch(test.meanwhile))
			w.commit(turn, patch(add("app:n", 1)))
			w.hasState(other, `{"app:n":`+test.want+`}`)
		}
	}, NoLostUpdates),
	holds("UsersDoNotQueueOnAnAppCounter", func(w *world) {
		other := w.sessionOf("bob")
		w.create(w.key, `{}`)
		w.create(other, `{}`)
		w.add(other, patch(add("app:n", 1)))
		w.b.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
			w.equal("retries", n, 0)
			w.add(other, patch(add("app:n", 1)))
			return send()
		})
		w.ok(errOf(w.b.Append(w.ctx, w.key, patch(add("app:n", 1)))))
		w.hasState(w.key, `{"app:n":3}`)
	}, NoLostUpdates),
	holds("OneEventCanChangeVeryManyAppCounters", func(w *world) {
		w.create(w.key, `{}`)
		var adds, deletes ss.Delta
		want := map[string]string{}
		for i := range 1100 {
			key := fmt.Sprint("app:", i)
			adds, deletes, want[key] = append(adds, add(key, 1)), append(deletes, del(key)), "2"
		}
		for range 2 {
			w.add(w.key, patch(adds...))
			w.add(w.key, patch(adds...))
			w.equal("state", texts(w.get(w.key, ss.Recent(0)).State), want)
			w.add(w.key, patch(deletes...))
			w.hasState(w.key, `{}`)
			slices.Reverse(adds)
		}
	}),
}
