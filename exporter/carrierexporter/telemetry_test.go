package carrierexporter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc/metadata"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

type point struct {
	attrs attribute.Set
	value float64 // of a histogram, its sum
}

// scrape holds one collection, by metric name without "otelcol_exporter_".
type scrape map[string][]point

// scraped returns settings, and a function that collects what is reported through them.
func scraped(t *testing.T) (exporter.Settings, func() scrape) {
	tel := componenttest.NewTelemetry()
	t.Cleanup(func() { assert.NoError(t, tel.Shutdown(context.WithoutCancel(t.Context()))) })
	set := settings("")
	set.TelemetrySettings = tel.NewTelemetrySettings()
	return set, func() scrape {
		var collected metricdata.ResourceMetrics
		assert.NoError(t, tel.Reader.Collect(t.Context(), &collected))
		s := scrape{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				if name, ok := strings.CutPrefix(m.Name, "otelcol_exporter_"); ok {
					s[name] = append(s[name], pointsOf(m.Data)...)
				}
			}
		}
		return s
	}
}

func pointsOf(data metricdata.Aggregation) (points []point) {
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		return numbers(data.DataPoints)
	case metricdata.Sum[float64]:
		return numbers(data.DataPoints)
	case metricdata.Gauge[int64]:
		return numbers(data.DataPoints)
	case metricdata.Gauge[float64]:
		return numbers(data.DataPoints)
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			points = append(points, point{p.Attributes, p.Sum})
		}
	}
	return points
}

func numbers[N int64 | float64](data []metricdata.DataPoint[N]) (points []point) {
	for _, p := range data {
		points = append(points, point{p.Attributes, float64(p.Value)})
	}
	return points
}

// sum adds up a metric's points that have every given "key=value".
func (s scrape) sum(name string, filters ...string) (total int) {
	for _, p := range s[name] {
		if !slices.ContainsFunc(filters, func(filter string) bool {
			key, want, _ := strings.Cut(filter, "=")
			got, _ := p.attrs.Value(attribute.Key(key))
			return got.AsString() != want
		}) {
			total += int(p.value)
		}
	}
	return total
}

func (s scrape) assertAccounting(t *testing.T) {
	for _, signal := range otlpwire.Signals {
		items := func(name string) int { return s.sum("carrier_"+name+"_items", "data_type="+signal.String()) }
		assert.Equal(t, items("accepted")+items("recovered"),
			items("delivered")+items("queued")+items("dead_lettered")+items("dropped"), signal)
	}
}

