package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
)

const (
	tenantKey = "x-tenant"
	patience  = 30 * time.Second
)

var gzipped = otlpwire.Compression{Codec: otlpwire.Gzip}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Each item carries its id as text, which reads the same in protobuf and in JSON.
var idPattern = regexp.MustCompile(`item-(\d+)\.`)

func idsIn(data string) (ids []int) {
	for _, match := range idPattern.FindAllStringSubmatch(data, -1) {
		id, _ := strconv.Atoi(match[1])
		ids = append(ids, id)
	}
	return ids
}

func span(lo, hi int) (ids []int) {
	for id := lo; id < hi; id++ {
		ids = append(ids, id)
	}
	return ids
}

// request holds the items with the ids [lo, hi).
func request(signal otlpwire.Signal, lo, hi int) otlpwire.Request {
	td, md, ld, pd := ptrace.NewTraces(), pmetric.NewMetrics(), plog.NewLogs(), pprofile.NewProfiles()
	spans := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	points := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty().SetEmptyGauge().DataPoints()
	lines := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	samples := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles().AppendEmpty().Samples()
	for id := lo; id < hi; id++ {
		text := fmt.Sprintf("item-%d.", id)
		spans.AppendEmpty().SetName(text)
		points.AppendEmpty().Attributes().PutStr("id", text)
		lines.AppendEmpty().Body().SetStr(text)
		samples.AppendEmpty().Values().Append(1)
		pd.Dictionary().StringTable().Append(text)
	}
	profiles, err := otlpwire.EncodeProfiles(pd)
	if err != nil {
		panic(err)
	}
	return [...]otlpwire.Request{otlpwire.EncodeTraces(td), otlpwire.EncodeMetrics(md), otlpwire.EncodeLogs(ld), profiles}[signal]
}

// stubDestination answers every request alike.
type stubDestination struct {
	component.StartFunc
	component.ShutdownFunc
	verdict reply.Verdict
}

func (stubDestination) Compression() (wire, stored otlpwire.Compression) { return gzipped, gzipped }

func (d stubDestination) Send(context.Context, destination.Request) reply.Outcome {
	return reply.Outcome{Verdict: d.verdict}
}

// queue fills a component's folder.
type queue struct {
	testing.TB
	dir, folder string
}

func newQueue(t testing.TB) queue { return queue{TB: t, dir: t.TempDir()}.component("carrier") }

// component returns another folder of the same directory, which it creates as a collector does.
func (q queue) component(name string) queue {
	var id component.ID
	require.NoError(q, id.UnmarshalText([]byte(name)))
	q.folder = queuedir.Folder(q.dir, id)
	require.NoError(q, q.open(reply.Unavailable, time.Hour).Close(q.Context()))
	return q
}

func (q queue) settings(verdict reply.Verdict, flushTimeout time.Duration) engine.Settings {
	return engine.Settings{
		Signals: map[otlpwire.Signal]engine.Order{
			otlpwire.Traces: engine.OldestFirst, otlpwire.Metrics: engine.Strict,
			otlpwire.Logs: engine.OldestFirst, otlpwire.Profiles: engine.OldestFirst,
		},
		Destination: stubDestination{verdict: verdict}, Timeout: patience, Retry: configretry.NewDefaultBackOffConfig(),
		BatchSize: 16 << 10, FlushTimeout: flushTimeout, FS: vfs.OS{}, Directory: q.folder,
		BlockTimeout: patience, RingSize: 256 << 10, MaxDiskSize: 64 << 20, Senders: 4,
		MetadataKeys: []string{tenantKey}, Logger: zap.NewNop(),
	}
}

func (q queue) open(verdict reply.Verdict, flushTimeout time.Duration) *engine.Engine {
	e, err := engine.Open(q.settings(verdict, flushTimeout))
	require.NoError(q, err)
	q.Cleanup(func() { _ = e.Close(context.Background()) })
	return e
}

func tenantContext(tenant string) context.Context {
	if tenant == "" {
		return context.Background()
	}
	return client.NewContext(context.Background(), client.Info{Metadata: client.NewMetadata(map[string][]string{tenantKey: {tenant}})})
}

func (q queue) put(e *engine.Engine, signal otlpwire.Signal, tenant string, lo, hi int) {
	for ; lo < hi; lo += 50 {
		require.NoError(q, e.Put(tenantContext(tenant), request(signal, lo, min(lo+50, hi))))
	}
}

