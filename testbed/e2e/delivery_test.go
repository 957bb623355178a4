package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// input is the signal's recording or, without one, a generated request of the given number of items.
func (r *rig) input(signal telemetry.Signal, items int) telemetry.Source {
	if recording := recordings[signal]; recording != nil {
		return telemetry.Once(recording...)
	}
	return r.generate(signal).Cut(items).Items(items)
}

// An id covers the item, its scope and its resource as the backend decodes them, so settling proves equality.
func TestDataArrivesEqual(t *testing.T) {
	parallel(t)
	for _, route := range []struct {
		protocol        backend.Protocol
		codec, encoding string
	}{
		{backend.GRPC, "gzip", "gzip"},
		{backend.GRPC, "zstd", "zstd"},
		{backend.HTTP, "gzip", "gzip"},
		{backend.HTTP, "none", ""},
	} {
		t.Run(string(route.protocol)+"_"+route.codec, func(t *testing.T) {
			parallel(t)
			r := newRig(t, setup{
				backend: backend.Config{Protocol: route.protocol},
				carrier: settings{
					string(route.protocol) + "::compression": route.codec,
					// In both forms, a whole request of spans is larger than the ring.
					"queue::ring_size": exactly(sized(512*kiB, 16*miB)),
				},
			})
			r.up()
			r.start()
			var points []telemetry.ID
			for _, cut := range []int{10, 512, 0} {
				for _, signal := range telemetry.Signals {
					sent := r.send(load.Sender{}, r.input(signal, sized(1600, 65_000)).Cut(cut))
					if signal == telemetry.Metrics {
						points = append(points, sent.IDs()...)
					}
				}
				r.settle()
			}
			assert.Zero(t, r.drain().Duplicates)
			assert.True(t, slices.Equal(points, r.arrivals(telemetry.Metrics)), "data points keep their order by default")
			for _, delivery := range r.backend.Deliveries() {
				require.Equal(t, route.encoding, delivery.Encoding)
			}
		})
	}
}

// This needs a quiet machine: a backend starved of CPU lags, and then a spill is right.
// The engine's tests check the same on a fake clock.
func TestHealthyBackendCausesNoSegmentWrite(t *testing.T) {
	needFull(t)
	r := newRig(t, setup{backend: backend.Config{Cheap: true}})
	r.up()
	r.start()
	// Paced to last beyond the second after which a batch would spill.
	sender := load.Sender{Callers: 4, ItemsPerSecond: sized(4000, 50_000)}
	for _, cut := range []int{10, 512} {
		for _, signal := range telemetry.Signals {
			r.send(sender, r.input(signal, sized(1600, 200_000)).Cut(cut))
			assert.Empty(t, r.files().Ending(".seg"))
		}
	}
	assert.Zero(t, r.finish().Duplicates)
	assert.Zero(t, r.metric("spilled_items"))
	assert.NotEmpty(t, r.files().Ending(".mirror"))
}

func TestMemoryDurability(t *testing.T) {
	needSignals(t)
	parallel(t)
	r := newRig(t, setup{carrier: settings{"queue::durability": "memory"}})
	r.start()
	r.send(load.Sender{}, r.mixed(100).Items(sized(1500, 60_000))) // an outage that the ring can hold
	r.up()
	r.send(load.Sender{Callers: 4}, r.mixed(100).Items(sized(1500, 1_000_000)))
	assert.Zero(t, r.finish().Duplicates)

	r.backend.Down()
	r.send(load.Sender{}, r.generate(telemetry.Logs).Cut(1237).Items(1237))
	before := len(r.collector.Log())
	r.stop()
	assert.Regexp(t, `\b1237\b`, r.collector.Log()[before:], "shutdown reports what it could not send")
	assert.NoDirExists(t, r.queue)
}

