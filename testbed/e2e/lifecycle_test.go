package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/load"
)

func TestSIGTERMWithFailingBackend(t *testing.T) {
	needSignals(t)
	parallel(t)
	// "A moment" is long enough for a loaded machine, and far below the 30 s that an attempt may take.
	moment := 8 * time.Second
	if *full {
		moment = time.Second
	}
	for _, c := range []condition{down, refusing, hanging, resetting} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t)
			// A backend that fails is not waited for. One that hangs gets drain_timeout, here more than the default.
			drainTimeout, wait := time.Minute, time.Duration(0)
			if c.name == hanging.name {
				drainTimeout, wait = 6*time.Second, 6*time.Second
			}
			r := newRig(t, setup{carrier: settings{"queue::drain_timeout": drainTimeout.String()}})
			c.enter(r)
			r.start()
			r.send(load.Sender{Callers: 4}, r.mixed(100).Items(sized(1500, 500_000)))
			r.await("an attempt was made", func() bool { return r.backend.Totals().Received > 0 || r.metric("retries") > 0 })
			r.send(load.Sender{}, r.mixed(100).Items(300)) // still in the ring

			began := time.Now()
			r.stop()
			took := time.Since(began)
			t.Logf("exited after %v", took.Round(time.Millisecond))
			assert.GreaterOrEqual(t, took, wait)
			assert.Less(t, took, wait+moment)

			r.up()
			r.start()
			assert.Zero(t, r.finish().Duplicates)
		})
	}
}

func TestCleanRestartsAddNoDuplicate(t *testing.T) {
	needSignals(t)
	parallel(t)
	r := newRig(t, setup{})
	r.up()
	source := r.mixed(25)
	for range sized(4, 20) {
		r.start()
		stop := r.flow(load.Sender{Callers: 4, ItemsPerSecond: sized(4000, 50_000), StopAtError: true}, source)
		r.awaitAcknowledged(sized(1000, 20_000))
		r.stop()
		stop()
	}
	r.start()
	assert.Zero(t, r.finish().Duplicates)
}

func TestTwoProcessesOnOneDirectory(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{})
	r.start()
	r.send(load.Sender{}, r.mixed(100).Items(sized(1500, 100_000)))

	second := newCollector(t, r.collector.Config)
	err := second.Start(t.Context())
	require.ErrorContains(t, err, "exit status 1")
	assert.Contains(t, second.Log(), r.queue)
	assert.Regexp(t, `(?i)lock|in use`, second.Log())

	r.send(load.Sender{}, r.mixed(100).Items(300))
	r.kill()
	r.collector = second
	r.start()
	r.up()
	r.finish()
}

func TestReload(t *testing.T) {
	needSignals(t)
	parallel(t)
	r := newRig(t, setup{})
	defaults := r.collector.ExporterSettings
	r.start()
	variants := []settings{nil, smallRing, {"grpc::compression": "zstd"}}
	for round := range sized(3, 21) {
		stop := r.flow(load.Sender{Callers: 4, ItemsPerSecond: 4000, StopAtError: true}, r.mixed(25))
		r.awaitAcknowledged(1000)
		r.collector.ExporterSettings = defaults.With(variants[round%len(variants)])
		require.NoError(t, r.collector.Reload(t.Context()))
		stop()
	}
	r.up()
	r.send(load.Sender{}, r.mixed(100).Items(300))
	assert.Zero(t, r.finish().Duplicates)
	r.stop()
}

func TestDirectoryDeletedUnderneath(t *testing.T) {
	needSignals(t) // Windows does not delete open files either
	parallel(t)
	r := newRig(t, setup{})
	r.up()
	r.start()
	mirrors := len(r.files().Ending(".mirror"))
	require.Positive(t, mirrors)

	stop := r.flow(load.Sender{Callers: 4, ItemsPerSecond: 2000}, r.mixed(25))
	for range sized(1, 10) {
		r.awaitAcknowledged(500)
		// Moved away first, so that the deletion cannot race with the repair.
		require.NoError(t, os.Rename(r.queue, r.queue+".deleted"))
		require.NoError(t, os.RemoveAll(r.queue+".deleted"))
		r.await("the mirrors are back", func() bool { return len(r.files().Ending(".mirror")) == mirrors })
	}
	r.awaitAcknowledged(500)
	assert.NoError(t, stop().Err(), "with a healthy backend, data keeps flowing")
	r.finish()

	// An acknowledgement means again what it did.
	r.backend.Down()
	r.send(load.Sender{}, r.mixed(100).Items(1500))
	r.kill()
	r.start()
	r.up()
	r.finish()
}
