package otel

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/testbed/testbed"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otellog "go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// emit has the SDK make an item of each name, and export them to where the environment says.
func (r route) emit(ctx context.Context, names []string) (err error) {
	switch r.signal {
	case "traces":
		var exporter sdktrace.SpanExporter
		if r.protocol == "http" {
			exporter, err = otlptracehttp.New(ctx)
		} else {
			exporter, err = otlptracegrpc.New(ctx)
		}
		if err != nil {
			return err
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
		for _, name := range names {
			_, span := provider.Tracer("test").Start(ctx, name)
			span.End()
		}
		return provider.Shutdown(ctx)
	case "metrics":
		var exporter sdkmetric.Exporter
		if r.protocol == "http" {
			exporter, err = otlpmetrichttp.New(ctx)
		} else {
			exporter, err = otlpmetricgrpc.New(ctx)
		}
		if err != nil {
			return err
		}
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
		histogram, _ := provider.Meter("test").Int64Histogram("size") // fails only for an invalid name
		for i, name := range names {
			histogram.Record(ctx, int64(i), metric.WithAttributes(attribute.String("name", name)))
		}
		return provider.Shutdown(ctx)
	default:
		var exporter sdklog.Exporter
		if r.protocol == "http" {
			exporter, err = otlploghttp.New(ctx)
		} else {
			exporter, err = otlploggrpc.New(ctx)
		}
		if err != nil {
			return err
		}
		provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
		for _, name := range names {
			var record otellog.Record
			record.SetBody(otellog.StringValue(name))
			provider.Logger("test").Emit(ctx, record)
		}
		return provider.Shutdown(ctx)
	}
}

// arrivedNames finds the items' names in all that the backend has recorded.
func (r *rig) arrivedNames() (names []string) {
	find := func(text []byte, err error) {
		require.NoError(r.t, err)
		names = append(names, regexp.MustCompile(`item \w+ \d+`).FindAllString(string(text), -1)...)
	}
	for _, data := range r.MockBackend.ReceivedTraces {
		find(new(ptrace.JSONMarshaler).MarshalTraces(data))
	}
	for _, data := range r.MockBackend.ReceivedMetrics {
		find(new(pmetric.JSONMarshaler).MarshalMetrics(data))
	}
	for _, data := range r.MockBackend.ReceivedLogs {
		find(new(plog.JSONMarshaler).MarshalLogs(data))
	}
	return names
}

func TestGoSDKSendsToTheRelay(t *testing.T) {
	eachRoute(t, []string{"traces", "metrics", "logs"}, func(t *testing.T, route route) {
		r := newRig(t, route, true, testbed.NewPerfTestDataProvider(load), &testbed.PerfTestValidator{}, testbed.ResourceSpec{})
		r.EnableRecording()
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+r.address)
		var names []string
		for _, compression := range []string{"none", "gzip"} {
			t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
			first := len(names)
			for i := range 600 {
				names = append(names, fmt.Sprint("item ", compression, " ", i))
			}
			require.NoError(t, route.emit(t.Context(), names[first:]))
		}
		r.await("everything has arrived", func() bool { return int(r.MockBackend.DataItemsReceived()) >= len(names) })
		r.StopBackend()
		require.ElementsMatch(t, names, r.arrivedNames())
	})
}
