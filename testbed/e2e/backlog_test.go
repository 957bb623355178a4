package e2e

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// awaitSpill waits until the log holds something. A partial batch may stay in the ring throughout an outage.
func (r *rig) awaitSpill() {
	r.t.Helper()
	r.await("a batch is spilled", func() bool { return r.metric("spilled_items") > 0 })
}

// awaitNoBacklogFiles waits until no segment is left but those of dead letters.
func (r *rig) awaitNoBacklogFiles() {
	r.t.Helper()
	r.await("the segments are deleted", func() bool {
		for path := range r.files().Ending(".seg") {
			if filepath.Base(filepath.Dir(path)) != "dead-letters" {
				return false
			}
		}
		return true
	})
}

func TestOutage(t *testing.T) {
	parallel(t)
	t.Run("traces", func(t *testing.T) { testOutage(t, only(telemetry.Traces)) })
	t.Run("every signal", func(t *testing.T) { testOutage(t, telemetry.Signals) })
}

func testOutage(t *testing.T, signals []telemetry.Signal) {
	parallel(t)
	r := newRig(t, setup{signals: signals, backend: backend.Config{Cheap: true}})
	r.start()
	peakDisk := r.watchDisk()
	var sources []telemetry.Source
	for _, signal := range signals {
		source := r.generate(signal)
		if recording := recordings[signal]; recording != nil {
			source = telemetry.Cycle(recording)
		}
		sources = append(sources, source.Cut(512))
	}
	sent := r.send(load.Sender{Callers: 4}, telemetry.Interleave(sources...).Bytes(sized(12*miB, giB)))
	r.awaitSpill()
	require.NotEmpty(t, r.files().Ending(".seg"))

	r.up()
	assert.Zero(t, r.finish().Duplicates)
	r.awaitNoBacklogFiles()
	for path, size := range r.files() {
		if !strings.HasSuffix(path, ".mirror") {
			assert.LessOrEqual(t, size, 4*kiB, "%s is more than bookkeeping", path)
		}
	}
	t.Logf("%s took at most %s of disk", bytes(sent.Size()), bytes(peakDisk()))
	assert.LessOrEqual(t, peakDisk(), 200*miB)

	usage, err := r.collector.Usage()
	if errors.Is(err, errors.ErrUnsupported) {
		return
	}
	require.NoError(t, err)
	t.Logf("peak RSS: %s", bytes(usage.PeakRSS))
	assert.LessOrEqual(t, usage.PeakRSS, 150*miB)
}
