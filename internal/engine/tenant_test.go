package engine

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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

func TestBatchGrowsUntilItsTenantHasASender(t *testing.T) {
	t.Parallel()
	const tenants, interval, roundTrip = 6, 20 * time.Millisecond, 100 * time.Millisecond
	run(t, func(r *rig) {
		r.answer(slow(roundTrip))
		for range 500 {
			for i := range tenants {
				require.NoError(r, r.put(tenant(fmt.Sprint(i)), 1, 50))
			}
			r.pass(interval)
		}
		closedEarly := 0
		for _, d := range r.deliveries {
			if sent := d.at.Add(-roundTrip); sent.Sub(r.items[slices.Max(d.ids)].ackedAt) > 2*interval {
				closedEarly++
			}
		}
		require.Greater(r, len(r.deliveries), 50)
		assert.Less(r, closedEarly, len(r.deliveries)/10, "batches that were closed before a sender was free for them")
		r.requireAllArrive()
	}, withTenants, func(r *rig) { r.set.Senders = 1 })
}

// The backend checks every item against its request's tenant.
func TestSegmentsInAnotherTenantsFolderKeepTheirTenant(t *testing.T) {
	t.Parallel()
	for name, hostHasData := range map[string]bool{"beside that tenant's": true, "in place of that tenant's": false} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(r *rig) {
				r.fill(tenant("host"), 64*kib)
				r.pass(2 * time.Second)
				hosts := r.files(".seg")
				r.fill(tenant("stray"), 64*kib)
				r.pass(2 * time.Second)
				r.close()

				for _, path := range r.files(".seg") {
					if !slices.Contains(hosts, path) {
						r.fs.SetBytes(filepath.Join(filepath.Dir(hosts[0]), filepath.Base(path)), r.fs.Bytes(path))
						r.fs.RemoveAll(path)
					} else if !hostHasData {
						r.fs.RemoveAll(path)
					}
				}
				if !hostHasData {
					for id := range r.items {
						if r.items[id].lane == tenant("host") {
							r.items[id].ackedAt = time.Time{} // deleted by the operator
						}
					}
				}
				r.set.BatchSize = 64 * kib // stored batches are now merged, which must not join two tenants'
				r.open()
				r.pass(time.Second)
				r.fill(tenant("host"), 8*kib)
				r.fill(tenant("stray"), 8*kib)
				r.requireAllArrive()
				assert.Zero(r, r.duplicates())
			}, withTenants, withBackendDown)
		})
	}
}

func TestLanesAreBoundedAndExpire(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(refuse(reply.Unreachable))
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

// Looking for a lane that can make way takes the loop through all of them, so it is done once a tick at most.
func TestRefusingMoreTenantsLeavesTheLoopAlone(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(hung)
		require.NoError(r, r.put(tenant("first"), 1, 16))
		require.ErrorIs(r, r.put(tenant("second"), 1, 16), errLanes)

		resume := make(chan struct{})
		defer close(resume)
		r.e.mail.post(func() { <-resume })
		refused := make(chan error, 1)
		r.puts.Go(func() { refused <- r.put(tenant("third"), 1, 16) })
		synctest.Wait()
		require.Len(r, refused, 1, "the caller waits for the loop")
		assert.ErrorIs(r, <-refused, errLanes)
	}, withTenants, func(r *rig) { r.limits.lanes = 1 })
}

func (r *rig) tenantBytes(name string) (bytes int64) {
	for _, s := range r.stats().Signals {
		for _, l := range s.Lanes {
			if l.Tenant.String() == tenantKey+"="+name {
				bytes += l.Log.Bytes
			}
		}
	}
	return bytes
}

func withTenantSize(r *rig) { r.set.MaxTenantSize = 2 * mib }

func TestPolicyAppliesToATenantAtItsLimitAlone(t *testing.T) {
	t.Parallel()
	for _, policy := range []Policy{Blocking, Reject, Overwrite} {
		run(t, func(r *rig) {
			r.fill(globex, 3*mib/2)
			var refused int
			for round := range 2 { // a restart must not forget what the tenant has
				for i := range 800 {
					if r.put(laneID{[]otlpwire.Signal{otlpwire.Logs, otlpwire.Traces}[i%2], "acme"}, 8, 500) != nil {
						refused++
					}
					r.pass(10 * time.Millisecond)
				}
				r.pass(5 * time.Second)
				assert.InEpsilon(r, 2*mib, r.tenantBytes("acme"), 0.15, "%v, round %d", policy, round)
				r.restart()
				r.pass(time.Second)
			}
			assert.Equal(r, policy != Overwrite, refused > 0)
			assert.Equal(r, policy == Overwrite, r.totals().Dropped[Overwritten] > 0)

			r.fill(globex, mib/4)
			r.answer(nil)
			r.awaitEmpty()
			for _, id := range r.missing() {
				require.Equal(r, []any{Overwrite, "acme"}, []any{policy, r.items[id].lane.tenant})
			}
			r.fill(acme, mib)
		}, withTenants, withTenantSize, withPolicy(policy), withBackendDown, func(r *rig) { r.set.Signals[otlpwire.Traces] = OldestFirst })
	}
}

func TestTenantLimitCountsDeferredData(t *testing.T) {
	t.Parallel()
	for _, policy := range []Policy{Reject, Overwrite} {
		run(t, func(r *rig) {
			r.answer(only(func(req request) bool { return slices.ContainsFunc(req.ids, func(id int) bool { return id%4 == 3 }) }, down))
			var most int64
			for range 1000 {
				_ = r.put(acme, 1, 15*kib)
				r.pass(time.Second)
				most = max(most, r.tenantBytes("acme"))
			}
			assert.Contains(r, fmt.Sprint(r.e.Status()), "deferred")
			assert.InEpsilon(r, 2*mib, most, 0.15, policy)
		}, withTenants, withTenantSize, withPolicy(policy))
	}
}
