package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withSources(r *rig) { r.sources = 7 }

// stuckSource matches the requests that have data of one source. It runs under the backend's lock.
func (r *rig) stuckSource(req request) bool {
	return slices.ContainsFunc(req.ids, func(id int) bool { return r.items[id].source == 1 })
}

// putFor puts a small request four times a second.
func (r *rig) putFor(lane laneID, d time.Duration) {
	r.Helper()
	for range 4 * d / time.Second {
		require.NoError(r, r.put(lane, 3, 100))
		r.pass(time.Second / 4)
	}
}

func TestDeferredDataNeedsNoFreeSpace(t *testing.T) {
	t.Parallel()
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.fs.SetCapacity(r.fs.Footprint())
				r.answer(only(r.stuckSource, down))
				r.putFor(logsLane, patience+30*time.Second)
				r.requireAllArrive()
				assert.Zero(r, r.duplicates())
			}, withSources, withOrder(order))
		})
	}
}

func TestTenantKeepsItsTotalsWhenItsDeferredLaneExpires(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		a := tenant("a")
		r.answer(only(r.stuckSource, down))
		r.putFor(a, 20*time.Second)
		var lanes int
		r.e.mail.call(func() { lanes = r.e.loop.budget.Lanes })
		require.Equal(r, 2, lanes, "data was deferred")
		r.answer(nil)
		r.putFor(a, 2*laneIdleTime)
		r.awaitEmpty()
		tenants := r.stats().Signals[a.signal].Lanes
		require.Len(r, tenants, 1)
		assert.EqualValues(r, len(r.items), tenants[0].Delivered)
	}, withSources, withTenants)
}
