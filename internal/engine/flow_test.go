package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

var orders = map[string]Order{"oldest_first": OldestFirst, "fresh_first": FreshFirst, "per_source": PerSource, "strict": Strict}

func eachOrder(t *testing.T, test func(*rig), options ...func(*rig)) {
	for name, order := range orders {
		t.Run(name, func(t *testing.T) { run(t, test, append(options, withOrder(order))...) })
	}
}

// strict reports whether logs go in order. The rig's requests have no resource, so they are all of one source.
func (r *rig) strict() bool {
	return r.set.Signals[otlpwire.Logs] == Strict || r.set.Signals[otlpwire.Logs] == PerSource
}

func TestHealthyBackendCausesNoSpillAndNoSync(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.answer(slow(10 * time.Millisecond))
		syncs, creates := r.fs.Count(memfs.Sync, memfs.SyncDir), r.fs.Count(memfs.Create)
		require.NoError(r, r.put(logsLane, 2000, 500), "a request of four times the ring")
		for range 100 {
			r.fill(logsLane, 12*kib)
			r.pass(50 * time.Millisecond)
		}
		r.awaitEmpty()
		assert.Empty(r, r.missing())
		assert.Zero(r, r.duplicates())
		assert.Equal(r, syncs, r.fs.Count(memfs.Sync, memfs.SyncDir))
		assert.Equal(r, creates, r.fs.Count(memfs.Create))
		assert.LessOrEqual(r, r.mostInFlight, r.set.Senders)
		assert.Zero(r, r.logs.Len(), "%v", r.logs.All())

		writes := r.fs.Count(memfs.Write)
		r.pass(time.Minute)
		assert.LessOrEqual(r, r.fs.Count(memfs.Write)-writes, r.set.Shards, "at most the last checkpoint, then idle")
	})
}

func TestPartialBatchGoesAtFlushTimeout(t *testing.T) {
	t.Parallel()
	for _, timeout := range []time.Duration{0, 200 * time.Millisecond, 5 * time.Second} {
		run(t, func(r *rig) {
			for range 3 {
				before := r.requestCount()
				require.NoError(r, r.put(logsLane, 1, 100))
				if timeout > 0 {
					r.pass(timeout / 2)
					require.NoError(r, r.put(logsLane, 1, 100))
					r.pass(timeout/2 - time.Millisecond)
					require.Equal(r, before, r.requestCount())
				}
				r.pass(time.Millisecond)
				require.Equal(r, before+1, r.requestCount())
				require.Empty(r, r.missing())
			}
		}, func(r *rig) { r.set.FlushTimeout = timeout })
	}
}

func TestReplayOpensFewFilesAndLeavesNoneOpen(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 8*mib)
		r.close()
		r.answer(slow(time.Millisecond))
		opens, requests := r.fs.Count(memfs.Open), r.requestCount()
		r.open()
		r.awaitEmpty()
		assert.Less(r, r.fs.Count(memfs.Open)-opens, (r.requestCount()-requests)/2)
		r.pass(2 * time.Second)
		assert.Equal(r, 1+r.set.Shards, r.fs.Handles(), "the lock and the mirrors")
	}, withBackendDown)
}

func TestFailingLaneCompressesHarder(t *testing.T) {
	t.Parallel()
	lane := laneID{signal: otlpwire.Traces}
	spans := make([][]byte, 2000)
	for id := range spans {
		spans[id] = fmt.Appendf(binary.BigEndian.AppendUint64(nil, uint64(id)), "GET /%d of user %d from host %d", id%7, id*id%97, id%13)
	}
	request := otlpwire.Request{Signal: lane.signal, Bytes: encode(lane.signal, spans), Items: len(spans)}
	run(t, func(r *rig) {
		r.items = slices.Repeat([]item{{lane: lane}}, len(spans))
		require.NoError(r, r.e.Put(context.Background(), request))
		r.pass(2 * time.Second) // the lane is now failing
		require.NoError(r, r.e.Put(context.Background(), request))
		r.pass(2 * time.Second)
		r.requireAllArrive()
		require.Len(r, r.deliveries, 2)
		assert.Less(r, r.deliveries[1].wireSize, r.deliveries[0].wireSize, "the same bytes, sealed before the failure and after it")
	}, withBackendDown, withFullBatches, func(r *rig) {
		r.set.BatchSize = len(request.Bytes)
		r.set.Signals, r.wire.Codec = map[otlpwire.Signal]Order{lane.signal: Strict}, otlpwire.Gzip
	})
}

