package backends

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

func TestJaeger(t *testing.T) {
	t.Parallel()
	otlp, query := reserve(t).String(), reserve(t).String()
	jaeger := newProgram(t, "jaeger", query, "/api/services")
	jaeger.args = []string{"--config", testdata(t, "jaeger.yaml")}
	jaeger.env = []string{"OTLP_ADDRESS=" + otlp, "QUERY_ADDRESS=" + query, "OTEL_TRACES_SAMPLER=always_off"}
	r := newRig(t, collector.Config{
		ExporterSettings: settings{"grpc::endpoint": strconv.Quote(otlp), "grpc::tls::insecure": "true"},
	})

	sent, start := items{}, time.Now().Add(-10*time.Minute)
	source := tap(telemetry.Generator{Seed: 1, Start: start}.Source(telemetry.Traces), func(body []byte) {
		data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		assert.NoError(t, err)
		for _, resource := range data.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					sent[describeSpan(span.TraceID().String(), span.SpanID().String(), span.Name())] = true
				}
			}
		}
	})
	r.survive(jaeger, func() { r.send(source.Items(5000)) })

	// Every generated trace begins in the frontend.
	search := fmt.Sprintf("/api/traces?service=frontend&limit=%d&start=%d", len(sent), start.UnixMicro())
	var found struct {
		Data []struct {
			Spans []struct{ TraceID, SpanID, OperationName string }
		}
	}
	require.NoError(t, json.Unmarshal(jaeger.get(search, nil), &found))
	stored := items{}
	for _, trace := range found.Data {
		for _, span := range trace.Spans {
			stored[describeSpan(span.TraceID, span.SpanID, span.OperationName)] = true
		}
	}
	requireSame(t, sent, stored)
}

func describeSpan(traceID, spanID, name string) string { return traceID + " " + spanID + " " + name }
