package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
)

func tenant(name string) laneID { return laneID{otlpwire.Logs, name} }

// The backend checks every item against its request's tenant.
func TestTenantsSurviveSpillAndCrashAsText(t *testing.T) {
	t.Parallel()
	names := []string{"", "a", "../x", "line\nbreak", strings.Repeat("long", 1024)}
	eachOrder(t, func(r *rig) {
		for i := range 300 {
			r.fill(tenant(names[i%len(names)]), 4*kib)
		}
		r.pass(time.Second)
		r.crash(r.fs.Kill)
		r.open()
		r.pass(time.Second)
		assert.Len(r, r.stats().Signals[otlpwire.Logs].Lanes, len(names))
		for _, path := range r.fs.Files("/") {
			assert.Regexp(r, `^/queue/carrier/(lock|version|logs/[-0-9a-f]+\.mirror|logs/[0-9a-f]{32}/(cursor|[-0-9a-f]+\.seg))$`, path)
			assert.NotContains(r, string(r.fs.Bytes(path)), "marker-token")
		}
		r.requireAllArrive()
		if r.strict() {
			r.requireInOrder()
		}
		for _, line := range r.logs.All() {
			assert.NotRegexp(r, "marker-token|line\nbreak", fmt.Sprint(line.ContextMap()))
		}
	}, withTenants, withBackendDown)
}

func TestFailingTenantHarmsNoOther(t *testing.T) {
	t.Parallel()
	throttle := func(request) (reply.Outcome, time.Duration) {
		return reply.Outcome{Verdict: reply.Unavailable, RetryAfter: time.Second}, time.Millisecond
	}
	a, b := tenant("a"), tenant("b")
	for name, failure := range map[string]behaviour{"throttled": throttle, "hung": hung} {
		for _, policy := range []Policy{Blocking, Reject, Overwrite} {
			t.Run(fmt.Sprint(name, policy), func(t *testing.T) {
				eachTier(t, func(r *rig) {
					r.answer(only(in(b), failure))
					if policy == Overwrite {
						r.fill(b, 3*mib)
					} else {
						r.fillUp(b)
					}
					for range 30 {
						r.puts.Go(func() { _ = r.putWith(r.Context(), r.e, b, 8, 500) })
						r.pass(time.Millisecond)
						start := time.Now()
						r.fill(a, 8*kib)
						require.Less(r, time.Since(start), 10*time.Millisecond)
						r.pass(r.set.FlushTimeout + 2*time.Millisecond)
						require.NotContains(r, r.missing(), len(r.items)-1)
					}
					r.puts.Wait()

					// It has room for an outage of its own, too.
					if r.set.Durability != Memory {
						r.answer(down)
						r.fill(a, 64*kib)
					}
					r.answer(nil)
					r.awaitEmpty()
					for _, id := range r.missing() {
						require.Equal(r, Overwrite, policy)
						require.Equal(r, b, r.items[id].lane)
					}
				}, withTenants, withPolicy(policy))
			})
		}
	}
}

func TestRefusedTenantShowsAsAFullQueue(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fillUp(tenant("a"))
		s := r.stats().Signals[otlpwire.Logs]
		assert.InDelta(r, 1, float64(s.Ring.Bytes+s.Log.Bytes)/float64(s.Capacity), 0.1)
	}, withTenants, withBackendDown, withDisk(2*mib))
}

func TestTenantRecoversWhileOthersKeepEverySenderBusy(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		unlucky := tenant("unlucky")
		r.fill(unlucky, 4*kib)
		r.pass(300 * time.Millisecond)
		r.answer(slow(time.Second))
		for i := range 12 {
			r.fill(tenant(fmt.Sprint(i)), 256*kib)
			r.pass(10 * time.Millisecond) // so that their replies do not come together
		}
		r.pass(8 * time.Second)
		require.Greater(r, r.queued(), int64(1000))
		assert.NotContains(r, r.missing(), 0)
	}, withTenants, withBackendDown, withFullBatches, func(r *rig) { r.set.BatchSize = 16 * kib })
}

func TestFailingTenantsTakeTurnsWithOthersForOneSender(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(only(func(req request) bool { return req.lane != tenant("well") }, hung))
		for _, name := range []string{"a", "b", "c"} {
			r.fill(tenant(name), 4*kib)
		}
		r.pass(5 * r.set.Timeout)
		r.fill(tenant("well"), 4*kib)
		r.pass(7 * r.set.Timeout) // one turn to be sealed, and one to be sent
		assert.Len(r, r.missing(), 24)
	}, withTenants, func(r *rig) { r.set.Senders = 1 })
}

func TestLanesAreBoundedAndExpire(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for i := range laneLimit {
			require.NoError(r, r.put(tenant(fmt.Sprint(i)), 1, 200))
		}
		err := r.put(tenant("one more"), 1, 200)
		require.ErrorIs(r, err, ErrFull)
		require.ErrorContains(r, err, "metadata_keys")
		assert.False(r, consumererror.IsPermanent(err))
		r.pass(100 * time.Millisecond)
		assert.LessOrEqual(r, r.fs.Handles(), 32, "descriptors do not grow with the lanes")

		r.requireAllArrive()
		r.pass(2 * time.Second)
		require.NoError(r, r.put(tenant("one more"), 1, 200))
		r.pass(time.Minute + 2*time.Second)
		assert.Empty(r, r.stats().Signals[otlpwire.Logs].Lanes)
		assert.Empty(r, r.missing())

		err = r.put(tenant(strings.Repeat("x", queuedir.MaxTenantSize)), 1, 200)
		assert.True(r, consumererror.IsPermanent(err), err)
	}, withTenants, withBackendDown, withDisk(256*mib))
}
