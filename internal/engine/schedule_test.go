package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/reply"
)

// paused asks for so long a pause that no backoff wakes the lane during a test.
func paused(request) (reply.Outcome, time.Duration) {
	return reply.Outcome{Verdict: reply.Unavailable, RetryAfter: 10 * time.Minute}, time.Millisecond
}

// lull leaves a paused lane with some bytes in its log, and a partial batch in the ring.
func (r *rig) lull(lane laneID, bytes int) {
	r.Helper()
	r.fill(lane, bytes)
	r.pass(5 * time.Second)
	r.fill(lane, 4*kib)
	r.pass(5 * time.Second)
}

func TestWhenASealedBatchSpills(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		backend behaviour
		policy  Policy
		bytes   int
		after   time.Duration
	}{
		"its lane is failing":                   {refuse(reply.Unreachable), Blocking, 48 * kib, 0},
		"it has waited a second":                {hung, Blocking, 48 * kib, time.Second},
		"the ring is half full":                 {hung, Blocking, 192 * kib, 500 * time.Millisecond},
		"the same, and callers must never wait": {hung, Reject, 192 * kib, 100 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.answer(c.backend)
				r.fill(logsLane, c.bytes)
				if c.after > 0 {
					r.pass(c.after - 10*time.Millisecond)
					assert.Zero(r, r.totals().Spilled)
				}
				r.pass(20 * time.Millisecond)
				assert.Positive(r, r.totals().Spilled)
			}, withPolicy(c.policy), withOrder(Strict))
		})
	}
}

func TestPausedLaneSavesWhatADeletedMirrorHeld(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(paused)
		r.lull(logsLane, 16*kib)
		r.fs.RemoveAll("/queue")
		r.pass(2 * time.Second)
		r.crash(r.fs.Kill)
		r.open()
		r.answer(nil)
		r.awaitEmpty()
		assert.NotContains(r, r.missing(), len(r.items)-1)
	})
}

func TestPausedLaneGetsOutOfTheRingsWay(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(only(in(tenant("a")), paused))
		r.lull(tenant("a"), 16*kib)
		r.fill(tenant("b"), 2*r.set.RingSize)
		r.requireAllArrive()
	}, withTenants, func(r *rig) { r.set.Shards = 1 })
}

func TestPausedLaneGivesUpItsSegmentsToOverwrite(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(paused)
		r.fill(tenant("large"), 5*mib)
		r.pass(5 * time.Second)
		first := len(r.items)
		r.fill(tenant("small"), mib)
		r.answer(nil)
		r.awaitEmpty()
		missing := r.missing()
		require.NotEmpty(r, missing)
		assert.Less(r, missing[len(missing)-1], first)
	}, withTenants, withPolicy(Overwrite), withDisk(4*mib))
}

func TestIdleLaneFreesTheSegmentOfADeadLetter(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 256*kib)
		r.pass(2 * time.Second)
		r.answer(only(holding(0), always(reply.Invalid, time.Second)))
		r.awaitEmpty()
		r.pass(time.Second)
		require.Contains(r, r.deadLetters(), 0)
		assert.Len(r, r.files(".seg"), 1, "only the dead letters' own")
	}, withBackendDown)
}
