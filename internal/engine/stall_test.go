package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// hangReads holds every read of the files that match, and returns once one is held.
func (r *rig) hangReads(match func(path string) bool) (resume func()) {
	r.Helper()
	var held atomic.Bool
	fs, resumed := r.fs, make(chan struct{})
	fs.SetHook(func(kind memfs.Kind, path string) error {
		if kind == memfs.Read && match(path) {
			held.Store(true)
			select {
			case <-resumed:
			case <-fs.Dead():
			}
		}
		return nil
	})
	r.await("a read to hang", held.Load)
	return sync.OnceFunc(func() { close(resumed) })
}

func TestHungReadStopsNoOtherLanesReplay(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]laneID{"another tenant": tenant("b"), "another signal": {otlpwire.Metrics, "a"}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.fill(tenant("a"), 4*mib)
				r.pass(2 * time.Second)
				unreadable := r.files(".seg")
				r.fill(other, 4*mib)
				r.close()
				r.answer(slow(200 * time.Millisecond))
				r.open()
				r.pass(time.Second)

				resume := r.hangReads(func(path string) bool { return slices.Contains(unreadable, path) })
				r.pass(2 * time.Minute)
				left := slices.DeleteFunc(r.missing(), func(id int) bool { return r.items[id].lane != other })
				assert.Empty(r, left, "items left in the lane whose files can be read")
				resume()
				r.requireAllArrive()
				assert.Zero(r, r.duplicates())
			}, withBackendDown, withTenants, withAllSignals)
		})
	}
}

func TestLiveDataPassesEveryStallOfTheDiskAsSoonAsTheFirst(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 8*mib)
		r.pass(2 * time.Second)
		r.close()
		r.answer(slow(100 * time.Millisecond))
		r.open()
		for stall := range 4 {
			r.pass(3 * time.Second)
			resume := r.hangReads(func(path string) bool { return strings.HasSuffix(path, ".seg") })
			r.pass(200 * time.Millisecond)
			r.fill(logsLane, 4*kib)
			r.pass(3 * time.Second)
			assert.False(r, slices.Contains(r.missing(), len(r.items)-1), "live data is held up by stall %d", stall)
			r.pass(time.Minute)
			resume()
		}
		r.requireAllArrive()
	}, withBackendDown, withOrder(FreshFirst), func(r *rig) { r.set.Senders = 1 })
}

// returnsWithin reports whether a call ends in time. One that does not is left running.
func (r *rig) returnsWithin(d time.Duration, call func()) bool {
	done := make(chan struct{})
	r.puts.Go(func() {
		defer close(done)
		call()
	})
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

func TestBlockedLogWriterStopsNothing(t *testing.T) {
	t.Parallel()
	var blocked atomic.Bool
	var unblocked chan struct{}
	run(t, func(r *rig) {
		defer close(unblocked)
		e := r.e
		r.fill(logsLane, 64*kib)
		r.await("the outage to be logged", blocked.Load)

		// Each outage has lines of its own, so that a buffer for them fills too.
		for range 100 {
			r.answer(nil)
			r.pass(time.Minute)
			require.Empty(r, r.missing(), "items unsent")
			r.answer(down)
			r.fill(logsLane, 4*kib)
			r.pass(10 * time.Second)
		}
		assert.True(r, r.returnsWithin(time.Second, func() { e.Stats() }), "Stats")
		assert.True(r, r.returnsWithin(r.set.DrainTimeout, func() { assert.NoError(r, e.Close(context.Background())) }), "Close")
	}, withBackendDown, func(r *rig) {
		unblocked = make(chan struct{})
		r.set.Logger = r.set.Logger.WithOptions(zap.Hooks(func(zapcore.Entry) error {
			blocked.Store(true)
			<-unblocked
			return nil
		}))
	})
}
