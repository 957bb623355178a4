package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// balance checks the accounting promise for each signal, from one scrape.
func (r *rig) balance() {
	r.t.Helper()
	scrape := r.scrape()
	for _, signal := range telemetry.Signals {
		items := func(name string) int {
			return int(scrape.Sum(metricPrefix+name+"_items", "data_type", string(signal)))
		}
		require.Equal(r.t, items("accepted")+items("recovered"),
			items("delivered")+items("queued")+items("dead_lettered")+items("dropped"),
			"%s: accepted + recovered = delivered + queued + dead-lettered + dropped", signal)
	}
}

// The scrapes are taken while items are on the move, and meet every fate.
func TestAccountingFromScrapes(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{
		backend: backend.Config{Cheap: true},
		carrier: settings{
			"queue::policy":        "overwrite",
			"queue::ring_size":     "256KiB",
			"queue::max_disk_size": exactly(sized(6*miB, 64*miB)),
			"batch::max_size":      "32KiB",
		},
	})
	balanceUntil := func(what, metric string, goal int) {
		t.Helper()
		r.await(what, func() bool { r.balance(); return r.metric(metric) >= goal })
	}
	r.start()
	stop := r.flow(load.Sender{Callers: 4}, telemetry.Interleave(r.noise(), r.mixed(10)))
	balanceUntil("items are overwritten", "dropped_items", 1)
	require.NoError(t, stop().Err())
	accepted := r.ledger.Report().Acknowledged
	assert.Equal(t, accepted, r.metric("accepted_items"))

	r.kill()
	r.start()
	r.balance()
	recovered := r.metric("recovered_items")
	assert.Positive(t, recovered)

	bad := r.generate(telemetry.Logs).Cut(50).Items(50).Collect()
	r.up(backend.When(backend.Holding(bad[0].IDs[0]), backend.Refuse(backend.BadRequest)))
	balanceUntil("the backlog is delivered", "delivered_items", recovered/2)
	r.drain()
	r.send(load.Sender{}, telemetry.Once(bad...))
	stop = r.flow(load.Sender{Callers: 4, ItemsPerSecond: 2000}, r.mixed(50))
	balanceUntil("items are dead-lettered", "dead_lettered_items", 1)
	require.NoError(t, stop().Err())
	report := r.drain()
	r.balance()

	// The figures are also true.
	assert.Equal(t, report.Acknowledged-accepted, r.metric("accepted_items"))
	assert.Equal(t, report.Arrived, r.metric("delivered_items"))
	scrape := r.scrape()
	assert.Equal(t, report.Arrived, int(scrape.Sum("otelcol_exporter_sent_spans")+
		scrape.Sum("otelcol_exporter_sent_metric_points")+scrape.Sum("otelcol_exporter_sent_log_records")))
}
