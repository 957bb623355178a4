package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// evictFromCache drops the queue's files, and no others, from the page cache.
func (r *rig) evictFromCache() {
	r.t.Helper()
	for path := range r.files() {
		file, err := os.Open(path)
		require.NoError(r.t, err)
		require.NoError(r.t, file.Sync()) // dirty pages would stay
		require.NoError(r.t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		require.NoError(r.t, file.Close())
	}
}

type coldDrain struct {
	collector.Usage
	start time.Duration
	rate  float64 // bytes a second, before compression
}

func drainCold(t *testing.T, size int64) coldDrain {
	t.Helper()
	r := newRig(t, setup{signals: only(telemetry.Traces), backend: backend.Config{Cheap: true}})
	r.start()
	pool := r.generate(telemetry.Traces).Cut(512).Bytes(min(size, 32*miB)).Collect()
	r.send(load.Sender{Callers: 4}, telemetry.Cycle(pool).Bytes(size))
	r.stop()
	onDisk := r.files().Size()
	r.evictFromCache()

	started := make(chan struct{})
	r.up(backend.Hold(started))
	began := time.Now()
	r.start()
	d := coldDrain{start: time.Since(began)}
	close(started)
	r.settle()
	d.rate = float64(size) / (time.Since(began) - d.start).Seconds()
	assert.Zero(t, r.drain().Duplicates)

	var err error
	d.Usage, err = r.collector.Usage()
	require.NoError(t, err)
	r.stop()
	t.Logf("%s backlog in %s: started in %v, drained at %s/s, peak RSS %s, %d descriptors",
		bytes(size), bytes(onDisk), d.start.Round(time.Millisecond), bytes(int64(d.rate)), bytes(d.PeakRSS), d.Descriptors)
	return d
}

func TestBacklogFromColdCacheArrivesOnce(t *testing.T) {
	parallel(t)
	drainCold(t, 5*miB)
}

func TestTenfoldBacklogFromColdCache(t *testing.T) {
	needFull(t)
	size := sized(miB/2, giB)
	small, large := drainCold(t, size), drainCold(t, 10*size)
	assert.LessOrEqual(t, float64(large.PeakRSS), 1.1*float64(small.PeakRSS), "peak RSS")
	assert.Less(t, large.start, 2*time.Second)
	assert.GreaterOrEqual(t, large.rate, 0.85*small.rate, "drain rate, with room for noise")
}