// spill leaves items in a log, as an outage does.
func (q queue) spill(signal otlpwire.Signal, tenant string, lo, hi int) {
	e := q.open(reply.Unavailable, time.Millisecond)
	q.put(e, signal, tenant, lo, hi)
	require.NoError(q, e.Close(q.Context()))

	// A batch that is not full would stay in the ring.
	set := q.settings(reply.Unavailable, time.Millisecond)
	set.BatchSize = 1
	e = must(engine.Open(set))
	require.Eventually(q, func() bool { return e.Stats().Signals[signal].Ring.Items == 0 }, patience, time.Millisecond)
	require.NoError(q, e.Close(q.Context()))
}

// mirror leaves a few items in a mirror, as a kill does. A later spill moves them to the log.
func (q queue) mirror(signal otlpwire.Signal, tenant string, lo, hi int) {
	e := q.open(reply.Unavailable, time.Hour)
	q.put(e, signal, tenant, lo, hi)
	require.NoError(q, e.Close(q.Context()))
	require.GreaterOrEqual(q, e.Stats().Signals[signal].Ring.Items, int64(hi-lo))
}

// stored is a batch to write straight to a log.
func stored(signal otlpwire.Signal, tenant string, lo, hi int, age time.Duration, reason string) logstore.Batch {
	req, at := request(signal, lo, hi), time.Now().Add(-age).UnixNano()
	meta := logstore.Meta{
		Note: reason, Signal: uint8(signal), Codec: uint8(gzipped.Codec),
		Items: req.Items, RawSize: len(req.Bytes), Oldest: at, Newest: at,
	}
	if tenant != "" {
		meta.Key = fmt.Sprintf("%c%s\x01%c%s", len(tenantKey), tenantKey, len(tenant), tenant)
	}
	return logstore.Batch{Meta: meta, Body: gzipped.Compress(req.Signal, req.Bytes)}
}

func (q queue) log(dir string) *logstore.Log {
	log, err := logstore.Open(vfs.OS{}, dir, 64<<20)
	require.NoError(q, err)
	return log
}

func (q queue) write(dir string, batches ...logstore.Batch) {
	log := q.log(dir)
	_, err := log.Append(batches)
	require.NoError(q, err)
	require.NoError(q, log.Flush())
}

func (q queue) deadLetters(batches ...logstore.Batch) {
	q.write(queuedir.DeadLetterDir(q.folder), batches...)
}

// laneDir is the directory of a signal's log for data without a tenant.
func (q queue) laneDir(signal otlpwire.Signal) string {
	sum := sha256.Sum256(nil)
	return filepath.Join(queuedir.SignalDir(q.folder, signal), fmt.Sprintf("%x", sum[:16]))
}

func (q queue) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(q.folder, pattern))
	require.NoError(q, err)
	require.NotEmpty(q, paths)
	return paths
}

// corrupt flips the last byte of some bytes in the first file that has them, and returns its path.
func (q queue) corrupt(pattern string, needle []byte) string {
	for _, path := range q.files(pattern) {
		data, err := os.ReadFile(path)
		require.NoError(q, err)
		if at := bytes.Index(data, needle); at >= 0 {
			data[at+len(needle)-1] ^= 0xff
			require.NoError(q, os.WriteFile(path, data, 0o600))
			return path
		}
	}
	require.FailNow(q, "no file has those bytes")
	return ""
}

// snapshot describes every file and directory.
func (q queue) snapshot() map[string]string {
	files := map[string]string{}
	require.NoError(q, filepath.WalkDir(q.dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(q, err)
		info, err := entry.Info()
		require.NoError(q, err)
		data, _ := os.ReadFile(path) // none for a directory
		files[path] = fmt.Sprintf("%v %x", info.ModTime(), sha256.Sum256(data))
		return nil
	}))
	return files
}

// dumped returns the ids that dump writes.
func (q queue) dumped(flags ...string) []int {
	return idsIn(succeed(q, append([]string{"dump", q.dir}, flags...)...).out)
}

type result struct {
	code     int
	out, err string
}

func runOn(ctx context.Context, con console, args ...string) result {
	var out, err strings.Builder
	con.out, con.err = &out, &err
	code := run(ctx, args, &con)
	return result{code, out.String(), err.String()}
}

// expect runs a command without a terminal, and checks its exit code.
func expect(t testing.TB, code int, args ...string) result {
	t.Helper()
	r := runOn(t.Context(), console{}, args...)
	require.Equal(t, code, r.code, "%s%s", r.err, r.out[:min(len(r.out), 2000)])
	return r
}

func succeed(t testing.TB, args ...string) result {
	t.Helper()
	return expect(t, exitOK, args...)
}
