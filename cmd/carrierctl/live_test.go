package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// serve runs an exporter of logs in the queue's directory. Its backoff is too long for a test to wait out.
func (q queue) serve(name string, s *server) exporter.Logs {
	config, factory := defaultConfig(), carrierexporter.NewFactory()
	require.NoError(q, must(loadExporters(q.Context(), []string{"yaml:exporters::carrier: {http: {endpoint: '" + s.url + "'}, " +
		"retry_on_failure: {initial_interval: 1h, max_interval: 1h}, queue: {ring_size: 256KiB, metadata_keys: [x-tenant]}}"}, zap.NewNop()))["carrier"].Unmarshal(config))
	config.Queue.Directory = q.dir
	set := exportertest.NewNopSettings(factory.Type())
	require.NoError(q, set.ID.UnmarshalText([]byte(name)))
	running := must(factory.CreateLogs(q.Context(), set, config))
	require.NoError(q, running.Start(q.Context(), component.Host(bareHost{})))
	q.Cleanup(func() { assert.NoError(q, running.Shutdown(context.Background())) })
	return running
}

func TestCommandsBesideARunningExporter(t *testing.T) {
	q := queue{TB: t, dir: filepath.Join(t.TempDir(), strings.Repeat("deep", 50))}.component("carrier")
	q.spill(otlpwire.Logs, "a", 0, 100)
	q.spill(otlpwire.Logs, "b", 100, 200)
	q.deadLetters(stored(otlpwire.Logs, "a", 200, 210, 0, "bad"), stored(otlpwire.Logs, "b", 210, 220, 0, "bad"))
	var mended atomic.Bool
	s := newServer(t, func(string, []int) int {
		if mended.Load() {
			return http.StatusOK
		}
		return http.StatusUnauthorized
	})
	q.serve("carrier", s)
	q.serve("carrier/other", newServer(t, nil))

	require.Eventually(t, func() bool {
		lanes := q.status().Lanes
		return len(lanes) == 2 && !lanes[0].NextAttempt.IsZero() && !lanes[1].NextAttempt.IsZero()
	}, patience, patience/1000)
	assert.Regexp(t, `carrier +logs +x-tenant=a +queued +0 +- +\w+ +\d+s +HTTP 401 Unauthorized: no \\x1b`, succeed(t, "status", q.dir).out)

	assert.Contains(t, succeed(t, "purge", q.dir, "--tenant", "b", "--yes").out, "Deleted 100 items")
	mended.Store(true)
	assert.Contains(t, succeed(t, "drain", q.dir).out, "100 delivered, 0 dead-lettered, 0 lost, 0 left")
	assert.Contains(t, succeed(t, "drain", q.dir, "--dead-letters", "--tenant", "a").out, "10 delivered")
	assert.Contains(t, succeed(t, "purge", q.dir, "--dead-letters", "--yes").out, "Deleted 10 items")
	assert.Equal(t, append(span(0, 100), span(200, 210)...), s.taken())
	assert.Equal(t, "Queued: none\n\nDead letters: none\n", succeed(t, "status", q.dir).out)
}

func TestRunningExporterTakesOverAFolder(t *testing.T) {
	old, s := newQueue(t).component("carrier/old"), newServer(t, nil)
	old.spill(otlpwire.Logs, "a", 0, 100)
	old.spill(otlpwire.Traces, "a", 100, 110)
	old.mirror(otlpwire.Logs, "a", 110, 120)
	old.serve("carrier/new", s)

	assert.Contains(t, expect(t, exitFailed, "drain", old.dir).err, "Give --exporter ID")
	assert.Contains(t, expect(t, exitFailed, "drain", old.folder, "--exporter", "carrier/new").err, "no pipeline sends traces")
	lock := must(queuedir.Lock(vfs.OS{}, old.folder))
	expect(t, exitLocked, "drain", old.folder, "--exporter", "carrier/new", "--signal", "logs")
	require.NoError(t, lock.Close())
	assert.Contains(t, succeed(t, "drain", old.folder, "--exporter", "carrier/new", "--signal", "logs").out, "110 delivered")
	assert.Equal(t, append(span(0, 100), span(110, 120)...), s.byTenant["a"])
	assert.Equal(t, span(100, 110), old.dumped())
}

func TestLiveDrainGivesUpOrIsInterrupted(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a", 0, 100)
	q.deadLetters(stored(otlpwire.Logs, "a", 100, 110, 0, "bad"))
	q.serve("carrier", newServer(t, func(string, []int) int { return http.StatusServiceUnavailable }))
	for _, flag := range []string{"--dead-letters=false", "--dead-letters"} {
		assert.Contains(t, expect(t, exitIncomplete, "drain", q.dir, flag, "--give-up-after", "200ms").err, "nothing got through")

		ctx, interrupt := context.WithCancel(t.Context())
		assert.Equal(t, exitInterrupted, run(ctx, []string{"drain", q.dir, flag}, &console{out: io.Discard, err: onWrite(func(string) { interrupt() })}))
	}
	assert.Equal(t, span(0, 110), append(q.dumped(), q.dumped("--dead-letters")...))
}

func TestBadClientsOfTheSocketDisturbNothing(t *testing.T) {
	q, s := newQueue(t), newServer(t, nil)
	q.deadLetters(stored(otlpwire.Logs, "a", 0, 10, 0, "bad"))
	running := q.serve("carrier", s)
	t.Chdir(q.folder) // keeps the address short
	if runtime.GOOS != "windows" {
		assert.EqualValues(t, 0o700, must(os.Stat("control")).Mode().Perm())
	}
	say := func(text string) net.Conn {
		conn := must(net.Dial("unix", "control/socket"))
		t.Cleanup(func() { _ = conn.Close() })
		must(io.WriteString(conn, text))
		return conn
	}
	say("")
	say(`{"Task": {"Purge": tr`)
	require.NoError(t, say(`{"Task": {}}`).Close())
	for _, garbled := range []string{"GET / HTTP/1.1\r\n\r\n", "\x00\xff", `{"Task": {"Purge": true, "DeadLetters": true, "NewerFilter": 1}}`} {
		assert.Contains(t, string(must(io.ReadAll(say(garbled)))), "cannot read the request")
	}
	assert.Contains(t, string(must(io.ReadAll(say(`{"Task": {"Signals": "/w=="}}`)))), "no pipeline sends")

	succeed(t, "drain", q.dir, "--dead-letters")
	assert.Equal(t, span(0, 10), s.taken())
	require.NoError(t, running.Shutdown(t.Context()))
	assert.NoDirExists(t, "control")
}

func TestWatchShowsTheStatusAgain(t *testing.T) {
	q := newQueue(t)
	ctx, stop := context.WithCancel(t.Context())
	var screens []string
	out := onWrite(func(text string) {
		if screens = append(screens, text); len(screens) == 1 {
			q.deadLetters(stored(otlpwire.Logs, "a", 0, 10, 0, "bad"))
		} else {
			stop()
		}
	})
	require.Equal(t, exitOK, run(ctx, []string{"status", q.dir, "--watch"}, &console{out: out, err: io.Discard, canClear: true}))
	assert.Equal(t, "\x1b[H\x1b[2JQueued: none\n\nDead letters: none\n", screens[0])
	assert.Contains(t, screens[1], "Dead letters: 10 items")
}
