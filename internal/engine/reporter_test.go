package engine

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestNewReasonIsLoggedWhateverElseIsFailing(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		expired, replies := false, 0
		r.answer(func(req request) (reply.Outcome, time.Duration) {
			switch replies++; {
			case req.lane != acme:
				return reply.Outcome{Verdict: reply.Unavailable, Status: http.StatusTooManyRequests, Reason: fmt.Sprint("HTTP 429: request ", replies)}, 0
			case expired:
				return reply.Outcome{Verdict: reply.Unavailable, Status: http.StatusUnauthorized, Reason: "HTTP 401: token expired"}, 0
			}
			return reply.Outcome{}, 0
		})
		for i := range 100 {
			r.fill(tenant(fmt.Sprint(i)), 4*kib)
		}
		r.trickle(acme, 30*time.Second)
		r.mu.Lock()
		expired = true
		r.mu.Unlock()
		r.trickle(acme, 70*time.Second)
		r.close()

		lines := r.logs.FilterField(zap.String("reason", "HTTP 401: token expired")).All()
		require.Len(r, lines, 1)
		assert.Equal(r, "x-tenant=acme", lines[0].ContextMap()["tenant"])
		assert.LessOrEqual(r, r.logged("not taking data"), 2*linesPerClass+1)
		assert.InDelta(r, 3, r.logged("Lines were left out"), 1)
		assert.Equal(r, 1, r.logged("outage is still going on at shutdown"))
		assert.Zero(r, r.logged("outage is over"))
	}, withTenants)
}

func TestOutageThatHasJustEndedIsOverAtShutdown(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.trickle(logsLane, 10*time.Second)
		r.requireAllArrive()
		r.close()
		assert.Equal(r, 1, r.logged("outage is over"))
		assert.Equal(r, 1, r.logged("empty again"))
		assert.Zero(r, r.logged("at shutdown"))
	}, withBackendDown)
}

func TestDeferredDataIsNoOutage(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.trickle(logsLane, 5*time.Second)
		r.answer(only(holding(len(r.items)+20), down))
		r.trickle(logsLane, 2*time.Minute)
		r.logs.TakeAll()
		r.restart()
		r.trickle(logsLane, 2*time.Minute)
		assert.Equal(r, 1, r.logged("set aside, so that the rest could pass"))
		assert.Zero(r, r.logged("not taking data"))
		assert.Contains(r, fmt.Sprint(r.e.Status()), "deferred")
	})
}

func TestFailingDiskIsReportedWithoutAStackTrace(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fs.SetHook(memfs.Fail(syscall.EIO, memfs.Create))
		r.trickle(logsLane, 5*time.Second)
		assert.True(r, r.stats().DiskFailing)
		lines := r.logs.FilterMessageSnippet("The disk is failing").All()
		require.Len(r, lines, 1)
		assert.Empty(r, lines[0].Stack)

		r.fs.SetHook(nil)
		r.pass(10 * time.Second)
		assert.False(r, r.stats().DiskFailing)
	}, withBackendDown, func(r *rig) { r.set.Logger = r.set.Logger.WithOptions(zap.AddStacktrace(zap.ErrorLevel)) })
}
