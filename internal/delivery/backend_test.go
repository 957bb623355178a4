package delivery_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/reply"
)

const outage = 10 * time.Minute

func TestHealthyBackend(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.add(80, fullBatch)
		l.observe = func() { require.False(t, l.Failing()) }
		l.requireAllDelivered(time.Second)
		assert.Len(t, l.requests, 80)
		assert.Equal(t, pick(l.set.Strict, 80*roundTrip, 80/senders*roundTrip), l.now)
	})
}

func TestOutage(t *testing.T) {
	eachCase(t, failures, func(t *testing.T, l *lane, verdict reply.Verdict, ld load) {
		l.backend = healthy.when(verdict, before(outage))
		l.observe = func() {
			if l.now > 2*time.Second && l.Failing() != (len(l.order) == 0) {
				t.Fatalf("Failing is %t at %v", l.Failing(), l.now)
			}
		}
		l.requireAllDelivered(16 * time.Minute)
		assert.Less(t, l.items[0].settled, outage+31*time.Second)
		assert.Zero(t, l.count(func(r request) bool { return failed(r) && r.at > 0 && r.alongside > 0 }), "probes at once")

		// Ten minutes hold 27 backoffs. A refusal may be the data's fault, so each batch is tried too.
		most := 27 + senders
		if slices.Contains(refusals, verdict) {
			most = 3*27 + min(ld.batches*ld.items, 2*64+16*27) + ld.batches
		}
		if verdict == reply.TooLarge {
			most += 2 * ld.batches * (ld.items / leafItems)
		}
		assert.LessOrEqual(t, l.count(failed), most)
	})
}

func TestDayLongOutage(t *testing.T) {
	eachVerdict(t, failures, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			l.add(100, fullBatch)
			l.backend = healthy.when(verdict, before(24*time.Hour))
			l.requireAllDelivered(25 * time.Hour)
			assert.LessOrEqual(t, l.count(func(r request) bool { return failed(r) && r.at >= 23*time.Hour }), 2*121)
			assert.Less(t, l.mostPieces, 100)
		})
	})
}

func TestOverloadedBackendIsNotSentTheBacklog(t *testing.T) {
	eachVerdict(t, []reply.Verdict{reply.Failed, reply.Exhausted}, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			l.add(10_000, 2)
			l.backend = healthy.when(verdict, before(outage))
			l.requireAllDelivered(time.Hour)
			assert.Less(t, l.count(failed), 600, "more than one a second")
		})
	})
}

// A backend is misconfigured, is restarted, and then works.
func TestRefusalsThenRestart(t *testing.T) {
	eachCase(t, refusals, func(_ *testing.T, l *lane, verdict reply.Verdict, _ load) {
		l.backend = healthy.when(reply.Unavailable, before(outage)).when(verdict, before(outage/2))
		l.requireAllDelivered(16 * time.Minute)
	})
}

// What got through between two outages shows nothing about the data that both of them refused.
func TestSecondOutage(t *testing.T) {
	eachCase(t, refusals, func(_ *testing.T, l *lane, verdict reply.Verdict, _ load) {
		passed := 0
		l.backend = healthy.when(verdict, func(r request) bool {
			if r.at >= outage {
				passed++
			}
			return r.at < outage || passed > 5 && r.at < 2*outage
		})
		l.requireAllDelivered(3 * outage)
	})
}

// This is the limit of strict order: the probe that finds the backend well has arrived early.
func TestRecoveryWithinARoundMisplacesOneRequest(t *testing.T) {
	for _, recovery := range []int{1, 5, 20, 100, 300} {
		l := newLane(t, settings(true))
		l.add(500, 2)
		l.backend = healthy.when(reply.Invalid, func(request) bool { return len(l.requests) < recovery })
		l.drain(time.Hour)
		assert.Zero(t, l.counts[givenUp])
		l.order = l.order[2:]
		l.requireOrder()
	}
}

func TestTransientFailures(t *testing.T) {
	verdicts := []reply.Verdict{reply.Failed, reply.Exhausted, reply.Unavailable, reply.TimedOut}
	eachCase(t, verdicts, func(_ *testing.T, l *lane, verdict reply.Verdict, _ load) {
		random := rand.New(rand.NewPCG(1, 2))
		l.backend = healthy.when(verdict, func(request) bool { return len(l.requests) == 0 || random.IntN(5) == 0 })
		l.requireAllDelivered(time.Hour)
	})
}