func TestDayLongOutageLosesNothing(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	run(t, func(r *rig) {
		for range 24 {
			r.fill(logsLane, 64*kib)
			r.pass(time.Hour)
		}
		assert.InDelta(r, 24*time.Hour, time.Since(r.stats().Signals[otlpwire.Logs].Oldest), float64(time.Second))
		assert.Less(r, r.requestCount(), 24*60*60/10, "one request and at most two scouts for each backoff")
		r.requireAllArrive()
		r.requireInOrder()
		r.pass(10 * time.Second)
		assert.Zero(r, r.duplicates())
		assert.ElementsMatch(r, append(r.files(".mirror"), testFolder+"/lock", testFolder+"/version"), r.files(""))
		for _, line := range []string{"not taking data", "Spilling", "outage is over", "disk queue is empty"} {
			assert.Equal(r, 1, r.logged(line), line)
		}
		assert.Equal(r, 4, r.logs.Len())
	}, withBackendDown, withOrder(Strict))
}

func TestFlappingBackendEndsWithBothTiersEmpty(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		for i := range 100 {
			r.answer([]behaviour{down, slow(5 * time.Millisecond)}[i%2])
			r.fill(logsLane, 40*kib)
			r.pass(700 * time.Millisecond)
		}
		r.requireAllArrive()
		assert.Zero(r, r.duplicates())
		if r.strict() {
			r.requireInOrder()
		}
		spilled := r.totals().Spilled
		require.Positive(r, spilled)
		r.fill(logsLane, mib)
		r.requireAllArrive()
		assert.Equal(r, spilled, r.totals().Spilled, "spilling ends with the trouble")
	})
}

func TestSlowBackendDoesNotHoldCallers(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.answer(slow(5 * time.Second))
		start := time.Now()
		r.fill(logsLane, 4*mib)
		assert.LessOrEqual(r, time.Since(start), time.Second)
		r.requireAllArrive()
		assert.Zero(r, r.duplicates())
	})
}

func TestSmallStoredBatchesAreMerged(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.close()
		r.set.BatchSize, r.set.RingSize = 256*kib, mib
		r.answer(nil)
		before := r.requestCount()
		r.open()
		r.requireAllArrive()
		r.requireInOrder()
		assert.LessOrEqual(r, r.requestCount()-before, 8)
	}, withBackendDown, withOrder(Strict))
}

func (r *rig) largestRequest() (items, size int) {
	for _, d := range r.deliveries {
		items, size = max(items, len(d.ids)), max(size, d.size)
	}
	return items, size
}

func TestBatchItemsBoundsEveryRequest(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		r.answer(slow(10 * time.Millisecond))
		for _, items := range []int{1, 7, 50, 51, 400} {
			for range 20 {
				require.NoError(r, r.put(logsLane, items, 20))
			}
		}
		r.requireAllArrive()
		most, _ := r.largestRequest()
		assert.Equal(r, 50, most)
		assert.Less(r, r.requestCount(), 2*len(r.items)/50, "requests are still merged")
		assert.Zero(r, r.duplicates())
		if r.strict() {
			r.requireInOrder()
		}
	}, func(r *rig) { r.set.BatchItems = 50 })
}

func TestLoweredBatchLimitsApplyToWhatIsStored(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ items, size int }{"max_items": {5, 16 * kib}, "max_size": {0, 3 * kib}} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(r *rig) {
				r.fill(logsLane, 512*kib)
				r.pass(2 * time.Second)
				r.fill(logsLane, 8*kib) // these stay in the mirror
				r.crash(r.fs.Kill)
				r.set.BatchItems, r.set.BatchSize = c.items, c.size
				r.answer(slow(10 * time.Millisecond))
				r.open()
				r.pass(100 * time.Millisecond)
				r.restart() // with a stored batch delivered in part
				r.requireAllArrive()

				items, size := r.largestRequest()
				assert.LessOrEqual(r, size, c.size)
				assert.LessOrEqual(r, items, cmp.Or(c.items, items))
				assert.Zero(r, r.duplicates())
				if r.strict() {
					r.requireInOrder()
				}
			}, withBackendDown, func(r *rig) { r.wire.Codec = otlpwire.Zstd })
		})
	}
}

