package otel

import (
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/testbed/testbed"
	"github.com/stretchr/testify/assert"
)

// The load and the limits are those of contrib's 10k scenarios for OTLP: percent of a core, and MiB.
var (
	load   = testbed.LoadOptions{DataItemsPerSecond: 10_000, ItemsPerBatch: 100, Parallel: 1}
	limits = map[route]testbed.ResourceSpec{
		{"traces", "grpc"}:  {ExpectedMaxCPU: 20, ExpectedMaxRAM: 100},
		{"traces", "http"}:  {ExpectedMaxCPU: 20, ExpectedMaxRAM: 100},
		{"metrics", "grpc"}: {ExpectedMaxCPU: 60, ExpectedMaxRAM: 105},
		{"metrics", "http"}: {ExpectedMaxCPU: 60, ExpectedMaxRAM: 100},
		{"logs", "grpc"}:    {ExpectedMaxCPU: 30, ExpectedMaxRAM: 120},
		{"logs", "http"}:    {ExpectedMaxCPU: 30, ExpectedMaxRAM: 120},
	}
)

// perSecond is the load as the testbed counts it: it paces metrics, and counts their seven data points each.
func (r route) perSecond() int {
	if r.signal == "metrics" {
		return 7 * load.DataItemsPerSecond
	}
	return load.DataItemsPerSecond
}

func Test10kItemsPerSecond(t *testing.T) {
	test := shortLoad
	if *full {
		test = fullLoad
	}
	eachIntake(t, []string{"traces", "metrics", "logs"}, test)
}

func startLoad(t *testing.T, route route, relay bool, limit testbed.ResourceSpec) *rig {
	t.Helper()
	r := newRig(t, route, relay, testbed.NewPerfTestDataProvider(load), &testbed.PerfTestValidator{}, limit)
	r.StartLoad(load)
	return r
}

// shortLoad delivers half a second's worth, however long that takes.
func shortLoad(t *testing.T, route route, relay bool) {
	r := startLoad(t, route, relay, testbed.ResourceSpec{})
	r.await("the load is sent", func() bool { return int(r.LoadGenerator.DataItemsSent()) >= route.perSecond()/2 })
	r.finish()
}

func fullLoad(t *testing.T, route route, relay bool) {
	r := startLoad(t, route, relay, limits[route])
	r.Sleep(r.Duration)
	r.finish()

	used, rate := r.agent.GetTotalConsumption(), float64(r.LoadGenerator.DataItemsSent())/r.Duration.Seconds()
	t.Logf("%.0f items a second; CPU %.1f%% on average, limit %.0f%%; RAM %d MiB at most, limit %d MiB",
		rate, used.CPUPercentAvg, used.CPUPercentLimit, used.RAMMiBMax, used.RAMMiBLimit)
	assert.Greater(t, rate, 0.9*float64(route.perSecond()), "the generator fell behind, so the limits say little: is the machine busy?")
	// The testbed's watch forgives a collector that is over a limit from its start.
	assert.LessOrEqual(t, used.CPUPercentAvg, used.CPUPercentLimit)
	assert.LessOrEqual(t, used.RAMMiBMax, used.RAMMiBLimit)
}