func TestRateLimit(t *testing.T) {
	verdicts := []reply.Verdict{reply.Unavailable, reply.Exhausted, reply.Failed}
	eachVerdict(t, verdicts, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			l.add(1000, 2)
			taken := map[time.Duration]int{}
			l.backend = healthy.when(verdict, func(r request) bool {
				taken[r.at/time.Second]++
				return taken[r.at/time.Second] > 2
			})
			l.requireAllDelivered(12 * time.Minute)
			assert.Less(t, l.count(failed), 5000)
		})
	})
}

func TestRetryAfter(t *testing.T) {
	const asked = 45 * time.Second
	eachCase(t, failures, func(t *testing.T, l *lane, verdict reply.Verdict, _ load) {
		l.backend = func(r request) reply.Outcome {
			if r.at < 3*asked {
				return reply.Outcome{Verdict: verdict, RetryAfter: asked}
			}
			return reply.Outcome{}
		}
		l.run(time.Second)
		assert.True(t, l.Throttled())
		assert.Equal(t, epoch.Add(roundTrip+asked), l.WakeAt(l.clock()))
		l.drain(16 * time.Minute)
		assert.Zero(t, l.counts[givenUp])
		assert.False(t, l.Throttled())
		for _, f := range l.requests {
			if failed(f) {
				assert.Zero(t, l.count(func(r request) bool { return r.at >= f.replyAt && r.at < f.replyAt+asked }))
			}
		}
	})
}

func TestPauses(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		asked time.Duration
		want  []time.Duration
	}{
		"backoff":                        {0, []time.Duration{1000 * ms, 1500 * ms, 2250 * ms}},
		"a short one is believed once":   {100 * ms, []time.Duration{100 * ms, 1500 * ms, 2250 * ms}},
		"an endless one is not believed": {time.Hour, []time.Duration{outage, outage, outage}},
	} {
		t.Run(name, func(t *testing.T) {
			eachOrder(t, func(t *testing.T, l *lane) {
				l.add(20, 2)
				l.backend = func(request) reply.Outcome {
					return reply.Outcome{Verdict: reply.Unavailable, RetryAfter: c.asked}
				}
				l.run(time.Hour)
				probes := slices.CompactFunc(l.requests, func(a, b request) bool { return a.at == b.at })
				for i, want := range c.want {
					assert.Equal(t, want, probes[i+1].at-probes[i].replyAt)
				}
				assert.Equal(t, c.asked > 0, l.Throttled())
			})
		})
	}
}

func TestZeroIntervalsStillPause(t *testing.T) {
	eachVerdict(t, failures, func(t *testing.T, verdict reply.Verdict) {
		set := settings(false)
		set.Retry = configretry.BackOffConfig{}
		l := newLane(t, set)
		l.add(1, 1)
		l.latency = func() time.Duration { return time.Microsecond }
		l.backend = healthy.when(verdict, before(time.Second))
		l.requireAllDelivered(2 * time.Second)
		assert.LessOrEqual(t, l.count(failed), 100)
	})
}

func TestConcurrencyBacksOffAndRegrows(t *testing.T) {
	verdicts := []reply.Verdict{reply.Unavailable, reply.TimedOut, reply.Exhausted, reply.Failed}
	eachVerdict(t, verdicts, func(t *testing.T, verdict reply.Verdict) {
		l := newLane(t, settings(false))
		l.add(500, 2)
		l.backend = healthy.when(verdict, before(time.Minute))
		l.requireAllDelivered(2 * time.Minute)

		var widths []int
		for _, r := range l.requests[l.count(failed):] {
			widths = append(widths, r.alongside+1)
		}
		assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8}, slices.Compact(slices.Sorted(slices.Values(widths))))
		assert.Greater(t, slices.Index(widths, senders), 20, "requests before full speed")
		assert.Equal(t, senders, widths[50])
	})
}

func TestLateSuccessDoesNotEndAnOutage(t *testing.T) {
	eachVerdict(t, failures, func(t *testing.T, verdict reply.Verdict) {
		l := newLane(t, settings(false))
		l.add(2, 1)
		l.latency = func() time.Duration { return roundTrip * time.Duration(1+len(l.requests)%2) }
		l.backend = healthy.when(verdict, holding(0))
		known := pick(slices.Contains(refusals, verdict), 2*time.Second, roundTrip+1)
		l.observe = func() { require.True(t, l.now < known || l.Failing()) }
		l.run(time.Hour)
		assert.Equal(t, []int{1}, l.order)
		assert.Zero(t, l.counts[givenUp], "a success that was already in flight is no witness")
	})
}
