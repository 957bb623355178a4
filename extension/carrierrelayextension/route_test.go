package carrierrelayextension

import (
	"context"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// acceptJSON gives the relay a request with one item, whose resource has an attribute of the given value.
// Whatever reaches the queue must be decodable.
func acceptJSON(t *testing.T, signal otlpwire.Signal, value, after string) error {
	t.Helper()
	start := map[otlpwire.Signal]string{
		otlpwire.Traces:   `{"resourceSpans":[{"scopeSpans":[{"spans":[{}]}],`,
		otlpwire.Metrics:  `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[{}]}}]}],`,
		otlpwire.Logs:     `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}],`,
		otlpwire.Profiles: `{"dictionary":{"stringTable":[""]},"resourceProfiles":[{"scopeProfiles":[{"profiles":[{"samples":[{}]}]}],`,
	}[signal]
	r, _ := newRelay(t, "protocols: {http: }", nil)
	r.Attach(r.cfg.Exporter, signal, func(_ context.Context, request otlpwire.Request) error {
		_, err := otlpwire.ToJSON(signal, request.Bytes)
		assert.NoError(t, err, signal.String())
		return nil
	})
	routes, err := r.routes("http")
	require.NoError(t, err)
	c := r.memory.newClaim(t.Context())
	defer c.release()
	return routes[0].accept(c, body{json: true, raw: []byte(start + `"resource":{"attributes":[{"key":"k","value":` + value + `}]}}]}` + after)})
}

func nestedArrays(depth int) string {
	return strings.Repeat(`{"arrayValue":{"values":[`, depth) + `{}` + strings.Repeat(`]}}`, depth)
}

func TestJSONNestsNoDeeperThanProtobuf(t *testing.T) {
	for _, signal := range otlpwire.Signals {
		assert.NoError(t, acceptJSON(t, signal, nestedArrays(49), ""), signal.String())
		assert.ErrorAs(t, acceptJSON(t, signal, nestedArrays(50), ""), new(invalidError), signal.String())
	}
	wide := `{"arrayValue":{"values":[` + strings.Repeat(nestedArrays(1)+",", 10_000) + `{}]}}`
	assert.NoError(t, acceptJSON(t, otlpwire.Logs, wide, "pdata reads only the first value"))
}

func TestDeepJSONIsRefusedWithoutGrowingTheStack(t *testing.T) {
	for _, level := range []string{`{"arrayValue":{"values":[`, `{"arrayValue":{"v\u0061lues":[`, `,"arrayValue":,"values":,`} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.ErrorAs(t, acceptJSON(t, otlpwire.Logs, strings.Repeat(level, 200_000), ""), new(invalidError))
		runtime.ReadMemStats(&after)
		assert.Less(t, after.StackInuse, before.StackInuse+4*mib, level)
	}
}
