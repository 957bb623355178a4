package e2e

import (
	"cmp"
	"flag"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

var (
	binary     = flag.String("collector", "../../bin/otelcol-carrier", "the collector to test")
	carrierctl = flag.String("carrierctl", "../../bin/carrierctl", "the offline tool to test")
	full       = flag.Bool("full", false, "run the full forms")
	scale      = flag.Float64("scale", 1, "multiply the sizes and counts of the full forms")
	seed       = flag.Uint64("seed", 1, "seed of the data and of the moments of faults")
	recordings = telemetry.Recordings{}
)

func init() { flag.Var(recordings, "recording", telemetry.RecordingsUsage) }

const (
	kiB, miB, giB int64 = 1 << 10, 1 << 20, 1 << 30
	// patience bounds a wait, of which some last until a load has filled a queue. Only a failing test uses it up.
	patience = 3 * time.Minute
)

// sized picks a size or a count for the form that is running.
func sized[T int | int64 | time.Duration](short, long T) T {
	if !*full {
		return short
	}
	return max(short, T(float64(long)**scale))
}

// parallel lets short forms overlap. Full forms measure, so they run alone.
func parallel(t *testing.T) {
	t.Helper()
	if !*full {
		t.Parallel()
	}
}

func needFull(t *testing.T) {
	t.Helper()
	if !*full {
		t.Skip("a measurement: run it with -full")
	}
}

func needSignals(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs SIGTERM and SIGHUP")
	}
}

func bytes(n int64) string { return humanize.IBytes(uint64(n)) }

// exactly writes a size as the config takes it.
func exactly(n int64) string { return strconv.FormatInt(n/kiB, 10) + "KiB" }

type settings = collector.Settings

// quickRetries spare a test a long wait after an outage.
var quickRetries = settings{"retry_on_failure::initial_interval": "50ms", "retry_on_failure::max_interval": "250ms"}

// setup is how a rig departs from Carrier's defaults.
type setup struct {
	backend backend.Config
	carrier settings
	extra   settings
	signals []telemetry.Signal
	queue   string // queue.directory
}

// rig is a collector with Carrier, a backend, and the ledger between them. Both start out down.
// Its methods fail the test on any error.
type rig struct {
	t         *testing.T
	ledger    *ledger.Ledger
	backend   *backend.Backend
	collector *collector.Collector
	queue     string
	seeds     uint64
}

func newRig(t *testing.T, s setup) *rig {
	t.Helper()
	r := &rig{t: t, ledger: new(ledger.Ledger), queue: s.queue}
	if r.queue == "" {
		r.queue = filepath.Join(t.TempDir(), "queue")
	}
	var err error
	s.backend.Ledger = r.ledger
	r.backend, err = backend.New(s.backend)
	require.NoError(t, err)
	t.Cleanup(r.backend.Close)

	server := settings{}
	for key := range collector.IncludeMetadata {
		if throughRelay(t) && s.extra[key] != "" {
			s.extra, server["include_metadata"] = s.extra.With(), "true"
			delete(s.extra, key)
		}
	}
	r.collector = newCollector(t, collector.Config{
		Binary:           *binary,
		Relay:            throughRelay(t),
		ReceiverSettings: server,
		Exporter:         "carrier",
		ExporterSettings: settings{"queue::directory": strconv.Quote(r.queue)}.
			With(quickRetries, collector.Client(r.backend).Under(string(r.backend.Protocol())), s.carrier),
		Signals: s.signals,
		Extra:   s.extra,
	})
	return r
}

func newCollector(t *testing.T, config collector.Config) *collector.Collector {
	t.Helper()
	config.Dir = t.TempDir()
	c, err := collector.New(config)
	require.NoError(t, err)
	t.Cleanup(func() {
		c.Close()
		assert.NotRegexp(t, `(?m)^(panic|fatal error): `, c.LogTail())
		if t.Failed() {
			t.Logf("the collector's log ends:\n%s", c.LogTail())
		}
	})
	return c
}

func (r *rig) start() { r.t.Helper(); require.NoError(r.t, r.collector.Start(r.t.Context())) }
func (r *rig) stop()  { r.t.Helper(); require.NoError(r.t, r.collector.Stop()) }
func (r *rig) kill()  { r.t.Helper(); require.NoError(r.t, r.collector.Kill()) }

// up puts the backend in service, under the given rules.
func (r *rig) up(rules ...backend.Rule) {
	r.t.Helper()
	r.backend.Down() // or a request that its sender has abandoned could meet the new rules, and be delivered
	r.backend.SetRules(rules...)
	require.NoError(r.t, r.backend.Up())
}

// generate returns endless items that no other source of this rig has.
func (r *rig) generate(signal telemetry.Signal) telemetry.Source {
	r.seeds++
	return telemetry.Generator{Seed: *seed<<32 + r.seeds}.Source(signal)
}

