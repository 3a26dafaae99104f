package observe

import (
	"context"
	"io"
	"log/slog"

	"go.opentelemetry.io/otel/trace"
)

// NewLogger returns a logger of JSON lines with the fields that Cloud Logging
// reads. A line is tied to the trace in its context, within the given project.
func NewLogger(w io.Writer, level slog.Level, project string) *slog.Logger {
	return slog.New(traced{slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: rename}), project})
}

func rename(groups []string, attr slog.Attr) slog.Attr {
	switch level, isLevel := attr.Value.Any().(slog.Level); {
	case attr.Value.Kind() == slog.KindDuration:
		return slog.String(attr.Key, attr.Value.Duration().String())
	case len(groups) > 0:
	case attr.Key == slog.MessageKey:
		attr.Key = "message"
	case isLevel && level == slog.LevelWarn:
		return slog.String("severity", "WARNING")
	case isLevel:
		attr.Key = "severity"
	}
	return attr
}

type traced struct {
	slog.Handler
	project string
}

func (t traced) Handle(ctx context.Context, r slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		id := span.TraceID().String()
		if t.project != "" {
			id = "projects/" + t.project + "/traces/" + id
		}
		r.AddAttrs(
			slog.String("logging.googleapis.com/trace", id),
			slog.String("logging.googleapis.com/spanId", span.SpanID().String()),
			slog.Bool("logging.googleapis.com/trace_sampled", span.IsSampled()))
	}
	return t.Handler.Handle(ctx, r)
}

func (t traced) WithAttrs(attrs []slog.Attr) slog.Handler {
	return traced{t.Handler.WithAttrs(attrs), t.project}
}

func (t traced) WithGroup(name string) slog.Handler {
	return traced{t.Handler.WithGroup(name), t.project}
}
