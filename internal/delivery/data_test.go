package delivery_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/reply"
)

func unclear(v reply.Verdict) bool {
	return v == reply.Failed || v == reply.Exhausted
}

// longestWait returns the longest that a delivered item was queued, from the given one on.
func (l *lane) longestWait(from int) (longest time.Duration) {
	for _, it := range l.items[from:] {
		if it.fate == delivered {
			longest = max(longest, it.settled-it.accepted)
		}
	}
	return longest
}

func TestOneBadItem(t *testing.T) {
	for name, place := range map[string]func(items int) int{
		"first":  func(int) int { return 0 },
		"middle": func(items int) int { return items/2 + 1 },
		"last":   func(items int) int { return items - 1 },
	} {
		t.Run(name, func(t *testing.T) {
			eachCase(t, refusals, func(t *testing.T, l *lane, verdict reply.Verdict, ld load) {
				bad := place(ld.batches * ld.items)
				l.backend = healthy.when(verdict, holding(bad))
				l.run(20 * time.Minute)
				assert.LessOrEqual(t, len(l.items)-l.counts[delivered], leafItems)
				assert.NotZero(t, l.counts[delivered])
				assert.Less(t, l.count(failed), 150)

				// The bad item may still lack witnesses, which any further data supplies.
				later := len(l.items)
				l.stream(1, time.Second, 3*time.Minute)
				l.drain(4 * time.Minute)
				assert.Equal(t, givenUp, l.items[bad].fate)
				assert.LessOrEqual(t, l.counts[givenUp], pick(verdict == reply.TooLarge, 1, leafItems))
				assert.LessOrEqual(t, l.longestWait(later), 31*time.Second)
				l.requireOrder()
			})
		})
	}
}

func TestBadItemBarelyDelaysTheRest(t *testing.T) {
	eachVerdict(t, refusals, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			const bad = 5*fullBatch + 17
			patient := l.set.Strict && unclear(verdict)
			l.stream(fullBatch, 200*time.Millisecond, 3*time.Minute)
			l.backend = healthy.when(verdict, holding(bad))
			l.observe = func() { require.True(t, patient || !l.Failing()) }
			l.drain(4 * time.Minute)
			assert.Less(t, l.longestWait(0), pick(patient, time.Minute, time.Second))
			assert.Equal(t, fullBatch*itemSize, l.BatchSize(), "bad data is no lesson about size")
			if unclear(verdict) {
				assert.GreaterOrEqual(t, l.count(holding(bad)), 10)
				assert.Greater(t, l.items[bad].settled-l.items[bad].accepted, 55*time.Second)
			}
		})
	})
}

func TestEachStrikeNeedsItsOwnWitness(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.stream(1, 2*time.Minute, 18*time.Minute) // the bad item, and eight witnesses
		l.backend = healthy.when(reply.Failed, holding(0))
		l.run(time.Hour)
		assert.Equal(t, 8, l.counts[delivered])
		assert.Zero(t, l.counts[givenUp])
		assert.False(t, l.Failing(), "data that is known to be bad is no outage")

		l.add(1, 1)
		l.drain(time.Minute)
		assert.Equal(t, 1, l.counts[givenUp])
	})
}

func TestBadItemInEveryBatch(t *testing.T) {
	eachVerdict(t, refusals, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			l.stream(fullBatch, 2*time.Second, 10*time.Minute)
			l.backend = healthy.when(verdict, func(r request) bool { return r.has(r.lo/fullBatch*fullBatch + 40) })
			l.run(11 * time.Minute)
			assert.GreaterOrEqual(t, l.counts[delivered], 300*(fullBatch-leafItems))
			l.requireOrder()
		})
	})
}

func TestBadItemBehindAnOutage(t *testing.T) {
	eachCase(t, refusals, func(t *testing.T, l *lane, verdict reply.Verdict, ld load) {
		l.backend = healthy.when(verdict, holding(ld.batches*ld.items/3)).when(verdict, before(outage))
		l.run(20 * time.Minute)
		assert.LessOrEqual(t, len(l.items)-l.counts[delivered], leafItems)
		l.requireOrder()
	})
}

