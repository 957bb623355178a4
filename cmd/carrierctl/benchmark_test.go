package main

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

var backlogMiB = flag.Int("backlog", 256, "the benchmarks' backlog, in MiB before compression")

// logBatch is about a MiB of access logs.
func logBatch() logstore.Batch {
	random, now := rand.New(rand.NewPCG(1, 1)), time.Now()
	ld := plog.NewLogs()
	lines := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for i := range 5300 {
		line := lines.AppendEmpty()
		line.SetTimestamp(pcommon.NewTimestampFromTime(now) + pcommon.Timestamp(i*1e6+random.IntN(1e6)))
		line.SetSeverityText("INFO")
		line.Body().SetStr(fmt.Sprintf("GET /api/orders/%d from 10.0.%d.%d finished with status 200", random.IntN(1e6), random.IntN(8), random.IntN(256)))
		line.Attributes().PutStr("request.id", fmt.Sprintf("%016x", random.Uint64()))
		line.Attributes().PutStr("log.file.name", "/var/log/shop/access.log")
		line.Attributes().PutInt("duration_ms", random.Int64N(500))
	}
	req := otlpwire.EncodeLogs(ld)
	return logstore.Batch{Body: gzipped.Compress([][]byte{req.Bytes}), Meta: logstore.Meta{
		Signal: uint8(otlpwire.Logs), Codec: uint8(gzipped.Codec),
		Items: req.Items, RawSize: len(req.Bytes), Oldest: now.UnixNano(), Newest: now.UnixNano(),
	}}
}

// BenchmarkCommands reports rates in bytes before compression.
func BenchmarkCommands(b *testing.B) {
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer sink.Close()
	one := logBatch()
	batches := make([]logstore.Batch, *backlogMiB<<20/one.RawSize)
	for i := range batches {
		batches[i] = one
	}
	q := newQueue(b)

	for _, args := range [][]string{
		{"status"},
		{"verify"},
		{"dump"},
		{"drain", "--config", "yaml:exporters::carrier::http::endpoint: " + sink.URL},
		{"purge", "--all", "--yes"},
	} {
		b.Run(args[0], func(b *testing.B) {
			b.SetBytes(int64(len(batches) * one.RawSize))
			for b.Loop() {
				b.StopTimer()
				if log := q.log(q.laneDir(otlpwire.Logs)); log.Usage().Bytes == 0 {
					for some := range slices.Chunk(batches, 64) {
						must(log.Append(some))
					}
					require.NoError(b, log.Flush())
				}
				b.StartTimer()
				require.Equal(b, exitOK, run(b.Context(), append(args, q.dir), &console{out: io.Discard, err: io.Discard}))
			}
			b.ReportMetric(float64(len(batches)*len(one.Body)>>20), "stored-MiB")
		})
	}
}
