package otlpwire

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// serviceTraces returns n spans such as a web service makes. Between them they use every field.
func (g *generator) serviceTraces(n int) ptrace.Traces {
	td := ptrace.NewTraces()
	spans := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	var trace pcommon.TraceID
	var parent, id pcommon.SpanID
	for i := range n {
		binary.BigEndian.PutUint64(id[:], g.Uint64())
		span, route := spans.AppendEmpty(), g.IntN(6)
		if i%4 == 0 {
			binary.BigEndian.PutUint64(trace[8:], g.Uint64())
			parent = id
		} else {
			span.SetParentSpanID(parent)
		}
		g.serial += g.IntN(2_000_000)
		span.SetTraceID(trace)
		span.SetSpanID(id)
		span.SetStartTimestamp(1_750_000_000e9 + pcommon.Timestamp(g.serial))
		span.SetEndTimestamp(span.StartTimestamp() + pcommon.Timestamp(g.IntN(1e8)))
		span.SetName(fmt.Sprint("GET /api/", route))
		span.SetKind(ptrace.SpanKindServer)
		span.SetFlags(1)
		span.Attributes().PutStr("http.route", fmt.Sprint("/api/", route))
		span.Attributes().PutInt("http.response.status_code", 200)
		if g.IntN(20) > 0 {
			continue
		}
		span.Status().SetMessage(g.text())
		span.TraceState().FromRaw(g.text())
		span.SetDroppedAttributesCount(300)
		span.SetDroppedEventsCount(2)
		span.SetDroppedLinksCount(3)
		for range 3 {
			span.Events().AppendEmpty().SetName(g.text())
			span.Links().AppendEmpty().TraceState().FromRaw(g.text())
		}
	}
	return td
}

// everyPoint returns points of each type, with the fields whose numbers the types use differently.
func (g *generator) everyPoint() pmetric.Metrics {
	md := g.metrics()
	metrics := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
	number := metrics.AppendEmpty().SetEmptyGauge().DataPoints().AppendEmpty()
	integer := metrics.AppendEmpty().SetEmptySum().DataPoints().AppendEmpty()
	histogram := metrics.AppendEmpty().SetEmptyHistogram().DataPoints().AppendEmpty()
	exponential := metrics.AppendEmpty().SetEmptyExponentialHistogram().DataPoints().AppendEmpty()
	summary := metrics.AppendEmpty().SetEmptySummary().DataPoints().AppendEmpty()
	for _, point := range []interface {
		Attributes() pcommon.Map
		SetStartTimestamp(pcommon.Timestamp)
		SetTimestamp(pcommon.Timestamp)
		SetFlags(pmetric.DataPointFlags)
	}{number, integer, histogram, exponential, summary} {
		point.Attributes().PutStr("first", g.text())
		point.Attributes().PutStr("second", g.text())
		point.SetStartTimestamp(pcommon.Timestamp(g.Uint64()))
		point.SetTimestamp(pcommon.Timestamp(g.Uint64()))
		point.SetFlags(1)
	}
	number.SetDoubleValue(g.Float64())
	integer.SetIntValue(g.Int64())
	histogram.SetCount(g.Uint64())
	histogram.SetSum(g.Float64())
	exponential.SetCount(g.Uint64())
	exponential.SetScale(-g.Int32N(300))
	summary.SetSum(g.Float64())
	for range 3 {
		number.Exemplars().AppendEmpty().SetIntValue(g.Int64())
		histogram.BucketCounts().Append(g.Uint64())
		histogram.ExplicitBounds().Append(g.Float64())
		exponential.Positive().BucketCounts().Append(g.Uint64())
		summary.QuantileValues().AppendEmpty().SetValue(g.Float64())
	}
	return md
}

func laidOut(s Signal, payload []byte) []byte { return layouts[s].appendRequest(nil, payload) }

