package backends

import (
	"flag"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/certificate"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/loopback"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

var binary = flag.String("collector", "../../bin/otelcol-carrier", "the collector to test")

// patience bounds a wait that should be brief. Only a failing test uses it up.
const patience = 2 * time.Minute

type settings = collector.Settings

// rig is a collector with Carrier. Its methods fail the test on any error.
type rig struct {
	*collector.Collector
	t      *testing.T
	ledger *ledger.Ledger
}

// newRig fills in the config's exporter, and a queue of its own.
func newRig(t *testing.T, config collector.Config) *rig {
	t.Helper()
	config.Exporter = "carrier"
	config.ExporterSettings = config.ExporterSettings.With(settings{
		"queue::directory": strconv.Quote(filepath.Join(t.TempDir(), "queue")),
		// So that a test need not wait for long after an outage.
		"retry_on_failure::initial_interval": "50ms",
		"retry_on_failure::max_interval":     "250ms",
	})
	return &rig{Collector: newCollector(t, config), t: t, ledger: new(ledger.Ledger)}
}

func newCollector(t *testing.T, config collector.Config) *collector.Collector {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs SIGTERM")
	}
	if config.Binary == "" {
		config.Binary = *binary
	}
	config.Dir = t.TempDir()
	c, err := collector.New(config)
	require.NoError(t, err)
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			t.Logf("the log of the collector with %s ends:\n%s", config.Exporter, c.LogTail())
		}
	})
	return c
}

func (r *rig) start() { r.t.Helper(); require.NoError(r.t, r.Start(r.t.Context())) }
func (r *rig) kill()  { r.t.Helper(); require.NoError(r.t, r.Kill()) }

// send sends a source in order, all of which must be acknowledged. Requests take the headers in turn.
func (r *rig) send(source telemetry.Source, headers ...map[string]string) {
	r.t.Helper()
	sender := load.Sender{Endpoint: r.Endpoint(), Ledger: r.ledger, Headers: headers, StopAtError: true}
	receipts, err := sender.Send(r.t.Context(), source)
	require.NoError(r.t, err)
	require.NoError(r.t, receipts.Err())
}

// metric sums one of Carrier's metrics, which must exist. It counts from the latest start.
func (r *rig) metric(name string) int {
	r.t.Helper()
	name = "otelcol_exporter_carrier_" + name
	scrape, err := r.Scrape(r.t.Context())
	require.NoError(r.t, err)
	require.NotNil(r.t, scrape[name], "no metric %s", name)
	return int(scrape.Sum(name))
}

func (r *rig) drain() {
	r.t.Helper()
	await(r.t, "the queue is empty", func() bool { return r.metric("queued_items") == 0 })
}

// deliver waits until the queue is empty, and requires that Carrier gave nothing up.
func (r *rig) deliver() {
	r.t.Helper()
	r.drain()
	require.Zero(r.t, r.metric("dead_lettered_items"), "dead letters")
	require.Zero(r.t, r.metric("dropped_items"), "dropped items")
}

// A service is a backend that keeps its address and its data through an outage.
type service interface {
	up()
	down()
}

// survive takes Carrier through an outage and a kill -9, and calls send four times on the way.
func (r *rig) survive(s service, send func()) {
	r.t.Helper()
	s.up()
	r.start()
	send()
	r.deliver()

	s.down()
	spilled := r.metric("spilled_items")
	send()
	await(r.t, "the backlog is in the log", func() bool { return r.metric("spilled_items") > spilled })
	send()
	r.kill() // at once, while the latest records are only in the mirror

	r.start()
	require.Positive(r.t, r.metric("queued_items"), "nothing was recovered")
	send()
	s.up()
	r.deliver()
}

// newSink returns a backend, already up, that reports to the ledger.
func newSink(t *testing.T, l *ledger.Ledger) *backend.Backend {
	t.Helper()
	sink, err := backend.New(backend.Config{Ledger: l})
	require.NoError(t, err)
	t.Cleanup(sink.Close)
	require.NoError(t, sink.Up())
	return sink
}

// settle requires that every acknowledged item reaches the sink unchanged.
func (r *rig) settle() {
	r.t.Helper()
	require.NoError(r.t, r.ledger.Settle(r.t.Context(), patience))
	report := r.ledger.Report()
	require.Positive(r.t, report.Acknowledged)
	r.t.Logf("%d items acknowledged, %d missing, %d duplicates", report.Acknowledged, report.Missing, report.Duplicates)
}

// everySignal returns endless requests of traces, metrics and logs in turn, of n items each.
func everySignal(n int) telemetry.Source {
	var sources []telemetry.Source
	for _, signal := range telemetry.Signals {
		sources = append(sources, telemetry.Generator{Seed: 1}.Source(signal).Cut(n))
	}
	return telemetry.Interleave(sources...)
}

// tap shows each request's body to see, on its way from the source.
func tap(source telemetry.Source, see func(body []byte)) telemetry.Source {
	return func() (telemetry.Request, bool) {
		request, ok := source()
		if ok {
			see(request.Body)
		}
		return request, ok
	}
}

// await polls on the test's own goroutine, so that a condition may use require.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for poll := time.Tick(50 * time.Millisecond); !condition(); <-poll {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}

func newCertificate(t *testing.T, name string) *certificate.Certificate {
	t.Helper()
	c, err := certificate.New(t.TempDir(), name)
	require.NoError(t, err)
	return c
}

func reserve(t *testing.T) *loopback.Address {
	t.Helper()
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	return address
}

// items is a set of items, each described by the fields that a backend's query gives back.
type items map[string]bool

// without returns the items that others lacks.
func (s items) without(others items) (rest []string) {
	for item := range s {
		if !others[item] {
			rest = append(rest, item)
		}
	}
	return rest
}

// requireSame fails with a few examples, where require.Equal would print every item.
func requireSame(t *testing.T, sent, stored items) {
	t.Helper()
	require.NotEmpty(t, sent)
	missing, unknown := sent.without(stored), stored.without(sent)
	if len(missing)+len(unknown) > 0 {
		t.Fatalf("of %d items, %d are missing, such as %q; %d were never sent, such as %q",
			len(sent), len(missing), missing[:min(3, len(missing))], len(unknown), unknown[:min(3, len(unknown))])
	}
	t.Logf("the backend holds all %d items", len(sent))
}
