package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// ctl runs carrierctl on the queue, and requires that it succeeds.
func (r *rig) ctl(args ...string) string {
	r.t.Helper()
	out, err := exec.CommandContext(r.t.Context(), *carrierctl, append(args, r.queue)...).CombinedOutput()
	require.NoError(r.t, err, "%s", out)
	return string(out)
}

func (r *rig) awaitStatus(patterns ...string) {
	r.t.Helper()
	r.await("carrierctl status shows "+patterns[0], func() bool {
		status := r.ctl("status")
		return !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(p).MatchString(status) })
	})
}

// All of it happens under load, in one run of the collector, and no client is refused.
func TestOperatorsNight(t *testing.T) {
	parallel(t)
	tokenFile := filepath.Join(t.TempDir(), "token")
	rotate := func(token string) { require.NoError(t, os.WriteFile(tokenFile, []byte(token), 0o600)) }
	rotate("first-token")
	r := newRig(t, setup{
		backend: backend.Config{Protocol: backend.HTTP}, signals: only(telemetry.Logs),
		carrier: byTenant.With(settings{"http::auth::authenticator": "bearertokenauth"}),
		extra:   collector.IncludeMetadata.With(settings{"extensions::bearertokenauth::filename": strconv.Quote(tokenFile)}),
	})
	var (
		valid  atomic.Pointer[string]
		poison atomic.Pointer[[]telemetry.ID]
	)
	valid.Store(new("Bearer first-token"))
	poison.Store(new([]telemetry.ID))
	r.up(
		backend.When(backend.WithHeader(tenantKey, "noisy"), backend.Refuse(backend.Throttled)),
		backend.When(func(req backend.Request) bool { return req.Header.Get("authorization") != *valid.Load() }, backend.Refuse(backend.Unauthenticated)),
		backend.When(func(req backend.Request) bool {
			return slices.ContainsFunc(*poison.Load(), func(id telemetry.ID) bool { return slices.Contains(req.IDs, id) })
		}, backend.Refuse(backend.BadRequest)))
	r.start()
	as := func(tenant string) load.Sender {
		return load.Sender{ItemsPerSecond: sized(1000, 20_000), Headers: []map[string]string{{tenantKey: tenant}}}
	}
	stopNoisy, stopAcme := r.flow(as("noisy"), r.generate(telemetry.Logs).Cut(25)), r.flow(as("acme"), r.generate(telemetry.Logs).Cut(25))

	// One tenant is throttled, and then the token expires.
	r.awaitStatus(`=noisy .*HTTP 429`)
	valid.Store(new("Bearer second-token"))
	r.awaitStatus(`=acme .*HTTP 401`, `=noisy .*HTTP 429`)
	r.await("the log names the token", func() bool { return regexp.MustCompile(`HTTP 401.*=acme`).MatchString(r.collector.Log()) })
	assert.Positive(t, r.metric("failed_requests", "reply", "unauthenticated"))
	assert.Positive(t, r.metric("failed_requests", "reply", "throttled"))

	// Bad data queues up meanwhile. Once the token is rotated, it becomes dead letters.
	var bad []telemetry.ID
	for _, receipt := range r.send(as("acme"), r.generate(telemetry.Logs).Cut(25).Items(75)) {
		bad = append(bad, receipt.IDs[3])
	}
	poison.Store(&bad)
	rotate("second-token")
	r.await("the bad items are dead letters", func() bool {
		return r.metric("dead_letter_items") >= len(bad) && r.metric("tenant_oldest_item_age", "tenant", tenantKey+"=acme") == 0
	})
	r.awaitStatus(`=acme .*HTTP 400`)
	poison.Store(new([]telemetry.ID))
	assert.Contains(t, r.ctl("drain", "--dead-letters", "--tenant", "acme"), "0 lost, 0 left")
	assert.Zero(t, r.metric("dead_letter_items"))

	noisy := stopNoisy()
	require.NoError(t, noisy.Err())
	r.ctl("purge", "--tenant", "noisy", "--yes")
	r.awaitAcknowledged(500)
	require.NoError(t, stopAcme().Err())
	report, purged := r.drain(), 25*len(noisy)
	assert.Equal(t, purged, r.metric("dropped_items", "reason", "purged"))
	assert.Equal(t, purged, report.Missing)
	assert.Zero(t, report.Duplicates)
	assert.Equal(t, r.metric("accepted_items")+r.metric("recovered_items"), r.metric("delivered_items")+r.metric("dead_lettered_items")+purged)
	assert.NotContains(t, r.collector.Log(), "engine.(*reporter)", "a stack trace")
}

func TestKillsDuringAResendLoseNothing(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{signals: only(telemetry.Logs), carrier: settings{"batch::max_items": "10"}})
	r.start()
	var bad []telemetry.ID
	for _, receipt := range r.send(load.Sender{}, r.generate(telemetry.Logs).Cut(10).Items(1000)) {
		bad = append(bad, receipt.IDs[0])
	}
	r.up(backend.When(func(req backend.Request) bool {
		return slices.ContainsFunc(req.IDs, func(id telemetry.ID) bool { return slices.Contains(bad, id) })
	}, backend.Refuse(backend.BadRequest)))
	stop := r.flow(load.Sender{ItemsPerSecond: 200}, r.generate(telemetry.Logs).Cut(10))
	r.await("the bad items are dead letters", func() bool { return r.metric("dead_letter_items") >= len(bad) })
	stop()
	r.drain()

	r.up(backend.Slow(200 * time.Millisecond))
	for _, killCollector := range []bool{false, true} {
		ctx, killTool := context.WithCancel(t.Context())
		tool, before := exec.CommandContext(ctx, *carrierctl, "drain", r.queue, "--dead-letters"), r.ledger.Report().Arrived
		require.NoError(t, tool.Start())
		r.await("a letter has arrived", func() bool { return r.ledger.Report().Arrived > before || r.ledger.Report().Missing == 0 })
		if killCollector {
			r.kill()
			r.start()
		}
		killTool()
		_ = tool.Wait()
	}
	r.ctl("drain", "--dead-letters")
	r.finish()
	assert.Zero(t, r.metric("dead_letter_items"))
}

// The backend takes data, but too slowly to end the backlog, so a stop uses all of drain_timeout.
func TestReloadDoesNotWaitForTheBacklog(t *testing.T) {
	needSignals(t)
	parallel(t)
	r := newRig(t, setup{signals: only(telemetry.Logs), carrier: settings{"queue::drain_timeout": "1h", "queue::senders": "1", "batch::max_items": "10"}})
	r.up(backend.Slow(100 * time.Millisecond))
	r.start()
	r.send(load.Sender{}, r.generate(telemetry.Logs).Cut(10).Items(3000))
	began := time.Now()
	require.NoError(t, r.collector.Reload(t.Context()))
	t.Logf("the reload took %v", time.Since(began))
	assert.Positive(t, r.metric("recovered_items"))

	r.backend.SetRules(backend.Slow(10 * time.Millisecond))
	r.stop()
	assert.Zero(t, r.ledger.Report().Missing, "a stop after a reload sends for all of drain_timeout")
}
