package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// The guide's own configs run one after another through an outage, and the application writes on between them.
func TestMigrationGuide(t *testing.T) {
	needSignals(t)
	parallel(t)
	l, state := newLines(t), t.TempDir()
	storage := filepath.Join(state, "storage")
	require.NoError(t, os.Mkdir(storage, 0o700))
	guide, err := os.ReadFile("../../docs/migration.md")
	require.NoError(t, err)
	local := strings.NewReplacer("/var/lib/otelcol", state, "/var/log/app", l.dir, "backend:4317", l.endpoint)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(local.Replace(string(guide)), -1)
	require.GreaterOrEqual(t, len(blocks), 3)
	before, after, draining := blocks[0][1], blocks[1][1], blocks[2][1]
	require.Contains(t, before, "max_elapsed_time")
	require.NotContains(t, after, "max_age", "it would drop the whole backlog of an outage longer than max_elapsed_time")

	start := func(configs ...string) *collector.Collector {
		config := collector.Config{
			Binary: *binary, Signals: []telemetry.Signal{},
			Exporter: "otlp_grpc", ExporterSettings: quickRetries.With(settings{"endpoint": l.endpoint, "tls::insecure": "true"}),
			Extra: settings{"extensions::file_storage::timeout": "1s"}, // keeps the extension enabled
		}
		if configs[0] == after {
			config.Extra = config.Extra.With(quickRetries.With(settings{"grpc::tls::insecure": "true"}).Under("exporters::carrier"))
		}
		for _, text := range configs {
			config.Flags = append(config.Flags, "--config", "yaml:"+text)
		}
		c := newCollector(t, config)
		require.NoError(t, c.Start(t.Context()))
		return c
	}
	awaitMetric := func(c *collector.Collector, name string, want int) {
		l.await(name+" is right", func() bool { return sum(t, c, name) == want })
	}

	c := start(before, "receivers::file_log::start_at: beginning") // later runs have only the checkpoints to go by
	l.write("app", 250)
	awaitMetric(c, "otelcol_receiver_accepted_log_records", 250)
	require.NoError(t, c.Stop())
	l.write("app", 250)

	c = start(after, draining)
	awaitMetric(c, "otelcol_receiver_accepted_log_records", 250)
	l.up.Store(true)
	awaitMetric(c, "otelcol_exporter_queue_size", 0)
	require.NoError(t, c.Stop())
	l.write("app", 250)

	old, err := filepath.Glob(filepath.Join(storage, "exporter_otlp_grpc_*"))
	require.NoError(t, err)
	require.Len(t, old, 1)
	require.NoError(t, os.Remove(old[0]))
	c = start(after)
	awaitMetric(c, "otelcol_exporter_sent_log_records", 250)

	missing, repeated := l.count()
	assert.Zero(t, missing)
	assert.Zero(t, repeated)
}
