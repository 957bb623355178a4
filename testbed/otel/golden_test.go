package otel

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/testbed/testbed"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// golden is contrib's golden data: every pair of the shapes that a span or a metric can take.
// It notes when it has run out, and keeps the metrics, which the testbed's validator does not compare.
type golden struct {
	testbed.DataProvider
	ended   atomic.Bool
	metrics []pmetric.Metrics
}

func (g *golden) GenerateTraces() (ptrace.Traces, bool) {
	data, ended := g.DataProvider.GenerateTraces()
	g.ended.Store(ended)
	return data, ended
}

func (g *golden) GenerateMetrics() (pmetric.Metrics, bool) {
	data, ended := g.DataProvider.GenerateMetrics()
	// The OTLP receiver drops a request that has no data points.
	if !ended && data.DataPointCount() > 0 {
		g.metrics = append(g.metrics, data)
	}
	g.ended.Store(ended)
	return data, ended
}

func TestGoldenData(t *testing.T) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/open-telemetry/opentelemetry-collector-contrib/internal/coreinternal")
	list.Dir = moduleDir
	dir, err := list.Output()
	require.NoError(t, err)
	pairs := func(of string) string {
		return filepath.Join(strings.TrimSpace(string(dir)), "goldendataset", "testdata", "generated_pict_pairs_"+of+".txt")
	}

	eachIntake(t, []string{"traces", "metrics"}, func(t *testing.T, route route, relay bool) {
		data := &golden{DataProvider: testbed.NewGoldenDataProvider(pairs("traces"), pairs("spans"), pairs("metrics"))}
		r := newRig(t, route, relay, data, testbed.NewCorrectTestValidator("otlp", "otlp", data.DataProvider), testbed.ResourceSpec{})
		r.EnableRecording()
		r.StartLoad(testbed.LoadOptions{DataItemsPerSecond: 1000, ItemsPerBatch: 1})
		r.await("the data is sent", data.ended.Load)
		r.finish()
		require.Equal(t, byResource(t, data.metrics), byResource(t, r.MockBackend.ReceivedMetrics))
		t.Logf("%d items arrived unchanged", r.MockBackend.DataItemsReceived())
	})
}

// byResource lists the resources of requests in order, as JSON, so that batching makes no difference.
func byResource(t *testing.T, requests []pmetric.Metrics) (resources []string) {
	t.Helper()
	for _, request := range requests {
		for _, resource := range request.ResourceMetrics().All() {
			alone := pmetric.NewMetrics()
			resource.CopyTo(alone.ResourceMetrics().AppendEmpty())
			text, err := new(pmetric.JSONMarshaler).MarshalMetrics(alone)
			require.NoError(t, err)
			resources = append(resources, string(text))
		}
	}
	return resources
}
