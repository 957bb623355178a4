package engine

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/reply"
)

// A receiver that catches up on a file hands over hours of lines at once.
func TestLinesWrittenFarApartDoNotTravelSideBySide(t *testing.T) {
	t.Parallel()
	t.Run("merged", func(t *testing.T) { testLateLines(t, 500, 8) })
	t.Run("as clients compressed them", func(t *testing.T) { testLateLines(t, 30, 1200, withRelay) })
}

func testLateLines(t *testing.T, requests, items int, changes ...func(*rig)) {
	for interval, sideBySide := range map[time.Duration]bool{time.Millisecond: true, time.Hour: false} {
		run(t, func(r *rig) {
			r.lineInterval = interval
			for range requests {
				require.NoError(r, r.put(logsLane, items, 500))
				r.pass(time.Millisecond) // the ring orders its shards by time
			}
			r.restart()
			var answered atomic.Int64
			r.answer(func(request) (reply.Outcome, time.Duration) {
				return reply.Outcome{}, time.Duration(300-answered.Add(1)%3*100) * time.Millisecond
			})
			r.requireAllArrive()
			assert.Equal(r, sideBySide, !slices.IsSorted(r.arrivals), "a line every %v", interval)
		}, append(changes, withBackendDown, withOrder(OldestFirst))...)
	}
}
