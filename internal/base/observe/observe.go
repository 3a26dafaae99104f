// Package observe records Hearth's spans and metrics, through OpenTelemetry's
// global providers. Until a program sets those, it costs next to nothing.
//
// No span or metric contains conversation text, state or the text of an error.
package observe

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Code marks a piece of work with Kind.Start and Work.End, which record a span and a latency.
// watch.go has Watcher, through which the development console sees the same work.

const scope = "github.com/hearth/hearth"

var (
	tracer = otel.Tracer(scope)
	meter  = otel.Meter(scope)

	// The global meter refuses only a malformed name, and then returns an instrument that does nothing.
	tokens, _       = meter.Int64Counter("hearth.model.tokens", metric.WithUnit("{token}"))
	cachedTokens, _ = meter.Int64Counter("hearth.model.cached_tokens", metric.WithUnit("{token}"))
	conflicts, _    = meter.Int64Counter("hearth.store.conflicts", metric.WithUnit("{commit}"))
	memoryLag       = seconds("hearth.memory.lag", 1, 5, 15, 60, 300, 900, 1800, 2700, 3600, 4*3600, 24*3600)
	lateness        = seconds("hearth.run.lateness", .1, .5, 1, 5, 15, 60, 300, 900, 3600, 24*3600)
	givenUp, _      = meter.Int64Counter("hearth.delivery.given_up", metric.WithUnit("{delivery}"))
)

// seconds returns a histogram of durations, with the given bounds between its buckets.
func seconds(name string, bounds ...float64) metric.Float64Histogram {
	histogram, _ := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...))
	return histogram
}

// A Kind is a kind of work that has a span and a latency metric.
type Kind struct {
	name     string
	span     trace.SpanKind
	duration metric.Float64Histogram
}

func newKind(name string, span trace.SpanKind) Kind {
	duration := seconds("hearth."+name+".duration", .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)
	return Kind{name: name, span: span, duration: duration}
}

// The kinds of work.
var (
	Request = newKind("request", trace.SpanKindServer)
	Turn    = newKind("turn", trace.SpanKindInternal)
	Model   = newKind("model", trace.SpanKindClient)
	Tool    = newKind("tool", trace.SpanKindInternal)
	Store   = newKind("store", trace.SpanKindClient)
	Memory  = newKind("memory", trace.SpanKindClient)
)

// Work is one piece of work under way.
type Work struct {
	ctx   context.Context
	kind  Kind
	name  string
	span  trace.Span
	start time.Time
}

// Start begins a span. name labels the metric too, so it must come from a small set that no user controls.
func (k Kind) Start(ctx context.Context, name string) (context.Context, Work) {
	ctx, span := tracer.Start(ctx, k.name+" "+name, trace.WithSpanKind(k.span))
	return ctx, Work{ctx: ctx, kind: k, name: name, span: span, start: time.Now()}
}

// Note adds an attribute to the span, and not to the metric.
func (w Work) Note(key, value string) { w.span.SetAttributes(attribute.String(key, value)) }

// End ends the work. outcome is "ok", or one of a few words for how it failed.
func (w Work) End(outcome string) {
	w.Note("outcome", outcome)
	if outcome != OK {
		w.span.SetStatus(codes.Error, outcome)
	}
	w.span.End()
	if watcher := watcherOf(w.ctx); watcher != nil {
		watcher.Worked(Span{Kind: w.kind.name, Name: w.name, Outcome: outcome, Start: w.start, Took: time.Since(w.start)})
	}
	w.kind.duration.Record(w.ctx, time.Since(w.start).Seconds(),
		metric.WithAttributes(attribute.String("name", w.name), attribute.String("outcome", outcome)))
}

// OK is the outcome of work that succeeded.
const OK = "ok"

// Outcome is OK or "error".
func Outcome(err error) string {
	if err != nil {
		return "error"
	}
	return OK
}

// TokenCounts are those of one model call. Input includes Cached, and does not include ToolUse.
type TokenCounts struct {
	Input, Output, Cached, ToolUse int32
}

// Tokens counts what a model call took in and gave out.
func (w Work) Tokens(counts TokenCounts) {
	w.countTokens("input", counts.Input)
	w.countTokens("output", counts.Output)
	if counts.ToolUse > 0 {
		w.countTokens("tool_use", counts.ToolUse)
	}
	if counts.Cached > 0 {
		// These have a metric of their own, or a sum over the directions would have them twice.
		w.span.SetAttributes(attribute.Int("gen_ai.usage.cache_read.input_tokens", int(counts.Cached)))
		cachedTokens.Add(w.ctx, int64(counts.Cached), metric.WithAttributes(attribute.String("name", w.name)))
	}
}

func (w Work) countTokens(direction string, n int32) {
	w.span.SetAttributes(attribute.Int("gen_ai.usage."+direction+"_tokens", int(n)))
	labels := metric.WithAttributes(attribute.String("name", w.name), attribute.String("direction", direction))
	tokens.Add(w.ctx, int64(n), labels)
}

// Conflict counts a commit that lost a race.
func Conflict(ctx context.Context) { conflicts.Add(ctx, 1) }

// MemoryLag records how long a message took to reach memory.
func MemoryLag(ctx context.Context, lag time.Duration) { memoryLag.Record(ctx, lag.Seconds()) }

// RunLateness records how long after its time a run started.
func RunLateness(ctx context.Context, late time.Duration) { lateness.Record(ctx, late.Seconds()) }

// DeliveryGivenUp counts a delivery that was dropped.
func DeliveryGivenUp(ctx context.Context) { givenUp.Add(ctx, 1) }
