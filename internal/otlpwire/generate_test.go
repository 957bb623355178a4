package otlpwire

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"
)

var divisible = []Signal{Traces, Metrics, Logs}

// generator makes requests of irregular shape, with empty messages at every
// level and no two items or envelopes alike.
type generator struct {
	*rand.Rand
	serial int
}

func newGenerator(seed int) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
}

// text is sometimes long enough to need a longer length prefix.
func (g *generator) text() string {
	g.serial++
	return fmt.Sprint(g.serial, strings.Repeat("x", g.IntN(1<<g.IntN(8))))
}

func (g *generator) fanout() int { return g.IntN(1 + g.IntN(8)) }

func (g *generator) traces() ptrace.Traces {
	td := ptrace.NewTraces()
	for range g.IntN(5) {
		resource := td.ResourceSpans().AppendEmpty()
		resource.SetSchemaUrl(g.text())
		resource.Resource().Attributes().PutStr("id", g.text())
		for range g.fanout() {
			scope := resource.ScopeSpans().AppendEmpty()
			scope.SetSchemaUrl(g.text())
			scope.Scope().SetName(g.text())
			for range g.fanout() * 3 {
				scope.Spans().AppendEmpty().SetName(g.text())
			}
		}
	}
	return td
}

func (g *generator) logs() plog.Logs {
	ld := plog.NewLogs()
	for range g.IntN(5) {
		resource := ld.ResourceLogs().AppendEmpty()
		resource.SetSchemaUrl(g.text())
		resource.Resource().Attributes().PutStr("id", g.text())
		for range g.fanout() {
			scope := resource.ScopeLogs().AppendEmpty()
			scope.SetSchemaUrl(g.text())
			scope.Scope().SetName(g.text())
			for range g.fanout() * 3 {
				scope.LogRecords().AppendEmpty().Body().SetStr(g.text())
			}
		}
	}
	return ld
}

func (g *generator) metrics() pmetric.Metrics {
	md := pmetric.NewMetrics()
	for range g.IntN(5) {
		resource := md.ResourceMetrics().AppendEmpty()
		resource.SetSchemaUrl(g.text())
		resource.Resource().Attributes().PutStr("id", g.text())
		for range g.fanout() {
			scope := resource.ScopeMetrics().AppendEmpty()
			scope.SetSchemaUrl(g.text())
			scope.Scope().SetName(g.text())
			for range g.fanout() {
				g.metric(scope.Metrics().AppendEmpty())
			}
		}
	}
	return md
}

func (g *generator) metric(m pmetric.Metric) {
	m.SetName(g.text())
	m.SetUnit("s")
	m.Metadata().PutStr("id", g.text())
	switch pmetric.MetricType(g.IntN(6)) {
	case pmetric.MetricTypeEmpty:
	case pmetric.MetricTypeGauge:
		addPoints(g, m.SetEmptyGauge().DataPoints().AppendEmpty)
	case pmetric.MetricTypeSum:
		m.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		m.Sum().SetIsMonotonic(true)
		addPoints(g, m.Sum().DataPoints().AppendEmpty)
	case pmetric.MetricTypeHistogram:
		m.SetEmptyHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityDelta)
		addPoints(g, m.Histogram().DataPoints().AppendEmpty)
	case pmetric.MetricTypeExponentialHistogram:
		m.SetEmptyExponentialHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityDelta)
		addPoints(g, m.ExponentialHistogram().DataPoints().AppendEmpty)
	case pmetric.MetricTypeSummary:
		addPoints(g, m.SetEmptySummary().DataPoints().AppendEmpty)
	}
}

func addPoints[P interface{ Attributes() pcommon.Map }](g *generator, add func() P) {
	for range g.fanout() * 2 {
		add().Attributes().PutStr("id", g.text())
	}
}

func (g *generator) profiles() pprofile.Profiles {
	pd := pprofile.NewProfiles()
	for range g.IntN(4) {
		resource := pd.ResourceProfiles().AppendEmpty()
		resource.Resource().Attributes().PutStr("id", g.text())
		for range g.fanout() {
			scope := resource.ScopeProfiles().AppendEmpty()
			for range g.fanout() {
				profile := scope.Profiles().AppendEmpty()
				for range g.fanout() {
					profile.Samples().AppendEmpty().Values().Append(g.Int64())
				}
			}
		}
	}
	return pd
}

func (g *generator) request(s Signal) Request {
	switch s {
	case Traces:
		return EncodeTraces(g.traces())
	case Metrics:
		return EncodeMetrics(g.metrics())
	case Logs:
		return EncodeLogs(g.logs())
	default:
		return must(EncodeProfiles(g.profiles()))
	}
}

