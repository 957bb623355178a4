package delivery

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// These tests drive a window by hand. internal/engine sets the whole policy beside the stock exporter.

const itemSize = 100

// bench is a window whose items are numbered across its batches. A batch is known by its first item.
type bench struct {
	*Window[int]
	t      *testing.T
	now    time.Time
	parts  map[int][]Piece[int]
	items  int
	trace  []string // of the requests: their items, and a ! for each that failed
	failed map[bool][]int

	passed     []int         // items, as they were delivered
	retryAfter time.Duration // that every failure asks for
}

func newBench(t *testing.T, order Order, change ...func(*Settings)) *bench {
	set := Settings{
		Order: order, Senders: 4, Divisible: true, BatchSize: 1000 * itemSize, Timeout: 30 * time.Second,
		Retry: configretry.BackOffConfig{InitialInterval: time.Second, MaxInterval: 30 * time.Second, Multiplier: 2},
	}
	for _, f := range change {
		f(&set)
	}
	return &bench{Window: New[int](set), t: t, now: time.Unix(1e6, 0), parts: map[int][]Piece[int]{}, failed: map[bool][]int{}}
}

// add adds a batch with one client request of some items for each source that is named.
func (b *bench) add(items int, sources ...uint64) {
	batch := b.items
	for i, source := range sources {
		b.parts[batch] = append(b.parts[batch], Piece[int]{
			Lo: b.items, Hi: b.items + items, Size: items * itemSize, Source: source, Record: i, Part: i,
		})
		b.items += items
	}
	at := b.now.UnixNano()
	b.Add(Piece[int]{Batch: batch, Lo: batch, Hi: b.items, Size: (b.items - batch) * itemSize, Oldest: at, Newest: at})
}

// begin starts the next request, if there is one.
func (b *bench) begin() *Request[int] {
	for {
		for _, r := range b.Review(b.now, true) {
			dead := r.Outcome.Verdict.Refusal()
			b.failed[dead] = append(b.failed[dead], itemsOf(r)...)
		}
		r, _ := b.Next(b.now, Supply[int]{Usable: func(int) bool { return true }})
		if r == nil {
			return nil
		}
		if r.Needs == Nothing {
			b.Begin(r, b.now)
			return r
		}
		for _, p := range slices.Clone(r.Pieces) {
			b.Open(p.Batch, b.parts[p.Batch])
		}
	}
}

type backend func(items []int) reply.Verdict

// run sends one request at a time until some time has passed.
func (b *bench) run(d time.Duration, answer backend) {
	for end := b.now.Add(d); b.now.Before(end); {
		r := b.begin()
		if r == nil {
			if b.now = b.WakeAt(b.now); b.now.IsZero() || b.now.After(end) {
				b.now = end
			}
			continue
		}
		verdict := answer(itemsOf(r))
		b.trace = append(b.trace, describe(r)+map[bool]string{false: "!"}[verdict == reply.Delivered])
		b.now = b.now.Add(time.Millisecond)
		out := reply.Outcome{Verdict: verdict, RetryAfter: b.retryAfter}
		if verdict == reply.Delivered {
			out.RetryAfter, b.passed = 0, append(b.passed, itemsOf(r)...)
		}
		b.Finish(r, out, time.Millisecond, b.now)
	}
}

func itemsOf(r *Request[int]) (items []int) {
	for _, p := range r.Pieces {
		for i := p.Lo; i < p.Hi; i++ {
			items = append(items, i)
		}
	}
	return items
}

// describe gives a request's items as runs, such as 0-3+8.
func describe(r *Request[int]) string {
	var runs []string
	for items := itemsOf(r); len(items) > 0; {
		n := 1
		for n < len(items) && items[n] == items[0]+n {
			n++
		}
		runs = append(runs, strings.TrimSuffix(fmt.Sprint(items[0], "-", items[n-1]), fmt.Sprint("-", items[0])))
		items = items[n:]
	}
	return strings.Join(runs, "+")
}

func takes([]int) reply.Verdict { return reply.Delivered }

func refusesIf(verdict reply.Verdict, match func(items []int) bool) backend {
	return func(items []int) reply.Verdict {
		if match(items) {
			return verdict
		}
		return reply.Delivered
	}
}

func holding(item int) func([]int) bool {
	return func(items []int) bool { return slices.Contains(items, item) }
}

func firstFew(n int) func([]int) bool { return func([]int) bool { n--; return n >= 0 } }

func TestRequestsThatAFailureLeadsTo(t *testing.T) {
	for name, c := range map[string]struct {
		answer backend
		trace  string
		dead   []int
	}{
		"none":             {takes, "0-15", nil},
		"one, as it is":    {refusesIf(reply.Failed, firstFew(1)), "0-15! 0-15", nil},
		"no connection":    {refusesIf(reply.Unreachable, firstFew(3)), "0-15! 0-15! 0-15! 0-15", nil},
		"a stated limit":   {refusesIf(reply.TooLarge, func(items []int) bool { return len(items) > 8 }), "0-15! 0-7 8-15", nil},
		"an unsaid limit":  {refusesIf(reply.Invalid, func(items []int) bool { return len(items) > 4 }), "0-15! 0-15! 0-7! 0-3 4-7 8-11 12-15", nil},
		"a passing outage": {refusesIf(reply.Unavailable, firstFew(4)), "0-15! 0-15! 0! 0-15! 0 1-15", nil},
		"one bad item": {
			refusesIf(reply.Invalid, holding(5)),
			"0-15! 0-15! 0-7! 0-3 4-7! 4-5! 4 5! 5! 5! 5! 5! 5! 6-7 8-11 12-15",
			[]int{5},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, Strict)
			b.add(4, 1, 2, 3, 4)
			b.run(time.Minute, c.answer)
			assert.Equal(t, c.trace, strings.Join(b.trace, " "))
			assert.Equal(t, c.dead, b.failed[true])
		})
	}
}