func TestEveryFigureHasItsMetric(t *testing.T) {
	set, collect := scraped(t)
	tel, err := newTelemetry(set, mustLoad(t, toHTTP, keyList(1)))
	require.NoError(t, err)
	totals := engine.Totals{
		Accepted: 1, Recovered: 2, Delivered: 3, DeadLettered: 4, Spilled: 5, Replayed: 6, Retries: 7,
		Dropped: [...]int64{10, 20, 30, 40, 50, 60, 70},
	}
	ring, log, oldest := engine.Tier{Items: 8, Bytes: 100}, engine.Tier{Items: 9, Bytes: 200}, time.Now().Add(-time.Hour)
	stats := engine.Stats{Signals: map[otlpwire.Signal]engine.SignalStats{}, DiskUsed: 11, DiskLimit: 12, DeadLettersEvicted: 13, DeadLetters: 21, DiskFailing: true}
	for _, signal := range otlpwire.Signals {
		stats.Signals[signal] = engine.SignalStats{Delivered: 1000 + int64(signal)}
	}
	stats.Signals[otlpwire.Logs] = engine.SignalStats{
		Totals: totals, Ring: ring, Log: log, Oldest: oldest, Capacity: 14, NotAccepted: 15, Blocked: 16 * time.Second,
		Lanes: []engine.LaneStats{{Totals: totals, Ring: ring, Log: log, Oldest: oldest}},
	}
	require.NoError(t, tel.watch(func() engine.Stats { return stats }))
	tel.recordAttempt(engine.Attempt{Signal: otlpwire.Logs, QueueWait: 17 * time.Second, SendTime: 18 * time.Second})
	tel.recordAttempt(engine.Attempt{Signal: otlpwire.Logs, Reply: reply.Throttled, QueueWait: time.Hour, SendTime: 19 * time.Second})

	s := collect()
	for query, want := range map[string]int{
		"sent_spans": 1000, "sent_metric_points": 1001, "sent_profile_samples": 1003,
		"sent_log_records": 3, "send_failed_log_records": 284, "enqueue_failed_log_records": 15,
		"queue_size": 300, "queue_capacity": 14,
		"carrier_accepted_items": 1, "carrier_recovered_items": 2, "carrier_delivered_items data_type=logs": 3,
		"carrier_dead_lettered_items": 4, "carrier_spilled_items": 5, "carrier_replayed_items": 6, "carrier_retries": 7,
		"carrier_dropped_items": 280, "carrier_dropped_items reason=expired": 20,
		"carrier_queued_items tier=ring": 8, "carrier_queued_items tier=log": 9,
		"carrier_queued_bytes tier=ring": 100, "carrier_queued_bytes tier=log": 200,
		"carrier_disk_usage_bytes": 11, "carrier_disk_limit_bytes": 12, "carrier_evicted_dead_letter_items": 13,
		"carrier_dead_letter_items": 21, "carrier_disk_failing": 1, "carrier_failed_requests": 1, "carrier_failed_requests reply=throttled": 1,
		"carrier_blocked_time": 16, "carrier_queue_wait": 17,
		"carrier_send_time outcome=success": 18, "carrier_send_time outcome=failure": 19,
		"carrier_tenant_accepted_items tenant=(none)": 1, "carrier_tenant_delivered_items tenant=(none)": 3,
		"carrier_tenant_failed_items": 284, "carrier_tenant_retries": 7,
		"carrier_tenant_queued_items": 17, "carrier_tenant_queued_bytes": 300,
	} {
		words := strings.Fields(query)
		assert.Equal(t, want, s.sum(words[0], append(words[1:], "exporter=carrier")...), query)
	}
	assert.InDelta(t, 3600, s.sum("carrier_oldest_item_age"), 60)
	assert.InDelta(t, 3600, s.sum("carrier_tenant_oldest_item_age"), 60)

	// What is reported is what metadata.yaml declares, attributes included.
	conf, err := confmaptest.LoadConf("metadata.yaml")
	require.NoError(t, err)
	declared := conf.Get("telemetry::metrics").(map[string]any)
	assert.Len(t, s, len(declared))
	for name, points := range s {
		var keys []any
		for _, kv := range points[0].attrs.ToSlice() {
			keys = append(keys, string(kv.Key))
		}
		assert.ElementsMatch(t, conf.Get("telemetry::metrics::exporter_"+name+"::attributes"), keys, name)
	}

	require.NoError(t, tel.close())
	assert.Empty(t, collect()["queue_size"])
}

func TestEndpointAttributes(t *testing.T) {
	for document, want := range map[string]string{
		toGRPC: "server.address=backend.invalid,server.port=4317",
		"grpc: {endpoint: 'dns:///backend.invalid:4317'}": "server.address=dns:///backend.invalid:4317",
		toHTTP: "server.address=backend.invalid,server.port=4318,url.path=/v1/logs",
		"http: {endpoint: 'https://user:secret@a.invalid/otlp/?key=secret'}":           "server.address=a.invalid,url.path=/otlp/v1/logs",
		"http: {endpoint: 'https://a.invalid', logs_endpoint: 'https://b.invalid/in'}": "server.address=b.invalid,url.path=/in",
		"exporter: {nop: {}}": "",
	} {
		attrs := attribute.NewSet(endpointAttributes(&mustLoad(t, document).Destination, otlpwire.Logs)...)
		assert.Equal(t, want, attrs.Encoded(attribute.DefaultEncoder()), document)
	}
}

