package e2e

import (
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// sum adds up the series of any of a collector's metrics.
func sum(t *testing.T, c *collector.Collector, name string, labels ...string) int {
	t.Helper()
	scrape, err := c.Scrape(t.Context())
	require.NoError(t, err)
	return int(scrape.Sum(name, labels...))
}

// runExample has the rig run an example's own pipelines. The rig's settings go to the first exporter,
// and, with others laid over them, to the second.
func (r *rig) runExample(file, first, second string, others settings) {
	c := r.collector
	c.Relay = false // the example has its own receiver
	c.Flags, c.Signals, c.Exporter = []string{"--config", filepath.Join("../../examples", file)}, []telemetry.Signal{}, first
	c.Extra = c.ExporterSettings.With(others).Under("exporters::" + second)
	c.Extra["receivers::otlp::protocols::http::endpoint"] = "127.0.0.1:0"
	r.start()
}

func TestRelayExample(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{extra: settings{"extensions::carrier_relay::protocols::http::endpoint": "127.0.0.1:0"}})
	r.collector.Flags, r.collector.Signals = []string{"--config", "../../examples/relay.yaml"}, []telemetry.Signal{}
	r.up()
	r.start()
	r.send(load.Sender{}, r.mixed(100).Items(300))
	r.finish()
}

func TestTwoBackendsExample(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{carrier: settings{"queue::ring_size": "256KiB", "queue::max_disk_size": "5MiB"}})
	dead, err := backend.New(backend.Config{})
	require.NoError(t, err)
	t.Cleanup(dead.Close)
	r.up()
	r.runExample("two-backends.yaml", "carrier/first", "carrier/second",
		settings{"grpc::endpoint": strconv.Quote(dead.Endpoint())})

	source := r.mixed(200)
	// Paced by the healthy backend, whose small queue must not be the one that overflows.
	for roundsWhileFull := 0; roundsWhileFull < 3; {
		r.send(load.Sender{}, source.Items(6000))
		r.settle()
		if r.metric("dropped_items", "exporter", "carrier/second") > 0 {
			roundsWhileFull++
		}
	}
	assert.Zero(t, r.ledger.Report().Duplicates)
	assert.Zero(t, r.metric("dropped_items", "exporter", "carrier/first"))
}

// A backend with an ordering window refuses old logs once it has seen newer ones.
func TestEdgeExampleKeepsLogsInOrder(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{
		backend: backend.Config{Protocol: backend.HTTP},
		carrier: settings{"batch::flush_timeout": "20ms", "batch::max_size": "64KiB"},
	})
	r.runExample("edge.yaml", "carrier", "carrier/traces", nil)
	source := r.generate(telemetry.Logs).Cut(50)
	sent := r.send(load.Sender{}, source.Items(5000)).IDs()
	r.awaitSpill()
	stop := r.flow(load.Sender{ItemsPerSecond: 500}, source)
	r.up()
	r.await("the backlog has arrived", func() bool { return len(r.arrivals(telemetry.Logs)) > len(sent) })
	sent = append(sent, stop().Acknowledged().IDs()...)
	r.finish()
	assert.True(t, slices.Equal(sent, r.arrivals(telemetry.Logs)), "logs arrived out of order")
}
