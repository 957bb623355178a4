package delivery

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/reply"
)

// An outage can begin and end at any step of the policy, so these tests try each.

// withBacklog returns a bench with some batches, each of a request of four items from each of two sources.
func withBacklog(t *testing.T, order Order, batches int) *bench {
	b := newBench(t, order, func(set *Settings) { set.BatchSize = 8 * itemSize })
	for range batches {
		b.add(4, 1, 2)
	}
	return b
}

// requests matches by number, from 0.
func requests(match func(n int) bool) func([]int) bool {
	n := -1
	return func([]int) bool { n++; return match(n) }
}

func TestOutageOfAnyLengthMakesNoDeadLetter(t *testing.T) {
	for _, order := range []Order{OldestFirst, PerSource, Strict} {
		for length := range 150 {
			b := withBacklog(t, order, 20)
			b.run(time.Hour, refusesIf(reply.Failed, requests(func(n int) bool { return n > 2 && n <= 2+length })))
			require.Empty(t, b.failed, "order %d, %d refusals", order, length)
			require.Len(t, b.passed, b.items)
		}
	}
}

func TestOutageThatBeginsDuringASearchCostsOnlyTheBadItem(t *testing.T) {
	for _, order := range []Order{OldestFirst, PerSource} {
		for start := range 20 {
			b := newBench(t, order)
			for range 20 {
				b.add(16, 1)
			}
			away := requests(func(n int) bool { return n >= start && n < start+200 })
			b.run(time.Hour, refusesIf(reply.Failed, func(items []int) bool { return away(items) || slices.Contains(items, 5) }))
			require.Equal(t, map[bool][]int{true: {5}}, b.failed, "order %d, from request %d", order, start)
		}
	}
}

func TestOneSuccessInAnOutageDoesNotCondemnTheBacklog(t *testing.T) {
	b := withBacklog(t, OldestFirst, 1000)
	b.run(time.Hour, refusesIf(reply.Failed, requests(func(n int) bool { return n != 900 })))
	require.Len(t, b.passed, 1)
	assert.LessOrEqual(t, len(b.failed[true]), 4*mostVouched, "of 8,000 items")
	assert.True(t, b.Failing())
}

func TestLongRunOfRefusedDataCostsFewScouts(t *testing.T) {
	for _, order := range []Order{OldestFirst, PerSource} {
		b := withBacklog(t, order, 1000)
		const good = 7000
		b.run(time.Hour, refusesIf(reply.Invalid, func(items []int) bool { return items[0] < good }))
		assert.Len(t, b.passed, b.items-good)
		assert.Len(t, b.failed[true], good)
		assert.Less(t, len(b.trace), 4*good/4, "requests, against four for each client's request")
	}
}

func TestDataThatGrewTooOldInAnOutageDoesNotHoldUpTheRest(t *testing.T) {
	for _, order := range []Order{OldestFirst, PerSource} {
		b := withBacklog(t, order, 100)
		b.run(time.Hour, refusesIf(reply.Failed, func([]int) bool { return true }))
		b.run(10*time.Minute, refusesIf(reply.Invalid, func(items []int) bool { return items[0] < 400 }))
		assert.Len(t, b.passed, 400, order)
	}
}

func TestOutageWithRetryAfterKeepsTheOrder(t *testing.T) {
	for _, order := range []Order{PerSource, Strict} {
		for length := time.Second; length < 10*time.Minute; length += 3001 * time.Millisecond {
			b := newBench(t, order, func(set *Settings) { set.BatchSize = 8 * itemSize })
			for range 20 {
				b.add(4, 1)
			}
			b.retryAfter = 5 * time.Second
			back := b.now.Add(length)
			b.run(time.Hour, refusesIf(reply.Unavailable, func([]int) bool { return b.now.Before(back) }))
			require.Len(t, b.passed, b.items)
			require.True(t, slices.IsSorted(b.passed), "order %d, an outage of %v", order, length)
		}
	}
}

// A log store that takes a late line first refuses the backlog before it.
func TestOutageSeldomLetsALateLineOvertakeTheBacklog(t *testing.T) {
	for _, retryAfter := range []time.Duration{0, 5 * time.Second} {
		b := withBacklog(t, OldestFirst, 1000)
		b.retryAfter = retryAfter
		var attempts, late int
		var failedAt time.Time
		b.run(12*time.Hour, func(items []int) reply.Verdict {
			if attempts++; items[0] >= 8 {
				late++
				require.Less(t, b.now.Sub(failedAt), 10*time.Millisecond, "the backend had time to recover")
			}
			failedAt = b.now
			return reply.Unavailable
		})
		assert.Greater(t, attempts, 500)
		assert.Less(t, late, 20)
	}
}
