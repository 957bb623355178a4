package backends

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const (
	prometheusOTLP = "/api/v1/otlp"
	// The generator sends one request for each of its pods in a scrape.
	requestsPerScrape = 8
)

func newPrometheus(t *testing.T) *program {
	t.Helper()
	address := reserve(t).String()
	prometheus := newProgram(t, "prometheus", address, "/-/ready")
	prometheus.args = []string{"--config.file", testdata(t, "prometheus.yaml"), "--web.listen-address", address, "--web.enable-otlp-receiver"}
	return prometheus
}

func newPrometheusRig(t *testing.T, server string) *rig {
	t.Helper()
	return newRig(t, collector.Config{ExporterSettings: settings{"http::endpoint": strconv.Quote(server + prometheusOTLP)}})
}

// scrapes returns a scrape every 30 s from the given time until now.
func scrapes(t *testing.T, sent items, start time.Time) []telemetry.Request {
	t.Helper()
	const interval = 30 * time.Second
	source := telemetry.Generator{Seed: 1, Start: start, ScrapeInterval: interval}.Source(telemetry.Metrics)
	requests := make([]telemetry.Request, time.Since(start)/interval*requestsPerScrape)
	for i := range requests {
		requests[i], _ = source()
		addSamples(t, sent, requests[i].Body)
	}
	return requests
}

// answers returns how many OTLP requests Prometheus has taken and refused since its start. While it starts it
// answers 503, which is neither.
func answers(prometheus *program) (taken, refused int) {
	prometheus.t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(prometheus.get("/metrics", nil)))
	require.NoError(prometheus.t, err)
	count := func(labels ...string) int {
		labels = append(labels, "handler", prometheusOTLP+telemetry.Metrics.HTTPPath())
		return int(collector.Scrape(families).Sum("prometheus_http_requests_total", labels...))
	}
	taken = count("code", "200")
	return taken, count() - taken - count("code", "503")
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	prometheus := newPrometheus(t)
	r := newPrometheusRig(t, prometheus.url)
	sent := items{}
	requests := scrapes(t, sent, time.Now().Add(-2*time.Hour))
	quarters := slices.Collect(slices.Chunk(requests, len(requests)/4))
	r.survive(prometheus, func() {
		r.send(telemetry.Once(quarters[0]...))
		quarters = quarters[1:]
	})

	taken, refused := answers(prometheus)
	assert.Positive(t, taken)
	assert.Zero(t, refused)
	requireSame(t, sent, storedSamples(prometheus))
}

// The worst moment for a kill: Prometheus has stored a request, and Carrier has not heard.
// Prometheus refuses the repeat, and with it any new sample that shares its request.
func TestPrometheusKillDuringReplay(t *testing.T) {
	t.Parallel()
	for name, batch := range map[string]settings{
		"full batches": nil,
		// As a trickle of data leaves them. Replay merges these, and a restart may merge them differently.
		"small batches": {"batch::max_size": "48KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prometheus := newPrometheus(t)
			var withheld atomic.Bool
			r := newPrometheusRig(t, withholdAnswer(t, prometheus.url, 3, &withheld))
			defaults := r.ExporterSettings
			r.ExporterSettings = defaults.With(batch)
			sent := items{}
			r.start()
			r.send(telemetry.Once(scrapes(t, sent, time.Now().Add(-45*time.Minute))...))
			require.NoError(t, r.Stop())

			r.ExporterSettings = defaults
			prometheus.up()
			r.start()
			await(t, "Prometheus has stored the third request", withheld.Load)
			r.kill()
			r.start()
			r.drain()

			_, refused := answers(prometheus)
			t.Logf("Prometheus refused %d requests; %d points are dead letters", refused, r.metric("dead_lettered_items"))
			requireSame(t, sent, storedSamples(prometheus))
		})
	}
}

// withholdAnswer returns the URL of a proxy that keeps the nth answer to itself until its client is gone.
func withholdAnswer(t *testing.T, server string, n int32, withheld *atomic.Bool) string {
	t.Helper()
	target, err := url.Parse(server)
	require.NoError(t, err)
	var answered atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(response *http.Response) error {
		if answered.Add(1) == n {
			withheld.Store(true)
			<-response.Request.Context().Done()
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.URL
}

// Prometheus refuses a sample that is more than an hour older than the newest that it has from anyone.
func TestPrometheusBacklogPartlyTooOld(t *testing.T) {
	t.Parallel()
	prometheus := newPrometheus(t)
	r := newPrometheusRig(t, prometheus.url)
	sent, now := items{}, time.Now()
	requests := scrapes(t, sent, now.Add(-2*time.Hour))
	r.start()
	r.send(telemetry.Once(requests...))
	r.kill()

	prometheus.up()
	writeSample(t, prometheus, now)
	r.start()
	r.drain()

	stored, deadLetters := storedSamples(prometheus), r.metric("dead_lettered_items")
	require.Empty(t, stored.without(sent))
	missing := sent.without(stored)
	assert.Len(t, missing, deadLetters, "each missing point is a dead letter")

	oldestAllowed := strconv.FormatInt(now.Add(-time.Hour).UnixMilli(), 10)
	_, refused := answers(prometheus)
	t.Logf("of %d points, %d are missing; Prometheus refused %d requests", len(sent), len(missing), refused)
	assert.NotEmpty(t, missing, "nothing was too old")
	bystanders := slices.DeleteFunc(missing, func(sample string) bool { return sample < oldestAllowed })
	assert.Zero(t, len(bystanders), "points that were not too old are missing") //nolint:testifylint // Empty would print them all
}

// writeSample stands for Prometheus's other sources, which go on while Carrier cannot reach it.
func writeSample(t *testing.T, prometheus *program, at time.Time) {
	t.Helper()
	body := fmt.Appendf(nil, `{"resourceMetrics": [{"scopeMetrics": [{"metrics": [
		{"name": "other", "gauge": {"dataPoints": [{"timeUnixNano": "%d", "asInt": "1"}]}}]}]}]}`, at.UnixNano())
	response, err := http.Post(prometheus.url+prometheusOTLP+telemetry.Metrics.HTTPPath(), "application/json", bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}
