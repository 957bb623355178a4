package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func eachTier(t *testing.T, test func(*rig), options ...func(*rig)) {
	for name, durability := range map[string]Durability{"memory": Memory, "crash": Crash, "power": Power} {
		t.Run(name, func(t *testing.T) { run(t, test, append(options, withDurability(durability), withDisk(2*mib))...) })
	}
}

func TestFullQueueLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for policy, wait := range map[Policy]time.Duration{Blocking: 3 * time.Second, Reject: 0} {
		eachTier(t, func(r *rig) {
			r.fillUp(logsLane)
			r.pass(2 * time.Second)
			assert.Equal(r, wait, r.fillUp(logsLane))
			s := r.stats().Signals[otlpwire.Logs]
			assert.EqualValues(r, 16, s.Refused)
			assert.InDelta(r, 1, float64(s.Ring.Bytes+s.Log.Bytes)/float64(s.Capacity), 0.1, "full means full")
			assert.LessOrEqual(r, r.fs.Peak(), r.set.MaxDiskSize)
			r.requireAllArrive()
			assert.Zero(r, r.totals().dropped())
			r.fill(logsLane, 64*kib)
		}, withPolicy(policy), withBackendDown)
	}
}

func TestOverwriteKeepsTheNewest(t *testing.T) {
	t.Parallel()
	for name, backend := range map[string]behaviour{"down": down, "hung": hung} {
		t.Run(name, func(t *testing.T) {
			eachTier(t, func(r *rig) {
				r.answer(backend)
				start := time.Now()
				r.fill(logsLane, 6*mib)
				assert.Less(r, time.Since(start), 3*time.Second, "callers do not wait for the backend")
				r.pass(time.Minute)
				dropped, held := r.totals().Dropped[Overwritten], r.stats().Signals[otlpwire.Logs]
				assert.Greater(r, float64(held.Ring.Bytes+held.Log.Bytes), 0.7*float64(held.Capacity))
				r.answer(nil)
				r.awaitEmpty()

				missing := r.missing()
				assert.Len(r, missing, int(r.totals().Dropped[Overwritten]))
				assert.InDelta(r, dropped, len(missing), 32, "all but a probe were counted during the outage")
				// The fake clock gives a burst one time, so the shards' records mix within a ring's length.
				assert.Less(r, slices.Max(missing), len(missing)+r.set.RingSize/500, "what is missing is the oldest")
				assert.LessOrEqual(r, r.fs.Peak(), r.set.MaxDiskSize)
			}, withPolicy(Overwrite))
		})
	}
}

func TestBurstIsNotAFullQueue(t *testing.T) {
	t.Parallel()
	for _, policy := range []Policy{Blocking, Overwrite, Reject} {
		eachTier(t, func(r *rig) {
			r.answer(slow(5 * time.Millisecond))
			r.fill(logsLane, 4*mib)
			r.requireAllArrive()
			assert.Zero(r, r.totals().Spilled)
		}, withPolicy(policy))
	}
}

func TestBlockedCallersKeepMoving(t *testing.T) {
	t.Parallel()
	eachTier(t, func(r *rig) {
		r.answer(slow(100 * time.Millisecond))
		var callers sync.WaitGroup
		var passed, failed atomic.Int64
		for caller := range uint64(300) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(caller, 0))
				for range 10 {
					ctx, cancel := context.WithTimeout(context.Background(), time.Duration(random.Int64N(int64(400*time.Millisecond))))
					if r.putWith(ctx, r.e, logsLane, 1+random.IntN(16), 500) == nil {
						passed.Add(1)
					} else {
						failed.Add(1)
					}
					cancel()
				}
			})
		}
		callers.Wait()
		assert.Greater(r, passed.Load(), int64(300))
		assert.Positive(r, failed.Load())
		r.requireAllArrive()
		assert.Len(r, r.arrivals, int(r.totals().Accepted))
	})
}

func TestItemLargerThanTheRing(t *testing.T) {
	t.Parallel()
	eachTier(t, func(r *rig) {
		require.NoError(r, r.put(logsLane, 1, 512*kib))
		assert.Empty(r, r.missing(), "a healthy backend has it before the caller is answered")

		r.answer(down)
		r.fill(logsLane, 8*kib)
		err := r.put(logsLane, 1, 512*kib)
		if r.set.Durability == Memory {
			require.ErrorIs(r, err, ErrFull)
		} else {
			require.NoError(r, err)
		}
		require.ErrorIs(r, r.put(logsLane, 1, 3*mib), ErrFull, "larger than the disk")
		r.fill(logsLane, 8*kib)
		if r.set.Durability != Memory {
			r.crash(r.fs.Kill)
			r.open()
		}
		r.requireAllArrive()
		r.requireInOrder()
	}, withOrder(Strict))
}

func withAllSignals(r *rig) {
	r.set.Signals = map[otlpwire.Signal]Order{otlpwire.Traces: FreshFirst, otlpwire.Metrics: Strict, otlpwire.Logs: OldestFirst}
}

func TestSignalsShareOneDiskLimit(t *testing.T) {
	t.Parallel()
	metrics := laneID{signal: otlpwire.Metrics}
	for _, policy := range []Policy{Reject, Overwrite} {
		run(t, func(r *rig) {
			r.fill(metrics, 512*kib)
			kept := len(r.items)
			for i := range 120 {
				_ = r.put(laneID{signal: []otlpwire.Signal{otlpwire.Logs, otlpwire.Traces}[i%2]}, 1+i%3*i, 1000+i%7/6*i*50)
				if i%30 == 29 {
					r.restart()
				}
			}
			r.pass(2 * time.Second)
			require.Greater(r, r.fs.Footprint(), r.set.MaxDiskSize*3/4)
			r.fill(metrics, 384*kib) // the others have left it room, or make it
			synctest.Wait()          // or a spill could come between the engine's figure and the disk's
			assert.LessOrEqual(r, r.fs.Peak(), r.set.MaxDiskSize)
			assert.GreaterOrEqual(r, r.stats().DiskUsed, r.fs.Footprint())
			r.answer(nil)
			r.awaitEmpty()
			for _, id := range r.missing() {
				require.Equal(r, Overwrite, policy)
				require.NotEqual(r, metrics, r.items[id].lane)
				require.GreaterOrEqual(r, id, kept)
			}
		}, withPolicy(policy), withBackendDown, withAllSignals, withDisk(6*mib))
	}
}

func TestSpillsThatOverlapStayUnderTheDiskLimit(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(hung)
		resume := r.fs.Hang(memfs.Mkdir) // each lane's first spill waits for the others to begin
		for i := range 16 {
			require.NoError(r, r.put(tenant(fmt.Sprint(i)), 30, 500))
		}
		r.pass(1500 * time.Millisecond)
		resume()
		r.pass(time.Second)
		assert.Positive(r, r.totals().Spilled)
		assert.LessOrEqual(r, r.fs.Peak(), r.set.MaxDiskSize)
		r.requireAllArrive()
	}, withTenants, withDisk(768*kib), func(r *rig) { r.set.RingSize = 512 * kib })
}