// The backend stores a request before it answers, so one that shutdown cuts short arrives twice.
func TestRestartsWithChangedSettingsRepeatNothing(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	for name, backend := range map[string]func() behaviour{
		"a backend that keeps up":               func() behaviour { return late(time.Millisecond) },
		"a backlog that outlasts drain_timeout": func() behaviour { return late(700 * time.Millisecond) },
		"a failure while others are in flight": func() behaviour {
			requests := 0
			return func(req request) (reply.Outcome, time.Duration) {
				if requests++; requests%8 == 0 {
					return down(req)
				}
				return late(100 * time.Millisecond)(req)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(r *rig) {
				random := rand.New(rand.NewPCG(1, 0))
				r.answer(backend())
				for range 8 {
					r.fill(logsLane, mib)
					r.pass(time.Duration(random.IntN(1500)) * time.Millisecond)
					r.close()
					r.set.RingSize, r.set.Shards = pick(random, 128*kib, 256*kib, 512*kib), pick(random, 1, 2, 4)
					r.set.BatchSize, r.set.Senders = pick(random, 4*kib, 16*kib, 64*kib), pick(random, 2, 8)
					r.wire.Codec = pick(random, otlpwire.None, otlpwire.None, otlpwire.Zstd)
					r.open()
				}
				r.requireAllArrive()
				assert.Zero(r, r.duplicates(), "of %d items", len(r.items))
			})
		})
	}
}

func TestRestartsAddNoDuplicates(t *testing.T) {
	t.Parallel()
	eachOrder(t, func(r *rig) {
		for i := range 20 {
			r.answer([]behaviour{slow(20 * time.Millisecond), down}[i/3%2])
			r.fill(logsLane, 100*kib)
			r.restart()
		}
		r.requireAllArrive()
		assert.Zero(r, r.duplicates())
	})
}

func TestBacklogSurvivesChangedSettings(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fillUp(logsLane)
		queued := r.queued()
		r.close()
		r.set.MaxDiskSize, r.set.RingSize, r.set.Shards, r.wire.Codec = r.set.MaxDiskSize/2, 384*kib, 3, otlpwire.Zstd
		r.open()
		require.Equal(r, queued, r.queued())
		r.requireAllArrive()
		r.pass(2 * time.Second)
		assert.Len(r, r.files(".mirror"), 3)
		assert.Zero(r, r.duplicates())
		r.fill(logsLane, 64*kib)
		r.requireAllArrive()
	}, withBackendDown, withDisk(4*mib), func(r *rig) { r.wire.Codec = otlpwire.Gzip })
}

func TestShutdownIsPrompt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		backend     behaviour
		least, most time.Duration
	}{
		"down":     {down, 0, 10 * time.Millisecond},
		"refusing": {always(reply.Invalid, time.Millisecond), 0, 100 * time.Millisecond},
		"hung":     {hung, 5 * time.Second, 5100 * time.Millisecond},
		"slow":     {slow(2 * time.Second), 2 * time.Second, 5100 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.answer(c.backend)
				r.fill(logsLane, mib)
				e, start := r.e, time.Now()
				r.close()
				assert.WithinRange(r, time.Now(), start.Add(c.least), start.Add(c.most))
				require.NoError(r, e.Close(context.Background()))
				require.ErrorIs(r, r.putWith(context.Background(), e, logsLane, 1, 100), ErrClosed)
				r.open()
				r.requireAllArrive()
				assert.Zero(r, r.duplicates())
			})
		})
	}
}

// deaf is a destination that does not end a request when it is told to, as a wrapped exporter may not.
type deaf struct{ *link }

func (d deaf) Send(ctx context.Context, req destination.Request) reply.Outcome {
	return d.link.Send(context.WithoutCancel(ctx), req)
}

func TestShutdownSavesDeliveriesBesideRequestsThatNeverEnd(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 112*kib)
		r.pass(2 * time.Second)
		r.close()
		stuck := func(req request) bool { return req.ids[0] > 32 && req.ids[0] < len(r.items)*2/3 }
		r.answer(only(stuck, always(reply.Unavailable, time.Minute)))
		r.set.Destination = deaf{r.link}
		var err error
		r.e, err = Open(r.set)
		require.NoError(r, err)
		r.pass(time.Second)
		require.Less(r, len(r.missing()), len(r.items))

		require.ErrorContains(r, r.e.Close(context.Background()), "stays locked")
		r.pass(time.Minute)
		r.restart()
		r.requireAllArrive()
		assert.Zero(r, r.duplicates())
	}, withBackendDown, func(r *rig) { r.set.Shards = 1 }) // so that the first request has the first items
}

func TestMemoryTouchesNoFileAndReportsItsLoss(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.requireAllArrive()
		r.answer(down)
		r.fill(logsLane, 64*kib)
		r.close()
		assert.Zero(r, r.fs.Count())
		assert.Len(r, r.missing(), 128)
		assert.EqualValues(r, 128, r.past.Dropped[Shutdown])
		assert.Equal(r, 1, r.logged("Unsent data is lost"))
	}, withDurability(Memory))
}

