// Package telemetry sends Hearth's spans and metrics over OTLP. It is a package
// of its own so that a program which sends none does not link the exporters.
package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/hearth/hearth/internal/base/version"
	"github.com/hearth/hearth/server"
)

const (
	googleEndpoint = "https://telemetry.googleapis.com"
	// exportTimeout bounds what a sick collector can add to a request.
	exportTimeout = 2 * time.Second
	// metricsInterval is well above the 5 seconds that Cloud Monitoring wants between points.
	metricsInterval = 15 * time.Second
)

// Open sets OpenTelemetry's global providers. With the mode "otlp" the SDK's
// OTEL_* variables say where data goes. With "google" it goes to Google Cloud's
// endpoint, for the project in GOOGLE_CLOUD_PROJECT, with default credentials.
func Open(ctx context.Context, mode string, logger *slog.Logger) (server.Telemetry, error) {
	traceOptions := []otlptracehttp.Option{otlptracehttp.WithRetry(otlptracehttp.RetryConfig{})}
	metricOptions := []otlpmetrichttp.Option{otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{})}
	attributes := []attribute.KeyValue{
		attribute.String("service.name", cmp.Or(os.Getenv("K_SERVICE"), "hearth")),
		attribute.String("service.version", version.Number),
		// Each instance writes its own time series.
		attribute.String("service.instance.id", rand.Text()),
	}
	if mode == "google" {
		project := os.Getenv("GOOGLE_CLOUD_PROJECT")
		if project == "" {
			return nil, errors.New("google needs GOOGLE_CLOUD_PROJECT")
		}
		client, err := googleClient()
		if err != nil {
			return nil, err
		}
		attributes = append(attributes, attribute.String("gcp.project_id", project),
			attribute.String("location", cmp.Or(os.Getenv("GOOGLE_CLOUD_REGION"), "us-central1")))
		endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), googleEndpoint)
		traceOptions = append(traceOptions, otlptracehttp.WithHTTPClient(client), otlptracehttp.WithEndpointURL(endpoint+"/v1/traces"))
		metricOptions = append(metricOptions, otlpmetrichttp.WithHTTPClient(client), otlpmetrichttp.WithEndpointURL(endpoint+"/v1/metrics"))
	}
	origin, originErr := resource.New(ctx, resource.WithAttributes(attributes...), resource.WithFromEnv())
	spans, spansErr := otlptracehttp.New(ctx, traceOptions...)
	metrics, metricsErr := otlpmetrichttp.New(ctx, metricOptions...)
	if err := errors.Join(originErr, spansErr, metricsErr); err != nil {
		return nil, err
	}
	e := &exporter{
		traces: trace.NewTracerProvider(trace.WithResource(origin), trace.WithBatcher(spans)),
		// The timer of the reader serves a busy instance, and Flush one that is about to be frozen.
		metrics: metric.NewMeterProvider(metric.WithResource(origin), metric.WithReader(metric.NewPeriodicReader(metrics))),
		pace:    rate.Sometimes{Interval: metricsInterval},
	}
	otel.SetTracerProvider(e.traces)
	otel.SetMeterProvider(e.metrics)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("sending telemetry failed", "error", err) }))
	return e, nil
}

func googleClient() (*http.Client, error) {
	client, err := httptransport.NewClient(&httptransport.Options{
		DetectOpts:       &credentials.DetectOptions{Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}},
		DisableTelemetry: true,
	})
	if err != nil {
		return nil, fmt.Errorf("google needs credentials: %w", err)
	}
	return client, nil
}

type exporter struct {
	traces  *trace.TracerProvider
	metrics *metric.MeterProvider
	pace    rate.Sometimes
}

// Flush sends the spans, and the metrics unless they went a moment ago. Metrics
// are running totals, so those that wait lose nothing.
func (e *exporter) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	err := e.traces.ForceFlush(ctx)
	e.pace.Do(func() { err = errors.Join(err, e.metrics.ForceFlush(ctx)) })
	if err != nil {
		otel.Handle(err)
	}
}

// Close sends what is left. A collector that is down does not make a stop fail.
func (e *exporter) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := errors.Join(e.traces.Shutdown(ctx), e.metrics.Shutdown(ctx)); err != nil {
		otel.Handle(err)
	}
	return nil
}