// The oldest piece leads every round, so here the rest must be found again in another way.
func TestBadItemAheadOfAnOutage(t *testing.T) {
	eachCase(t, refusals, func(t *testing.T, l *lane, verdict reply.Verdict, _ load) {
		l.backend = healthy.when(verdict, holding(0)).when(verdict, before(outage))
		l.run(20 * time.Minute)
		assert.LessOrEqual(t, len(l.items)-l.counts[delivered], leafItems)
	})
}

// A proxy that allows no bursts turns away every request that follows another at once.
func TestBadItemBehindARateLimit(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.add(20, 1)
		last := -time.Second
		l.backend = healthy.when(reply.Invalid, holding(3)).when(reply.Unavailable, func(r request) bool {
			if r.at-last < time.Second/2 {
				return true
			}
			last = r.at
			return false
		})
		l.drain(time.Minute)
		assert.Equal(t, 1, l.counts[givenUp])
		l.requireOrder()
	})
}

func TestLongBadRun(t *testing.T) {
	const run, items = 10_000, 1
	eachVerdict(t, []reply.Verdict{reply.Invalid, reply.Failed}, func(t *testing.T, verdict reply.Verdict) {
		search := pick(unclear(verdict), 80*time.Minute, 6*time.Minute)
		begin := func(l *lane) {
			l.add(run, items)
			l.backend = healthy.when(verdict, func(r request) bool { return r.lo < run*items })
		}
		conclude := func(t *testing.T, l *lane) {
			assert.Equal(t, run*items, l.counts[givenUp])
			assert.Less(t, l.mostPieces, 150)
			l.requireOrder()
		}
		t.Run("backlog", func(t *testing.T) {
			eachOrder(t, func(t *testing.T, l *lane) {
				begin(l)
				l.add(1000, items)
				l.run(search + 10*time.Minute)
				require.Equal(t, 1000*items, l.counts[delivered])
				assert.Less(t, l.longestWait(0)-l.items[run*items].settled, 2*1000*roundTrip+time.Second)
				if unclear(verdict) { // these need ten witnesses each
					l.stream(1, 5*time.Second, 4*time.Hour)
					l.drain(5 * time.Hour)
				}
				conclude(t, l)
			})
		})
		t.Run("live", func(t *testing.T) {
			eachOrder(t, func(t *testing.T, l *lane) {
				begin(l)
				l.stream(1, 5*time.Second, pick(unclear(verdict), 5*time.Hour, 15*time.Minute))
				l.drain(6 * time.Hour)
				found := l.items[run*items].settled
				assert.Less(t, found, search)
				caughtUp := slices.IndexFunc(l.items, func(it item) bool { return it.accepted > found+time.Minute })
				assert.Less(t, l.longestWait(caughtUp), 5*roundTrip)
				conclude(t, l)
			})
		})
	})
}

func TestBadRunOfFullBatches(t *testing.T) {
	const run = 100 * fullBatch
	old := func(r request) bool { return r.lo < run }
	for name, b := range map[string]backend{
		"invalid":             healthy.when(reply.Invalid, old),
		"failed":              healthy.when(reply.Failed, old),
		"behind a size limit": healthy.when(reply.Invalid, old).when(reply.TooLarge, over(96*kib)),
	} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(t *testing.T, l *lane) {
				l.add(150, fullBatch)
				l.stream(1, 2*time.Second, time.Hour)
				l.backend = b
				l.drain(2 * time.Hour)
				assert.Equal(t, run, l.counts[givenUp])
				assert.LessOrEqual(t, l.mostPieces, 64*fullBatch/leafItems+senders)
				l.requireOrder()
			})
		})
	}
}

