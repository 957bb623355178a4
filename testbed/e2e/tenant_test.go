package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const tenantKey = "x-scope-orgid"

var byTenant = settings{"queue::metadata_keys": "[" + tenantKey + "]"}

func TestTenantsKeepTheirHeaders(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{carrier: byTenant, extra: collector.IncludeMetadata})
	headers := []map[string]string{{tenantKey: "acme"}, {tenantKey: "../x"}, {tenantKey: strings.Repeat("long", 1000)}, {}}
	owners := map[telemetry.ID]string{}
	send := func() {
		for turn, receipt := range r.send(load.Sender{Headers: headers}, r.mixed(25).Items(sized(1500, 200_000))) {
			for _, id := range receipt.IDs {
				owners[id] = headers[turn%len(headers)][tenantKey]
			}
		}
	}
	r.start()
	send()
	r.awaitSpill()
	send()
	r.kill()
	r.start()
	r.up()
	send()
	r.finish()

	for _, delivery := range r.backend.Deliveries() {
		for _, id := range delivery.IDs {
			require.Equal(t, owners[id], delivery.Header.Get(tenantKey))
		}
	}
}

func TestThousandTenants(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{carrier: byTenant, extra: collector.IncludeMetadata})
	sender, tenants := load.Sender{Callers: 4}, sized(10, 1000) // not a multiple of 3, so that each sends every signal
	for i := range tenants {
		sender.Headers = append(sender.Headers, map[string]string{tenantKey: strconv.Itoa(i)})
	}
	var most collector.Usage
	measure := func() {
		if usage, err := r.collector.Usage(); !errors.Is(err, errors.ErrUnsupported) {
			require.NoError(t, err)
			most.PeakRSS, most.Descriptors = max(most.PeakRSS, usage.PeakRSS), max(most.Descriptors, usage.Descriptors)
		}
	}
	r.start()
	r.send(sender, r.mixed(25).Items(tenants*1500))
	measure()
	r.kill()
	r.start()
	r.up()
	r.await("all has arrived", func() bool { measure(); return r.ledger.Report().Missing == 0 })
	r.finish()

	t.Logf("%d tenants: peak RSS %s, at most %d descriptors seen", tenants, bytes(most.PeakRSS), most.Descriptors)
	assert.LessOrEqual(t, most.PeakRSS, 300*miB)
	assert.LessOrEqual(t, most.Descriptors, 100)
}

func TestTokensStayOutOfFilesAndLogs(t *testing.T) {
	needSignals(t)
	parallel(t)
	const clientToken, ownToken, tenant = "marker-of-the-client", "marker-of-the-exporter", "marker-of-the-tenant"
	r := newRig(t, setup{
		carrier: byTenant.With(settings{"grpc::headers::authorization": ownToken}),
		extra:   collector.IncludeMetadata.With(settings{"service::telemetry::logs::level": "debug"}),
	})
	sender := load.Sender{Headers: []map[string]string{{tenantKey: tenant, "x-token": clientToken}}}
	r.up(backend.Refuse(backend.Unauthenticated))
	r.start()
	r.send(sender, r.mixed(100).Items(sized(900, 100_000)))
	r.awaitSpill()
	r.send(sender, r.mixed(100).Items(300))
	r.kill()

	var stored strings.Builder
	require.NoError(t, filepath.WalkDir(r.queue, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "%s is open to others", path)
		stored.WriteString(path)
		if entry.Type().IsRegular() {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			stored.Write(content)
		}
		return nil
	}))
	r.start()
	r.up()
	r.finish()
	r.stop()

	// Finding the tenant shows that the search would find stored metadata.
	for text, wanted := range map[string]bool{tenant: true, clientToken: false, ownToken: false} {
		assert.Equal(t, wanted, strings.Contains(stored.String(), text), "%s in the queue's files", text)
	}
	for _, text := range []string{clientToken, ownToken, "shop.example"} { // the last is in every payload
		assert.NotContains(t, r.collector.Log(), text)
	}
	for _, delivery := range r.backend.Deliveries() {
		assert.Equal(t, ownToken, delivery.Header.Get("authorization"))
		assert.Empty(t, delivery.Header.Get("x-token"))
	}
}

// deliveryTimes returns, for each item, the time from its sending to its first arrival.
func (r *rig) deliveryTimes(sent load.Receipts) []time.Duration {
	r.t.Helper()
	ids := sent.IDs()
	r.await("the measured items arrive", func() bool { return len(r.ledger.Absent(ids)) == 0 })
	sentAt := make(map[telemetry.ID]time.Time, len(ids))
	for _, receipt := range sent {
		for _, id := range receipt.IDs {
			sentAt[id] = receipt.Sent
		}
	}
	var times []time.Duration
	for _, delivery := range r.backend.Deliveries() {
		for _, id := range delivery.IDs {
			if at, measured := sentAt[id]; measured {
				times = append(times, delivery.Time.Sub(at))
				delete(sentAt, id)
			}
		}
	}
	return times
}

