package console

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// The oldest traces are dropped past either bound.
const (
	maxTraces     = 500
	maxTraceBytes = 64 << 20
)

// traces are kept in memory only, since they hold temp: values.
type traces struct {
	mu    sync.Mutex
	kept  []*trace
	bytes int
}

// A trace is one attempt at a turn. Its fields are guarded by all.mu.
type trace struct {
	all        *traces
	start      time.Time
	invocation string
	bytes      int
	report     report
}

type report struct {
	Spans    []span            `json:"spans"`
	Requests []json.RawMessage `json:"requests"`
	// Events are as they were sent, with their temp: changes.
	Events []json.RawMessage `json:"events"`
}

// A span's times are in milliseconds from the start of the request.
type span struct {
	Kind    string  `json:"kind"`
	Name    string  `json:"name"`
	Outcome string  `json:"outcome"`
	Start   float64 `json:"start"`
	Took    float64 `json:"took"`
}

func (t *trace) Worked(s observe.Span) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	t.report.Spans = append(t.report.Spans, span{
		Kind:    s.Kind,
		Name:    s.Name,
		Outcome: s.Outcome,
		Start:   s.Start.Sub(t.start).Seconds() * 1000,
		Took:    s.Took.Seconds() * 1000,
	})
}

func (t *trace) Saw(value any) {
	if event, ok := value.(*sessionstore.Event); ok && event.Partial {
		return
	}
	data, err := jsonx.Marshal(value)
	all := t.all
	all.mu.Lock()
	defer all.mu.Unlock()
	if began, ok := value.(observe.Began); ok {
		t.invocation = began.Invocation
		all.kept = append(all.kept, t)
	}
	if err != nil {
		return
	}
	if t.invocation == "" {
		return // The turn has not begun, or its trace has been dropped.
	}
	switch value.(type) {
	case *agent.ModelRequest:
		t.report.Requests = append(t.report.Requests, data)
	case *sessionstore.Event:
		t.report.Events = append(t.report.Events, data)
	}
	t.bytes += len(data)
	all.bytes += len(data)
	all.dropOldest()
}

// dropOldest drops traces until the rest are within both bounds. The caller holds mu.
func (all *traces) dropOldest() {
	for len(all.kept) > maxTraces || all.bytes > maxTraceBytes {
		oldest := all.kept[0]
		all.kept = all.kept[1:]
		all.bytes -= oldest.bytes
		oldest.invocation = ""
		oldest.report = report{}
	}
}

// find returns the report of an invocation's latest attempt. The report is empty if this process has no trace of it.
func (all *traces) find(invocation string) report {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, t := range slices.Backward(all.kept) {
		if t.invocation == invocation {
			return t.report
		}
	}
	return report{}
}
