package engine

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/reply"
)

func TestOutageOutlastsTheDataThatExpiresInIt(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 4*kib)
		r.awaitEmpty()
		r.pass(time.Minute)
		assert.Zero(r, r.logged("outage is over"))

		r.answer(nil)
		r.trickle(logsLane, time.Minute)
		assert.Equal(r, 1, r.logged("outage is over"))
	}, withBackendDown, withMaxAge(10*time.Second))
}

func TestFullQueueIsLoggedOnceHoweverSeldomCallersTry(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for range 5 {
			r.fillUp(logsLane)
			r.pass(20 * time.Second)
		}
		assert.Equal(r, 1, r.logged("is refusing"))
		assert.Zero(r, r.logged("stopped refusing"))

		r.requireAllArrive()
		r.pass(10 * time.Second)
		assert.Equal(r, 1, r.logged("stopped refusing"))
	}, withBackendDown, withDisk(mib))
}

func TestLossInEveryScrapeIsNotLoggedEachTime(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(func(request) (reply.Outcome, time.Duration) { return reply.Outcome{Rejected: 1}, 0 })
		for range 20 {
			r.fill(logsLane, 4*kib)
			r.pass(time.Minute)
		}
		r.pass(time.Hour)
		ends := r.logs.FilterMessageSnippet("No more data").All()
		require.Len(r, ends, 2)
		assert.EqualValues(r, 1, ends[0].ContextMap()["rejected_items"])
		assert.EqualValues(r, 19, ends[1].ContextMap()["rejected_items"])
	})
}

func TestDamageFoundAtStartIsInTheLoggedTotal(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 8*kib)
		r.crash(r.fs.Kill)
		mirror := r.files(".mirror")[0]
		r.fs.Flip(mirror, int64(bytes.Index(r.fs.Bytes(mirror), itemBody(0, 500))), 1)
		r.open()
		r.pass(10 * time.Second)
		ends := r.logs.FilterMessageSnippet("No more data").All()
		require.Len(r, ends, 1)
		assert.EqualValues(r, 8, ends[0].ContextMap()["damaged_items"])
	}, withOrder(Strict))
}
