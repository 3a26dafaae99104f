package proxy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/sessionstore/backend"
)

// connect returns Google's ordinary client, as a user's own code would have it.
func connect(t *testing.T, options emulator.Options) (*firestore.Client, *proxy.Proxy) {
	t.Helper()
	cloud := emulator.New(t, options)
	cloud.NeedFirestore(t)
	t.Setenv("FIRESTORE_EMULATOR_HOST", cloud.Proxy.Addr())
	client, err := firestore.NewClient(t.Context(), cloud.Project)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client, cloud.Proxy
}

func expectIndexes(t *testing.T, covered, refused []firestore.Query) {
	t.Helper()
	for want, queries := range map[codes.Code][]firestore.Query{codes.OK: covered, codes.FailedPrecondition: refused} {
		for i, query := range queries {
			if _, err := query.Documents(t.Context()).GetAll(); status.Code(err) != want {
				t.Errorf("query %d of those that should give %s: %v", i, want, err)
			}
		}
	}
}

func TestDeployedIndexes(t *testing.T) {
	client, _ := connect(t, emulator.Options{})
	records, group := client.Collection("records"), client.CollectionGroup("records")
	expectIndexes(t, []firestore.Query{
		records.Query, records.OrderBy(firestore.DocumentID, firestore.Asc),
		records.Where("rank", ">", "a"), group.OrderBy("due", firestore.Asc),
	}, []firestore.Query{
		records.OrderBy(firestore.DocumentID, firestore.Desc), records.OrderBy("rank", firestore.Desc),
		records.Where("due", ">", "a"), group.Where("rank", "==", "a"), records.Where("counters.n", "==", 1),
		records.Where("data", "==", nil), records.Where("rank", "array-contains", 1),
	})
}

func TestAutomaticAndCompositeIndexes(t *testing.T) {
	client, _ := connect(t, emulator.Options{Indexes: "\uFEFF" + `{"indexes": [{"collectionGroup": "c", "queryScope": "COLLECTION",
		"fields": [{"fieldPath": "a", "order": "ASCENDING"}, {"fieldPath": "b", "order": "DESCENDING"}]}]}`})
	c := client.Collection("c")
	is := func(path string) firestore.EntityFilter {
		return firestore.PropertyFilter{Path: path, Operator: "==", Value: 1}
	}
	expectIndexes(t, []firestore.Query{
		c.OrderBy("x", firestore.Desc), c.Where("x", "==", 1).Where("y", "in", []int{1}),
		c.Where("a", "==", 1).Where("b", "<", 5).OrderBy("b", firestore.Desc),
		c.WhereEntity(firestore.OrFilter{Filters: []firestore.EntityFilter{is("x"), is("y")}}),
	}, []firestore.Query{
		c.Where("a", "==", 1).Where("b", "<", 5), c.OrderBy("x", firestore.Asc).OrderBy("y", firestore.Asc),
		c.OrderBy("x", firestore.Asc).OrderBy(firestore.DocumentID, firestore.Desc), client.CollectionGroup("c").Where("a", "==", 1),
		c.WhereEntity(firestore.OrFilter{Filters: []firestore.EntityFilter{is("a"), is("y")}}).OrderBy("b", firestore.Desc),
	})
}

func TestRefusesWhatFirestoreRefuses(t *testing.T) {
	client, p := connect(t, emulator.Options{})
	type fields = map[string]any
	deep, increments := fields{"leaf": 1}, fields{}
	for range 21 {
		deep = fields{"m": deep}
	}
	for i := range 501 {
		increments[fmt.Sprint("n", i)] = firestore.Increment(1)
	}
	for cause, bad := range map[string]struct {
		id     string
		fields fields
	}{
		"not a legal id":           {"__x__", fields{}},
		"not a legal field name":   {"a", fields{"__x__": 1}},
		"nest over 20":             {"a", deep},
		"over 500 field":           {"a", increments},
		"over the limit of 104857": {"a", fields{"data": make([]byte, 1<<20)}},
		"emulator takes at most":   {"a", fields{"data": make([]byte, 6<<20)}},
	} {
		_, err := client.Collection("c").Doc(bad.id).Set(t.Context(), bad.fields)
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), cause) {
			t.Errorf("Set = %v, want %q", err, cause)
		}
	}
	if documents, err := p.Documents(t.Context()); err != nil || len(documents) > 0 || p.Counts().Writes > 0 {
		t.Errorf("%d documents were stored (%v), and %d writes counted", len(documents), err, p.Counts().Writes)
	}
}

func TestForwardsTransactions(t *testing.T) {
	client, p := connect(t, emulator.Options{})
	document := client.Doc("c/a")
	err := client.RunTransaction(t.Context(), func(_ context.Context, tx *firestore.Transaction) error {
		if _, err := tx.GetAll([]*firestore.DocumentRef{document}); err != nil {
			return err
		}
		return tx.Set(document, map[string]int{"n": 1})
	})
	if got := p.Counts(); err != nil || got.Reads != 1 || got.Writes != 1 || got.RoundTrips != got.Calls {
		t.Errorf("got %+v, %v", got, err)
	}
	p.Reset()
	if p.Counts() != (proxy.Counts{}) {
		t.Errorf("after Reset: %+v", p.Counts())
	}
}

func TestFaultSchedules(t *testing.T) {
	cloud := emulator.New(t)
	cloud.NeedFirestore(t)
	b := cloud.Backend()
	failures := func(fault proxy.Fault) (failed []int) {
		fault.Fail = proxy.Refuse
		defer cloud.Proxy.Inject(fault)()
		for call := range 12 {
			if _, err := b.Load(t.Context(), backend.Query{Keys: []backend.Key{{ID: "a"}}}); err != nil {
				failed = append(failed, call)
			}
		}
		return failed
	}
	if got := failures(proxy.Fault{}); len(got) != 12 {
		t.Errorf("an outage failed only the calls %v", got)
	}
	if got := failures(proxy.Fault{Skip: 3, Times: 2}); !slices.Equal(got, []int{3, 4}) {
		t.Errorf("Skip 3 and Times 2 failed the calls %v", got)
	}
	if got := failures(proxy.Fault{Method: "Commit"}); len(got) > 0 {
		t.Errorf("a fault on Commit failed the reads %v", got)
	}
	chance := func(seed uint64) []int { return failures(proxy.Fault{Probability: 0.5, Seed: seed}) }
	if first, again, other := chance(1), chance(1), chance(2); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 1 failed %v and then %v, and seed 2 failed %v", first, again, other)
	}
}
