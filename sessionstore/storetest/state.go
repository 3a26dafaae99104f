package storetest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	ss "github.com/hearth/hearth/sessionstore"
)

// oddNames would break a store that let its database's naming rules through.
var oddNames = []string{
	"a", "A", "a/b", "a%2Fb", "/", ".", "..", "a.b", "__x__", "a b", "`a`", `"'\`, "[0]*~", "\u00e9", "e\u0301", "日本語🔥",
	strings.Repeat("/", ss.MaxIDBytes), strings.Repeat("é", ss.MaxIDBytes/2),
}

var stateRules = []rule{
	holds("ScopesReachTheirOwnersAndNobodyElse", func(w *world) {
		otherApp := ss.Key{App: w.key.App + "2", User: w.key.User, ID: w.key.ID}
		sees := map[ss.Key]string{
			w.key: counted(1), w.session("second"): `{"user:n":1,"app:n":1}`,
			w.sessionOf("ada2"): `{"app:n":1}`, w.sessionOf("Ada"): `{"app:n":1}`, otherApp: `{}`,
		}
		for key := range sees {
			w.create(key, `{}`)
		}
		w.add(w.key, patch(countOnce()...))
		for key, want := range sees {
			w.hasState(key, want)
			w.equal("has events", len(w.get(key).Events) > 0, key == w.key)
		}
		w.ok(w.a.Delete(w.ctx, otherApp))
		for user, want := range map[ss.User][]string{
			w.key.Owner(): {"main", "second"}, w.sessionOf("ada2").Owner(): {"main"}, w.sessionOf("ad").Owner(): nil, otherApp.Owner(): nil,
		} {
			ids, _ := w.list(user, ss.Page{})
			w.equal("sessions of "+user.ID, ids, want)
		}
	}),
	holds("TempKeysAreNeverStored", func(w *world) {
		request := w.keyed("hi")
		request.InitialState, request.Delta = parseState(`{"temp:a":"hush"}`), ss.Delta{set("temp:b", `"hush"`)}
		w.end(w.begin(w.a, request), ss.Completed, says("bot", "ok", push("temp:c", `"hush"`), set("step", "1")))
		w.add(w.key, patch(set("temp:d", `"hush"`)))
		w.hasState(w.key, `{"step":1}`)
		for _, r := range slices.Concat(w.records(w.key.User), w.records("")) {
			if bytes.Contains(r.Data, []byte("hush")) || bytes.Contains(r.Data, []byte("temp:")) {
				w.Errorf("record %s holds a temp: key: %s", r.Key.ID, r.Data)
			}
		}
	}),
	holds("NullIsAValueAndDeleteRemovesTheKey", inEveryScope(func(w *world, prefix string) {
		for _, value := range []string{`"SAVE10"`, "null"} {
			w.add(w.key, patch(set(prefix+"coupon", value)))
			w.hasState(w.key, `{"`+prefix+`coupon":`+value+`}`)
		}
		w.add(w.key, patch(del(prefix+"coupon"), del(prefix+"never")))
		w.hasState(w.key, `{}`)
	})),
	holds("OperationsApplyInOrder", inEveryScope(func(w *world, prefix string) {
		k := prefix + "k"
		for _, test := range []struct {
			want string
			ops  ss.Delta
		}{
			{"-2", ss.Delta{add(k, -2)}},
			{"5", ss.Delta{add(k, 3), add(k, 4)}},
			{"1", ss.Delta{add(k, 9), del(k), add(k, 1)}},
			{"12", ss.Delta{add(k, 9), set(k, "10"), add(k, 2)}},
			{`[[1]]`, ss.Delta{del(k), push(k, "[1]")}},
			{`[[1],null,null]`, ss.Delta{push(k, "null"), push(k, "null")}},
			{`[1]`, ss.Delta{set(k, "[ ]"), push(k, "1")}},
			{`{"a":1}`, ss.Delta{set(k, "0"), set(k, `{"a":1}`)}},
			{`{"b":2}`, ss.Delta{set(k, `{"b":2}`)}},
		} {
			w.add(w.key, patch(test.ops...))
			w.hasState(w.key, `{"`+k+`":`+test.want+`}`)
		}
	})),
	holds("ABadOperationRefusesItsWholeEvent", inEveryScope(func(w *world, prefix string) {
		w.add(w.key, patch(
			set(prefix+"text", `"1"`), set(prefix+"null", "null"), set(prefix+"half", "1.5"), set(prefix+"list", "[1]"),
			add(prefix+"max", math.MaxInt64), add(prefix+"min", math.MinInt64),
		))
		before := w.get(w.key).State
		for _, bad := range []ss.Op{
			add("text", 1), add("null", 1), add("half", 1), add("list", 1), add("max", 1), add("min", -1),
			push("text", "1"), push("null", "1"), push("max", "1"), set("k", "{"), set("k", ""), set("k", "\"\xff\""), set("", "1"),
			{Kind: ss.OpAdd, Key: "k", Value: []byte("0.5")}, {Kind: "merge", Key: "k", Value: []byte("1")},
		} {
			bad.Key = prefix + bad.Key
			event := patch(append(countOnce(), push(prefix+"list", "2"), bad)...)
			w.fails(errOf(w.a.Append(w.ctx, w.key, event)), ss.ErrInvalid, strconv.Quote(bad.Key))
		}
		w.equal("state", texts(w.get(w.key).State), texts(before))
		w.hasLog("patch")
	})),
	holds("ValuesComeBackDigitForDigit", inEveryScope(func(w *world, prefix string) {
		var ops ss.Delta
		want := map[string]string{}
		for i, value := range []string{
			"9007199254740993", "-0", "1.0", "1e400", "0.1000000000000000000001", "123456789012345678901234567890", "false", `""`, "[]", "{}",
			`"<a>&\u0000\n\ud800"`, "\"\u2028é🔥\"", `[[1,[2]],null]`, `{"z":1,"a":2,"":3,"__name__":4,"a.b":{"$ref":5}}`,
		} {
			key := fmt.Sprint(prefix, i)
			ops, want[key] = append(ops, set(key, value)), value
		}
		w.add(w.key, patch(ops...))
		w.add(w.key, patch(del(prefix+"other")))
		session := w.get(w.key)
		w.equal("state", texts(session.State), want)
		w.equal("delta", session.Events[0].Delta, ops)
	})),
	holds("AnyTextIsAStateKey", inEveryScope(func(w *world, prefix string) {
		var ops ss.Delta
		want := map[string]string{}
		for i, name := range append([]string{" ", "\x00\n", "User:x", "x:user:"}, oddNames...) {
			ops, want[prefix+name] = append(ops, add(prefix+name, int64(i))), fmt.Sprint(2*i)
		}
		w.add(w.key, patch(ops...))
		w.add(w.key, patch(ops...))
		w.equal("state", texts(w.get(w.key).State), want)
	})),
	holds("OddIDsNameDifferentSessions", func(w *world) {
		var keys []ss.Key
		for _, name := range oddNames {
			keys = append(keys, w.session(name), ss.Key{App: name, User: name, ID: name})
		}
		for i, key := range keys {
			w.create(key, `{}`)
			w.add(key, withID(key.ID, says("bot", fmt.Sprint(i), add("user:n", 1), add("app:n", 1))))
		}
		var listed []string
		page := ss.Page{Size: 1}
		for len(listed) == 0 || page.Token != "" {
			var ids []string
			ids, page.Token = w.list(w.key.Owner(), page)
			listed = append(ids, listed...)
		}
		w.equal("listed ids", listed, oddNames)
		for i, key := range keys {
			session, sharers := w.get(key), []int{len(oddNames), 1}[i%2]
			w.equal("log", describe(session.Events), []string{fmt.Sprint(i)})
			w.equal("event id", session.Events[0].ID, key.ID)
			w.equal("state", texts(session.State), map[string]string{"user:n": fmt.Sprint(sharers), "app:n": fmt.Sprint(sharers)})
			w.ok(w.a.Delete(w.ctx, key))
		}
		w.isGone()
	}),
}

// inEveryScope runs a check for each stored scope, with the main session created.
func inEveryScope(check func(w *world, prefix string)) func(*world) {
	return func(w *world) {
		for _, prefix := range prefixes {
			w.run(ss.Scope(prefix).Name(), func(w *world) {
				w.create(w.key, `{}`)
				check(w, prefix)
			})
		}
	}
}