func TestAccountingFromMetricsAlone(t *testing.T) {
	b, directory := newBackend(t, up), t.TempDir()
	set, collect := scraped(t)
	await := func(name string, want int) scrape {
		t.Helper()
		eventually(t, fmt.Sprint(name, " to reach ", want), func() bool {
			s := collect()
			s.assertAccounting(t)
			return s.sum(name) == want
		})
		return collect()
	}
	instances := startAll(t, set, b.config(t, directory), otlpwire.Signals[:]...)
	sendAll := func() (items int) {
		for range 10 {
			for _, in := range instances {
				items += mustSend(t, in, 5)
				collect().assertAccounting(t)
			}
		}
		return items
	}

	round := sendAll()
	await("carrier_delivered_items", round)

	b.setReply(func(_ context.Context, req request) (int64, error) { return int64(req.items), nil })
	sendAll()
	s := await("carrier_dropped_items", round)
	assert.Equal(t, round, s.sum("carrier_dropped_items", "reason=rejected"))
	assert.Equal(t, 50, s.sum("sent_spans"))
	assert.Equal(t, 50, s.sum("send_failed_spans"))

	b.setReply(down)
	sendAll()
	s = await("carrier_queued_items", round)
	assert.Equal(t, 3*round, s.sum("carrier_accepted_items"))
	assert.Equal(t, 50, s.sum("sent_spans"), "queued is not sent")
	assert.Positive(t, s.sum("queue_size"))

	for _, in := range instances {
		require.NoError(t, in.Shutdown(t.Context()))
	}
	set, collect = scraped(t)
	startAll(t, set, b.config(t, directory), otlpwire.Signals[:]...)
	s = collect()
	assert.Equal(t, round, s.sum("carrier_recovered_items"))
	assert.Equal(t, round, s.sum("carrier_queued_items"))

	b.setReply(up)
	await("carrier_delivered_items", round)
	await("queue_size", 0)
}

func TestRefusedItemsAreEnqueueFailures(t *testing.T) {
	set, collect := scraped(t)
	cfg := newBackend(t, down).config(t, "", "queue: {durability: memory, policy: reject, ring_size: 256KiB}")
	in := startAll(t, set, cfg, otlpwire.Traces)[0]
	acknowledged := 0
	eventually(t, "a full queue", func() bool {
		items, err := send(t.Context(), in, 100)
		if err == nil {
			acknowledged += items
		}
		return err != nil
	})
	s := collect()
	assert.Equal(t, 100, s.sum("enqueue_failed_spans"))
	assert.Equal(t, acknowledged, s.sum("carrier_accepted_items"))
	assert.InDelta(t, 1, float64(s.sum("queue_size"))/float64(s.sum("queue_capacity")), 0.1)
}

func TestTenantsKeepTheirHeadersAndGetBoundedSeries(t *testing.T) {
	const tenants = maxTenantSeries + 20
	seen := map[string]int{}
	b := newBackend(t, func(ctx context.Context, req request) (int64, error) {
		seen[strings.Join(metadata.ValueFromIncomingContext(ctx, "x-tenant"), ",")] += req.items
		return 0, nil
	})
	set, collect := scraped(t)
	in := startAll(t, set, b.config(t, t.TempDir(), "queue: {metadata_keys: [X-Tenant]}"), otlpwire.Logs)[0]
	want := map[string]int{}
	for i := range tenants {
		name := fmt.Sprint("tenant-", i)
		ctx := client.NewContext(t.Context(), client.Info{Metadata: client.NewMetadata(map[string][]string{"x-tenant": {name}})})
		items, err := send(ctx, in, 2)
		require.NoError(t, err)
		want[name] = items
	}
	b.await(t, otlpwire.Logs, 2*tenants)
	assert.Equal(t, want, seen)

	eventually(t, "the deliveries to be counted", func() bool { return collect().sum("carrier_tenant_delivered_items") == 2*tenants })
	s := collect()
	assert.Len(t, s["carrier_tenant_delivered_items"], maxTenantSeries+1)
	assert.Equal(t, 2*20, s.sum("carrier_tenant_delivered_items", "tenant="+overflowLabel))
}
