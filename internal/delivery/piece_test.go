package delivery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

func TestPartialFailureRetriesOnlyTheRest(t *testing.T) {
	eachVerdict(t, failures, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(t *testing.T, l *lane) {
			l.add(1, 10)
			l.backend = func(r request) reply.Outcome {
				if r.at > 0 {
					return reply.Outcome{}
				}
				return reply.Outcome{Verdict: verdict, Remaining: []otlpwire.Range{{Lo: 2, Hi: 4}, {Lo: 7, Hi: 8}}}
			}
			l.drain(2 * time.Second)
			assert.Equal(t, []int{0, 1, 4, 5, 6, 8, 9, 2, 3, 7}, l.order)
		})
	})
}

func TestPartialFailuresAreProgress(t *testing.T) {
	eachOrder(t, func(_ *testing.T, l *lane) {
		l.add(1, 60)
		l.backend = func(r request) reply.Outcome {
			if r.hi-r.lo == 1 {
				return reply.Outcome{}
			}
			return reply.Outcome{Verdict: reply.Unavailable, Remaining: []otlpwire.Range{{Lo: 1, Hi: r.hi - r.lo}}}
		}
		l.requireAllDelivered(61 * time.Second) // the backoff does not grow
	})
}

func TestSenselessRemaindersRetryEverything(t *testing.T) {
	var many []otlpwire.Range
	for i := range 300 {
		many = append(many, otlpwire.Range{Lo: 2 * i, Hi: 2*i + 1})
	}
	for name, remaining := range map[string][]otlpwire.Range{
		"all":          {{Hi: 600}},
		"past the end": {{Lo: 5, Hi: 601}},
		"negative":     {{Lo: -1, Hi: 3}},
		"empty":        {{Lo: 3, Hi: 3}},
		"unordered":    {{Lo: 5, Hi: 6}, {Lo: 1, Hi: 2}},
		"too many":     many,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLane(t, settings(true))
			l.add(1, 600)
			l.backend = func(request) reply.Outcome {
				return reply.Outcome{Verdict: reply.Unavailable, Remaining: remaining}
			}
			l.run(time.Minute)
			assert.Empty(t, l.order)
			assert.Len(t, l.Pieces(), 1)
		})
	}
}

func TestReturnAndCut(t *testing.T) {
	eachOrder(t, func(t *testing.T, l *lane) {
		l.add(3, 4)
		l.hold = func(p *piece) bool {
			l.hold = nil
			l.Return(p, epoch.Add(time.Minute))
			return true
		}
		l.run(time.Second)
		first := l.Pieces()[0]
		require.False(t, first.Sending())
		l.cut(first, otlpwire.Range{Lo: 1, Hi: 3})
		assert.Equal(t, itemSize, l.Pieces()[1].Size)

		l.run(58 * time.Second)
		assert.Len(t, l.order, pick(l.set.Strict, 0, 8), "only strict order waits for it")
		assert.False(t, l.Failing())
		l.requireAllDelivered(2 * time.Second)
		assert.Equal(t, 10, l.counts[delivered])
	})
}

func TestCuttingAllRefusedDataFreesTheLane(t *testing.T) {
	eachVerdict(t, failures, func(t *testing.T, verdict reply.Verdict) {
		eachOrder(t, func(_ *testing.T, l *lane) {
			l.add(200, 2)
			l.backend = healthy.when(verdict, always)
			l.run(outage)
			for len(l.Pieces()) > 0 {
				l.cut(l.Pieces()[0], l.Pieces()[0].Range)
			}
			l.backend = healthy
			l.add(1, 1)
			l.requireAllDelivered(time.Minute)
		})
	})
}
