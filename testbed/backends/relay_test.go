package backends

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// startRelay returns a rig whose relay is running, and its backend.
func startRelay(t *testing.T, protocol backend.Protocol, sent *ledger.Ledger) (*rig, *backend.Backend) {
	t.Helper()
	sink := newSink(t, sent)
	r := newRig(t, collector.Config{Relay: true, Protocol: protocol, ExporterSettings: collector.Client(sink).Under("grpc")})
	r.ledger = sent
	r.start()
	return r, sink
}

func TestStockCollectorSendsToTheRelay(t *testing.T) {
	t.Parallel()
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			r, _ := startRelay(t, protocol, new(ledger.Ledger))
			source := everySignal(512)
			variants := []settings{{"compression": "gzip"}, {"compression": "zstd"}, {"compression": "snappy"}, {"compression": "none"}}
			if protocol == backend.HTTP {
				variants = append(variants, settings{"compression": "lz4", "encoding": "json"})
			}
			for _, variant := range variants {
				// With no queue, the agent acknowledges only what the relay has.
				agent := newCollector(t, collector.Config{Exporter: "otlp_" + string(protocol), ExporterSettings: variant.With(settings{
					"endpoint": strconv.Quote(r.Endpoint()), "tls::insecure": "true", "sending_queue::enabled": "false",
				})})
				require.NoError(t, agent.Start(t.Context()))
				receipts, err := load.Sender{Endpoint: agent.Endpoint(), Ledger: r.ledger}.Send(t.Context(), source.Items(3*512))
				require.NoError(t, err)
				require.NoError(t, receipts.Err(), variant)
				require.NoError(t, agent.Kill())
			}
			r.settle()
			r.deliver()
		})
	}
}

func TestTelemetrygenSendsToTheRelay(t *testing.T) {
	t.Parallel()
	program := newProgram(t, "telemetrygen", "", "")
	for _, protocol := range protocols {
		r, sink := startRelay(t, protocol, nil)
		for _, signal := range telemetry.Signals {
			command := exec.CommandContext(t.Context(), program.path, string(signal), "--"+string(signal), "200", "--rate", "0",
				"--otlp-endpoint", strings.TrimPrefix(r.Endpoint(), "http://"), "--otlp-insecure", "--otlp-http="+strconv.FormatBool(protocol == backend.HTTP))
			command.Env = []string{}
			output, err := command.CombinedOutput()
			require.NoError(t, err, "%s", output)
		}
		r.deliver()
		arrived := map[telemetry.Signal]int{}
		for _, delivery := range sink.Deliveries() {
			arrived[delivery.Signal] += len(delivery.IDs)
		}
		// Each trace has two spans.
		require.Equal(t, map[telemetry.Signal]int{telemetry.Traces: 400, telemetry.Metrics: 200, telemetry.Logs: 200}, arrived, protocol)
	}
}