func TestBadRunOnAFlakyBackend(t *testing.T) {
	eachVerdict(t, []reply.Verdict{reply.Unavailable, reply.Failed}, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			random := rand.New(rand.NewPCG(1, 2))
			l.add(1000, 1)
			l.stream(1, time.Second, 20*time.Minute)
			l.backend = healthy.when(reply.Invalid, func(r request) bool { return r.lo < 1000 }).
				when(verdict, func(request) bool { return random.IntN(20) == 0 })
			l.drain(21 * time.Minute)
			assert.Equal(t, 1000, l.counts[givenUp])
			assert.Equal(t, 1200, l.counts[delivered])
		})
	})
}

// No whole batch passes here, so only a part of a scout can be the witness.
func TestBadRunAheadOfFlawedBatches(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.add(20, fullBatch)
		l.stream(fullBatch, time.Second, 5*time.Minute)
		l.backend = healthy.when(reply.Invalid, func(r request) bool { return r.lo < 20*fullBatch || r.lo%fullBatch == 0 })
		l.drain(6 * time.Minute)
		assert.Equal(t, 300*(fullBatch-leafItems), l.counts[delivered])
	})
}

// Once new data is refused again, the one success no longer speaks against the old.
func TestOneSuccessInAnOutageCostsLittle(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.add(2000, 1)
		l.backend = healthy.when(reply.Invalid, func(r request) bool { return r.at < outage && !r.has(1000) })
		l.drain(time.Hour)
		assert.LessOrEqual(t, l.counts[givenUp], senders)
	})
}

func TestBadRunWithNowhereToSetAside(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.noDisk = true
		l.add(400, 2)
		l.backend = healthy.when(reply.Invalid, func(r request) bool { return r.lo < 600 })
		l.drain(time.Minute)
		assert.Equal(t, 600, l.counts[givenUp])
		l.requireOrder()
	})
}

func TestIndivisibleBatches(t *testing.T) {
	eachVerdict(t, refusals, func(t *testing.T, verdict reply.Verdict) {
		for _, strict := range []bool{true, false} {
			set := settings(strict)
			set.Divisible = false
			l := newLane(t, set)
			l.add(1, fullBatch)
			l.backend = healthy.when(verdict, holding(3))
			l.run(outage)
			assert.True(t, l.Failing())
			assert.LessOrEqual(t, len(l.requests), 27)

			l.stream(fullBatch, time.Second, 2*time.Minute)
			l.drain(3 * time.Minute)
			assert.Equal(t, fullBatch, l.counts[givenUp])
			assert.Zero(t, l.count(func(r request) bool { return r.hi-r.lo != fullBatch }))
			l.requireOrder()
		}
	})
}

func over(limit int) func(request) bool { return func(r request) bool { return r.size > limit } }

func TestSizeLimit(t *testing.T) {
	for _, limit := range []int{64 * kib, 96 * kib, 1000 * kib} {
		eachCase(t, slices.Concat(refusals, []reply.Verdict{reply.TimedOut}), func(t *testing.T, l *lane, verdict reply.Verdict, ld load) {
			l.backend = healthy.when(verdict, over(limit))
			l.requireAllDelivered(time.Hour)
			// A lesson lasts 256 requests or a minute, and all senders may find out together that it still holds.
			lessons := 1 + len(l.requests)/256 + int(l.now/time.Minute)
			assert.LessOrEqual(t, l.count(failed), 10+lessons*pick(l.set.Strict, 2, 2*senders))
			if ld.items*itemSize <= limit {
				return
			}
			l.backend = healthy
			l.stream(fullBatch, 10*time.Second, 6*time.Minute)
			l.requireAllDelivered(7 * time.Minute)
			assert.Equal(t, fullBatch*itemSize, l.requests[len(l.requests)-1].size, "the lesson has expired")
		})
	}
}

func TestExplicitSizeLimitMayBeTiny(t *testing.T) {
	eachCase(t, []reply.Verdict{reply.TooLarge}, func(t *testing.T, l *lane, verdict reply.Verdict, _ load) {
		l.backend = healthy.when(verdict, over(itemSize))
		l.requireAllDelivered(time.Hour)
		assert.LessOrEqual(t, l.BatchSize(), 2*itemSize)
		assert.Less(t, l.count(failed), 5+len(l.requests)/20)
	})
}
