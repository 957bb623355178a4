package engine

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func refuse(verdict reply.Verdict) behaviour { return always(verdict, time.Millisecond) }

func larger(limit int) func(request) bool { return func(req request) bool { return req.size > limit } }

// trickle keeps a little data coming for some time.
func (r *rig) trickle(lane laneID, d time.Duration) {
	r.Helper()
	for range d / time.Second {
		r.fill(lane, 4*kib)
		r.pass(time.Second)
	}
}

func TestSizeLimitHoweverReported(t *testing.T) {
	t.Parallel()
	for _, verdict := range []reply.Verdict{reply.TooLarge, reply.Failed, reply.Invalid} {
		t.Run(fmt.Sprint("verdict ", verdict), func(t *testing.T) {
			run(t, func(r *rig) {
				r.answer(only(larger(96*kib), refuse(verdict)))
				r.fill(logsLane, 6*mib)
				r.awaitEmpty()
				assert.Empty(r, r.missing())
				assert.Zero(r, r.duplicates())
				r.requireInOrder()
				assert.Less(r, r.stats().Signals[otlpwire.Logs].Retries, int64(12), "the size is learned")
			}, withFullBatches, withOrder(Strict))
		})
	}
}

func TestOneOversizeItemIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.answer(only(larger(4*mib), refuse(reply.TooLarge)))
		r.fill(logsLane, mib)
		big := len(r.items)
		r.puts.Go(func() { assert.NoError(r, r.putWith(r.Context(), r.e, logsLane, 1, 5_000_000)) })
		r.pass(time.Millisecond)
		r.trickle(logsLane, 5*time.Second)
		r.awaitEmpty()
		assert.Equal(r, []int{big}, r.missing())
		assert.Equal(r, map[int]string{big: "no"}, r.deadLetters())
	}, withFullBatches)
}

func TestOneBadItemTakesFewNeighbours(t *testing.T) {
	t.Parallel()
	const bad = 3000
	for _, verdict := range []reply.Verdict{reply.Invalid, reply.Failed} {
		eachOrder(t, func(r *rig) {
			r.fill(logsLane, 4*mib)
			r.pass(5 * time.Second)
			r.answer(only(holding(bad), refuse(verdict)))
			r.trickle(logsLane, 3*time.Minute)
			r.awaitEmpty()
			r.pass(time.Second)

			dead := slices.Sorted(maps.Keys(r.deadLetters()))
			assert.Contains(r, dead, bad)
			assert.Equal(r, dead, r.missing())
			assert.LessOrEqual(r, len(dead)*500, 64*kib)
			assert.Len(r, dead, int(r.totals().DeadLettered))
			assert.Len(r, r.files(".seg"), 1, "only the dead letters' segment is left")
			assert.Zero(r, r.duplicates())
			if r.strict() {
				// Its neighbours may be rescued late.
				r.arrivals = slices.DeleteFunc(r.arrivals, func(id int) bool { return max(id-bad, bad-id)*500 < 64*kib })
				r.requireInOrder()
			}
		}, withFullBatches, withBackendDown)
	}
}

func TestRefusalOfEverythingGivesNothingUp(t *testing.T) {
	t.Parallel()
	for _, verdict := range []reply.Verdict{reply.Invalid, reply.Failed, reply.TooLarge} {
		eachOrder(t, func(r *rig) {
			r.answer(refuse(verdict))
			r.fill(logsLane, mib)
			for range 60 {
				r.fill(logsLane, 8*kib)
				r.pass(10 * time.Second)
			}
			assert.Equal(r, 1, r.logged("not taking data"))
			r.pass(500 * time.Millisecond)
			r.requireAllArrive()
			assert.Zero(r, r.duplicates())
			if r.strict() {
				r.requireInOrder()
			}
		})
	}
}

