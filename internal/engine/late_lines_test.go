package engine

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcarrier/carrier/internal/reply"
)

// A receiver that catches up on a file hands over hours of lines at once.
func TestLinesWrittenFarApartDoNotTravelSideBySide(t *testing.T) {
	t.Parallel()
	for interval, sideBySide := range map[time.Duration]bool{time.Millisecond: true, time.Hour: false} {
		run(t, func(r *rig) {
			r.lineInterval = interval
			for range 500 {
				r.fill(logsLane, 4*kib)
				r.pass(time.Millisecond) // the ring orders its shards by time
			}
			r.restart()
			var requests atomic.Int64
			r.answer(func(request) (reply.Outcome, time.Duration) {
				return reply.Outcome{}, time.Duration(300-requests.Add(1)%3*100) * time.Millisecond
			})
			r.requireAllArrive()
			assert.Equal(r, sideBySide, !slices.IsSorted(r.arrivals), "a line every %v", interval)
		}, withBackendDown, withOrder(OldestFirst))
	}
}