// serviceLogs returns n lines such as a web service writes.
func (g *generator) serviceLogs(n int) plog.Logs {
	ld := plog.NewLogs()
	resource := ld.ResourceLogs().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "checkout")
	resource.Resource().Attributes().PutStr("k8s.pod.name", fmt.Sprint("checkout-7d9f8b6c5-", g.IntN(8)))
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	pick := func(words ...string) string { return words[g.IntN(len(words))] }
	for range n {
		g.serial += g.IntN(2_000_000)
		record := records.AppendEmpty()
		record.SetTimestamp(1_750_000_000e9 + pcommon.Timestamp(g.serial))
		record.SetSeverityText(pick("INFO", "INFO", "INFO", "DEBUG", "WARN"))
		record.Attributes().PutStr("thread.name", fmt.Sprint("worker-", g.IntN(16)))
		record.Attributes().PutStr("code.namespace", pick("shop.http.Server", "shop.cart.Store", "shop.pay.Client"))
		switch g.IntN(4) {
		case 0:
			var id pcommon.TraceID
			binary.BigEndian.PutUint64(id[:], g.Uint64())
			binary.BigEndian.PutUint64(id[8:], g.Uint64())
			record.SetTraceID(id)
			record.Body().SetStr(fmt.Sprintf("order %08x for user %d charged %.2f EUR", g.Uint32(), g.IntN(1e5), g.ExpFloat64()*40))
		case 1:
			record.Body().SetStr(fmt.Sprintf("cache %s for key session:%d after %dms", pick("hit", "miss"), g.IntN(1e6), g.IntN(30)))
		default:
			record.Body().SetStr(fmt.Sprintf(`10.0.%d.%d "%s /api/v1/%s/%d HTTP/1.1" %s %d %q`,
				g.IntN(4), g.IntN(256), pick("GET", "GET", "POST"), pick("cart", "orders", "products"), g.IntN(1e4),
				pick("200", "200", "200", "404"), g.IntN(2e4), pick("Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0", "okhttp/4.12.0")))
		}
	}
	return ld
}

// leaves decodes a request with pdata and describes, in order, each item and
// each empty resource, scope or metric, with all the envelopes around it.
func leaves(t *testing.T, s Signal, payload []byte) (described []string, items int) {
	t.Helper()
	add := func(path string, children int) {
		if children == 0 {
			described = append(described, path)
		}
	}
	switch s {
	case Traces:
		td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(payload)
		require.NoError(t, err)
		for _, resource := range td.ResourceSpans().All() {
			path := describe("", resource.Resource().Attributes().AsRaw(), resource.SchemaUrl())
			add(path, resource.ScopeSpans().Len())
			for _, scope := range resource.ScopeSpans().All() {
				path := describe(path, scope.Scope().Name(), scope.SchemaUrl())
				add(path, scope.Spans().Len())
				for _, span := range scope.Spans().All() {
					add(describe(path, span.Name()), 0)
				}
			}
		}
		return described, td.SpanCount()
	case Logs:
		ld, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(payload)
		require.NoError(t, err)
		for _, resource := range ld.ResourceLogs().All() {
			path := describe("", resource.Resource().Attributes().AsRaw(), resource.SchemaUrl())
			add(path, resource.ScopeLogs().Len())
			for _, scope := range resource.ScopeLogs().All() {
				path := describe(path, scope.Scope().Name(), scope.SchemaUrl())
				add(path, scope.LogRecords().Len())
				for _, record := range scope.LogRecords().All() {
					add(describe(path, record.Body().Str()), 0)
				}
			}
		}
		return described, ld.LogRecordCount()
	default:
		md, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(payload)
		require.NoError(t, err)
		for _, resource := range md.ResourceMetrics().All() {
			path := describe("", resource.Resource().Attributes().AsRaw(), resource.SchemaUrl())
			add(path, resource.ScopeMetrics().Len())
			for _, scope := range resource.ScopeMetrics().All() {
				path := describe(path, scope.Scope().Name(), scope.SchemaUrl())
				add(path, scope.Metrics().Len())
				for _, m := range scope.Metrics().All() {
					described = append(described, metricLeaves(path, m)...)
				}
			}
		}
		return described, md.DataPointCount()
	}
}

func metricLeaves(path string, m pmetric.Metric) []string {
	path = describe(path, m.Name(), m.Unit(), m.Metadata().AsRaw(), m.Type())
	switch m.Type() {
	case pmetric.MetricTypeGauge:
		return pointLeaves(path, m.Gauge().DataPoints())
	case pmetric.MetricTypeSum:
		return pointLeaves(describe(path, m.Sum().AggregationTemporality(), m.Sum().IsMonotonic()), m.Sum().DataPoints())
	case pmetric.MetricTypeHistogram:
		return pointLeaves(describe(path, m.Histogram().AggregationTemporality()), m.Histogram().DataPoints())
	case pmetric.MetricTypeExponentialHistogram:
		return pointLeaves(describe(path, m.ExponentialHistogram().AggregationTemporality()), m.ExponentialHistogram().DataPoints())
	case pmetric.MetricTypeSummary:
		return pointLeaves(path, m.Summary().DataPoints())
	default:
		return []string{path}
	}
}

func pointLeaves[P interface{ Attributes() pcommon.Map }](path string, points interface {
	Len() int
	At(int) P
},
) []string {
	if points.Len() == 0 {
		return []string{path}
	}
	described := make([]string, points.Len())
	for i := range described {
		described[i] = describe(path, points.At(i).Attributes().AsRaw())
	}
	return described
}

func describe(path string, values ...any) string { return fmt.Sprint(path, "/", values) }

// nested returns a length-delimited field, for requests that pdata cannot write.
func nested(number protowire.Number, content ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(content, "")))
}