func TestBacklogTooOldDoesNotStallTheLane(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.fill(logsLane, 8*mib)
		old := len(r.items)
		r.pass(time.Second) // or the shards would mix old and young in several batches
		r.fill(logsLane, mib)
		r.answer(only(func(req request) bool { return slices.Min(req.ids) < old }, refuse(reply.Invalid)))
		r.trickle(logsLane, 4*time.Minute)
		young := slices.DeleteFunc(r.missing(), func(id int) bool { return id < old })
		assert.Less(r, len(young), 32, "all that is young enough has arrived, but for what shares a batch with the old")
		r.await("the old data to be given up", func() bool {
			r.trickle(logsLane, time.Second)
			return r.queued() < 32
		})

		stats := r.stats()
		assert.InDelta(r, old, r.totals().DeadLettered, 32)
		assert.LessOrEqual(r, r.fs.FootprintOf(queuedir.DeadLetterDir(testFolder)), r.set.MaxDiskSize/10)
		assert.Positive(r, stats.DeadLettersEvicted)
		assert.Len(r, r.deadLetters(), int(r.totals().DeadLettered-stats.DeadLettersEvicted))
	}, withBackendDown)
}

// The scouts have been through the whole log during the outage, and no new data comes.
func TestBacklogThatGrewTooOldInAnOutageDoesNotStallTheLane(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.fill(logsLane, 4*mib)
		old := len(r.items)
		r.pass(time.Second)
		r.fill(logsLane, mib)
		r.answer(refuse(reply.Failed))
		r.pass(4 * time.Minute)
		r.answer(only(func(req request) bool { return slices.Min(req.ids) < old }, refuse(reply.Invalid)))
		r.pass(10 * time.Minute)
		young := slices.DeleteFunc(r.missing(), func(id int) bool { return id < old })
		assert.Less(r, len(young), 32)
	}, withBackendDown)
}

func TestMemoryDropsWhatIsRefusedForGood(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(only(holding(0), refuse(reply.Invalid)))
		r.trickle(logsLane, 10*time.Second)
		r.awaitEmpty()
		require.Contains(r, r.missing(), 0)
		assert.Len(r, r.missing(), int(r.totals().Dropped[Refused]))
	}, withDurability(Memory))
}

func TestDrainKeepsWhatTheDeadLettersCannotTake(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.close()
		r.set.DrainOnly = true
		r.open()
		r.puts.Go(func() { _, _ = r.e.Do(r.Context(), Task{}, func(Progress) {}) })
		r.fs.SetHook(memfs.Fail(syscall.ENOSPC, memfs.Create))
		r.answer(only(holding(0), refuse(reply.Invalid)))
		r.pass(5 * time.Minute)
		require.Contains(r, r.missing(), 0)
		assert.Len(r, r.missing(), int(r.queued()))

		r.fs.SetHook(nil)
		r.awaitEmpty()
		assert.Equal(r, r.missing(), slices.Sorted(maps.Keys(r.deadLetters())))
	}, withBackendDown)
}

func TestPartialSuccessIsCountedAndNotRetried(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(func(request) (reply.Outcome, time.Duration) { return reply.Outcome{Rejected: 3}, 0 })
		r.fill(logsLane, 8*kib)
		r.awaitEmpty()
		assert.Equal(r, 1, r.requestCount())
		assert.EqualValues(r, 13, r.totals().Delivered)
		assert.EqualValues(r, 3, r.totals().Dropped[Rejected])
	})
}

func TestOnlyTheFailedPartIsRetriedEvenAfterARestart(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(func(req request) (reply.Outcome, time.Duration) {
			if len(req.ids) > 8 {
				return refuse(reply.TooLarge)(req)
			}
			return only(holding(8), down)(req)
		})
		r.fill(logsLane, 8*kib)
		r.await("the first half to arrive", func() bool { return r.queued() == 8 })
		r.restart()
		assert.EqualValues(r, 8, r.queued())
		r.requireAllArrive()
		assert.Zero(r, r.duplicates())
	}, withOrder(Strict))
}

func TestThrottledBacklogDrains(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 4*mib)
		var second time.Time
		var inSecond, refused int
		r.answer(func(request) (reply.Outcome, time.Duration) {
			if now := time.Now().Truncate(time.Second); !now.Equal(second) {
				second, inSecond = now, 0
			}
			if inSecond++; inSecond <= 10 {
				return reply.Outcome{}, 5 * time.Millisecond
			}
			refused++
			return reply.Outcome{Verdict: reply.Unavailable, RetryAfter: time.Second}, time.Millisecond
		})
		assert.Less(r, r.awaitEmpty(), 40*time.Second)
		assert.Empty(r, r.missing())
		assert.Less(r, refused, 128)
	}, withBackendDown)
}