// mixed returns endless requests of all signals in turn, of n items each.
func (r *rig) mixed(n int) telemetry.Source {
	return telemetry.Interleave(
		r.generate(telemetry.Traces).Cut(n), r.generate(telemetry.Metrics).Cut(n), r.generate(telemetry.Logs).Cut(n))
}

// aim points a load at the collector. One for the relay is compressed, as an agent's is.
func (r *rig) aim(sender load.Sender, source telemetry.Source) (load.Sender, telemetry.Source) {
	sender.Endpoint, sender.Ledger = r.collector.Endpoint(), r.ledger
	if r.collector.Relay {
		sender.Encoding = cmp.Or(sender.Encoding, "gzip")
	}
	return sender, source.Compress(sender.Encoding)
}

// offer sends a source, whatever the answers.
func (r *rig) offer(sender load.Sender, source telemetry.Source) load.Receipts {
	r.t.Helper()
	sender, source = r.aim(sender, source)
	receipts, err := sender.Send(r.t.Context(), source)
	require.NoError(r.t, err)
	return receipts
}

// send sends a source, all of which must be acknowledged.
func (r *rig) send(sender load.Sender, source telemetry.Source) load.Receipts {
	r.t.Helper()
	sender.StopAtError = true
	receipts := r.offer(sender, source)
	require.NoError(r.t, receipts.Err())
	return receipts
}

// flow sends in the background, until the function that it returns is called.
func (r *rig) flow(sender load.Sender, source telemetry.Source) (stop func() load.Receipts) {
	sender, source = r.aim(sender, source)
	end := sender.Start(r.t.Context(), source)
	r.t.Cleanup(func() { _, _ = end() })
	return func() load.Receipts {
		r.t.Helper()
		receipts, err := end()
		require.NoError(r.t, err)
		return receipts
	}
}

// await polls on the test's own goroutine, so that a condition may use require.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for poll := time.Tick(10 * time.Millisecond); !condition(); <-poll {
		if time.Now().After(deadline) {
			require.FailNow(r.t, "gave up waiting until "+what, "%+v", r.ledger.Report())
		}
	}
}

// awaitAcknowledged waits until n more items have been acknowledged.
func (r *rig) awaitAcknowledged(n int) {
	r.t.Helper()
	goal := r.ledger.Report().Acknowledged + n
	r.await("more items are acknowledged", func() bool { return r.ledger.Report().Acknowledged >= goal })
}

// settle requires that every acknowledged item arrives unchanged.
func (r *rig) settle() {
	r.t.Helper()
	require.Positive(r.t, r.ledger.Report().Acknowledged, "nothing was acknowledged, so there is nothing to check")
	require.NoError(r.t, r.ledger.Settle(r.t.Context(), patience))
}

// drain waits until Carrier says that it holds nothing, after which the ledger is final.
func (r *rig) drain() ledger.Report {
	r.t.Helper()
	r.await("the queue is empty", func() bool { return r.metric("queued_items") == 0 })
	report := r.ledger.Report()
	require.Zero(r.t, report.Unknown, "items arrived altered")
	return report
}

// finish is settle and drain.
func (r *rig) finish() ledger.Report {
	r.t.Helper()
	r.settle()
	return r.drain()
}

const metricPrefix = "otelcol_exporter_carrier_"

func (r *rig) scrape() collector.Scrape {
	r.t.Helper()
	scrape, err := r.collector.Scrape(r.t.Context())
	require.NoError(r.t, err)
	return scrape
}

// metric sums one of Carrier's metrics, which must exist.
func (r *rig) metric(name string, labels ...string) int {
	r.t.Helper()
	scrape := r.scrape()
	require.NotNil(r.t, scrape[metricPrefix+name], "no metric %s", metricPrefix+name)
	return int(scrape.Sum(metricPrefix+name, labels...))
}

func (r *rig) files() collector.Files {
	r.t.Helper()
	files, err := collector.ListFiles(r.queue)
	require.NoError(r.t, err)
	return files
}

// watchDisk samples the queue's size until the function that it returns is called, which gives the peak.
func (r *rig) watchDisk() (peak func() int64) {
	var (
		largest  int64
		watching sync.WaitGroup
		done     = make(chan struct{})
	)
	watching.Go(func() {
		for poll := time.Tick(20 * time.Millisecond); ; {
			files, err := collector.ListFiles(r.queue)
			assert.NoError(r.t, err)
			largest = max(largest, files.Size())
			select {
			case <-poll:
			case <-done:
				return
			}
		}
	})
	peak = sync.OnceValue(func() int64 {
		close(done)
		watching.Wait()
		return largest
	})
	r.t.Cleanup(func() { peak() })
	return peak
}

// arrivals lists the items of a signal in the order in which the backend took them.
func (r *rig) arrivals(signal telemetry.Signal) (ids []telemetry.ID) {
	for _, delivery := range r.backend.Deliveries() {
		if delivery.Signal == signal {
			ids = append(ids, delivery.IDs...)
		}
	}
	return ids
}

// only is a value for setup.signals.
func only(signal telemetry.Signal) []telemetry.Signal { return []telemetry.Signal{signal} }
