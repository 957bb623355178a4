package engine

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// drainFixture opens a copy of a queue in testdata, and requires that it delivers the named items.
// Each was left by a killed engine, and must never be rewritten. An item's name is its number in its lane.
func drainFixture(t *testing.T, name string, want map[laneID][]string) (folder string) {
	t.Helper()
	folder = t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/"+name)))
	synctest.Test(t, func(t *testing.T) {
		sink := &nameSink{t: t, names: map[laneID][]string{}}
		e, err := Open(Settings{
			Signals:     map[otlpwire.Signal]Order{otlpwire.Traces: Strict, otlpwire.Metrics: Strict, otlpwire.Logs: Strict},
			Destination: sink, FS: vfs.OS{}, Directory: folder, MetadataKeys: []string{tenantKey},
			BatchSize: 16 * kib, RingSize: 64 * kib, MaxDiskSize: 64 * mib, Senders: 1, DrainTimeout: time.Minute,
			Logger: zap.NewNop(),
		})
		require.NoError(t, err)
		require.NoError(t, e.Close(context.Background()))
		assert.Equal(t, want, sink.names)
		for signal, s := range e.Stats().Signals {
			assert.Equal(t, s.Recovered, s.Delivered, signal.String())
		}
	})
	return folder
}

// The queue has a mirror with gzip, zstd and uncompressed records; a segment with a client's gzip request
// and with a batch whose note counts the items of three; and a tenant's deferred log.
func TestFormat2OpensWhole(t *testing.T) {
	t.Parallel()
	drainFixture(t, "format-2", map[laneID][]string{{otlpwire.Logs, ""}: itemNames(0, 72), {otlpwire.Logs, "acme"}: itemNames(0, 1)})
}

// The queue has gzip and zstd batches, a segment that its cursor calls partly done, records
// that are only in a mirror with a released one between them, and a dead letter.
func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	folder := drainFixture(t, "format-1", map[laneID][]string{
		{otlpwire.Traces, ""}:      itemNames(0, 20),
		{otlpwire.Traces, "acme"}:  itemNames(4, 20),
		{otlpwire.Metrics, ""}:     itemNames(0, 20),
		{otlpwire.Metrics, "acme"}: itemNames(0, 20),
		{otlpwire.Logs, ""}:        itemNames(0, 20),
		{otlpwire.Logs, "acme"}:    itemNames(0, 22),
	})

	dead, err := logstore.Open(vfs.OS{}, queuedir.DeadLetterDir(folder), 0)
	require.NoError(t, err)
	letter, err := dead.Next()
	require.NoError(t, err)
	body, err := logstore.Read(vfs.OS{}, letter)
	require.NoError(t, err)
	body, err = inflate(otlpwire.Codec(letter.Codec), body)
	require.NoError(t, err)
	assert.Equal(t, itemNames(0, 1), namesIn(t, otlpwire.Signal(letter.Signal), body))
	assert.Equal(t, "x-tenant=globex", queuedir.Tenant(letter.Key).String())
	assert.Equal(t, "the record is too old", letter.Note)
	_, err = dead.Next()
	assert.ErrorIs(t, err, io.EOF)
}

func itemNames(from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprintf("item %02d", i))
	}
	return names
}

// nameSink takes everything, and lists the names of each lane's items.
type nameSink struct {
	component.StartFunc
	component.ShutdownFunc
	t     *testing.T
	mu    sync.Mutex
	names map[laneID][]string
}

func (*nameSink) Compression() (wire, stored otlpwire.Compression) { return wire, stored }

func (s *nameSink) Send(_ context.Context, req destination.Request) reply.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	lane := laneID{req.Signal, strings.Join(req.Metadata[tenantKey], ",")}
	s.names[lane] = append(s.names[lane], namesIn(s.t, req.Signal, req.Body)...)
	return reply.Outcome{}
}

// namesIn decodes a request of the fixture, in which each item has a resource of its own.
func namesIn(t *testing.T, signal otlpwire.Signal, body []byte) (names []string) {
	var err error
	switch signal {
	case otlpwire.Traces:
		var traces ptrace.Traces
		traces, err = new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		for _, resource := range traces.ResourceSpans().All() {
			names = append(names, resource.ScopeSpans().At(0).Spans().At(0).Name())
		}
	case otlpwire.Metrics:
		var metrics pmetric.Metrics
		metrics, err = new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
		for _, resource := range metrics.ResourceMetrics().All() {
			names = append(names, resource.ScopeMetrics().At(0).Metrics().At(0).Name())
		}
	default:
		var logs plog.Logs
		logs, err = new(plog.ProtoUnmarshaler).UnmarshalLogs(body)
		for _, resource := range logs.ResourceLogs().All() {
			names = append(names, resource.ScopeLogs().At(0).LogRecords().At(0).Body().Str())
		}
	}
	assert.NoError(t, err)
	return names
}