func TestBackendSizeLimit(t *testing.T) {
	parallel(t)
	const limit = int(96 * kiB)
	for name, c := range map[string]struct {
		config backend.Config
		rules  []backend.Rule
	}{
		"RESOURCE_EXHAUSTED": {config: backend.Config{MaxRequestSize: limit}},
		"413":                {config: backend.Config{Protocol: backend.HTTP, MaxRequestSize: limit}},
		"400": {
			config: backend.Config{Protocol: backend.HTTP},
			rules:  []backend.Rule{backend.When(backend.LargerThan(limit), backend.Refuse(backend.BadRequest))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			r := newRig(t, setup{backend: c.config})
			r.start()
			r.send(load.Sender{}, r.mixed(1024).Items(sized(3000, 200_000))) // stored at full size
			r.up(c.rules...)
			r.send(load.Sender{}, r.mixed(1024).Items(sized(3000, 200_000)))
			assert.Zero(t, r.finish().Duplicates)
			assert.Zero(t, r.metric("dead_lettered_items"))
		})
	}
}

func TestOneRefusedItem(t *testing.T) {
	parallel(t)
	for _, order := range []string{"oldest_first", "strict"} {
		t.Run(order, func(t *testing.T) {
			parallel(t)
			r := newRig(t, setup{signals: only(telemetry.Logs), carrier: settings{"queue::order": order}})
			r.start()
			sent := r.send(load.Sender{}, r.generate(telemetry.Logs).Cut(512).Items(sized(3000, 300_000)))
			ids := sent.IDs()
			refused := ids[len(ids)/3]
			r.up(backend.When(backend.Holding(refused), backend.Refuse(backend.BadRequest)))

			// Carrier blames a batch only while other data of its lane gets through.
			stop := r.flow(load.Sender{ItemsPerSecond: 200}, r.generate(telemetry.Logs).Cut(10))
			r.await("the item is given up", func() bool { return r.metric("dead_lettered_items") > 0 })
			require.NoError(t, stop().Err())
			report := r.drain()

			absent := r.ledger.Absent(ids)
			size := int64(len(absent)) * sent.Size() / int64(len(ids))
			t.Logf("the item took %d neighbours with it, about %s", len(absent)-1, bytes(size))
			assert.Contains(t, absent, refused)
			assert.LessOrEqual(t, size, 72*kiB, "about 64 KiB, at the mean size of an item")
			assert.Len(t, absent, report.Missing)
			assert.Equal(t, report.Missing, r.metric("dead_lettered_items"))
			assert.Zero(t, report.Duplicates)
			r.awaitNoBacklogFiles()
			assert.ElementsMatch(t, absent, r.deadLogRecords())
		})
	}
}

// deadLogRecords reads the dead letters as an operator would.
func (r *rig) deadLogRecords() (ids []telemetry.ID) {
	r.t.Helper()
	dump, err := exec.CommandContext(r.t.Context(), *carrierctl, "dump", r.queue, "--dead-letters").Output()
	require.NoError(r.t, err, "`make carrierctl` builds the tool")
	for line := range strings.Lines(string(dump)) {
		data, err := new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(line))
		require.NoError(r.t, err)
		body, err := new(plog.ProtoMarshaler).MarshalLogs(data)
		require.NoError(r.t, err)
		request, err := telemetry.Scan(telemetry.Logs, body)
		require.NoError(r.t, err)
		ids = append(ids, request.IDs...)
	}
	return ids
}

func TestBackendThatRefusesEverythingCostsNothing(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{backend: backend.Config{Protocol: backend.HTTP}})
	r.up(backend.Refuse(backend.Unavailable))
	r.start()
	for _, refusal := range []backend.Refusal{backend.BadRequest, backend.Unauthenticated, backend.Internal} {
		r.backend.SetRules(backend.Refuse(refusal))
		refused := r.backend.Totals().Refused
		// The full form outlasts the minute after which a failing batch may be given up.
		const rate = 1000
		r.send(load.Sender{ItemsPerSecond: rate}, r.mixed(100).Items(rate*sized(1, 90)))
		r.await("the refusal has been met", func() bool { return r.backend.Totals().Refused >= refused+6 })
	}
	r.backend.SetRules()
	assert.Zero(t, r.finish().Duplicates)
	assert.Zero(t, r.metric("dead_lettered_items"))
}
