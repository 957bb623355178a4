package carrierexporter

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/testdata"
	"go.uber.org/goleak"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

func TestEverySignalArrivesUnchanged(t *testing.T) {
	b := newBackend(t, up)
	for _, in := range startAll(t, settings(""), b.config(t, t.TempDir()), otlpwire.Signals[:]...) {
		b.await(t, in.signal, mustSend(t, in, 7))
		requests, _ := b.received(in.signal)
		require.Len(t, requests, 1)
		assert.JSONEq(t, generate(in.signal, 7).json(t), requests[0].json(t), in.signal)
	}
}

func TestConsumingOutsideStartAndShutdownIsRetryable(t *testing.T) {
	in := create(t, NewFactory(), settings(""), newBackend(t, up).config(t, t.TempDir()), otlpwire.Logs)
	refuses := func() {
		_, err := send(t.Context(), in, 1)
		require.ErrorIs(t, err, errNotRunning)
		assert.False(t, consumererror.IsPermanent(err))
	}
	refuses()
	require.NoError(t, in.Start(t.Context(), newTestHost()))
	mustSend(t, in, 1)
	require.NoError(t, in.Shutdown(t.Context()))
	refuses()
	require.NoError(t, in.Shutdown(t.Context()))
}

func TestEngineRunsFromFirstStartToLastShutdown(t *testing.T) {
	b := newBackend(t, up)
	f, set, cfg := NewFactory(), settings(""), b.config(t, t.TempDir())
	traces, metrics, logs := create(t, f, set, cfg, otlpwire.Traces), create(t, f, set, cfg, otlpwire.Metrics), create(t, f, set, cfg, otlpwire.Logs)

	require.NoError(t, traces.Start(t.Context(), newTestHost()))
	b.await(t, otlpwire.Traces, mustSend(t, traces, 1))
	require.NoError(t, logs.Start(t.Context(), newTestHost()))
	assert.Same(t, traces.engine.Load(), logs.engine.Load())

	// Neither a repeated Shutdown nor one without Start counts against the instance that still runs.
	require.NoError(t, traces.Shutdown(t.Context()))
	require.NoError(t, traces.Shutdown(t.Context()))
	require.NoError(t, metrics.Shutdown(t.Context()))
	sent := mustSend(t, logs, 3)
	require.NoError(t, logs.Shutdown(t.Context()))
	_, items := b.received(otlpwire.Logs)
	assert.Equal(t, sent, items, "the last Shutdown drains")
}

func TestReloadHandsOverTheBacklog(t *testing.T) {
	old, next, directory := newBackend(t, down), newBackend(t, up), t.TempDir()
	f, set := NewFactory(), settings("")

	// A config that failed to build leaves an instance that is neither started nor shut down.
	create(t, f, set, old.config(t, directory), otlpwire.Traces)

	before := create(t, f, set, old.config(t, directory), otlpwire.Logs)
	require.NoError(t, before.Start(t.Context(), newTestHost()))
	sent := mustSend(t, before, 5)
	require.NoError(t, before.Shutdown(t.Context()))

	after := create(t, f, set, next.config(t, directory, "queue: {ring_size: 2MiB}"), otlpwire.Logs)
	require.NoError(t, after.Start(t.Context(), newTestHost()))
	next.await(t, otlpwire.Logs, sent+mustSend(t, after, 2))
}

func TestFailedStartLeavesNothingRunning(t *testing.T) {
	b, locked := newBackend(t, up), t.TempDir()
	owner := startAll(t, settings(""), b.config(t, locked), otlpwire.Logs)[0]
	b.await(t, otlpwire.Logs, mustSend(t, owner, 1))
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))

	for want, cfg := range map[string]*Config{
		locked:            b.config(t, locked),
		"queue.directory": b.config(t, filepath.Join(file, "queue")),
		"no_such_type":    mustLoad(t, "{exporter: {no_such_type: {}}, queue: {durability: memory}}"),
	} {
		running := goleak.IgnoreCurrent()
		f := NewFactory()
		logs, traces := create(t, f, settings(""), cfg, otlpwire.Logs), create(t, f, settings(""), cfg, otlpwire.Traces)
		require.ErrorContains(t, logs.Start(t.Context(), newTestHost()), want)
		require.ErrorContains(t, traces.Start(t.Context(), newTestHost()), want)
		goleak.VerifyNone(t, running)
	}
	b.await(t, otlpwire.Logs, 1+mustSend(t, owner, 1))
}

func TestMemoryTouchesNoFile(t *testing.T) {
	b, directory := newBackend(t, up), filepath.Join(t.TempDir(), "queue")
	in := startAll(t, settings(""), b.config(t, directory, "queue: {durability: memory}"), otlpwire.Logs)[0]
	b.await(t, otlpwire.Logs, mustSend(t, in, 1))
	require.NoError(t, in.Shutdown(t.Context()))
	assert.NoDirExists(t, directory)
}

func TestStatusReachesEveryInstance(t *testing.T) {
	b := newBackend(t, down)
	f, set, cfg := NewFactory(), settings(""), b.config(t, t.TempDir())
	logs, traces := create(t, f, set, cfg, otlpwire.Logs), create(t, f, set, cfg, otlpwire.Traces)
	early, late := newTestHost(), newTestHost()

	require.NoError(t, logs.Start(t.Context(), early))
	mustSend(t, logs, 1)
	eventually(t, "the outage", func() bool { return early.status() == componentstatus.StatusRecoverableError })
	require.NoError(t, traces.Start(t.Context(), late))
	assert.Equal(t, componentstatus.StatusRecoverableError, late.status())

	b.setReply(up)
	eventually(t, "the recovery", func() bool {
		return early.status() == componentstatus.StatusOK && late.status() == componentstatus.StatusOK
	})
}

func TestTheSmallestValidDiskServesEverySignal(t *testing.T) {
	for _, ring := range []Size{minRingSize, 16 * miB} {
		b, directory := newBackend(t, down), t.TempDir()
		limit := engine.MinDiskSize(int(ring), 1)
		cfg := b.config(t, directory, fmt.Sprintf("queue: {ring_size: %v, shards: %d, max_disk_size: %v}", ring, ring/minShardSize, Size(limit)))
		instances := startAll(t, settings(""), cfg, otlpwire.Signals[:]...)
		sent := map[otlpwire.Signal]int{}
		for _, in := range instances {
			sent[in.signal] = mustSend(t, in, 3)
			require.NoError(t, in.Shutdown(t.Context()))
		}
		var used int64
		require.NoError(t, filepath.Walk(directory, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				used += info.Size()
			}
			return err
		}))
		assert.Less(t, used, limit-int64(miB), "the mirrors leave no room for a log")

		b.setReply(up)
		for _, in := range startAll(t, settings(""), cfg, otlpwire.Signals[:]...) {
			b.await(t, in.signal, sent[in.signal])
		}
	}
}

// The backend is down, so that what it would allocate is left out.
func BenchmarkConsumeTraces(b *testing.B) {
	cfg := newBackend(b, down).config(b, b.TempDir(),
		"{queue: {ring_size: 16MiB}, batch: {flush_timeout: 200ms}, retry_on_failure: {initial_interval: 1m, max_interval: 1m}}")
	exp, err := NewFactory().CreateTraces(b.Context(), settings(""), cfg)
	require.NoError(b, err)
	require.NoError(b, exp.Start(b.Context(), newTestHost()))
	td := testdata.GenerateTraces(10)
	b.ReportAllocs()
	for b.Loop() {
		if err := exp.ConsumeTraces(b.Context(), td); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, exp.Shutdown(b.Context()))
}
