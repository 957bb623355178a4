package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func atRandom(sources int, seed uint64) func(int, time.Duration) int {
	random := rand.New(rand.NewPCG(seed, 5))
	return func(int, time.Duration) int { return random.IntN(sources) }
}

func TestEachSourceStaysInOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(9) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 6))
			l := variant{defaultMetrics.signal, "per_source", []string{"plain", "small", "several"}[seed%3]}.load()
			l.sources, l.interval = []int{3, 40, 400}[seed/3], 3*l.interval
			l.sourceOf = atRandom(l.sources, seed)
			got := runEngine(t, l, PerSource, backendCase{
				rule: firstOf(
					between(10*time.Second, 25*time.Second, refusesAll(noConnection)),
					failsAtRandom(status503, 8), failsAtRandom(status500, 2), limitsItems(status413, 2000)),
				interrupt: func(r *rig) {
					if random.IntN(2) == 0 {
						killAndOpen(r)
						return
					}
					r.close()
					r.set.BatchSize, r.set.Shards = pick(random, siteBatchSize/8, siteBatchSize), pick(random, 1, 4)
					r.open()
				},
			}, seed, func(r *rig) { r.set.Shards = 4 })
			require.Positive(t, got.totals.Spilled)
			allArrives(got)
			keepsOrder(got)
		})
	}
}

// deliveryRate returns the items a second that an order delivers when it is offered as much as eight senders can carry.
// As by default, a batch holds about 20 requests.
func deliveryRate(t *testing.T, order Order, l load, fromBacklog bool) float64 {
	const batchSize, batchRequests, batches = 20 * kib, 20, 240
	l.partItems, l.interval = batchSize/batchRequests/siteItemSize-3, l.roundTrip/8/batchRequests
	l.lasts = batches * batchRequests * l.interval
	var b backendCase
	var from time.Duration
	if fromBacklog {
		// A restart as the backend returns keeps the backoff out of the figure.
		from = l.lasts + 5*time.Second
		b.rule = awayUntil(from)
		b.afterLoad = func(r *rig) {
			r.pass(2 * time.Second)
			r.close()
			r.pass(from - l.lasts - 2*time.Second)
			r.open()
		}
	}
	got := runEngine(t, l, order, b, 1, func(r *rig) { r.set.BatchSize, r.set.RingSize = batchSize, 16*batchSize })
	allArrives(got)
	keepsOrder(got)
	return float64(got.arrived) / (got.lastArrival - from).Seconds()
}

func eachDistanceAndTier(t *testing.T, test func(t *testing.T, l load, fromBacklog bool)) {
	for _, roundTrip := range []time.Duration{100 * time.Millisecond, 300 * time.Millisecond} {
		for name, fromBacklog := range map[string]bool{"live": false, "from a backlog": true} {
			t.Run(fmt.Sprint(roundTrip, " away, ", name), func(t *testing.T) {
				l := defaultMetrics.load()
				l.roundTrip = roundTrip
				test(t, l, fromBacklog)
			})
		}
	}
}

func TestSourcesGoSideBySide(t *testing.T) {
	t.Parallel()
	eachDistanceAndTier(t, func(t *testing.T, l load, fromBacklog bool) {
		l.sources = 400
		unordered := deliveryRate(t, OldestFirst, l, fromBacklog)
		for name, sourceOf := range map[string]func(int, time.Duration) int{"in turn": nil, "at random": atRandom(l.sources, 1)} {
			l.sourceOf = sourceOf
			share := deliveryRate(t, PerSource, l, fromBacklog) / unordered
			t.Logf("sources %s: %.0f%% of oldest_first's %.0f items a second", name, 100*share, unordered)
			assert.GreaterOrEqual(t, share, 0.7, name)
		}
	})
}

func TestOneSourceIsNoSlowerThanStrict(t *testing.T) {
	t.Parallel()
	eachDistanceAndTier(t, func(t *testing.T, l load, fromBacklog bool) {
		l.sources = 1
		share := deliveryRate(t, PerSource, l, fromBacklog) / deliveryRate(t, Strict, l, fromBacklog)
		t.Logf("%.0f%% of strict's rate", 100*share)
		assert.GreaterOrEqual(t, share, 0.98) // a round trip or two either way is chance
	})
}
