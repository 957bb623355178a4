// Package telemetry makes the OTLP requests that tests and benchmarks send, from a seed or from a recording.
//
// Every item has an [ID]: a hash of the item together with its resource, its scope and, for a data point, its metric.
// An id thus survives batching and splitting, needs no extra attribute that would distort a recording or a series,
// and changes if anything about the item does. Generated items are all distinct; a recording may repeat some.
package telemetry

import (
	"fmt"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Signal is a kind of telemetry, by its name in a Collector pipeline.
type Signal string

// The signals.
const (
	Traces  Signal = "traces"
	Metrics Signal = "metrics"
	Logs    Signal = "logs"
)

// Signals lists every signal.
var Signals = []Signal{Traces, Metrics, Logs}

// GRPCMethod is the full name of the signal's Export method.
func (s Signal) GRPCMethod() string {
	switch s {
	case Traces:
		return "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	case Metrics:
		return "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"
	default:
		return "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
	}
}

// HTTPPath is the signal's default OTLP/HTTP path.
func (s Signal) HTTPPath() string { return "/v1/" + string(s) }

// ID identifies an item by its content.
type ID uint64

// Request is an encoded OTLP export request. Its Body is also what pdata's ProtoUnmarshaler reads.
type Request struct {
	Signal Signal
	Body   []byte
	IDs    []ID // of its items, in order
	// Compressed is Body after [Source.Compress].
	Compressed []byte
}

// Scan finds the items of an encoded request without decoding them.
// Equal items get equal ids only if the same encoder wrote their fields, in whatever order; see [Decode].
func Scan(signal Signal, body []byte) (Request, error) {
	request := Request{Signal: signal, Body: body}
	err := walk(signal, body, func(it item) { request.IDs = append(request.IDs, it.id) })
	return request, err
}

// Decode is [Scan] of the request as pdata decodes and encodes it, so that ids depend on the data alone.
func Decode(signal Signal, body []byte) (Request, error) {
	var err error
	switch signal {
	case Traces:
		body, err = recode(body, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.ProtoMarshaler).MarshalTraces)
	case Metrics:
		body, err = recode(body, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.ProtoMarshaler).MarshalMetrics)
	default:
		body, err = recode(body, new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.ProtoMarshaler).MarshalLogs)
	}
	if err != nil {
		return Request{}, fmt.Errorf("decode %s: %w", signal, err)
	}
	return Scan(signal, body)
}

func recode[T ptrace.Traces | pmetric.Metrics | plog.Logs](
	body []byte, decode func([]byte) (T, error), encode func(T) ([]byte, error),
) ([]byte, error) {
	data, err := decode(body)
	if err != nil {
		return nil, err
	}
	return encode(data)
}
