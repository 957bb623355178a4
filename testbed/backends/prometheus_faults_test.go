package backends

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A fleet of hosts is scraped in rounds, and sends through Carrier to a Prometheus that is 100 ms away.
type fleet struct {
	*rig
	prometheus *program
	requests   []telemetry.Request // a scrape of one host each
	good       items               // the samples that Prometheus would take alone and in order
}

const (
	hosts, rounds = 20, 30
	oddHost       = 7
)

// A spoiler changes a scrape, and may make some of its points bad. What Prometheus would take is left in good.
type spoiler func(host, round int, scrape, good pmetric.MetricSlice)

// eachFleet runs a test with the points of a scrape at one time, as a Prometheus receiver stamps them, and with each
// metric at a time of its own, as SDKs do. Prometheus adds a target_info sample at the earliest and the latest time of
// each resource in a request, so it refuses a piece of a scrape that follows a piece with a later time.
func eachFleet(t *testing.T, spoil spoiler, test func(*fleet)) {
	t.Helper()
	for name, spread := range map[string]time.Duration{"one time a scrape": 0, "a time for each metric": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFleet(t, spread, spoil))
		})
	}
}

func newFleet(t *testing.T, spread time.Duration, spoil spoiler) *fleet {
	t.Helper()
	const interval = 30 * time.Second
	start := time.Now().Add(-rounds * interval)
	f := &fleet{prometheus: newPrometheus(t), good: items{}}
	f.rig = newPrometheusRig(t, farAway(t, f.prometheus.url, 100*time.Millisecond))

	metricsOf := func(data pmetric.Metrics) pmetric.MetricSlice {
		return data.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics()
	}
	encode := func(data pmetric.Metrics) []byte {
		body, err := new(pmetric.ProtoMarshaler).MarshalMetrics(data)
		require.NoError(t, err)
		return body
	}
	source := telemetry.Generator{Seed: 1, Pods: hosts, Start: start, ScrapeInterval: interval}.Source(telemetry.Metrics)
	for n := range hosts * rounds {
		request, _ := source()
		scrape, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(request.Body)
		require.NoError(t, err)
		for i, metric := range metricsOf(scrape).All() {
			shift(metric, time.Duration(i*5%7)*spread) // not in rising order
		}
		good := pmetric.NewMetrics()
		scrape.CopyTo(good)
		spoil(n%hosts, n/hosts, metricsOf(scrape), metricsOf(good))
		addSamples(t, f.good, encode(good))
		request, err = telemetry.Scan(telemetry.Metrics, encode(scrape))
		require.NoError(t, err)
		f.requests = append(f.requests, request)
	}

	f.prometheus.up()
	writeSample(t, f.prometheus, start) // an empty Prometheus takes samples of any age
	f.start()
	return f
}

func shift(metric pmetric.Metric, by time.Duration) {
	eachPoint(metric, func(_ string, point dataPoint, _ float64) { shiftPoint(point, by) })
}

func shiftPoint(point dataPoint, by time.Duration) {
	point.SetTimestamp(pcommon.NewTimestampFromTime(point.Timestamp().AsTime().Add(by)))
}

func removeAll(metrics pmetric.MetricSlice) {
	metrics.RemoveIf(func(pmetric.Metric) bool { return true })
}

// farAway returns the URL of a proxy that holds each answer back for a round trip.
func farAway(t *testing.T, server string, roundTrip time.Duration) string {
	t.Helper()
	target, err := url.Parse(server)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(*http.Response) error {
		time.Sleep(roundTrip)
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.URL
}

// report sends scrapes in order, at 8,000 points a second.
func (f *fleet) report(requests []telemetry.Request) {
	f.t.Helper()
	sender := load.Sender{Endpoint: f.Endpoint(), ItemsPerSecond: 8000, StopAtError: true}
	receipts, err := sender.Send(f.t.Context(), telemetry.Once(requests...))
	require.NoError(f.t, err)
	require.NoError(f.t, receipts.Err())
}

// requireGoodSamples does not wait for bad points to leave the queue.
func (f *fleet) requireGoodSamples() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	for poll := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-poll {
		if f.metric("queued_items") == 0 || f.metric("delivered_items") >= len(f.good) {
			break
		}
	}
	taken, refused := answers(f.prometheus)
	f.t.Logf("Prometheus took %d requests and refused %d; the last process has %d points queued and made %d dead letters",
		taken, refused, f.metric("queued_items"), f.metric("dead_lettered_items"))
	requireSame(f.t, f.good, storedSamples(f.prometheus))
}

func reportAll(f *fleet) {
	f.report(f.requests)
	f.requireGoodSamples()
}

// Each kill comes with requests in flight, which Prometheus refuses when they are repeated.
func TestPrometheusKills(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(_, _ int, _, _ pmetric.MetricSlice) {}, func(f *fleet) {
		for requests := range slices.Chunk(f.requests, 2*hosts+3) {
			f.report(requests)
			f.kill()
			f.start()
		}
		f.requireGoodSamples()
	})
}

func TestPrometheusHostBehind(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(host, _ int, scrape, good pmetric.MetricSlice) {
		if host == oddHost {
			for _, metric := range scrape.All() {
				shift(metric, -3*time.Hour)
			}
			removeAll(good)
		}
	}, reportAll)
}

// Prometheus answers 500 to a request with a delta sum, and stores none of it.
func TestPrometheusDeltaSender(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(host, _ int, scrape, good pmetric.MetricSlice) {
		if host == oddHost {
			scrape.RemoveIf(func(metric pmetric.Metric) bool { return metric.Type() != pmetric.MetricTypeSum })
			for _, metric := range scrape.All() {
				metric.Sum().SetAggregationTemporality(pmetric.AggregationTemporalityDelta)
			}
			removeAll(good)
		}
	}, reportAll)
}

// Three scrapes each hold three old points, far from one another.
func TestPrometheusOldSamplesInGoodRequest(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(host, round int, scrape, good pmetric.MetricSlice) {
		if host != oddHost || round%10 != 5 {
			return
		}
		for _, i := range []int{0, scrape.Len() / 3, scrape.Len() * 2 / 3} {
			points, goodPoints := numberPoints(scrape.At(i)), numberPoints(good.At(i))
			shiftPoint(points.At(0), -3*time.Hour)
			goodPoints.RemoveIf(func(point pmetric.NumberDataPoint) bool { return point.Attributes().Equal(points.At(0).Attributes()) })
		}
	}, reportAll)
}

func numberPoints(metric pmetric.Metric) pmetric.NumberDataPointSlice {
	if metric.Type() == pmetric.MetricTypeGauge {
		return metric.Gauge().DataPoints()
	}
	return metric.Sum().DataPoints()
}