func TestNothingIsGivenUpWhileNothingPasses(t *testing.T) {
	for _, verdict := range []reply.Verdict{reply.Unavailable, reply.TimedOut, reply.TooLarge, reply.Invalid, reply.Failed} {
		b := newBench(t, PerSource)
		b.add(50, 1, 2, 3, 1)
		b.run(time.Hour, func([]int) reply.Verdict { return verdict })
		require.True(t, b.Failing(), verdict)
		assert.Less(t, len(b.trace), 500, verdict)

		b.trace = nil
		b.run(time.Minute, takes)
		assert.Empty(t, b.failed, verdict)
		assert.Equal(t, []string{"0-199"}, b.trace, "the failures are forgotten")
	}
}

func TestRetryableItemIsDeferredAndNeverGivenUp(t *testing.T) {
	for order, wait := range map[Order]time.Duration{OldestFirst: shortPatience, PerSource: itemPatience} {
		b, began := newBench(t, order), time.Unix(1e6, 0)
		b.add(8, 1)
		for len(b.failed[false]) == 0 {
			require.Less(t, b.now.Sub(began), 2*wait+5*time.Second)
			b.run(time.Second, refusesIf(reply.Unavailable, holding(5)))
			b.add(1, 2)
		}
		assert.GreaterOrEqual(t, b.now.Sub(began), wait)
		assert.Equal(t, map[bool][]int{false: {5}}, b.failed)
	}
}

func TestThoroughSearchNeedsNoBudgetAndNoWitness(t *testing.T) {
	b := newBench(t, OldestFirst, func(set *Settings) { set.Thorough = true })
	b.add(300, 1)
	b.run(time.Minute, refusesIf(reply.Invalid, func(items []int) bool { return !slices.Equal(items, []int{299}) }))
	assert.Len(t, b.failed[true], 299)
	assert.NotContains(t, b.failed[true], 299)
	assert.False(t, b.Failing())
}

func TestConfiguredLimitsCutAClientsRequest(t *testing.T) {
	for name, change := range map[string]func(*Settings){
		"items": func(set *Settings) { set.BatchItems = 4 },
		"size":  func(set *Settings) { set.BatchSize = 4 * itemSize },
	} {
		b := newBench(t, Strict, change)
		b.add(10, 1)
		b.add(2, 1)
		b.run(time.Second, takes)
		assert.Equal(t, "0-3 4-7 8-11", strings.Join(b.trace, " "), name)
	}
}

func TestWhatMayFlyTogether(t *testing.T) {
	for name, c := range map[string]struct {
		order     Order
		roundTrip time.Duration
		apart     time.Duration // the batches' acceptance
		flying    string
	}{
		"strict":                      {Strict, time.Second / 2, 0, "0-3"},
		"per source, near":            {PerSource, time.Millisecond, 0, "0-3"},
		"per source, far":             {PerSource, time.Second / 2, 0, "0-1+4-5 2-3+6-7"},
		"oldest first":                {OldestFirst, time.Millisecond, 0, "0-3 4-7"},
		"oldest first, an hour apart": {OldestFirst, time.Millisecond, time.Hour, "0-3"},
		"fresh first, an hour apart":  {FreshFirst, time.Millisecond, time.Hour, "0-3 4-7"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, c.order, func(set *Settings) { set.BatchSize = 4 * itemSize })
			b.items = -3
			for range 3 { // the concurrency grows, and the round trip is learned
				b.add(1, 9)
				b.Finish(b.begin(), reply.Outcome{}, c.roundTrip, b.now)
			}
			b.add(2, 1, 2)
			b.now = b.now.Add(c.apart)
			b.add(2, 1, 2)
			var flying []string
			for r := b.begin(); r != nil; r = b.begin() {
				flying = append(flying, describe(r))
			}
			assert.Equal(t, c.flying, strings.Join(flying, " "))
		})
	}
}

func TestDropLeavesWhatIsBeingSent(t *testing.T) {
	b := newBench(t, Strict, func(set *Settings) { set.BatchItems = 4 })
	b.add(4, 1, 2)
	r := b.begin()
	assert.Equal(t, []otlpwire.Range{{Lo: 4, Hi: 8}}, b.Drop(0))
	b.Finish(r, reply.Outcome{Verdict: reply.Failed}, time.Millisecond, b.now)
	assert.Equal(t, []otlpwire.Range{{Lo: 0, Hi: 4}}, b.Drop(0))
	assert.Nil(t, b.begin())
}

func TestWhatCannotBeCutTravelsWholeEvenAsAScout(t *testing.T) {
	for _, verdict := range []reply.Verdict{reply.Unavailable, reply.TooLarge, reply.Invalid} {
		b := newBench(t, OldestFirst, func(set *Settings) { set.Divisible = false })
		b.add(10, 1)
		b.add(10, 1)
		b.run(10*time.Minute, func([]int) reply.Verdict { return verdict })
		b.run(time.Minute, takes)
		assert.ElementsMatch(t, []string{"0-9!", "10-19!", "0-9", "10-19"}, slices.Compact(slices.Sorted(slices.Values(b.trace))), verdict)
	}
}
