package proxy

import (
	"strings"
	"testing"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/proto"
)

func TestRoundTripsAreTheLongestChainOfCalls(t *testing.T) {
	// In an order, "+a" begins the call a, and "-a" ends it.
	for _, c := range []struct {
		name, order string
		want        int
	}{
		{"calls that overlap", "+a +b +c -b -a -c", 1},
		{"one call after another", "+a -a +b -b +c -c", 3},
		{"a commit beside a read, and then a commit", "+a +b -b -a +c -c", 2},
		{"a slow call does not hide a chain beside it", "+slow +a -a +b -b +c -c -slow", 3},
		{"a slow call does not shorten the chain before it", "+slow +a -a +b -b -slow +c -c", 3},
		{"a call that begins after one reply of two", "+a +b -a +c -b -c", 2},
		{"two chains side by side", "+a +b -a +c -b +d -c -d", 2},
		{"a call that is ended twice", "+a -a -a +b -b", 2},
	} {
		var p Proxy
		calls := map[string]meteredCall{}
		for step := range strings.FieldsSeq(c.order) {
			name := step[1:]
			if step[0] == '+' {
				calls[name] = p.meter.begin(&pb.CommitRequest{})
			} else {
				calls[name].end()
			}
		}
		if got := p.Counts(); got.RoundTrips != c.want || got.Calls != len(calls) {
			t.Errorf("%s: %d round trips and %d calls, want %d and %d", c.name, got.RoundTrips, got.Calls, c.want, len(calls))
		}
	}
}

func TestAFailedCommitCostsItsBytesAndWritesNothing(t *testing.T) {
	commit := &pb.CommitRequest{Writes: []*pb.Write{
		{Operation: &pb.Write_Update{Update: &pb.Document{Name: "a"}}},
		{Operation: &pb.Write_Delete{Delete: "b"}},
	}}
	var p Proxy
	failed := p.meter.begin(commit)
	failed.end()
	repeated := p.meter.begin(commit)
	repeated.answered(commit, nil)
	repeated.end()

	want := Counts{Calls: 2, RoundTrips: 2, Writes: 2, Deletes: 1, RequestBytes: 2 * proto.Size(commit)}
	if got := p.Counts(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
