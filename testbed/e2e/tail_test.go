package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const tailedFiles = 3

// agent is examples/log-agent.yaml with a small queue, and with Carrier or the stock exporter.
type agent struct {
	*lines
	*collector.Collector
}

func newAgent(t *testing.T, exporter string, flags ...string) agent {
	t.Helper()
	l := newLines(t)
	client := settings{"endpoint": l.endpoint, "tls::insecure": "true"}
	config := collector.Config{
		Binary: *binary, Flags: append(flags, "--config", "../../examples/log-agent.yaml"), Signals: []telemetry.Signal{},
		Exporter: exporter,
		Extra: settings{
			"receivers::file_log::include":        "[" + strconv.Quote(filepath.Join(l.dir, "*.log")) + "]",
			"receivers::file_log::poll_interval":  "20ms",
			"extensions::file_storage::directory": strconv.Quote(t.TempDir()),
			"service::pipelines::logs::exporters": "[" + exporter + "]",
		},
	}
	if exporter == "carrier" {
		config.ExporterSettings = quickRetries.With(client.Under("grpc"), settings{
			"queue::directory": strconv.Quote(t.TempDir()), "queue::ring_size": "1MiB", "queue::max_disk_size": "6MiB",
			"queue::block_timeout": sized(200*time.Millisecond, 3*time.Second).String(),
		})
	} else {
		config.ExporterSettings = quickRetries.With(client, settings{
			"retry_on_failure::max_elapsed_time": "0", "sending_queue::storage": "file_storage",
			"sending_queue::block_on_overflow": "true", "sending_queue::sizer": "items", "sending_queue::queue_size": "2000",
		})
	}
	a := agent{l, newCollector(t, config)}
	require.NoError(t, a.Start(t.Context()))
	return a
}

func (a agent) metric(name string) int { return sum(a.t, a.Collector, "otelcol_"+name) }

// fill writes a few lines at a time, as applications do, until the queue has been full for well over block_timeout.
func (a agent) fill() {
	a.t.Helper()
	var taken int
	var takenAt time.Time
	a.await("the queue is full", func() bool {
		if a.written-taken < 1000 {
			for i := range tailedFiles {
				a.write(strconv.Itoa(i), 23)
			}
		}
		if now := a.metric("receiver_accepted_log_records"); now != taken {
			taken, takenAt = now, time.Now()
		}
		return a.metric("exporter_queue_size") > a.metric("exporter_queue_capacity")*3/4 &&
			time.Since(takenAt) > sized(time.Second, 10*time.Second)
	})
	require.Less(a.t, taken, a.written)
}

// finish ends the outage, and counts the lines once every file has been read to its end and the queue is empty.
func (a agent) finish() (missing, repeated int) {
	a.t.Helper()
	a.up.Store(true)
	for i := range tailedFiles {
		a.write(strconv.Itoa(i), 1)
		a.await("a file's last line arrives", func() bool { return a.arrived(a.written - 1) })
	}
	a.await("the queue is empty", func() bool { return a.metric("exporter_queue_size") == 0 })
	require.NoError(a.t, a.Stop())
	return a.count()
}

func TestTailedFilesWaitForAFullQueue(t *testing.T) {
	needSignals(t)
	parallel(t)
	a := newAgent(t, "carrier")
	a.fill()
	missing, repeated := a.finish()
	assert.Zero(t, missing)
	assert.Zero(t, repeated)
}

func TestTailedFilesThroughAnEndWithAFullQueue(t *testing.T) {
	needSignals(t)
	parallel(t)
	const (
		synchronous = "--feature-gates=+stanza.synchronousLogEmitter"
		byDefault   = "--feature-gates=-stanza.synchronousLogEmitter"
		// By default file_log checkpoints ahead of the exporter: under 100 lines with each file's reader,
		// with its flusher, and in the batch that it is gathering.
		ahead = (tailedFiles + 2) * 99
	)
	for _, exporter := range []string{"carrier", "otlp_grpc"} {
		for name, end := range map[string]func(*collector.Collector) error{"stop": (*collector.Collector).Stop, "kill": (*collector.Collector).Kill} {
			for gate, mayLose := range map[string]int{synchronous: 0, byDefault: ahead} {
				t.Run(fmt.Sprintf("%s,%s,synchronous=%v", exporter, name, gate == synchronous), func(t *testing.T) {
					if exporter != "carrier" {
						needFull(t)
					}
					parallel(t)
					a := newAgent(t, exporter, gate)
					a.fill()
					began := time.Now()
					require.NoError(t, end(a.Collector))
					took := time.Since(began)

					require.NoError(t, a.Start(t.Context()))
					missing, repeated := a.finish()
					t.Logf("ended after %v; of %d lines, %d lost and %d repeated", took.Round(time.Millisecond), a.written, missing, repeated)
					assert.LessOrEqual(t, missing, mayLose)
				})
			}
		}
	}
}