func TestThrottledTenantDelaysNoOther(t *testing.T) {
	needFull(t)
	const rate = 10_000 // log records a second, from each tenant
	p99 := func(rules ...backend.Rule) time.Duration {
		r := newRig(t, setup{signals: only(telemetry.Logs), carrier: byTenant, extra: collector.IncludeMetadata})
		as := func(tenant string) load.Sender {
			return load.Sender{Callers: 4, ItemsPerSecond: rate, Headers: []map[string]string{{tenantKey: tenant}}}
		}
		r.up(rules...)
		r.start()
		stop := r.flow(as("noisy"), r.generate(telemetry.Logs).Cut(100))
		sent := r.send(as("quiet"), r.generate(telemetry.Logs).Cut(100).Items(rate*sized(3, 60)))
		times := r.deliveryTimes(sent)
		require.NoError(t, stop().Err())
		assert.Equal(t, len(rules) > 0, r.backend.Totals().Refused > 0)
		r.backend.SetRules()
		r.finish()
		r.stop()
		return load.Percentile(times, 99)
	}
	undisturbed := p99()
	disturbed := p99(backend.When(backend.WithHeader(tenantKey, "noisy"), backend.Refuse(backend.Throttled)))
	rise := 100 * (disturbed.Seconds()/undisturbed.Seconds() - 1)
	t.Logf("p99 delivery time: %v beside a healthy tenant, %v beside a throttled one (%+.1f%%)",
		undisturbed.Round(time.Millisecond), disturbed.Round(time.Millisecond), rise)
	assert.Less(t, rise, 20.0)
}

func TestFreshFirstWhileBacklogShrinks(t *testing.T) {
	needFull(t)
	const rate = 20_000 // live log records a second
	const capacity, limitSeconds = rate * 3 / 2, 2
	seconds := sized(5, 60)
	r := newRig(t, setup{signals: only(telemetry.Logs), carrier: settings{"queue::order": "fresh_first"}})
	r.start()
	// Twice what the spare capacity can take during the measurement.
	backlog := len(r.send(load.Sender{Callers: 4}, r.generate(telemetry.Logs).Cut(512).Items(rate*seconds)).IDs())
	r.up(backend.Capacity(capacity))
	r.await("the outage is over", func() bool { return r.backend.Totals().Delivered > 0 })

	live := r.send(load.Sender{Callers: 4, ItemsPerSecond: rate}, r.generate(telemetry.Logs).Cut(100).Items(rate*seconds))
	// Reading a ledger this long holds the backend up, so it must wait until the last live data is due.
	time.Sleep(limitSeconds * time.Second)
	left := r.ledger.Report().Missing + limitSeconds*capacity
	times := r.deliveryTimes(live)
	at := func(percent int) time.Duration { return load.Percentile(times, percent).Round(time.Millisecond) }
	t.Logf("live data arrived in %v (p50), %v (p99), %v (max); in %d s the queue went from %d to %d items",
		at(50), at(99), at(100), seconds, backlog, left)
	assert.LessOrEqual(t, at(100), limitSeconds*time.Second)
	assert.Less(t, left, backlog)

	r.backend.SetRules()
	r.finish()
}

func TestACredentialIsSentOnButNeverShown(t *testing.T) {
	parallel(t)
	const token, hash = "hunter2", "sha256:f52fbd32b2b3"
	r := newRig(t, setup{carrier: settings{"queue::metadata_keys": "[Authorization]"}, extra: collector.IncludeMetadata})
	ctl := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), *carrierctl, append(args, r.queue)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	r.up(backend.Refuse(*backend.Unauthenticated.Saying("the token " + token + " has expired")))
	r.start()
	r.send(load.Sender{Headers: []map[string]string{{"authorization": token}}}, r.generate(telemetry.Logs).Items(100))
	r.awaitSpill()
	r.await("the refusal is logged", func() bool { return strings.Contains(r.collector.Log(), "has expired") })

	shown := map[string]string{
		"metrics": fmt.Sprint(r.scrape()), "log": r.collector.Log(), "status": ctl("status"), "status as JSON": ctl("status", "--json"),
	}
	for where, text := range shown {
		assert.NotContains(t, text, token, where)
		assert.Contains(t, text, "authorization="+hash, where)
	}
	all := ctl("dump")
	require.NotEmpty(t, all)
	assert.NotContains(t, all, token)
	for _, name := range []string{token, hash, "Authorization=" + hash} {
		assert.Equal(t, all, ctl("dump", "--tenant", name), name)
	}

	r.up()
	r.finish()
	assert.Equal(t, token, r.backend.Deliveries()[0].Header.Get("authorization"))
}
