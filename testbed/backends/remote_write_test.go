package backends

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// newRemoteWrite returns a Prometheus that takes remote writes, and a rig that sends them through a proxy.
// The proxy answers a request of the given size with the status that gate returns, or passes it on for 0.
func newRemoteWrite(t *testing.T, gate func(size int64) int) (*program, *rig) {
	t.Helper()
	prometheus := newPrometheus(t)
	prometheus.args = append(prometheus.args, "--web.enable-remote-write-receiver")
	prometheus.up()
	target, err := url.Parse(prometheus.url)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	var mu sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		status := gate(r.ContentLength)
		mu.Unlock()
		if status == 0 {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(front.Close)
	return prometheus, newRig(t, collector.Config{Signals: []telemetry.Signal{telemetry.Metrics}, ExporterSettings: settings{
		"http::endpoint":       strconv.Quote(front.URL + "/api/v1/write"),
		"translation_strategy": "UnderscoreEscapingWithoutSuffixes",
		"disable_scope_info":   "true",
	}.Under("exporter::prometheus_remote_write")})
}

// underscored makes samples comparable with those of version 1 of remote write, whose names hold no dots.
func underscored(samples items) items {
	spelled := items{}
	for sample := range samples {
		spelled[strings.NewReplacer(".", "_", `"`, "").Replace(sample)] = true
	}
	return spelled
}

func TestPrometheusRemoteWriteThroughThrottleAndExpiredToken(t *testing.T) {
	t.Parallel()
	// The gate counts requests rather than time, so that a slow machine meets the same refusals.
	const refill, burst, expiresAt, renewedAt = 8 << 10, 256 << 10, 40, 55
	var requests, tokens int64
	var throttled, unauthorized atomic.Int32
	prometheus, r := newRemoteWrite(t, func(size int64) int {
		requests++
		switch tokens = min(tokens+refill, burst); {
		case requests >= expiresAt && requests < renewedAt:
			unauthorized.Add(1)
			return http.StatusUnauthorized
		case size > tokens:
			throttled.Add(1)
			return http.StatusTooManyRequests
		}
		tokens -= size
		return 0
	})
	r.ExporterSettings["retry_on_failure::max_interval"] = "50ms"
	sent := items{}
	r.start()
	r.send(telemetry.Once(scrapes(t, sent, time.Now().Add(-20*time.Minute))...))
	r.deliver()

	t.Logf("%d requests were throttled, and %d unauthorized", throttled.Load(), unauthorized.Load())
	assert.Positive(t, throttled.Load())
	assert.EqualValues(t, renewedAt-expiresAt, unauthorized.Load())
	requireSame(t, underscored(sent), underscored(storedSamples(prometheus)))
}

func TestPrometheusRemoteWriteGetsPastRefusedSamples(t *testing.T) {
	t.Parallel()
	prometheus, r := newRemoteWrite(t, func(int64) int { return 0 })
	now := time.Now()
	writeSample(t, prometheus, now)
	tooOld, sent := scrapes(t, items{}, now.Add(-2*time.Hour))[0], items{}
	r.start()
	r.send(telemetry.Once(append([]telemetry.Request{tooOld}, scrapes(t, sent, now.Add(-5*time.Minute))...)...))
	r.drain()

	assert.Equal(t, len(tooOld.IDs), r.metric("dead_lettered_items"))
	requireSame(t, underscored(sent), underscored(storedSamples(prometheus)))
}
