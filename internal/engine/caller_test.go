package engine

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func (r *rig) failDisk() { r.fs.SetHook(memfs.Fail(syscall.EIO)) }

func TestBlockTimeoutIsOneDeadlineForTheWholeRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare     func(*rig)
		items, size int
		options     []func(*rig)
	}{
		"split, and each chunk waits for the ring": {
			func(r *rig) { r.answer(slow(2 * time.Second)) }, 4000, 500, []func(*rig){withDurability(Memory)},
		},
		"split, and each chunk waits for the tenant's share": {
			func(r *rig) {
				r.fillUp(logsLane)
				r.answer(slow(time.Second))
				queued := r.queued()
				r.await("the backlog to move", func() bool { return r.queued() < queued })
			}, 8000, 500, []func(*rig){withTenants, withBackendDown, withDisk(2 * mib)},
		},
		"split, and each chunk goes around a failed disk": {
			func(r *rig) { r.failDisk(); r.answer(slow(2 * time.Second)) }, 400, 500, nil,
		},
		"around a failed disk, to a hung backend": {
			func(r *rig) { r.failDisk(); r.answer(hung) }, 8, 500, nil,
		},
		"around a failed disk, to a hung backend, under reject": {
			func(r *rig) { r.failDisk(); r.answer(hung) }, 8, 500, []func(*rig){withPolicy(Reject)},
		},
		"larger than the ring, to a hung backend": {
			func(r *rig) { r.answer(hung) }, 1, 512 * kib, []func(*rig){withDurability(Memory)},
		},
		"around another tenant's jam, to a hung backend": {
			func(r *rig) {
				r.answer(hung)
				r.fillUp(tenant("other"))
			}, 8, 500, []func(*rig){withTenants, withDurability(Memory)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				c.prepare(r)
				start := time.Now()
				err := r.put(logsLane, c.items, c.size)
				assert.LessOrEqual(r, time.Since(start), r.set.BlockTimeout)
				require.ErrorIs(r, err, ErrFull)
				r.fs.SetHook(nil)
				r.requireAllArrive()
			}, c.options...)
		})
	}
}

func TestCallerThatGivesUpTakesItsUnsentBatchBack(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.failDisk()
		r.answer(slow(2 * time.Second))
		r.puts.Go(func() { assert.NoError(r, r.put(logsLane, 8, 500)) }) // takes the only sender
		r.pass(500 * time.Millisecond)

		ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(r, r.putWith(ctx, r.e, logsLane, 8, 500), context.DeadlineExceeded)
		r.pass(time.Minute)

		s := r.stats().Signals[otlpwire.Logs]
		assert.Len(r, r.arrivals, 8, "the client's retry would be a duplicate")
		assert.EqualValues(r, 8, s.Accepted)
		assert.EqualValues(r, 8, s.NotAccepted)
	}, func(r *rig) { r.set.Senders = 1 })
}

// The tenant's requests hang, so its lane is not yet failing, and under Memory it cannot spill.
func TestTenantThatJamsTheRingWaitsItsTurn(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		jamming := tenant("jamming")
		r.answer(only(holding(0), hung))
		r.fillUp(jamming)
		accepted := len(r.items)
		for round := range 400 {
			for range 8 {
				r.puts.Go(func() {
					start := time.Now()
					err := r.put(jamming, 8, 500)
					if waited := time.Since(start); err == nil || waited != r.set.BlockTimeout {
						r.Errorf("a caller of the tenant that jams the ring got %v after %v", err, waited)
					}
				})
				r.puts.Go(func() { assert.NoError(r, r.put(tenant(fmt.Sprint(round%4)), 8, 500)) })
			}
			r.pass(10 * time.Millisecond)
		}
		r.puts.Wait()
		for _, id := range r.arrivals {
			require.False(r, id >= accepted && r.items[id].lane == jamming, "item %d went around the ring", id)
		}
	}, withTenants, withDurability(Memory), func(r *rig) {
		r.set.Shards, r.set.BlockTimeout, r.set.Timeout = 1, 100*time.Millisecond, time.Hour
	})
}