func TestMaxAgeHoldsAcrossRestarts(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 2*mib+4*kib)
		old := len(r.items)
		r.pass(40 * time.Minute)
		r.restart()
		r.pass(time.Second)
		r.fillUpTo(old + 64)
		r.pass(19 * time.Minute)
		require.Zero(r, r.totals().Dropped[Expired])
		r.pass(2 * time.Minute)
		// A batch goes by its newest item, so one that mixes old and new is kept.
		assert.InDelta(r, old, r.totals().Dropped[Expired], 32)
		r.answer(nil)
		r.awaitEmpty()
		assert.Len(r, r.missing(), int(r.totals().Dropped[Expired]))
		assert.Less(r, slices.Max(r.missing()), old)
	}, withBackendDown, withMaxAge(time.Hour))
}

func (r *rig) fillUpTo(items int) { r.fill(logsLane, (items-len(r.items))/8*4*kib) }

func TestReplayRateLimit(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 2*mib)
		r.close()
		r.answer(nil)
		r.open()
		assert.InDelta(r, 20, r.awaitEmpty().Seconds(), 3)
		assert.Empty(r, r.missing())
	}, withBackendDown, func(r *rig) { r.set.ReplayRate = 100 * kib })
}

// capacity is a backend that works through its requests one by one, at some bytes a second.
func capacity(rate int) behaviour {
	var free time.Time
	return func(req request) (reply.Outcome, time.Duration) {
		if now := time.Now(); free.Before(now) {
			free = now
		}
		free = free.Add(time.Duration(req.size) * time.Second / time.Duration(rate))
		return reply.Outcome{}, time.Until(free)
	}
}

func TestFreshFirstKeepsLiveDataPrompt(t *testing.T) {
	t.Parallel()
	for _, senders := range []int{1, 8} {
		t.Run(fmt.Sprint(senders, " senders"), func(t *testing.T) {
			run(t, func(r *rig) {
				r.fill(logsLane, 4*mib)
				r.pass(2 * time.Second) // all of it spills: what is left in the ring would count as live
				r.close()
				r.answer(capacity(120 * kib))
				r.open()
				backlog := r.queued()
				for range 30 {
					from := len(r.items)
					for range 10 {
						r.fill(logsLane, 8*kib)
						r.pass(100 * time.Millisecond)
					}
					require.NotContains(r, r.missing(), from)
				}
				assert.InDelta(r, 30*40*2, backlog-r.queued(), 400, "the spare third goes to the backlog")
			}, withBackendDown, withOrder(FreshFirst), func(r *rig) { r.set.Senders = senders })
		})
	}
}

func TestFreshFirstKeepsLateLiveDataAheadOfTheBacklog(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.pass(2 * time.Second)
		r.close()
		r.answer(slow(2 * time.Second))
		r.open()
		r.pass(100 * time.Millisecond) // the only sender is now busy with the backlog
		live := len(r.items)
		r.fill(logsLane, 32*kib)
		r.pass(10 * time.Second)
		assert.Less(r, slices.Max(r.missing()), live)
	}, withBackendDown, withOrder(FreshFirst), func(r *rig) { r.set.Senders = 1 })
}

func TestStrictOrderSaysWhenItIsTheLimit(t *testing.T) {
	t.Parallel()
	for delay, lines := range map[time.Duration]int{10 * time.Millisecond: 0, 300 * time.Millisecond: 1} {
		run(t, func(r *rig) {
			r.answer(slow(delay))
			for range 300 {
				r.fill(logsLane, 16*kib)
				r.pass(100 * time.Millisecond)
			}
			assert.Equal(r, lines, r.logged("Strict order limits"))
			assert.Equal(r, 1, r.mostInFlight)
			r.requireAllArrive()
			r.requireInOrder()
		}, withOrder(Strict))
	}
}

func TestMaxAgeHoldsForATrickle(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for range 100 {
			require.NoError(r, r.put(logsLane, 1, 100))
			r.pass(6 * time.Second)
			require.LessOrEqual(r, r.queued(), int64(11), "one batch must not keep growing younger")
		}
		assert.GreaterOrEqual(r, r.queued(), int64(9))
	}, withBackendDown, withMaxAge(time.Minute), func(r *rig) { r.set.Retry.InitialInterval, r.set.Retry.MaxInterval = time.Hour, time.Hour })
}

func TestSignalsShareTheReplayRate(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for signal := range r.set.Signals {
			r.fill(laneID{signal: signal}, mib)
		}
		r.close()
		r.answer(nil)
		r.open()
		r.pass(10 * time.Second)
		for signal, s := range r.stats().Signals {
			assert.Positive(r, s.Replayed, signal.String())
		}
	}, withBackendDown, withAllSignals, func(r *rig) { r.set.ReplayRate = 80 * kib })
}
