package backends

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// tenantHeader names the tenant in VictoriaLogs, when writing and when querying.
const tenantHeader = "AccountID"

const victoriaOTLP = "/insert/opentelemetry"

func newVictoriaLogs(t *testing.T) *program {
	t.Helper()
	address := reserve(t).String()
	victoria := newProgram(t, "victoria-logs", address, "/health")
	victoria.args = []string{"-httpListenAddr=" + address}
	return victoria
}

func TestVictoriaLogs(t *testing.T) {
	t.Parallel()
	victoria := newVictoriaLogs(t)
	r := newRig(t, collector.Config{
		ExporterSettings: settings{
			"http::endpoint":       strconv.Quote(victoria.url + victoriaOTLP),
			"queue::metadata_keys": "[" + tenantHeader + "]",
		},
		Extra: collector.IncludeMetadata,
	})

	var (
		sent    = map[string]items{"1": {}, "2": {}}
		sources []telemetry.Source
		headers []map[string]string
	)
	for tenant, lines := range sent {
		generator := telemetry.Generator{Seed: uint64(len(sources)), Start: time.Now().Add(-10 * time.Minute)}
		sources = append(sources, tap(generator.Source(telemetry.Logs).Cut(100), func(body []byte) { addLines(t, lines, body) }))
		headers = append(headers, map[string]string{tenantHeader: tenant})
	}
	r.survive(victoria, func() { r.send(telemetry.Interleave(sources...).Items(4000), headers...) })

	victoria.get("/internal/force_flush", nil) // lines become visible to queries
	for tenant, lines := range sent {
		requireSame(t, lines, storedLines(victoria, tenant))
	}
	assert.Empty(t, storedLines(victoria, "0"), "lines arrived without their tenant")
}

func addLines(t *testing.T, lines items, body []byte) {
	t.Helper()
	data, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(body)
	assert.NoError(t, err)
	for _, resource := range data.ResourceLogs().All() {
		pod, _ := resource.Resource().Attributes().Get("k8s.pod.name")
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				sequence, _ := record.Attributes().Get(telemetry.SequenceKey)
				lines[describeLine(pod.Str(), sequence.AsString(), record.Body().Str())] = true
			}
		}
	}
}

func storedLines(victoria *program, tenant string) items {
	victoria.t.Helper()
	lines := items{}
	for line := range bytes.Lines(victoria.get("/select/logsql/query?query=*", http.Header{tenantHeader: {tenant}})) {
		var fields map[string]string
		require.NoError(victoria.t, json.Unmarshal(line, &fields))
		lines[describeLine(fields["k8s.pod.name"], fields[telemetry.SequenceKey], fields["_msg"])] = true
	}
	return lines
}

func describeLine(pod, sequence, text string) string { return pod + " " + sequence + " " + text }
