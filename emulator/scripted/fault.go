package scripted

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// A Fault is something that goes wrong with valid calls.
type Fault struct {
	// Times is how many calls it strikes. Zero means all, until ClearFaults.
	Times int
	// Probability is its chance of striking a call, drawn from Seed. Zero means always.
	Probability float64
	Seed        uint64

	// Delay comes before the reply, and ChunkDelay between the chunks of a stream.
	Delay      time.Duration
	ChunkDelay time.Duration

	// Status fails the call with an API error, such as 429 or 503.
	Status int
	// RetryAfter is the wait that the error of Status asks for.
	RetryAfter time.Duration
	// DailyQuota makes the error of Status say that the day's quota is spent.
	DailyQuota bool
	// Cut drops the connection partway through the reply.
	Cut bool
	// EndEarly ends the reply partway, but in good order, with no finish reason.
	EndEarly bool
	// AfterChunks is how many chunks of a stream arrive before Status, Cut or
	// EndEarly takes effect. The last chunk never arrives.
	AfterChunks int

	// Block reports the prompt as blocked for safety.
	Block bool
	// Empty gives a reply that stops normally and has no parts.
	Empty bool
	// MalformedCall gives a reply with no parts that ends with MALFORMED_FUNCTION_CALL.
	MalformedCall bool
	// Endless gives text that goes on until the client leaves.
	Endless bool
	// KeepAlives puts comments and the other fields of server-sent events
	// around the chunks of a stream, as a proxy may.
	KeepAlives bool
}

func (f Fault) breaksReply() bool { return f.Status != 0 || f.Cut || f.EndEarly }

// errorDetails are the google.rpc messages that go with Status.
func (f Fault) errorDetails() []map[string]any {
	var details []map[string]any
	if f.DailyQuota {
		details = append(details, map[string]any{
			"@type":      "type.googleapis.com/google.rpc.QuotaFailure",
			"violations": []map[string]any{{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}},
		})
	}
	if f.RetryAfter > 0 {
		details = append(details, map[string]any{
			"@type":      "type.googleapis.com/google.rpc.RetryInfo",
			"retryDelay": strconv.FormatFloat(f.RetryAfter.Seconds(), 'f', -1, 64) + "s",
		})
	}
	return details
}

type activeFault struct {
	Fault
	dice   *rand.Rand
	struck int
}

// Inject adds a fault. At most one fault applies to a call: the oldest that strikes it.
func (s *Server) Inject(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &activeFault{Fault: fault, dice: rand.New(rand.NewPCG(fault.Seed, 0))})
}

// ClearFaults removes every fault.
func (s *Server) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// nextFault returns the fault that applies to this call, or the zero Fault.
func (s *Server) nextFault() Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, fault := range s.faults {
		if fault.Probability > 0 && fault.dice.Float64() >= fault.Probability {
			continue
		}
		fault.struck++
		if fault.struck == fault.Times {
			s.faults = slices.Delete(s.faults, i, i+1)
		}
		return fault.Fault
	}
	return Fault{}
}
