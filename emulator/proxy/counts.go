package proxy

import (
	"slices"
	"sync"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/proto"
)

// Counts is the traffic that a proxy has seen.
type Counts struct {
	// Calls includes the calls that failed.
	Calls int
	// RoundTrips is the longest chain of calls in which each began after the one
	// before had ended, so overlapping calls count as one. A call that failed is part
	// of a chain too. See [Proxy.Measure].
	RoundTrips int
	// Reads counts documents as Firestore bills them: a missing document and an
	// empty query are one read each.
	Reads int
	// CounterReads is how many of the Reads returned a counter shard, which is a
	// document with a "counters" field.
	CounterReads int
	// Writes counts the writes and deletes in commits that succeeded.
	Writes int
	// Deletes is how many of the Writes were deletes, which have a lower price.
	Deletes int
	// RequestBytes and ResponseBytes are the sizes of the encoded messages.
	// RequestBytes includes the calls that failed.
	RequestBytes, ResponseBytes int
}

// Counts returns the traffic since the start or the last Reset.
func (p *Proxy) Counts() Counts {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	if p.meter.current == nil {
		return Counts{}
	}
	return p.meter.current.Counts
}

// Reset zeroes the counts. Calls in progress are left out of the new ones.
func (p *Proxy) Reset() {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.meter.current = nil
}

// measureDelay is far longer than a busy machine takes to start a goroutine.
const measureDelay = 250 * time.Millisecond

// Measure resets the counts, runs f and returns its traffic. Meanwhile each call
// is held for a quarter of a second, so that calls made together always overlap
// and RoundTrips is steady on a loaded machine.
func (p *Proxy) Measure(f func()) Counts {
	remove := p.Inject(Fault{Delay: measureDelay})
	defer remove()
	p.Reset()
	f()
	return p.Counts()
}

type meter struct {
	mu      sync.Mutex
	current *tally
}

// A tally holds the counts between two resets.
type tally struct {
	Counts
	endedChain int // the longest chain among the calls that have ended
}

// A meteredCall is a call in progress.
type meteredCall struct {
	mu    *sync.Mutex
	tally *tally
	// chain is the length of the longest chain of calls that ends with this call.
	chain int
}

func (m *meter) begin(request proto.Message) meteredCall {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		m.current = &tally{}
	}
	t := m.current
	t.Calls++
	t.RequestBytes += proto.Size(request)
	chain := t.endedChain + 1
	t.RoundTrips = max(t.RoundTrips, chain)
	return meteredCall{mu: &m.mu, tally: t, chain: chain}
}

// end marks the call as over, so that the next call counts as another round trip. It may be called more than once.
func (c meteredCall) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tally.endedChain = max(c.tally.endedChain, c.chain)
}

// answered counts the bytes, reads and writes of a call that succeeded.
func (c meteredCall) answered(request proto.Message, responses []proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tally
	var documents []*pb.Document
	for _, response := range responses {
		t.ResponseBytes += proto.Size(response)
		documents = append(documents, documentsIn(response)...)
	}
	for _, document := range documents {
		if document.GetFields()["counters"] != nil {
			t.CounterReads++
		}
	}
	switch request := request.(type) {
	case *pb.BatchGetDocumentsRequest:
		t.Reads += len(slices.Compact(slices.Sorted(slices.Values(request.GetDocuments()))))
	case *pb.RunQueryRequest, *pb.ListDocumentsRequest, *pb.GetDocumentRequest, *pb.RunAggregationQueryRequest:
		t.Reads += max(1, len(documents))
	default:
		for _, write := range writesIn(request) {
			t.Writes++
			if write.GetDelete() != "" {
				t.Deletes++
			}
		}
	}
}

func documentsIn(response proto.Message) []*pb.Document {
	var document *pb.Document
	switch response := response.(type) {
	case *pb.ListDocumentsResponse:
		return response.GetDocuments()
	case *pb.BatchGetDocumentsResponse:
		document = response.GetFound()
	case *pb.RunQueryResponse:
		document = response.GetDocument()
	}
	if document == nil {
		return nil
	}
	return []*pb.Document{document}
}

func writesIn(request proto.Message) []*pb.Write {
	switch request := request.(type) {
	case *pb.CommitRequest:
		return request.GetWrites()
	case *pb.BatchWriteRequest:
		return request.GetWrites()
	}
	return nil
}