// reencoded returns the bytes that pdata writes for what payload means.
func reencoded(s Signal, payload []byte) ([]byte, error) {
	if s == Traces {
		td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(payload)
		if err != nil {
			return nil, err
		}
		return new(ptrace.ProtoMarshaler).MarshalTraces(td)
	}
	md, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(payload)
	if err != nil {
		return nil, err
	}
	return new(pmetric.ProtoMarshaler).MarshalMetrics(md)
}

func TestCompressKeepsTheMeaning(t *testing.T) {
	for seed := range 50 {
		g := newGenerator(seed)
		for s, payloads := range map[Signal][][]byte{
			Traces:  {EncodeTraces(g.serviceTraces(60)).Bytes, g.request(Traces).Bytes},
			Metrics: {EncodeMetrics(g.everyPoint()).Bytes, g.request(Metrics).Bytes},
		} {
			want := slices.Concat(payloads...)
			got := must(Decompress(Gzip, Compression{Codec: Gzip}.Compress(s, payloads...), len(want)))
			require.NotEqual(t, want, got, "no field has moved")
			require.Equal(t, want, must(reencoded(s, got)))
		}
	}
}

func TestLayoutMakesSpansSmaller(t *testing.T) {
	raw := EncodeTraces(newGenerator(0).serviceTraces(5000)).Bytes
	gzip := Compression{Codec: Gzip, Level: 3}
	asTheyAre := gzip.Compress(Logs, raw)
	assert.Less(t, len(gzip.Compress(Traces, raw)), len(asTheyAre)*97/100)
}

func TestLayoutMakesScrapesSmaller(t *testing.T) {
	g, md := newGenerator(0), pmetric.NewMetrics()
	metrics := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
	var counters [20][6]int64
	for scrape := range 100 {
		for i := range counters {
			metric := metrics.AppendEmpty()
			metric.SetName(fmt.Sprint("system.counter.", i))
			points := metric.SetEmptySum().DataPoints()
			for series := range counters[i] {
				if scrape == 0 || g.IntN(4) == 0 {
					counters[i][series] += g.Int64N(1000)
				}
				point := points.AppendEmpty()
				point.Attributes().PutStr("device", fmt.Sprint("disk", series))
				point.SetStartTimestamp(1_750_000_000e9)
				point.SetTimestamp(1_750_000_000e9 + pcommon.Timestamp(scrape)*10_000_012_345)
				point.SetIntValue(counters[i][series])
			}
		}
	}
	raw, gzip := EncodeMetrics(md).Bytes, Compression{Codec: Gzip, Level: 6}
	asTheyAre := gzip.Compress(Logs, raw)
	assert.Less(t, len(gzip.Compress(Metrics, raw)), len(asTheyAre)*97/100)
}

func TestLayoutKeepsRepeatedAndUnknownFields(t *testing.T) {
	first, second, third := nested(11, "1"), nested(11, "2"), nested(11, "3")
	name, unknown, id := nested(5, "name"), nested(1000, "unknown"), nested(2, "spanspan")
	span := func(fields ...string) []byte { return []byte(nested(1, nested(2, nested(2, fields...)))) }
	assert.Equal(t, span(first, name, unknown, second, third, id), laidOut(Traces, span(id, first, name, second, third, unknown)))
	assert.Equal(t, span(id, name, "\x2a\x05ab"), laidOut(Traces, span(id, name, "\x2a\x05ab")), "a malformed item stays as it is")
}

func FuzzLayout(f *testing.F) {
	f.Add(false, EncodeTraces(newGenerator(0).serviceTraces(30)).Bytes)
	f.Add(true, EncodeMetrics(newGenerator(0).everyPoint()).Bytes)
	for _, payload := range malformed {
		f.Add(false, []byte(payload))
	}
	f.Fuzz(func(t *testing.T, metrics bool, payload []byte) {
		s := Traces
		if metrics {
			s = Metrics
		}
		require.Len(t, laidOut(s, payload), len(payload))
		if encoded, err := reencoded(s, payload); err == nil {
			require.Equal(t, must(reencoded(s, encoded)), must(reencoded(s, laidOut(s, encoded))))
		}
	})
}
